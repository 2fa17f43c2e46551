"""What a wave model is built from."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from sigvox.core.arrays import is_tensor, to_numpy
from sigvox.core.errors import SigvoxError
from sigvox.core.grid import Grid
from sigvox.core.limits import check_range
from sigvox.core.parallel import lazy
from sigvox.pat import medium
from sigvox.pat.data import MAX_SAMPLES, checked_band, checked_response, checked_sensors
from sigvox.pat.waves.spectra import band_response, sensor_response

MAX_SIDE, KNOTS = 4096, 25


@dataclass(frozen=True)
class Solver:
    """Settings of the k-space solver.

    layer_cells: the absorbing layer's thickness.
    inside: put the layer in the grid's own outer cells, as j-Wave does, where it damps sources and sensors too.
    smooth: apply a Blackman window to the initial pressure's spectrum, as j-Wave does.
    """

    layer_cells: int = 8
    inside: bool = False
    smooth: bool = False

    def __post_init__(self) -> None:
        check_range("layer_cells", self.layer_cells, 1, 256)


@dataclass(frozen=True, eq=False)
class Geometry:
    """The grid, the sensors and the medium. Two that hold the same values are equal, and so share their tables."""

    grid: Grid
    sensors_m: np.ndarray
    times_s: np.ndarray
    speed: medium.Speed
    propagation: str = "2d"
    impulse_response: np.ndarray | None = None
    band_hz: tuple[float, float] | None = None
    solver: Solver | None = None

    def __post_init__(self) -> None:
        def put(name: str, value: Any) -> None:
            object.__setattr__(self, name, value)

        put("sensors_m", checked_sensors(self.sensors_m, self.propagation))
        put("times_s", np.array(to_numpy(self.times_s), float))
        put("speed", medium.checked(self.speed))
        put("impulse_response", checked_response(self.impulse_response))
        put("band_hz", checked_band(self.band_hz))
        if medium.is_map(self.speed):
            put("solver", self.solver or Solver())
            put("speed", self.speed if is_tensor(self.speed) else self.speed.copy())
        self._check_grid()
        self._check_times()
        if self.solver and (self.propagation == "3d" or isinstance(self.speed, medium.TwoSpeeds)):
            raise SigvoxError(
                "the k-space solver is 2-D, and takes one speed or a map: for 3-D spreading give one speed or "
                "pat.TwoSpeeds, with no solver"
            )

    def _check_grid(self) -> None:
        shape = self.grid.shape
        if self.grid.axis_names != ("z_m", "x_m") or min(shape) < 4 or max(shape) > MAX_SIDE:
            raise SigvoxError(
                f"photoacoustics needs a flat Cartesian grid with 4 to {MAX_SIDE:,} pixels a side, not "
                f"{shape}: check its spans and its spacing"
            )
        if medium.is_map(self.speed) and tuple(self.speed.shape) != shape:
            raise SigvoxError(f"the sound-speed map is {tuple(self.speed.shape)} but the grid is {shape}, as (z, x)")

    def _check_times(self) -> None:
        times = self.times_s
        if times.ndim != 1 or not 2 <= len(times) <= MAX_SAMPLES or not (np.diff(times) > 0).all():
            raise SigvoxError(f"times_s must be 2 to {MAX_SAMPLES:,} times that increase")
        check_range("the last sample's time", times[-1], 0, 0.1, "s")
        if not self.even and (self.solver or self.impulse_response is not None):
            raise SigvoxError("an impulse response and the k-space solver need evenly spaced times_s")
        near, far = self.ranges_m.min(), self.ranges_m.max()
        first, last = self.travelled_m[[0, -1]]
        if self.pitch_m > (last - first) / 2:
            raise SigvoxError(
                f"the grid's pixels are {self.pitch_m * 1e3:.4g} mm, but the whole record covers "
                f"{(last - first) * 1e3:.4g} mm: check the grid's unit, which is metres, and the sampling rate"
            )
        if self.band_hz and self.band_hz[0] > (top_hz := min(self.top_hz, 0.5 / self.step_s)):
            raise SigvoxError(
                f"the band starts above the {top_hz / 1e6:.3g} MHz that the samples and the pixels can hold"
            )
        if last < near or first > far:
            raise SigvoxError(
                f"the record misses the grid, which lies {near * 1e3:.4g} to {far * 1e3:.4g} mm from the sensors while "
                f"the samples cover {first * 1e3:.4g} to {last * 1e3:.4g} mm: check the grid's place, the positions' "
                "unit, the sampling rate and the first sample's time"
            )

    @lazy
    def digest(self) -> str:
        values = (getattr(self, field.name) for field in fields(self))
        parts = (
            to_numpy(v).tobytes() if hasattr(v, "shape") and v is not self.grid else repr(v).encode() for v in values
        )
        return hashlib.sha256(b"|".join(parts)).hexdigest()

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Geometry) and self.digest == other.digest

    @property
    def step_s(self) -> float:
        return float(self.times_s[-1] - self.times_s[0]) / (len(self.times_s) - 1)

    @property
    def even(self) -> bool:
        return bool(np.ptp(np.diff(self.times_s)) < 0.02 * self.step_s)  # float32 times jitter by less

    @property
    def travelled_m(self) -> np.ndarray:
        """How far sound has gone at each sample."""
        return self.times_s * medium.nominal(self.speed)

    @property
    def pitch_m(self) -> float:
        """The coarser of the grid's spacings, which sets the finest wave that it holds in every direction."""
        return max(self.grid.spacing)

    @property
    def top_hz(self) -> float:
        """That wave's frequency."""
        return medium.nominal(self.speed) / (2 * self.pitch_m)

    @property
    def plane_m(self) -> np.ndarray:
        """The sensors' (z, x)."""
        return self.sensors_m[:, [-1, 0]]

    @property
    def heights_m(self) -> np.ndarray:
        """How far each sensor lies off the image's plane."""
        return self.sensors_m[:, 1] if self.sensors_m.shape[1] == 3 else np.zeros(len(self.sensors_m))

    @lazy
    def ranges_m(self) -> np.ndarray:
        """(2, sensors): the distance to the nearest pixel, and to the farthest."""
        low, high = np.transpose(self.grid.spans)
        near = self.plane_m - np.clip(self.plane_m, low, high)
        far = np.maximum(abs(self.plane_m - low), abs(self.plane_m - high))
        return np.sqrt(np.sum(np.square([near, far]), -1) + self.heights_m**2)

    def audible(self, margin_px: float = 0) -> np.ndarray:
        """(sensors, time): true from the nearest pixel's wave to the farthest's."""
        travelled, (near, far) = self.travelled_m, self.ranges_m[..., None]
        return (travelled >= near - margin_px * self.pitch_m) & (travelled <= far + margin_px * self.pitch_m)

    def sensitivity(self, hz: np.ndarray) -> np.ndarray:
        """The share of power that the sensors and the band-pass let through."""
        return abs(sensor_response(self.impulse_response, self.step_s, hz) * band_response(self.band_hz, hz)) ** 2


def smooth_map(grid: Grid, plane_m: np.ndarray, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """A (z, x) map that varies slowly, interpolated from a few knots.

    function: from (knots, knots, sensors) ways to the sensors, as x + iz in pixels, to (knots, knots) values.
    """
    z, x = (np.linspace(*span, KNOTS) for span in grid.spans)
    offsets = (plane_m @ [1j, 1] - (x + 1j * z[:, None])[..., None]) / max(grid.spacing)
    down, across = (
        np.clip(1 - abs(np.linspace(0, KNOTS - 1, n)[:, None] - np.arange(KNOTS)), 0, 1) for n in grid.shape
    )
    return (down @ function(offsets.astype(np.complex64)) @ across.T).astype(np.float32)
