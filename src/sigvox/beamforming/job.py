"""A beamforming job, cut into tiles, and its plain definition."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from sigvox.beamforming.aperture import Aperture, Receiver, delay
from sigvox.beamforming.methods import Method
from sigvox.core.arrays import Array, like, namespace
from sigvox.core.grid import Grid
from sigvox.core.parallel import lazy

Arrivals = Callable[[Array], tuple[Array, Array]]
"""From points (pixels, 3) to two (transmits, pixels) arrays: when each wave gets there, in seconds since its
record began, and how much it counts there. The second may be a scalar."""


@dataclass(frozen=True)
class Patch:
    """The pixels at `rows` and `columns` of the grid, and `padded`: those rows with their halo."""

    rows: slice
    columns: slice
    padded: slice

    @property
    def wanted(self) -> slice:
        """`rows`, counted from the first padded row."""
        return slice(self.rows.start - self.padded.start, self.rows.stop - self.padded.start)


@dataclass(frozen=True, eq=False)
class Job:
    """Everything about an image but its IQ traces, which are (frames, transmits, elements, time).

    summed: the method runs once on the transmit-summed aperture, not on each transmit.
    receiving: (transmits, elements), false where an element did not record.
    """

    grid: Grid
    receiver: Receiver
    arrivals: Arrivals
    method: Method
    sampling_hz: float
    demodulation_hz: float
    wavelength_m: float
    receiving: np.ndarray
    summed: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        """The grid as rows and columns."""
        return self.grid.shape[0], self.grid.size // self.grid.shape[0]

    @property
    def halo(self) -> int:
        spacing = self.grid.spacing[0]
        return min(self.method.halo(self.wavelength_m / spacing), self.shape[0] - 1) if spacing else 0

    @lazy
    def groups(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Transmits that share an aperture: their indices, and which elements recorded them."""
        if self.summed or self.receiving.all():
            return [(np.arange(len(self.receiving)), np.asarray(self.receiving.any(axis=0)))]
        masks, labels = np.unique(self.receiving, axis=0, return_inverse=True)
        return [(np.flatnonzero(labels.ravel() == label), mask) for label, mask in enumerate(masks)]

    def patches(self, height: int, width: int) -> Iterator[Patch]:
        (rows, columns), halo = self.shape, self.halo
        for top in range(0, rows, height):
            bottom = min(top + height, rows)
            padded = slice(max(top - halo, 0), min(bottom + halo, rows))
            for left in range(0, columns, width):
                yield Patch(slice(top, bottom), slice(left, min(left + width, columns)), padded)

    def points_m(self, patch: Patch, multiple: int = 1) -> np.ndarray:
        """(padded rows, columns, 3), with the last column repeated up to a multiple."""
        left, right = patch.columns.start, patch.columns.stop
        columns = np.minimum(np.arange(left, right + (left - right) % multiple), right - 1)
        return self.grid.positions_m(np.arange(patch.padded.start, patch.padded.stop), columns)

    def tables(self, patch: Patch, model: Array) -> tuple[Array, Array, Array, Array]:
        """Arrival times and strengths, (transmits, rows, columns), then echo times and weights, (rows, columns,
        elements). They are arrays of the same kind as `model`.
        """
        xp, points = namespace(model), like(self.points_m(patch), model)
        times, strengths = self.arrivals(xp.reshape(points, (-1, 3)))
        shape = (len(times), *points.shape[:2])
        return xp.reshape(times, shape), xp.reshape(strengths * xp.ones_like(times), shape), *self.receiver.look(points)

    def apertures(self, traces: Array, patch: Patch) -> Iterator[tuple[Aperture, Array]]:
        """What the method is run on, each with the (rows, columns) weight that its result is added with."""
        xp, (times, strengths, echoes, weights) = namespace(traces), self.tables(patch, traces)

        def delayed(t: int) -> Array:
            positions = (times[t, ..., None] + echoes) * self.sampling_hz
            return delay(traces[:, t], positions, self.demodulation_hz / self.sampling_hz)

        for transmits, mask in self.groups:
            window = weights * like(mask, weights)
            if self.summed:
                total = sum(delayed(t) * strengths[t, ..., None] for t in transmits)
                yield Aperture(total, window, self.halo), xp.ones_like(strengths[0])
            else:
                yield from ((Aperture(delayed(t), window, self.halo), strengths[t]) for t in transmits)

    def combine(self, apertures: Iterable[tuple[Aperture, Array]], patch: Patch) -> Array:
        """A patch's values, (frames, rows, columns), from its apertures."""
        values: Array = sum(self.method(aperture) * weight for aperture, weight in apertures)
        return values[:, patch.wanted]

    def plain(self, traces: Array, patch: Patch) -> Array:
        """The definition of a patch's values. This serves tensors, and is the oracle for the kernels."""
        return self.combine(self.apertures(traces, patch), patch)


def safe_scale(peak: float) -> float:
    """What to divide samples by, so that their squares stay within float32. A power of two rounds nothing."""
    return 2.0 ** math.frexp(peak)[1]
