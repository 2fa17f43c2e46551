"""The fast route. Where rays are straight, a trace depends only on each pixel's travel time to the sensor.

So the model bins the image into rings about each sensor, and multiplies by one (distance x time) table:

    traces = bin(image) @ table              adjoint: image = delay_and_sum(traces @ table')

A pixel is shared linearly between two fine bins, which are then smoothed and thinned. The table undoes both blurs.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from sigvox.core.arrays import Array, is_tensor, like, namespace
from sigvox.core.devices import takes_triton
from sigvox.core.lanes import LANES
from sigvox.core.parallel import lazy, one_blas_thread, spread
from sigvox.pat import medium
from sigvox.pat.waves import green
from sigvox.pat.waves.geometry import Geometry
from sigvox.pat.waves.kernels import binning
from sigvox.pat.waves.kernels.binning import FINE, SMOOTHING, THINNING
from sigvox.pat.waves.spectra import band_passed

_PAIRS_A_TASK, _PAIRS_AT_ONCE = 200_000, 2**24
_RUNS = np.pad(SMOOTHING, (0, -len(SMOOTHING) % THINNING)).reshape(-1, THINNING)


class Rings:
    """Takes and gives one leading axis of images. With `threads` the kernels work; without, the plain definition.

    spare: a share by which the bins reach nearer and farther than the grid needs, for `retimed`.
    """

    def __init__(self, geometry: Geometry, spare: float = 0.0) -> None:
        self.geometry, pitch = geometry, geometry.pitch_m
        self._scale = FINE / pitch
        near, far = np.array([geometry.ranges_m.min(), geometry.ranges_m.max()]) / pitch * sorted([1, 1 + self.slowing])
        near, far = near / (1 + spare), far * (1 + spare)
        travelled = geometry.travelled_m / pitch
        margin = green.RINGING_PX + _response_reach(geometry) * np.diff(travelled).max()
        self.first = math.floor(FINE * near) - len(SMOOTHING)
        self.bins = max(math.ceil((FINE * min(far, travelled[-1] + margin) - self.first) / THINNING), 0) + 2
        # Nothing comes before the nearest pixel's wave, nor in 3-D after the farthest's.
        end = far + margin if geometry.propagation == "3d" else np.inf
        self.heard = slice(*np.searchsorted(travelled, [near - margin, end]).tolist())
        self._tables: dict[green.Kind, np.ndarray] = {}
        self._copies: dict[tuple[Any, ...], Array] = {}

    def retimed(self, geometry: Geometry) -> Rings:
        """For delay-and-sum of this engine's profiles on a grid and in tissue that differ a little."""
        other = copy.copy(self)
        other.geometry, other._copies = geometry, {}
        vars(other).pop("layout", None)
        return other

    @property
    def slowing(self) -> float:
        speed = self.geometry.speed
        return speed.water_m_s / speed.tissue_m_s - 1 if isinstance(speed, medium.TwoSpeeds) else 0.0

    @lazy
    def layout(self) -> tuple[np.ndarray, ...]:
        """In fine bins from the grid's middle: z; x; each sensor's (z, x, y); and the medium's shape.

        That is the first bin's distance, the last place, how much slower tissue is, and its centre and inverse radii.
        """
        geometry, speed = self.geometry, self.geometry.speed
        scale, middle = self._scale, np.mean(geometry.grid.spans, 1)
        z, x = ((axis - centre) * scale for axis, centre in zip(geometry.grid.axes, middle, strict=True))
        sensors = np.column_stack([geometry.plane_m - middle, geometry.heights_m]) * scale
        tissue = np.zeros(4)
        if isinstance(speed, medium.TwoSpeeds):
            tissue = np.r_[(speed.centre_m[::-1] - middle) * scale, 1 / (np.array(speed.radii_m[::-1]) * scale)]
        last = THINNING * self.bins + len(SMOOTHING) - 2  # no ring holds this bin, so it drops what is out of reach
        return tuple(
            np.ascontiguousarray(part, np.float32)
            for part in (z, x, sensors, [self.first, last, self.slowing, *tissue])
        )

    def table(self, kind: green.Kind) -> np.ndarray:
        """(bins, times). The forward tables span only the times in `heard`."""
        if kind not in self._tables:
            taps = _sharpening()
            bins = np.arange(self.bins + len(taps) - 1) - len(taps) // 2
            radii = (self.first + (len(SMOOTHING) - 1) / 2 + THINNING * bins) / FINE
            times_s = self.geometry.times_s[self.heard if kind in ("forward", "speed") else slice(None)]
            table = green.table(self.geometry, radii, times_s, kind, taps)
            if kind not in ("forward", "speed"):  # filtering the table once spares filtering every trace
                table = np.ascontiguousarray(band_passed(table, self.geometry.band_hz, self.geometry.step_s))
            self._tables[kind] = table
        return self._tables[kind]

    @lazy
    def _gram(self) -> np.ndarray:
        return self.table("forward") @ self.table("forward").T

    def _forward_table(self, model: Array) -> Array:
        """A speed that wants a gradient enters through the table's tangent."""
        table, speed = self._held("forward", self.table("forward"), model), self.geometry.speed
        if is_tensor(model) and is_tensor(speed) and speed.requires_grad:
            return table + like(speed - speed.detach(), model) * like(self.table("speed"), model)
        return table

    def forward(self, images: Array, threads: int | None = None) -> Array:
        shape = (len(images), len(self.geometry.sensors_m), len(self.geometry.times_s))
        traces = namespace(images).zeros(shape, dtype=images.dtype, device=images.device)
        traces[..., self.heard] = self._bin(images, self._forward_table(images), threads)
        return traces

    def adjoint(self, traces: Array, threads: int | None = None) -> Array:
        return self.delay_and_sum(_product(traces[..., self.heard], self._forward_table(traces).T, threads), threads)

    def normal(self, images: Array, threads: int | None = None) -> Array:
        """A'A, which never visits the time axis."""
        if is_tensor(images) and is_tensor(self.geometry.speed):
            return self.adjoint(self.forward(images))
        return self.delay_and_sum(self._bin(images, self._held("gram", self._gram, images), threads), threads)

    def profiles(self, traces: Array, kind: green.Kind, threads: int | None = None) -> Array:
        """Raw traces through the band-pass and one of the inverse filters, as (images, sensors, bins)."""
        return _product(traces, self._held(kind, self.table(kind), traces).T, threads)

    def _bin(self, images: Array, matrix: Array, threads: int | None) -> Array:
        """bin(images) @ matrix."""
        if takes_triton(images):
            return self._thin(self._on_gpu(images, None, gather=False)) @ matrix
        if threads is None:
            rings = [self._thin(self._deposit(images, *place)) for _, place in self._places(images)]
            return namespace(images).concat(rings, axis=1) @ matrix
        z, x, sensors, shape = self.layout
        out = np.empty((len(images), len(sensors), matrix.shape[1]), np.float32)
        groups = [(group, binning.woven(images[group])) for group in _groups(len(images))]

        def work(task: tuple[tuple[slice, np.ndarray], slice]) -> None:
            (group, woven), some = task
            rings = binning.scatter(woven, len(out[group]), (z, x, sensors[some], shape), self.bins)
            out[group, some] = (rings.reshape(-1, self.bins) @ matrix).reshape(*rings.shape[:2], -1)

        with one_blas_thread():
            spread(work, [(group, some) for group in groups for some in self._shares(len(sensors), threads)], threads)
        return out

    def delay_and_sum(self, rings: Array, threads: int | None = None, tilts: np.ndarray | None = None) -> Array:
        """The adjoint of binning. A sensor's `tilts` (a, b, c) weigh it by a + b z + c x, in `layout`'s units."""
        if takes_triton(rings):
            return self._on_gpu(self._thicken(rings), tilts, gather=True)
        z, x, sensors, shape = self.layout
        tilts = self._level if tilts is None else tilts.astype(np.float32)
        if threads is None:
            xp, images = namespace(rings), 0
            for some, (bins, shares) in self._places(rings):
                fine, (a, b, c) = self._thicken(rings[:, some]), like(tilts[some].T[..., None, None], rings)
                flat = xp.reshape(fine, (len(rings), -1))
                values = flat[:, bins] * (1 - shares) + flat[:, bins + 1] * shares
                images = images + xp.sum(values * (a + b * like(z, rings)[:, None] + c * like(x, rings)), axis=1)
            return images
        out, rings = np.empty((len(rings), len(z), len(x)), np.float32), np.ascontiguousarray(rings)

        def work(task: tuple[slice, slice]) -> None:
            group, rows = task
            out[group, rows] = binning.gather(rings[group], (z[rows], x, sensors, shape), tilts)

        spread(
            work, [(group, rows) for group in _groups(len(rings)) for rows in self._shares(len(z), threads)], threads
        )
        return out

    def _shares(self, count: int, threads: int) -> list[slice]:
        """One share for each thread, or fewer where handing them over would cost more than it saves."""
        pairs = self.geometry.grid.size * len(self.geometry.sensors_m)
        edges = np.linspace(0, count, max(min(threads, count, pairs // _PAIRS_A_TASK), 1) + 1).astype(int).tolist()
        return list(map(slice, edges, edges[1:]))

    @property
    def _fine_bins(self) -> int:
        return THINNING * self.bins + _RUNS.size

    @lazy
    def _level(self) -> np.ndarray:
        """The tilts that weigh every pixel by one."""
        return np.tile(np.array([1, 0, 0], np.float32), (len(self.geometry.sensors_m), 1))

    def _places(self, model: Array) -> Iterator[tuple[slice, tuple[Array, Array]]]:
        """For some sensors at a time: each pixel's index among all their fine bins, and its share of the next bin."""
        xp, step = namespace(model), max(_PAIRS_AT_ONCE // (self.geometry.grid.size * len(model)), 1)
        z, x, sensors = (like(part, model) for part in self.layout[:3])
        first, last, slowing, centre_z, centre_x, scale_z, scale_x = self.layout[3].tolist()
        for some in (slice(start, start + step) for start in range(0, len(sensors), step)):
            sensor_z, sensor_x, height = sensors[some].T[..., None, None]
            down, across = z[:, None] - sensor_z, x - sensor_x
            distance = xp.sqrt(down**2 + across**2 + height**2)
            if slowing:  # the ray is start + t step where the tissue is the unit disc
                start_z, start_x = (sensor_z - centre_z) * scale_z, (sensor_x - centre_x) * scale_x
                square = (down * scale_z) ** 2 + (across * scale_x) ** 2 + 1e-20
                middle = -(start_z * down * scale_z + start_x * across * scale_x) / square
                half = xp.sqrt(xp.clip(middle**2 - (start_z**2 + start_x**2 - 1) / square, 0, None))
                distance = distance * (1 + slowing * (xp.clip(middle + half, 0, 1) - xp.clip(middle - half, 0, 1)))
            place = xp.clip(distance - first, None, last)
            starts = self._fine_bins * xp.arange(len(place), device=model.device)[:, None, None]
            yield some, (xp.astype(place, xp.int64) + starts, place - xp.floor(place))

    def _deposit(self, images: Any, bins: Any, shares: Any) -> Any:
        """(images, sensors, fine bins). The array API cannot add at repeated indices, so this is for tensors only."""
        fine = images.new_zeros((len(images), len(bins) * self._fine_bins))
        for index, weight in ((bins, 1 - shares), (bins + 1, shares)):
            fine = fine.index_add(1, index.flatten(), (images[:, None] * weight).flatten(1))
        return fine.view(len(images), len(bins), -1)

    def _thin(self, fine: Array) -> Array:
        """A coarse bin takes its part of each of the next few runs of fine bins."""
        parts = fine.reshape(*fine.shape[:2], -1, THINNING) @ self._held("runs", _RUNS, fine).T
        return sum(parts[..., run : run + self.bins, run] for run in range(len(_RUNS)))

    def _thicken(self, rings: Array) -> Array:
        shape = (*rings.shape[:2], self.bins + len(_RUNS), len(_RUNS))
        parts = namespace(rings).zeros(shape, dtype=rings.dtype, device=rings.device)
        for run in range(len(_RUNS)):
            parts[..., run : run + self.bins, run] = rings
        return (parts @ self._held("runs", _RUNS, rings)).reshape(*rings.shape[:2], -1)

    def _held(self, name: str, table: np.ndarray, model: Array) -> Array:
        """`like`, with one copy to each GPU."""
        if not is_tensor(model) or model.is_cpu:
            return like(table, model)
        import torch

        if (key := (name, model.device, model.dtype)) not in self._copies:
            with torch.inference_mode(False):  # a later graph may use it
                self._copies[key] = like(table, model)
        return self._copies[key]

    def _on_gpu(self, values: Array, tilts: np.ndarray | None, *, gather: bool) -> Array:
        from sigvox.pat.waves.kernels import gpu

        tables = [self._held(f"layout {index}", part, values) for index, part in enumerate(self.layout)]
        tables.append(self._held("level", self._level, values) if tilts is None else like(tilts, values).contiguous())
        return gpu.binned(values, tables, self._fine_bins, gather=gather)


@cache
def _sharpening() -> np.ndarray:
    """The filter along the coarse bins that undoes the blur of binning, for every wave in the table."""
    k = np.linspace(0, green.TOP, 64)[:, None] / FINE
    smoothing = np.cos(k * (np.arange(len(SMOOTHING)) - (len(SMOOTHING) - 1) / 2)) @ SMOOTHING / THINNING
    blur = smoothing[:, None] * np.sinc(k / (2 * np.pi)) ** 2
    return np.linalg.lstsq(blur * np.cos(k * THINNING * np.arange(-5, 6)), np.ones(len(k)))[0].astype(np.float32)


def _response_reach(geometry: Geometry) -> float:
    """How many samples the impulse response and the band-pass spread a pulse by, to either side."""
    reach, response = 0.0, geometry.impulse_response
    if response is not None:
        reach = abs(np.flatnonzero(abs(response) > 1e-3 * abs(response).max()) - len(response) // 2).max()
    if geometry.band_hz:
        reach += 2 / ((geometry.band_hz[0] or geometry.band_hz[1]) * geometry.step_s)
    return reach


def _groups(count: int) -> list[slice]:
    """Images in eights. Eight side by side take about as long as two alone."""
    whole = count if count % LANES > 2 else count - count % LANES
    return [slice(n, n + LANES) for n in range(0, whole, LANES)] + [slice(n, n + 1) for n in range(whole, count)]


def _product(traces: Array, matrix: Array, threads: int | None) -> Array:
    """traces @ matrix on our own threads, as those of BLAS would spin on while the kernels want the cores."""
    if threads is None:
        return traces @ matrix
    rows = traces.reshape(-1, traces.shape[-1])
    parts = np.array_split(rows, threads if rows.size * matrix.shape[1] > 2e7 else 1)
    with one_blas_thread():
        return np.concatenate(spread(lambda part: part @ matrix, parts, threads)).reshape(*traces.shape[:-1], -1)
