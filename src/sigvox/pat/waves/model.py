"""The wave model as a linear operator."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from sigvox.core.arrays import Array, is_tensor, namespace
from sigvox.core.errors import SigvoxError
from sigvox.core.grid import Grid
from sigvox.core.limits import check_bytes
from sigvox.core.parallel import thread_count
from sigvox.pat import medium
from sigvox.pat.data import Recording
from sigvox.pat.waves import published
from sigvox.pat.waves.geometry import Geometry, Solver
from sigvox.pat.waves.kspace import KSpace

if TYPE_CHECKING:
    from sigvox.pat.waves.rings import Rings

_SHARED = ("sensors_m", "times_s", "propagation", "impulse_response", "band_hz")


class WaveModel:
    """Initial pressure (..., z, x) to traces (..., sensors, time), where p'' = c^2 laplacian(p) and p'(0) = 0.

    sensors_m: (sensors, 2) as (x, z), anywhere; with 3-D propagation also (sensors, 3) as (x, y, z).
    times_s: since the pulse. Pressure before it is zero.
    sound_speed_m_s: one speed or `TwoSpeeds` takes the fast route, and a (z, x) map the k-space solver.
    propagation: "2d" for line sources, or "3d" for a sheet of sources 0.1 mm thick.
    impulse_response: the sensors', at the spacing of `times_s`, with no delay at index `len // 2`.
    band_hz: the (low, high) edges of a zero-phase band-pass.
    solver: take the k-space solver with these settings, even at one speed.

    An array gives float32. A tensor gives a tensor, with gradients for it and for a sound speed that is a tensor.
    """

    def __init__(
        self,
        grid: Grid,
        *,
        sensors_m: Any,
        times_s: Any,
        sound_speed_m_s: medium.Speed = None,
        propagation: str = "2d",
        impulse_response: Any = None,
        band_hz: tuple[float, float] | None = None,
        solver: Solver | None = None,
        threads: int | None = None,
    ) -> None:
        self.geometry = Geometry(
            grid, sensors_m, times_s, sound_speed_m_s, propagation, impulse_response, band_hz, solver
        )
        self.threads = thread_count(threads)
        self.engine = (_engine if is_tensor(sound_speed_m_s) else _shared_engine)(self.geometry)

    @classmethod
    def on(cls, geometry: Geometry, threads: int | None = None) -> WaveModel:
        settings = {name: getattr(geometry, name) for name in (*_SHARED, "solver")}
        return cls(geometry.grid, sound_speed_m_s=geometry.speed, **settings, threads=threads)

    @classmethod
    def of(
        cls, recording: Recording, grid: Grid, *, solver: Solver | None = None, threads: int | None = None
    ) -> WaveModel:
        """The model of how a recording was made."""
        settings = {name: getattr(recording, name) for name in (*_SHARED, "sound_speed_m_s")}
        return cls(grid, **settings, solver=solver, threads=threads)

    @classmethod
    def published(cls, sensors: int = 64, *, faithful: bool = True, threads: int | None = None) -> WaveModel:
        """The published study's set-up, which is not free space. With `faithful` off, its geometry in free space."""
        return cls.on(published.geometry(sensors, faithful=faithful), threads)

    @property
    def grid(self) -> Grid:
        return self.geometry.grid

    @property
    def label(self) -> str:
        """What sets this model apart from another of the same scanner: its route, its pixels and its medium."""
        geometry, speed = self.geometry, self.geometry.speed
        route = f"k-space {geometry.solver}" if geometry.solver else f"fast route {geometry.propagation}"
        how_fast = speed if isinstance(speed, medium.TwoSpeeds) else f"{medium.nominal(speed):.1f} m/s"
        return f"{route}, pixels of {' x '.join(f'{step * 1e3:.4g}' for step in self.grid.spacing)} mm, {how_fast}"

    @property
    def traces_shape(self) -> tuple[int, int]:
        return len(self.geometry.sensors_m), len(self.geometry.times_s)

    def __call__(self, p0: Array) -> Array:
        return self.apply(self.engine.forward, self.engine.adjoint, p0, self.grid.shape, self.traces_shape)

    def adjoint(self, traces: Array) -> Array:
        """The exact transpose. It is not an inverse: for an image, use `reconstruct`."""
        return self.apply(self.engine.adjoint, self.engine.forward, traces, self.traces_shape, self.grid.shape)

    def normal(self, images: Array) -> Array:
        """`adjoint(model(images))`, by a shorter way."""
        return self.apply(self.engine.normal, self.engine.normal, images, self.grid.shape, self.grid.shape)

    def apply(
        self,
        operator: Callable[..., Array],
        adjoint: Callable[..., Array] | None,
        values: Array,
        takes: tuple[int, ...],
        gives: tuple[int, ...],
    ) -> Array:
        """Run a linear operator of the engine over any leading axes: by its kernels, if they can serve the input."""
        values, speed = values if is_tensor(values) else np.asarray(values), self.geometry.speed
        if tuple(values.shape[-2:]) != takes:
            axes = "z, x" if takes is self.grid.shape else "sensors, time"
            raise SigvoxError(f"the input has shape {tuple(values.shape)}, but the model takes (..., {axes}) = {takes}")
        if values.is_complex() if is_tensor(values) else values.dtype.kind not in "fiub":
            raise SigvoxError(f"the input is {values.dtype}, but pressure is real")
        stack = tuple(values.shape[:-2])
        check_bytes(4 * math.prod((*stack, *gives)), "the model's output", "give fewer frames at a time")
        values = values.reshape(-1, *takes)
        if is_tensor(speed) and not is_tensor(values):
            values = namespace(speed).asarray(values.astype(np.float32), device=speed.device)
        if not is_tensor(values):
            return operator(values.astype(np.float32, copy=False), self.threads).reshape(*stack, *gives)
        precise = values.is_floating_point() and values.element_size() == 8
        values = values if precise else values.float()
        plain = precise or values.device.type != "cpu" or (is_tensor(speed) and speed.requires_grad)
        if plain or (adjoint is None and values.requires_grad):
            return operator(values).reshape(*stack, *gives)
        from sigvox.pat.waves.autograd import Linear, on_tensors

        pair = (function and on_tensors(function, self.threads) for function in (operator, adjoint))
        return Linear.apply(values, *pair).reshape(*stack, *gives)


def _engine(geometry: Geometry) -> Rings | KSpace:
    if geometry.solver:
        return KSpace(geometry)
    from sigvox.pat.waves.rings import Rings

    return Rings(geometry)


_shared_engine = lru_cache(maxsize=4)(_engine)
