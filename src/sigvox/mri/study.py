"""The experiments of the automatic rank paper, on simulated subjects that no model was trained on."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import fft, linalg

from sigvox.core import studies
from sigvox.core.files import PathLike
from sigvox.core.limits import check_range
from sigvox.core.parallel import one_blas_thread, thread_pool
from sigvox.core.progress import Advance, quiet
from sigvox.mri.ard import Evidence, RankModel
from sigvox.mri.data import KSpace
from sigvox.mri.methods import Loraks, Method, Sake
from sigvox.mri.reconstruction import reconstruct
from sigvox.mri.sampling import undersample
from sigvox.mri.scoring import Trial
from sigvox.mri.simulation import Anatomy, simulate
from sigvox.mri.solver import Subspace
from sigvox.report import figures, page

FIXED_RANKS = (50, 70, 90)
_FIRST_SEED = 10**6
"""Far from the seeds of any training set."""

_PATTERNS = ("vd2d", "line1d", "rand2d")
_COILS = (4, 6, 8, 8, 12)


@dataclass(frozen=True, eq=False)
class _Bench:
    anatomy: Anatomy
    model: RankModel
    seed: int

    def subject(self, index: int, **changes: Any) -> KSpace:
        settings: dict[str, Any] = {"coils": _COILS[index % len(_COILS)], "shape": (96, 84)} | changes
        return simulate(self.anatomy, seed=_FIRST_SEED * (1 + self.seed) + index, **settings)

    def trial(self, full: KSpace, index: int, method: Method) -> Trial:
        return Trial(undersample(full, _PATTERNS[index % len(_PATTERNS)], seed=index), full, method, model=self.model)

    def best_rank(self, index: int, changes: dict[str, Any]) -> int:
        full = self.subject(index, **changes)
        with one_blas_thread():
            return self.trial(full, 0, Sake()).best_rank(full)

    def score(self, method: Method, index: int) -> dict[str, tuple[int, float]]:
        """Each way of choosing a rank on one subject: the rank, and its NRMSE."""
        full = self.subject(index)
        with one_blas_thread():
            trial = self.trial(full, index, method)
            first = self.model.stages(Evidence(*(part[None] for part in trial.evidence)))[0][0]
            ranks = {f"rank {rank}": rank for rank in FIXED_RANKS} | {"ARD, first stage": round(float(first))}
            ranks |= {"ARD": trial.rank("ard"), "auto": trial.rank("auto"), "best": trial.best_rank(full)}
            most = trial.problem.completion.columns - 2
            return {name: (rank, trial.error(min(rank, most))) for name, rank in ranks.items()}


def study(
    path: PathLike,
    anatomy: Anatomy | None = None,
    *,
    subjects: int = 30,
    model: RankModel | None = None,
    seed: int = 0,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: Advance = quiet,
) -> dict[str, Any]:
    """Write the study as one HTML page, and return its tables."""
    count = int(check_range("the number of subjects", subjects, 1, 1e5))
    bench = _Bench(anatomy or Anatomy.procedural(), model or RankModel.load(), seed)
    gather = partial(studies.each, executor=executor or thread_pool(threads), progress=progress)
    with one_blas_thread():
        sections, tables = _subspaces(bench), {"what moves the rank": _influences(bench, gather, min(count, 6))}
        sections.append(page.Section("What moves the rank", _INFLUENCES, table=tables["what moves the rank"]))
        for method, share in ((Sake(), 0.3), (Loraks(), 0.55)):
            scores = gather(bench.score, [(method, index) for index in range(count)], share=share)
            tables[method.name] = _summary(scores)
            heading = f"{method.name.upper()}: fixed ranks against ARD and the best"
            sections.append(
                page.Section(heading, _RANKS.format(count), _gallery(bench, method, scores[:4]), tables[method.name])
            )
    page.write(path, f"Automatic rank determination, on subjects simulated from {bench.anatomy.name}", sections)
    return tables


_INFLUENCES = (
    "SAKE's best rank for the same heads with one thing changed. The paper found about 35% more for a larger "
    "support, and 15% less for another slice's coil sensitivities."
)
_RANKS = (
    "{} subjects with 4 to 12 coils, at R = 3 with three kinds of mask. The best rank has the least error in complex "
    "k-space. Excess is NRMSE over that rank's. The first stage alone sees the aligned images; the second refines it."
)


def _subspaces(bench: _Bench) -> list[page.Section]:
    full, hankel = bench.subject(0, coils=6, size=0.7), Sake().hankel
    trial = bench.trial(full, 0, Sake())
    rank, problem = trial.best_rank(full), trial.problem
    complete = problem.inward(full.samples[0])
    figure, (axes,) = figures.panels(1, 1.8, height=3.6)
    for name, kspace in (("fully sampled", complete), ("undersampled, zero-filled", problem.kspace)):
        values = np.sqrt(np.maximum(linalg.eigvalsh(hankel.inner_gram(kspace, problem.centre))[::-1], 1e-12))
        axes.semilogy(np.arange(len(values)) + 1, values, label=name)
    axes.axvline(rank, color="green", linestyle=":", label="best rank")
    axes.set(xlabel="index", ylabel="singular value")
    axes.legend()

    basis = linalg.eigh(hankel.inner_gram(complete, problem.centre))[1][:, -rank:]
    images = fft.ifft2(complete, norm="ortho")
    null = hankel.apply(hankel.pixelwise(Subspace(complete, basis, 0).null_projector, images.shape[1:]), images)
    span, null = (fft.fftshift(np.linalg.norm(part, axis=0)) for part in (images - null, null))
    result = reconstruct(full, Sake(rank), threads=1)
    maps = {f"sensitivity {c + 1}": np.abs(result.sensitivities[c]) * result.support for c in range(2)}
    pictures = {"span subspace": span, "null subspace": null, **maps, "support": result.support}
    gap = "Full sampling shows a knee at the rank. Undersampling hides it, which is why the rank must be found."
    return [
        page.Section("Full against undersampled spectra", gap, figure),
        page.Section(
            "The two subspaces", "Each picture is scaled to its own peak.", figures.tiles([pictures], [None], 2.2)
        ),
    ]


def _influences(bench: _Bench, gather: Callable[..., list[Any]], count: int) -> list[dict[str, Any]]:
    base = {"coils": 6, "size": 0.65, "snr": 80}
    changes: dict[str, dict[str, Any]] = {
        "6 coils, head at 65% of the width": {},
        "larger support: 90%": {"size": 0.9},
        "smaller support: 50%": {"size": 0.5},
        "another array of 6 coils": {"array_seed": 1},
        "4 coils": {"coils": 4},
        "12 coils": {"coils": 12},
    }
    cases = [(index, base | change) for change in changes.values() for index in range(count)]
    ranks = np.reshape(gather(bench.best_rank, cases, share=0.15), (len(changes), count))
    return [
        {"Case": name, "Mean best rank": row.mean(), "Mean change (%)": 100 * (row / ranks[0] - 1).mean()}
        for name, row in zip(changes, ranks, strict=True)
    ]


def _summary(scores: list[dict[str, tuple[int, float]]]) -> list[dict[str, Any]]:
    table = {name: np.array([score[name] for score in scores]).T for name in scores[0]}
    best, least = table["best"]
    rows = [
        {
            "Choice": name,
            "Mean NRMSE": errors.mean(),
            "Mean excess (%)": 100 * (errors / least - 1).mean(),
            "Worst excess (%)": 100 * (errors / least - 1).max(),
            "Mean rank error": np.abs(ranks - best).mean(),
            "Worst rank error": np.abs(ranks - best).max(),
        }
        for name, (ranks, errors) in table.items()
    ]
    spread = np.abs(best - np.median(best))
    constant = {"Choice": "the best constant rank", "Mean rank error": spread.mean(), "Worst rank error": spread.max()}
    return [*rows, dict.fromkeys(rows[0]) | constant]


def _gallery(bench: _Bench, method: Method, scores: list[dict[str, tuple[int, float]]]) -> Any:
    rows, tops = [], []
    for index, score in enumerate(scores):
        trial = bench.trial(bench.subject(index), index, method)
        shown = {name: score[name] for name in (*(f"rank {rank}" for rank in FIXED_RANKS), "ARD", "best")}
        titles = {name: name if name.startswith("rank") else f"{name}: {rank}" for name, (rank, _) in shown.items()}
        rows.append({f"{titles[name]}, NRMSE {error:.3f}": trial.image(rank) for name, (rank, error) in shown.items()})
        tops.append(float(np.percentile(trial.image(score["best"][0]), 99.7)))
    return figures.tiles(rows, tops, 2.2)
