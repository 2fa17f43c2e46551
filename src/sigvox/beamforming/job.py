"""A beamforming job, cut into tiles, and its plain definition."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sigvox.beamforming.aperture import Aperture, Receiver, delay
from sigvox.beamforming.methods import Method
from sigvox.core.arrays import Array, like, namespace
from sigvox.core.grid import Grid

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

    @cached_property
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

    def apertures(self, traces: Array, patch: Patch) -> Iterator[tuple[Aperture, Array]]:
        """What the method is run on, each with the (rows, columns) weight that its result is added with."""
        xp, points = namespace(traces), like(self.points_m(patch), traces)
        echoes, weights = self.receiver.look(points)
        times, strengths = self.arrivals(xp.reshape(points, (-1, 3)))
        shape = (len(times), *points.shape[:2])
        strengths, times = xp.reshape(strengths * xp.ones_like(times), shape), xp.reshape(times, shape)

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

    def plain(self, traces: Array, patch: Patch) -> Array:
        """A patch's values, (frames, rows, columns). This serves tensors, and is the oracle for the kernels."""
        values: Array = sum(self.method(aperture) * weight for aperture, weight in self.apertures(traces, patch))
        return values[:, patch.wanted]
