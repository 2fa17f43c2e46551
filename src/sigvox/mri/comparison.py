"""SAKE and LORAKS on one slice, side by side."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from sigvox.core.arrays import Array
from sigvox.core.files import PathLike
from sigvox.core.metrics import nrmse, ssim
from sigvox.core.parallel import one_blas_thread, thread_pool
from sigvox.core.progress import Advance, quiet
from sigvox.mri.ard import RankModel
from sigvox.mri.data import KSpace, Result
from sigvox.mri.methods import Loraks, Method, Sake
from sigvox.mri.problem import COILS
from sigvox.mri.rank import candidates
from sigvox.mri.reconstruction import as_kspace, reconstruct
from sigvox.mri.sampling import describe
from sigvox.mri.scoring import Trial, one_slice

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ERROR_GAIN = 5


@dataclass(frozen=True, eq=False)
class Outcome:
    """A method's result and time, and its error at other ranks: NRMSE, or with no truth that on held-out samples."""

    result: Result
    seconds: float
    errors: dict[int, float]


@dataclass(frozen=True, eq=False)
class Comparison:
    data: KSpace
    zero_filled: np.ndarray
    truth: np.ndarray | None
    outcomes: dict[str, Outcome]

    @property
    def images(self) -> dict[str, np.ndarray]:
        return {"zero-filled": self.zero_filled} | {name: o.result.image for name, o in self.outcomes.items()}

    def figures(self) -> dict[str, dict[str, Any]]:
        """The measurements, for scripts. What does not apply is None."""
        rows, truth = {}, self.truth
        for name, image in self.images.items():
            outcome = self.outcomes.get(name)
            rows[name] = {
                "rank": outcome and outcome.result.rank,
                "nrmse": None if truth is None else nrmse(image, truth),
                "ssim": None if truth is None else ssim(image, truth),
                "seconds": outcome and outcome.seconds,
            }
        return rows

    def picture(self) -> Figure:
        from sigvox.report import figures

        images = {name.upper(): image for name, image in self.images.items()}
        top = float(np.percentile(list(images.values())[-1], 99.7))
        if self.truth is None:
            return figures.tiles([images], [top])
        errors = {f"{name} error x {_ERROR_GAIN}": np.abs(image - self.truth) for name, image in images.items()}
        return figures.tiles([images | {"FULLY SAMPLED": self.truth}, errors], [top, top / _ERROR_GAIN])

    def save(self, path: PathLike, title: str = "Reconstructions compared") -> None:
        """Write one HTML page."""
        from sigvox.report import figures, page

        figure, (spectra, curves) = figures.panels(2, 1.5, height=3.6)
        for name, outcome in self.outcomes.items():
            values, rank = outcome.result.singular_values, int(outcome.result.rank)
            (line,) = spectra.semilogy(np.arange(len(values)) + 1, values / values[0], label=name.upper())
            curves.semilogy(*zip(*sorted(outcome.errors.items()), strict=True), ".-", color=line.get_color())
            for axes in (spectra, curves):
                axes.axvline(rank, color=line.get_color(), linestyle=":")
        spectra.set(xlabel="index", ylabel="singular value, of the largest", ylim=(1e-3, 1.3))
        curves.set(xlabel="rank", ylabel="error on held-out samples" if self.truth is None else "NRMSE")
        spectra.legend()
        names = ("Rank", "NRMSE", "SSIM", "Time (s)")
        table = [
            {"Method": k.upper(), **dict(zip(names, row.values(), strict=True))} for k, row in self.figures().items()
        ]
        scores = "NRMSE and SSIM need a fully sampled scan." if self.truth is None else ""
        sections = [
            page.Section("Images", scores, self.picture(), table),
            page.Section("Rank", "Dotted lines mark the ranks that were used.", figure),
            page.Section("Scan", table=page.listing(describe(self.data))),
        ]
        page.write(path, title, sections)


def compare(
    kspace: KSpace | Array,
    full: KSpace | Array | None = None,
    methods: Sequence[Method] = (Sake(), Loraks()),
    *,
    index: int | None = None,
    coils: int = COILS,
    model: RankModel | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Advance = quiet,
) -> Comparison:
    """Reconstruct one undersampled slice, the middle one by default, and score it against the `full` scan's."""
    data = as_kspace(kspace)
    index = len(data) // 2 if index is None else index
    data, truth = one_slice(data, index), None if full is None else one_slice(as_kspace(full), index)
    outcomes: dict[str, Outcome] = {}
    options: dict[str, Any] = {"coils": coils, "model": model, "seed": seed}
    for method in methods:
        with one_blas_thread():
            trial = Trial(data, truth, method, **options)
            ranks, _ = candidates(trial.problem.completion, 1.25), trial.problem.completion.spectrum
            errors = dict(zip(ranks, thread_pool(threads).map(trial.error, ranks), strict=True))
        start = time.perf_counter()
        result = reconstruct(data, method, threads=threads, **options)
        outcomes[method.name] = Outcome(result, time.perf_counter() - start, errors)
        progress(1 / len(methods))
    return Comparison(data, trial.zero_filled, trial.truth, outcomes)
