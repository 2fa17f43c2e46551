"""Low-rank completion of one slice: the centre of k-space first, which gives the subspace, then all of it.

Each round takes the subspace from the current k-space, then minimises the energy outside it over the missing
samples, by conjugate gradients. SAKE's projections have the same fixed points, and take many more rounds. A weak
Wiener prior keeps noise from growing where the samples say little, so that converging further never does harm.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import fft, linalg

from sigvox.core.arrays import ratio
from sigvox.core.parallel import lazy
from sigvox.mri.hankel import Hankel

_MIDDLE = 58
"""The side of the centre, which with its margin fills a 64 x 64 FFT."""

_PILOT_ROUNDS, _PILOT_ROWS = 9, 250
_MOST_ROUNDS, _MOST_STEPS = 60, 60
_ROUND_TOLERANCE, _FILL_TOLERANCE = 6e-3, 0.03
_MIDDLE_PRIOR, _WHOLE_PRIOR = 0.15, 0.06
"""The Wiener prior's strength, against the energy outside the subspace."""


@dataclass(frozen=True, eq=False)
class Patch:
    """Part of k-space on a grid of its own, with zero frequency at index 0.

    An unsampled margin takes up the wrap-around, so that opposite edges do not meet in a window. `source`
    indexes the part in centred k-space, and `target` on this grid. `power` is what a sample is expected to have.
    """

    hankel: Hankel
    samples: np.ndarray
    sampled: np.ndarray
    power: np.ndarray
    source: Any
    target: Any

    @classmethod
    def cut(
        cls, hankel: Hankel, kspace: np.ndarray, mask: np.ndarray, centre: tuple[int, int], side: int | None = None
    ) -> Patch:
        """The `side` by `side` samples about the centre, or all of them."""
        source, indices, frequencies = [], [], []
        for size, middle in zip(mask.shape, centre, strict=True):
            low, high = (max(0, middle - side // 2), min(size, middle + side // 2)) if side else (0, size)
            span = 2 * max(middle - low, high - middle) if hankel.mirrored else high - low
            length = fft.next_fast_len(span + hankel.reach + 1, real=True)
            source.append(slice(low, high))
            indices.append((np.arange(low, high) - middle) % length)
            frequencies.append(np.minimum(np.arange(length), length - np.arange(length)))
        target, shape = np.ix_(*indices), tuple(map(len, frequencies))
        samples, sampled = np.zeros((len(kspace), *shape), np.complex64), np.zeros(shape, bool)
        samples[:, *target], sampled[target] = (kspace * mask)[:, *source], mask[*source]
        power = _radial_power(samples, sampled, np.hypot(frequencies[0][:, None], frequencies[1]))
        return cls(hankel, samples, sampled, power, (source[0], source[1]), target)

    def without(self, held: np.ndarray) -> Patch:
        return replace(self, samples=self.samples * ~held, sampled=self.sampled & ~held)

    def solve(
        self,
        pixelwise: np.ndarray,
        start: np.ndarray,
        noise: float,
        steps: int,
        tolerance: float = 0.0,
        weight: float | None = None,
        workers: int = 1,
    ) -> np.ndarray:
        """Minimise z^H Q z + noise |x|^2 / power over the missing samples.

        With a `weight`, the acquired samples move too, at a cost of |x - samples|^2 / weight.
        """
        prior = np.float32(noise) / self.power
        if weight is None:
            x, free, diagonal = np.where(self.sampled, self.samples, start), ~self.sampled, prior
        else:
            x, free, diagonal = start.copy(), np.ones_like(self.sampled), np.where(self.sampled, 1 / weight, prior)
        shape = (free / (diagonal + 0.5)).astype(np.float32)  # the preconditioner also pins what is not free

        def apply(values: np.ndarray) -> np.ndarray:
            out = fft.fft2(
                self.hankel.apply(pixelwise, fft.ifft2(values, workers=workers)),
                None,
                workers=workers,
                overwrite_x=True,
            )
            out += diagonal * values
            return out

        residual = -apply(x) if weight is None else self.samples / np.float32(weight) - apply(x)
        direction = residual * shape
        energy = first = np.vdot(residual, direction).real
        for _ in range(steps):
            if energy <= max(tolerance**2 * first, 1e-30):
                break
            change = apply(direction)
            step = energy / np.vdot(direction, change).real
            x += step * direction
            residual -= step * change
            turned, before = residual * shape, energy
            energy = np.vdot(residual, turned).real
            direction *= energy / before
            direction += turned
        return x


@dataclass(frozen=True, eq=False)
class Subspace:
    """The centre of k-space, its leading eigenvectors, and the mean energy outside them, a sample."""

    kspace: np.ndarray
    basis: np.ndarray
    noise: float

    @property
    def null_projector(self) -> np.ndarray:
        projector = -self.basis @ self.basis.conj().T
        projector[np.diag_indices_from(projector)] += 1
        return projector


class Completion:
    """One slice's problem, whose peak is near one. All ranks start from one pilot, which needs no rank.

    Some of the centre's samples are held out until a rank's last rounds, so every rank can be scored on them.
    """

    def __init__(self, hankel: Hankel, kspace: np.ndarray, mask: np.ndarray, centre: tuple[int, int], seed: int = 0):
        self.hankel, self.kspace, self.mask, self.centre = hankel, kspace, mask, centre
        self.middle = Patch.cut(hankel, kspace, mask, centre, _MIDDLE)
        self.columns = hankel.columns(len(kspace))
        self.held = _hold_out(self.middle, np.random.default_rng(seed))
        self._rest, self._trials = self.middle.without(self.held), dict[int, Subspace]()

    @lazy
    def pilot(self) -> np.ndarray:
        """Reweighted least squares on log det(G + level), as the level falls toward the noise.

        A missing sample near the peak puts a spike into the Gram matrix, which would then explain itself. So the
        rows that miss the most energy are weighted down.
        """
        patch, hankel, shape = self._rest, self.hankel, self.held.shape
        missing = np.sum(
            [np.roll(patch.power * ~patch.sampled, np.negative(o), (0, 1)) for o in hankel.offsets], axis=0
        )
        worst = np.argsort(missing, axis=None)[-_PILOT_ROWS:]
        places, amounts = np.stack(np.unravel_index(worst, shape), axis=1), missing.ravel()[worst]
        excess = (1 - ratio(amounts[0], amounts)) * (amounts > 0)
        floor = max(0.1 * patch.power.min() * self.held.size, 2e-6 * hankel.points * np.linalg.norm(patch.samples) ** 2)
        x = last = patch.samples
        for turn in range(_PILOT_ROUNDS):
            rows, gram = hankel.rows(x, places), hankel.gram(x)
            gram -= (rows.T * excess) @ rows.conj()
            level = max(0.03 * 0.45**turn * gram.trace().real / hankel.points, floor, 1e-20)
            operator = hankel.pixelwise(_damping(gram, level), shape)
            new = patch.solve(operator, x, 0.03 * level / self.held.size, 5)
            x, last = new + np.float32(0.7) * (new - last), new
        return last

    @lazy
    def spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        """The pilot's eigenvalues, falling, and its eigenvectors."""
        values, vectors = linalg.eigh(self.hankel.gram(self.pilot), driver="evd", check_finite=False)
        return np.maximum(values[::-1], max(1e-7 * values[-1], 1e-30)), vectors[:, ::-1]

    def _converge(self, patch: Patch, state: Subspace) -> Subspace:
        """Rounds at the subspace's rank until the centre stops changing, with momentum while it helps."""
        x = last = np.where(patch.sampled, patch.samples, state.kspace)
        basis = state.basis
        for turn in range(_MOST_ROUNDS):
            gram = self.hankel.gram(x)
            turned, trace = gram @ basis, gram.trace().real  # one step of subspace iteration stands in for an SVD
            noise = max(trace - np.vdot(basis, turned).real, 1e-6 * trace) / (self.columns - basis.shape[1])
            basis = linalg.qr(turned, mode="economic", check_finite=False)[0]
            state = Subspace(x, basis, noise / self.held.size)
            operator = self.hankel.pixelwise(state.null_projector, self.held.shape)
            new = patch.solve(operator, x, _MIDDLE_PRIOR * state.noise, 4)
            step = new - last
            x, last = new + np.float32(0.85 * (np.vdot(new - x, step).real > 0)) * step, new
            if turn and np.vdot(step, step).real <= _ROUND_TOLERANCE**2 * np.vdot(new, new).real:
                break
        return replace(state, kspace=last)

    def _trial(self, rank: int) -> Subspace:
        if rank not in self._trials:
            self._trials[rank] = self._converge(self._rest, Subspace(self.pilot, self.spectrum[1][:, :rank], 0.0))
        return self._trials[rank]

    def held_out_error(self, rank: int, near: int | None = None) -> float:
        """How badly this rank predicts samples that it never saw. Strong samples are not left to decide alone.

        Starting from the solution at a rank `near` it takes a third of the rounds.
        """
        state = self._trial(near or rank)
        if near not in (None, rank):
            spare = self.spectrum[1][:, near:rank]
            basis = linalg.qr(np.hstack([state.basis[:, :rank], spare]), mode="economic")[0]
            state = self._converge(self._rest, replace(state, basis=basis))
        errors = (np.abs(state.kspace - self.middle.samples)[:, self.held] ** 2).sum(axis=0)
        return float((errors / np.sqrt(self.middle.power[self.held])).sum())

    @property
    def knee(self) -> int:
        """How many of the pilot's eigenvalues stand clear of the noise. The best rank is usually 0.7 to 1 of it."""
        values = self.spectrum[0]
        return int((values > 8 * values[len(values) * 3 // 4]).sum())

    def subspace(self, rank: int) -> Subspace:
        """The centre at this rank, from all its samples."""
        return self._converge(self.middle, self._trial(rank))

    @lazy
    def whole(self) -> Patch:
        return Patch.cut(self.hankel, self.kspace, self.mask, self.centre)

    def fill(self, state: Subspace, weight: float | None = None, workers: int = 1) -> np.ndarray:
        """All of k-space, with the subspace held fixed."""
        whole, middle = self.whole, self.middle
        out, start = self.kspace * self.mask, np.zeros_like(whole.samples)
        out[:, *middle.source] = state.kspace[:, *middle.target]
        start[:, *whole.target] = out
        operator = self.hankel.pixelwise(state.null_projector, whole.sampled.shape)
        filled = whole.solve(operator, start, _WHOLE_PRIOR * state.noise, _MOST_STEPS, _FILL_TOLERANCE, weight, workers)
        return filled[:, *whole.target]


def _damping(gram: np.ndarray, level: float) -> np.ndarray:
    """(1 + gram / level)^-1, which is near 0 on the signal's subspace and near 1 outside it."""
    gram /= np.float32(level)
    gram[np.diag_indices_from(gram)] += 1
    factor, failed = linalg.lapack.cpotrf(gram.T, lower=True)
    if failed:  # rounding has outweighed the level
        return linalg.inv(gram, check_finite=False)
    lower = linalg.lapack.cpotri(factor, lower=True, overwrite_c=True)[0]
    whole = lower.T + lower.conj()
    whole[np.diag_indices_from(whole)] /= 2
    return whole


def _hold_out(patch: Patch, rng: np.random.Generator) -> np.ndarray:
    """One in eight of the samples, but for the strongest few, which nothing can stand in for.

    Where whole lines were acquired, they go in stretches: a lone sample is far easier to predict than a line.
    """
    ny, nx = shape = patch.sampled.shape
    y, x = np.indices(shape)
    taken = patch.sampled[patch.target]
    for axis, (along, across, size) in enumerate(((y, x, nx), (x, y, ny))):
        lines = taken.any(axis=axis)
        if taken.mean(axis=axis)[lines].mean() > 0.75 and not lines.all():
            order = np.cumsum(patch.sampled.any(axis=axis))[across] + along // 16 + rng.integers(8)
            return patch.sampled & (order % 8 == 0) & (np.minimum(across, size - across) > 3)
    return patch.sampled & (rng.random(shape) < 1 / 8) & (np.hypot(np.minimum(y, ny - y), np.minimum(x, nx - x)) > 3)


def _radial_power(samples: np.ndarray, sampled: np.ndarray, radius: np.ndarray) -> np.ndarray:
    """The power that a sample at each radius is expected to have: the acquired samples' mean, in widening rings."""
    place = np.log(radius + 3)
    rings = (3 * (place[sampled] - place.min())).astype(int)
    counts = np.bincount(rings)
    sums = (np.bincount(rings, values) for values in (place[sampled], (np.abs(samples[:, sampled]) ** 2).mean(axis=0)))
    middles, powers = (total[counts > 0] / counts[counts > 0] for total in sums)
    return np.exp(np.interp(place, middles, np.log(powers + 1e-14))).astype(np.float32)
