"""From undersampled k-space to images."""

from __future__ import annotations

import operator
import os
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg

from sigvox.core.arrays import Array, is_tensor, namespace, to_numpy
from sigvox.core.errors import SigvoxError
from sigvox.core.frames import Spool
from sigvox.core.limits import check_bytes, check_range
from sigvox.core.parallel import one_blas_thread, thread_count, thread_pool
from sigvox.core.progress import Advance, quiet
from sigvox.mri import rank as ranking
from sigvox.mri.ard import Evidence, RankModel
from sigvox.mri.data import Extent, KSpace, Result
from sigvox.mri.fourier import centre, to_image
from sigvox.mri.methods import Loraks, Method, Sake
from sigvox.mri.problem import COILS, Problem
from sigvox.mri.sampling import check_centred, check_completable, extent_of, is_partial_fourier, overall_mask, window
from sigvox.mri.solver import Subspace

_SIGNAL = 0.02
"""With nothing to fill in and no rank given, the maps use the singular values above this share of the largest."""


def reconstruct(
    kspace: KSpace | Array,
    method: Method | None = None,
    *,
    mask: Array | None = None,
    coils: int = COILS,
    model: RankModel | None = None,
    seed: int = 0,
    lazy: bool = False,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: Advance = quiet,
) -> Result:
    """Fill in the missing samples of each slice.

    kspace: a scan, or a centred complex array (..., coils, ny, nx) that is zero where not sampled.
    method: SAKE with an automatic rank if absent; LORAKS for a partial Fourier gap or a single coil.
    mask: true where sampled. Samples outside it are ignored.
    coils: more coils than this are compressed for the solve. A rank counts the compressed matrix's columns.
    model: for the "auto" and "ard" ranks; the shipped one if absent.
    seed: picks the held-out samples. executor: runs the slices; threads, if absent.
    lazy: keep a stack's k-space and sensitivities in temporary files, as `Frames`, so that memory hardly grows.
    """
    data = as_kspace(kspace, mask)
    alone = len(data) == 1 and executor is None
    job = Slices.plan(data, method, coils, model, seed, thread_count(threads) if alone else 1)
    if not lazy:
        check_bytes(16 * np.prod(data.samples.shape, dtype=float), "the result", "give lazy=True")
    stores: list[Any] = []
    with one_blas_thread():
        for index, parts in enumerate(
            [job(0)] if alone else (executor or thread_pool(threads)).map(job, range(len(data)))
        ):
            arrays = [np.asarray(part) for part in parts]
            stores = stores or [
                Spool() if lazy and data.stack and array.ndim == 3 else np.empty((len(data), *array.shape), array.dtype)
                for array in arrays
            ]
            for store, array in zip(stores, arrays, strict=True):
                if isinstance(store, Spool):
                    store.add(array[None])
                else:
                    store[index] = array
            progress(1 / len(data))
    stack = data.stack or ()
    stacked: list[Any] = [
        one.frames(stack) if isinstance(one, Spool) else one.reshape((*stack, *one.shape[1:])) for one in stores
    ]
    ranks = stacked.pop()
    if not isinstance(kspace, KSpace) and is_tensor(kspace):
        stacked = [namespace(kspace).asarray(array, device=kspace.device) for array in stacked]
    filled, image, phase, values, maps, support = stacked
    return Result(filled, image, phase, ranks if ranks.ndim else int(ranks), values, maps, support, data.geometry)


def usual_method(data: KSpace) -> Method:
    """SAKE, but only LORAKS's S matrix can fill a partial Fourier gap, and one coil leaves SAKE little to go on."""
    gap = is_partial_fourier(overall_mask(data)[window(extent_of(data))])
    return Loraks() if gap or data.samples.shape[1] == 1 else Sake()


def as_kspace(kspace: KSpace | Array, mask: Array | None = None) -> KSpace:
    if not isinstance(kspace, KSpace):
        if isinstance(kspace, str | os.PathLike):
            raise SigvoxError("a path was given in place of k-space: open the file with mri.load")
        array = to_numpy(kspace)
        array = array[None] if array.ndim == 2 else array
        if array.ndim < 3 or array.dtype.kind != "c":
            raise SigvoxError(f"k-space must be complex and (coils, ny, nx), not {array.dtype} {array.shape}")
        if array.shape[-3] > max(64, min(array.shape[-2:])) or array.shape[-1] < array.shape[-3] / 2:
            raise SigvoxError(
                f"k-space of shape {array.shape} does not look like (coils, ny, nx): move the coils first, or name "
                "the axes with mri.kspace_from_array(array, axes=...)"
            )
        level = np.abs(array).max(axis=tuple(range(array.ndim - 2))).astype(float) ** 2
        corners = np.fft.fftshift(level)[*(centre(size, size // 4) for size in level.shape)]
        if corners.sum() > level.sum() / 2:
            raise SigvoxError("zero frequency seems to lie in the corners: centre k-space with numpy.fft.fftshift")
        kspace = KSpace(array.reshape(-1, *array.shape[-3:]), stack=array.shape[:-3])
    if mask is None:
        return kspace
    given = to_numpy(mask)
    masked = replace(kspace, mask=given.reshape(-1, *given.shape[-2:]) if given.ndim > 2 else given)
    check_centred(np.asarray(masked.mask))
    return masked if kspace.mask is None else replace(masked, mask=masked.mask & kspace.mask)


@dataclass(frozen=True, eq=False)
class Slices:
    """A scan with its settings. Called with a slice's index, it gives that slice's part of a `Result`, rank last."""

    data: KSpace
    extent: Extent
    method: Method
    coils: int
    model: RankModel | None
    seed: int
    workers: int

    @classmethod
    def plan(
        cls,
        data: KSpace,
        method: Method | None = None,
        coils: int = COILS,
        model: RankModel | None = None,
        seed: int = 0,
        workers: int = 1,
    ) -> Slices:
        """Checks all that can be checked before the work starts."""
        extent = extent_of(data)
        if method is not None and not isinstance(method, Sake | Loraks):
            raise SigvoxError(f"{method!r} is not a method: give mri.Sake() or mri.Loraks()")
        method = method or usual_method(data)
        coils = min(int(check_range("the number of coils", coils, 1, 64)), data.samples.shape[1])
        if not isinstance(method.rank, str) and method.rank >= (columns := method.hankel.columns(coils)):
            raise SigvoxError(
                f"a rank of {method.rank} is impossible: with {coils} coils the matrix has only {columns} columns"
            )
        return cls(data, extent, method, coils, model, seed, workers)

    @property
    def _each(self) -> Any:
        """A lone slice spreads its own work over the threads."""
        return thread_pool(self.workers).map if self.workers > 1 else map

    def problem(self, index: int) -> Problem:
        return Problem(self.data, index, self.extent, self.method.hankel, self.coils, self.seed)

    def evidence(self, problem: Problem, index: int) -> Evidence:
        place = index % (self.data.stack or (1,))[-1]
        return Evidence.of(problem, self.data.geometry, place, self.data.image_shape or problem.samples.shape[1:])

    def rank(self, problem: Problem, index: int, rule: int | str) -> int:
        if not isinstance(rule, str):
            return int(rule)
        return ranking.choose(
            rule,
            problem.completion,
            lambda: (self.model or RankModel.load())(self.evidence(problem, index)),
            self._each,
        )

    def crop(self, images: np.ndarray) -> np.ndarray:
        rows, columns = map(centre, images.shape[-2:], self.data.image_shape or images.shape[-2:])
        return images[..., rows, columns]

    def __call__(self, index: int) -> tuple[Any, ...]:
        problem, hankel, method = self.problem(index), self.method.hankel, self.method
        rank, filled, state = 0, problem.kspace, None
        if not problem.is_empty and (not problem.mask.all() or method.weight):
            check_completable(problem.mask)
            rank = self.rank(problem, index, method.rank)
            state = problem.completion.subspace(rank)
            filled = problem.completion.fill(state, method.weight, self.workers)

        def spectrum() -> np.ndarray:
            return linalg.eigvalsh(hankel.inner_gram(filled, problem.centre), check_finite=False)

        def maps() -> tuple[np.ndarray, np.ndarray]:
            return problem.maps(state or self._own_subspace(problem), filled, problem.samples.shape[1:])

        work = self._each(operator.call, (spectrum, maps))
        kspace = problem.outward(filled, exact=method.weight is None)
        images = self.crop(to_image(kspace / (problem.scale or 1)))
        values, (sensitivities, support) = next(work), map(self.crop, next(work))
        image, phase = np.linalg.norm(images, axis=0), np.angle((sensitivities.conj() * images).sum(axis=0))
        singular_values = np.sqrt(np.maximum(values[::-1], 0) * (1 + hankel.mirrored), dtype=float)
        return kspace, image * problem.scale, phase, singular_values * problem.scale, sensitivities, support, rank

    def _own_subspace(self, problem: Problem) -> Subspace:
        """That of a slice with nothing to fill in."""
        values, vectors = linalg.eigh(problem.hankel.inner_gram(problem.kspace, problem.centre), driver="evd")
        kept = (values > _SIGNAL**2 * values[-1]).sum() if isinstance(self.method.rank, str) else self.method.rank
        return Subspace(problem.kspace, vectors[:, len(values) - kept :], 0.0)
