"""Undersampling a fully sampled slice, and scoring ranks against it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sigvox.core.errors import SigvoxError
from sigvox.core.metrics import nrmse
from sigvox.core.parallel import lazy
from sigvox.mri import rank as ranking
from sigvox.mri.ard import Evidence, RankModel
from sigvox.mri.data import KSpace
from sigvox.mri.fourier import root_sum_of_squares
from sigvox.mri.methods import Method
from sigvox.mri.problem import COILS
from sigvox.mri.reconstruction import Slices
from sigvox.mri.sampling import check_completable, extent_of, sampled, window


def one_slice(data: KSpace, index: int) -> KSpace:
    """A scan of just that slice, in memory and in its own place."""
    if not 0 <= index < len(data):
        raise SigvoxError(f"no such slice: the scan has {len(data)}, numbered 0 to {len(data) - 1}")
    geometry = data.geometry
    if geometry:
        affine = geometry.affine_m.copy()
        affine[:, 3] += affine[:, 0] * (index % (data.stack or (1,))[-1])
        geometry = replace(geometry, affine_m=affine)
    mask = None if data.mask is None else data.mask[index]
    return replace(data, samples=np.asarray(data.samples[index])[None], mask=mask, stack=(), geometry=geometry)


def is_fully_sampled(data: KSpace) -> bool:
    return bool(sampled(data, 0)[window(extent_of(data))].all())


class Trial:
    """One method on one undersampled slice, at any rank, beside the `full` slice if there is one."""

    def __init__(
        self,
        data: KSpace,
        full: KSpace | None,
        method: Method,
        *,
        coils: int = COILS,
        model: RankModel | None = None,
        seed: int = 0,
    ) -> None:
        self.job = Slices.plan(data, method, coils, model, seed)
        self.problem, self._full, self._images = self.job.problem(0), full, dict[int, np.ndarray]()
        if self.problem.is_empty:
            raise SigvoxError("the slice is empty: choose another")
        check_completable(self.problem.mask)

    @lazy
    def truth(self) -> np.ndarray | None:
        return None if self._full is None else self.job.crop(root_sum_of_squares(self._full.samples[0]))

    @property
    def zero_filled(self) -> np.ndarray:
        return self.job.crop(root_sum_of_squares(self.problem.samples))

    @property
    def evidence(self) -> Evidence:
        return self.job.evidence(self.problem, 0)

    def rank(self, rule: int | str) -> int:
        return self.job.rank(self.problem, 0, rule)

    def kspace(self, rank: int) -> np.ndarray:
        completion, weight = self.problem.completion, self.job.method.weight
        return self.problem.outward(completion.fill(completion.subspace(rank), weight), weight is None)

    def image(self, rank: int) -> np.ndarray:
        if rank not in self._images:
            self._images[rank] = self.job.crop(root_sum_of_squares(self.kspace(rank)))
        return self._images[rank]

    def error(self, rank: int) -> float:
        """NRMSE against the full slice or, with none, the error on held-out samples."""
        return (
            self.problem.completion.held_out_error(rank) if self.truth is None else nrmse(self.image(rank), self.truth)
        )

    def best_rank(self, full: KSpace) -> int:
        """The rank whose complex k-space is nearest to the full one's: the label that the rank model learns.

        The magnitude's error would not do. It rewards any rank that lifts the background to the truth's noise floor.
        """
        completion, truth = self.problem.completion, full.samples[0] / self.problem.scale

        def error(rank: int) -> float:
            return float(np.linalg.norm(self.kspace(rank) / self.problem.scale - truth))

        return ranking.vertex(*ranking.descend(error, ranking.candidates(completion), completion.knee))
