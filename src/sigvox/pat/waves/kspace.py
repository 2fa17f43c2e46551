"""The k-space pseudospectral solver, for a sound speed that varies (Tabei et al., 2002; Treeby and Cox, 2010).

On a staggered grid, with a split absorbing layer that damps by a and b along each axis i:

    u_i <- b_i (b_i u_i + G_i p)        rho_i <- a_i (a_i rho_i + D_i u_i)        p <- c^2 (rho_z + rho_x)

G and D are spectral derivatives, half a cell forward and back, times dt sinc(c_max k dt / 2). As D = -G', the
adjoint runs the same steps in another order. This definition serves tensors, and is the oracle for `kernels.stepping`.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from sigvox.core.arrays import Array, like, namespace, to_numpy
from sigvox.core.errors import SigvoxError
from sigvox.core.limits import check_bytes
from sigvox.core.parallel import lazy, spread
from sigvox.pat.waves.geometry import MAX_SIDE, Geometry, Solver
from sigvox.pat.waves.spectra import band_response, filtered, sensor_response

MAX_STEPS = 200_000
_MOST_COURANT = 0.35
_REACH = 6
"""Cells on each side that an interpolated value draws on."""


class KSpace:
    """Takes and gives one leading axis of images. With `threads` the kernel works; without, the plain definition."""

    def __init__(self, geometry: Geometry) -> None:
        self.geometry, self.settings = geometry, geometry.solver or Solver()
        grid, fastest = geometry.grid, float(to_numpy(geometry.speed).max())
        cells = (geometry.plane_m - np.transpose(grid.spans)[0]) / grid.spacing
        self.shape, self.corner = self._domain(cells)
        self._fits = all(n == _quick_size(n) for n in self.shape)
        self.window = tuple(slice(start, start + n) for start, n in zip(self.corner, grid.shape, strict=True))
        self.taps = [_interpolation(cells[:, axis] + self.corner[axis], n) for axis, n in enumerate(self.shape)]

        self.substeps = math.ceil(fastest * geometry.step_s / min(grid.spacing) / _MOST_COURANT)
        step_s = geometry.step_s / self.substeps
        self.ticks = geometry.times_s[0] / step_s + self.substeps * np.arange(len(geometry.times_s))
        self.direct = _whole(self.ticks) and geometry.impulse_response is None and geometry.band_hz is None
        lead = 0 if geometry.impulse_response is None else len(geometry.impulse_response) // 2 * self.substeps
        self.steps = round(self.ticks[-1]) + (0 if self.direct else _REACH + min(lead, max(self.shape)))
        if self.steps > MAX_STEPS:
            raise SigvoxError(f"the solver would take {self.steps:,} steps, over its limit of {MAX_STEPS:,}")

        # Speeds are held as shares of the fastest, so that every field stays near the size of the pressure.
        self.fastest = fastest
        courants = [fastest * step_s / spacing for spacing in grid.spacing]
        turns = [2 * np.pi * np.fft.fftfreq(n) for n in self.shape]
        self.kappa = np.sinc(np.hypot(courants[0] * turns[0][:, None], courants[1] * turns[1]) / (2 * np.pi))
        self.slopes = [1j * courant * k * np.exp(0.5j * k) for courant, k in zip(courants, turns, strict=True)]
        self.damping = [
            np.stack([_layer(n, self.settings.layer_cells, courant, shift) for shift in (0, 0.5)])
            for n, courant in zip(self.shape, courants, strict=True)
        ]

    def _domain(self, cells: np.ndarray) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The shape of all the cells, and where the grid starts in them."""
        shape, layer = np.array(self.geometry.grid.shape), self.settings.layer_cells
        if self.settings.inside:
            if 2 * layer >= shape.min() or (cells < -1e-3).any() or (cells > shape - 1 + 1e-3).any():
                raise SigvoxError("with its absorbing layer inside, the grid must hold that layer and every sensor")
            return self.geometry.grid.shape, (0, 0)
        # The layer's inner cells hardly damp, so they also hold the tails of a sensor at the edge.
        low = np.minimum(np.floor(cells.min(0) + 1e-3), 0).astype(int) - layer
        high = np.maximum(np.ceil(cells.max(0) - 1e-3) + 1, shape).astype(int) + layer
        if (high - low).max() > MAX_SIDE + 2 * layer:
            raise SigvoxError(
                f"the solver would need {(high - low).max():,} cells a side to reach the sensors, over its limit of "
                f"{MAX_SIDE:,}: check their unit, or give one sound speed or pat.TwoSpeeds"
            )
        sizes = [_quick_size(n) for n in high - low]
        return tuple(sizes), tuple(((sizes - (high - low)) // 2 - low).tolist())

    def speeds(self, model: Array) -> Array:
        """c^2 in every cell. A map's edge values carry on outward."""
        speed = like(self.geometry.speed, model) / self.fastest
        if not speed.ndim:
            return like(np.ones(self.shape), model) * speed**2
        rows, columns = (
            np.clip(np.arange(n) - start, 0, side - 1)
            for n, start, side in zip(self.shape, self.corner, speed.shape, strict=True)
        )
        return speed[rows[:, None], columns] ** 2

    @lazy
    def timing(self) -> np.ndarray:
        """The (steps + 1, times) matrix from pressure at each step to the samples, through the sensors' response."""
        geometry, steps = self.geometry, np.arange(self.steps + 1)
        check_bytes(8 * len(steps) * len(self.ticks), "the solver's time table", "use a shorter record")
        size = 2 * (len(steps) + len(self.ticks) * self.substeps)
        hz = np.fft.rfftfreq(size, geometry.step_s / self.substeps)
        response = sensor_response(geometry.impulse_response, geometry.step_s, hz) * band_response(geometry.band_hz, hz)
        first = math.floor(self.ticks[0])
        shifts, weights = _interpolation(self.ticks[:1] - first + size // 2, size)
        delay = np.exp(2j * np.pi * np.outer(np.arange(len(hz)) / size, shifts[0] - size // 2)) @ weights[0]
        pulse = np.fft.irfft(response * delay, size).astype(np.float32)
        ticks, past = first + self.substeps * np.arange(len(self.ticks)), steps[:, None]
        # Pressure is even in time, which spares the interpolation a jump at the pulse.
        return (pulse[(ticks - past) % size] + (past > 0) * pulse[(ticks + past) % size]) * (self.ticks > -1e-6)

    def forward(self, p0: Array, threads: int | None = None) -> Array:
        xp = namespace(p0)
        field = xp.zeros((len(p0), *self.shape), dtype=p0.dtype, device=p0.device)
        field[:, *self.window] = self._smoothed(p0)
        heard = self._compiled(field, threads, backward=False) if threads and self._fits else self._listen(field)
        if not self.direct:
            return heard @ like(self.timing, p0)
        ticks = np.rint(self.ticks).astype(int)
        return heard[..., np.maximum(ticks, 0)] * like(ticks >= 0, p0)

    def adjoint(self, traces: Array, threads: int | None = None) -> Array:
        if self.direct:
            ticks = np.rint(self.ticks).astype(int)
            shape = (*traces.shape[:2], self.steps + 1)
            said = namespace(traces).zeros(shape, dtype=traces.dtype, device=traces.device)
            said[..., ticks[ticks >= 0]] = traces[..., ticks >= 0]
        else:
            said = traces @ like(self.timing.T, traces)
        if threads and self._fits:
            field = self._compiled(said, threads, backward=True)
        else:
            field = deque(self._speak(said), maxlen=1).pop()()
        return self._smoothed(field[:, *self.window])

    def normal(self, images: Array, threads: int | None = None) -> Array:
        return self.adjoint(self.forward(images, threads), threads)

    def matrix(self) -> np.ndarray:
        """The model as a (sensors, times, z, x) array, by one adjoint run a sensor, whose rows differ by a delay."""
        count, grid = len(self.geometry.sensors_m), self.geometry.grid
        check_bytes(4 * count * (self.steps + 1) * grid.size, "the model's matrix", "use a smaller grid")
        said = np.zeros((count, count, self.steps + 1), np.float32)
        said[..., -1] = np.eye(count)
        rows = np.stack([self._smoothed(finish()[:, *self.window]) for finish in self._speak(said)], 1)
        if self.direct and self.ticks[0] > -0.5:
            return rows[:, round(self.ticks[0]) :: self.substeps]
        return np.einsum("snzx,nt->stzx", rows, self.timing, optimize=True)

    def _compiled(self, values: np.ndarray, threads: int, *, backward: bool) -> np.ndarray:
        return np.stack(spread(partial(self._stepper, backward=backward), list(values), threads))

    @lazy
    def _stepper(self) -> Callable[..., np.ndarray]:
        from sigvox.pat.waves.kernels.stepping import Stepper

        speeds = self.speeds(np.empty(0, np.float32))
        return Stepper(speeds, self.kappa, self.slopes, self.damping, self.taps, self.steps)

    def _smoothed(self, images: Array) -> Array:
        if not self.settings.smooth:
            return images
        turns = [2 * np.pi * np.fft.fftfreq(n) for n in images.shape[-2:]]
        window = np.outer(*(0.42 + 0.5 * np.cos(k) + 0.08 * np.cos(2 * k) for k in turns))
        return filtered(images, like(window[:, : len(window[0]) // 2 + 1], images))

    def _parts(self, model: Array) -> tuple[Array, Array, Array, Array, Array, Array]:
        """G, a and b, each stacked by axis; c^2; and each sensor's weights along z and along x."""
        half, ones = self.shape[1] // 2 + 1, np.ones(self.shape)
        slope = (np.stack([self.slopes[0][:, None] * ones, self.slopes[1] * ones]) * self.kappa)[:, None, :, :half]
        a, b = like(
            np.stack([self.damping[0][..., None] * ones, self.damping[1][:, None] * ones], 1)[:, :, None], model
        )
        dense = [np.zeros((len(cells), n)) for (cells, _), n in zip(self.taps, self.shape, strict=True)]
        for matrix, (cells, weights) in zip(dense, self.taps, strict=True):
            np.add.at(matrix, (np.arange(len(cells))[:, None], cells), weights)
        along_z, along_x = (like(matrix, model) for matrix in dense)
        return like(slope.real, model) + 1j * like(slope.imag, model), a, b, self.speeds(model), along_z, along_x

    def _listen(self, p: Array) -> Array:
        """The pressure at the sensors at time zero and after each step."""
        slope, a, b, c2, along_z, along_x = self._parts(p)
        xp, back = namespace(p), -slope.conj()
        rho, u, heard = p / (2 * c2), -filtered(p, slope) / 2, [xp.sum((along_z @ p) * along_x, axis=-1)]
        for _ in range(self.steps):
            u = b * (b * u + filtered(p, slope))
            rho = a * (a * rho + filtered(u, back))
            p = c2 * (rho[0] + rho[1])
            heard.append(xp.sum((along_z @ p) * along_x, axis=-1))
        return xp.stack(heard, axis=-1)

    def _speak(self, said: Array) -> Iterator[Callable[[], Array]]:
        """`_listen`'s adjoint. Before each step and after the last, a function that gives the result up to there."""
        slope, a, b, c2, along_z, along_x = self._parts(said)
        back = -slope.conj()
        p = along_z.T @ (said[..., -1, None] * along_x)
        rho = u = 0 * a * p

        def finish() -> Array:
            start = a * rho / (2 * c2) - filtered(b * u, back) / 2
            return p + start[0] + start[1]

        for step in range(self.steps - 1, -1, -1):
            yield finish
            rho = a * (a * rho + c2 * p)
            u = b * (b * u + filtered(rho, slope))
            change = filtered(u, back)
            p = change[0] + change[1] + along_z.T @ (said[..., step, None] * along_x)
        yield finish


def _whole(places: np.ndarray) -> bool:
    return bool(abs(places - np.rint(places)).max() < 1e-3)


def _interpolation(places: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """For each place on a periodic axis, the cells that it draws on and their weights: a Kaiser-windowed sinc."""
    if _whole(places):
        return np.rint(places).astype(np.int64)[:, None], np.ones((len(places), 1))
    cells = np.floor(places).astype(np.int64)[:, None] + np.arange(1 - _REACH, _REACH + 1)
    offsets = cells - places[:, None]
    weights = np.sinc(offsets) * np.i0(7 * np.sqrt(np.maximum(1 - (offsets / _REACH) ** 2, 0)))
    return cells % size, weights / weights.sum(1, keepdims=True)


def _layer(size: int, cells: int, courant: float, shift: float) -> np.ndarray:
    """Half a step's damping along an axis. Absorption grows as depth^4, to 2 nepers a cell."""
    index = np.arange(size)
    depth = np.where(index < cells, cells - index - shift, (index >= size - cells) * (index + shift - size + cells + 1))
    return np.exp(-courant * (depth / cells) ** 4)


def _quick_size(least: int) -> int:
    """The next size that the kernel takes: a multiple of 8 with no prime factor over 5."""
    from scipy.fft import next_fast_len

    return 8 * next_fast_len(-(-int(least) // 8), real=True)
