"""The k-space solver's time steps. `waves.kspace` defines them.

Each axis has its own half of the split fields, stored with that axis running along the rows. Its absorbing layer
does not vary from row to row, so its velocity can stay transformed across the rows, as a half spectrum. All that
a step does to the velocity then happens within a strip of eight of those frequencies, which stays in the cache.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sigvox.core.jit import inline, kernel, routine
from sigvox.core.lanes import (
    LANES,
    NO_DENORMALS,
    allocate,
    as_complexes,
    as_floats,
    as_reals,
    at,
    conj,
    float_mode,
    imag,
    pair,
    real,
    transpose,
)
from sigvox.pat.waves.kernels.fourier import transform, twiddles

_CELLS_A_CALL = 2**27
"""The kernel returns to Python this often, so that Ctrl-C works."""


@inline
def _flip(source: Any, target: Any, rows: int, columns: int) -> None:
    """Transpose (rows, columns) floats."""
    for i in range(rows // LANES):
        for j in range(columns // LANES):
            transpose(at(source, i * columns + j), columns // LANES, at(target, j * rows + i), rows // LANES)


@inline
def _flip_complex(source: Any, target: Any) -> None:
    transpose(as_reals(source), 2, as_reals(target), 2)
    transpose(at(as_reals(source), 1), 2, at(as_reals(target), 1), 2)


@routine
def _push(field: Any, axis: Any, state: Any, rooms: Any, opening: bool, closing: bool) -> None:
    """u <- b (b u + G field), then field <- D u. The first step, and the adjoint's last, hold u's start as well."""
    along, across, kappa, slope, _, b = axis
    length, rows = len(along), len(across)
    width, strips = length // LANES, rows // (2 * LANES) + 1
    work, square = as_complexes(rooms[0]), as_complexes(rooms[3])
    line, spare = as_complexes(rooms[1]), as_complexes(rooms[2])

    # Two real columns make one complex one. An odd one out is paired with itself.
    for first in range(0, width, 2):
        second = min(first + 1, width - 1)
        for row in range(rows):
            line[row] = pair(field[row * width + first], field[row * width + second])
        line, spare = transform(line, spare, across)
        for strip in range(strips):
            for lane in range(LANES):
                k = min(strip * LANES + lane, rows // 2)
                up, down = line[k], conj(line[rows - k if k else 0])
                square[lane] = up + down
                square[LANES + lane] = pair(imag(up) - imag(down), real(down) - real(up))
            _flip_complex(square, at(work, strip * length + first * LANES))
            _flip_complex(at(square, LANES), at(work, strip * length + second * LANES))

    for strip in range(strips):
        start = strip * length
        u, factor = at(as_complexes(state[1]), start), at(as_reals(kappa), start)
        for n in range(length):
            line[n] = work[start + n]
        line, spare = transform(line, spare, along)
        for n in range(length):
            line[n] = line[n] * factor[n] * pair(slope[n, 0], slope[n, 1])
        line, spare = transform(line, spare, along)
        for n in range(length):  # u and b run backward
            start_share = np.float32(1) - b[n] * np.float32(0.5)
            u[n] = (u[n] * b[n] + (line[n] * start_share if opening else line[n])) * b[n]
            line[n] = u[n] * start_share if closing else u[n]
        line, spare = transform(line, spare, along)
        for n in range(length):  # and so does this spectrum, which turns G into -D
            line[n] = line[n] * factor[n] * pair(slope[n, 2], slope[n, 3])
        line, spare = transform(line, spare, along)
        for n in range(length):
            work[start + n] = line[n]

    for first in range(0, width, 2):
        second = min(first + 1, width - 1)
        for strip in range(strips):
            _flip_complex(at(work, strip * length + first * LANES), square)
            _flip_complex(at(work, strip * length + second * LANES), at(square, LANES))
            for lane in range(min(LANES, rows // 2 + 1 - strip * LANES)):
                k, left, right = strip * LANES + lane, square[lane], square[LANES + lane]
                line[rows - k if k else 0] = pair(real(left) - imag(right), imag(left) + real(right))
                line[k] = pair(real(left) + imag(right), real(right) - imag(left))
        line, spare = transform(line, spare, across)
        for row in range(rows):
            field[row * width + first], field[row * width + second] = real(line[row]), imag(line[row])


@routine
def _advance(field: Any, axis: Any, state: Any, rooms: Any, backward: bool, edge: bool) -> None:
    """One axis's share of a step. The adjoint moves the density before the velocity, not after."""
    a, rho, width = as_reals(axis[4]), as_reals(state[0]), len(axis[0]) // LANES
    if not backward:
        _push(field, axis, state, rooms, edge, False)
    for start in range(0, width * len(axis[1]), width):
        for n in range(width):
            field[start + n] = rho[start + n] = (rho[start + n] * a[n] + field[start + n]) * a[n]
    if backward:
        _push(field, axis, state, rooms, False, edge)


@inline
def _touch(p: Any, columns: int, taps: Any, values: Any, backward: bool) -> None:
    """Read the sensors' values from the pressure, or add them to it."""
    z, down, x, across = taps
    for s in range(len(values)):
        total = np.float32(0)
        for i in range(z.shape[1]):
            for j in range(x.shape[1]):
                cell, weight = z[s, i] * columns + x[s, j], down[s, i] * across[s, j]
                if backward:
                    p[cell] += weight * values[s]
                else:
                    total += weight * p[cell]
        if not backward:
            values[s] = total


@kernel
def _run(fields: Any, axes: Any, states: Any, rooms: Any, taps: Any, sensed: Any, span: Any, backward: bool) -> None:
    mode = float_mode(NO_DENORMALS)
    p, flipped, other, c2 = as_reals(fields[0]), as_reals(fields[1]), as_reals(fields[2]), as_reals(fields[3])
    rows, columns, steps = len(axes[0][0]), len(axes[1][0]), len(sensed) - 1
    for step in range(span[0], span[1]):
        if step:
            if backward:
                for n in range(rows * columns // LANES):
                    p[n] = p[n] * c2[n]
            _flip(p, flipped, rows, columns)
            for index in range(2):
                edge = step == (steps if backward else 1)
                _advance(p if index else flipped, axes[index], states[index], rooms, backward, edge)
            _flip(flipped, other, columns, rows)
            for n in range(rows * columns // LANES):
                p[n] = p[n] + other[n] if backward else (p[n] + other[n]) * c2[n]
        _touch(as_floats(p), columns, taps, sensed[steps - step if backward else step], backward)
    float_mode(mode)


def _aligned(values: np.ndarray) -> np.ndarray:
    room = allocate(values.size // LANES)
    room[:] = values.ravel()
    return room


class Stepper:
    """`KSpace._listen` for one field, or with `backward` the last result of `KSpace._speak` for one recording."""

    def __init__(
        self,
        c2: np.ndarray,
        kappa: np.ndarray,
        slopes: Sequence[np.ndarray],
        damping: Sequence[np.ndarray],
        taps: Sequence[tuple[np.ndarray, np.ndarray]],
        steps: int,
    ) -> None:
        self.c2, self.steps, self.damping = c2, steps, [a.astype(np.float32) for a, _ in damping]
        self.taps = tuple(part for cells, weights in taps for part in (cells, weights.astype(np.float32)))
        self.axes = tuple(map(self._axis, (kappa.T, kappa), slopes, damping))

    @staticmethod
    def _axis(kappa: np.ndarray, slope: np.ndarray, damping: np.ndarray) -> tuple[np.ndarray, ...]:
        rows, length = kappa.shape
        strips = kappa[np.arange((rows // (2 * LANES) + 1) * LANES) % rows].reshape(-1, LANES, length).swapaxes(1, 2)
        # The slopes carry the transforms' scales. -D at k is G's conjugate, which is G at -k.
        both = np.stack([slope / length, -slope / (2 * length * rows)], 1).astype(np.complex64).view(np.float32)
        backward = damping[1][-np.arange(length)].astype(np.float32)
        return twiddles(length), twiddles(rows), _aligned(strips), both, _aligned(damping[0]), backward

    def __call__(self, values: np.ndarray, backward: bool) -> np.ndarray:
        c2, sensors = self.c2, len(self.taps[0])
        p = np.zeros_like(c2) if backward else values
        sensed = np.ascontiguousarray(values.T) if backward else np.empty((self.steps + 1, sensors), np.float32)
        fields, rho = (_aligned(p), allocate(c2.size // LANES), allocate(c2.size // LANES), _aligned(c2)), p / (2 * c2)
        spectra = [2 * len(axis[2]) // LANES for axis in self.axes]
        states = tuple((_aligned(part), allocate(size)) for part, size in zip((rho.T, rho), spectra, strict=True))
        rooms = (allocate(max(spectra)), allocate(2 * max(c2.shape)), allocate(2 * max(c2.shape)), allocate(4 * LANES))
        stride = max(_CELLS_A_CALL // c2.size, 1)
        for start in range(0, self.steps + 1, stride):
            _run(
                fields,
                self.axes,
                states,
                rooms,
                self.taps,
                sensed,
                (start, min(start + stride, self.steps + 1)),
                backward,
            )
        if not backward:
            return sensed.T
        down, across = (state[0].reshape(-1, len(a)) * a for state, a in zip(states, self.damping, strict=True))
        return fields[0].reshape(c2.shape) + (down.T + across) / (2 * c2)
