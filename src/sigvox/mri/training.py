"""Training the rank model on fully sampled scans."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sigvox.core.devices import find_device
from sigvox.core.errors import SigvoxError
from sigvox.core.files import PathLike
from sigvox.core.limits import check_range
from sigvox.core.parallel import one_blas_thread, thread_pool
from sigvox.core.progress import Advance, quiet
from sigvox.core.saving import write_arrays
from sigvox.mri.ard import Evidence, RankModel
from sigvox.mri.formats import load
from sigvox.mri.methods import Method, Sake
from sigvox.mri.sampling import undersample
from sigvox.mri.scoring import Trial, is_fully_sampled, one_slice

_LABELS_VERSION = 1
_PATTERNS = ("vd2d", "line1d", "rand2d", "vd2d", "regular")


@dataclass(frozen=True)
class Labelling:
    """How a subject's slices become examples: each gets a mask and a method, and its best rank is searched for."""

    methods: tuple[Method, ...]
    slices: int
    accelerations: tuple[float, ...]
    seed: int

    def __call__(self, path: Path, cache: Path | None = None) -> dict[str, np.ndarray]:
        """A subject's examples. Searching is the slow part, so they are kept in `cache` for a resumed run."""
        data = load(path, lazy=True)
        indices = np.unique(((np.arange(self.slices) + 0.5) / self.slices * len(data)).astype(int))
        content = hashlib.sha256(np.ascontiguousarray(data.samples[int(indices[0])]).tobytes()).hexdigest()
        key = hashlib.sha256(f"{_LABELS_VERSION} {self} {content}".encode()).hexdigest()[:24]
        if cache and (cache / f"{key}.npz").exists():
            return dict(np.load(cache / f"{key}.npz"))
        rng, rows = np.random.default_rng([self.seed, int(content[:8], 16)]), []
        for index in indices:
            full = one_slice(data, int(index))
            if not full.samples[0].any():
                continue
            if not is_fully_sampled(full):
                raise SigvoxError(f"{path}: slice {index} is not fully sampled, so its best rank cannot be known")
            pattern, method = _PATTERNS[rng.integers(len(_PATTERNS))], self.methods[rng.integers(len(self.methods))]
            calibration = min(full.samples.shape[2:]) // 8 * (pattern == "regular" or rng.random() < 0.2)
            part = undersample(full, pattern, rng.choice(self.accelerations), calibration, int(rng.integers(2**31)))
            # Many files state no pose, so the model also learns to do without.
            with one_blas_thread():
                trial = Trial(replace(part, geometry=None) if rng.random() < 0.4 else part, full, method)
                rows.append((*trial.evidence, np.float32(trial.best_rank(full))))
        examples = {name: np.array([row[k] for row in rows]) for k, name in enumerate((*Evidence._fields, "best"))}
        if cache:
            write_arrays(cache / f"{key}.npz", examples)
        return examples


class _Task:
    """L1 loss on the rank, for both stages."""

    def __init__(self, model: RankModel, training: list[Any], held_out: list[Any], seed: int) -> None:
        self.model, self.training, self.held_out, self.seed = model, training, held_out, seed

    def errors(self, examples: list[Any]) -> list[Any]:
        return [abs(stage - examples[-1]) for stage in self.model.stages(Evidence(*examples[:-1]))]

    def loss(self, step: int) -> Any:
        rng = np.random.default_rng([self.seed, step])
        chosen = rng.integers(len(self.training[0]), size=32)
        images, aligned, *rest = (part[chosen] for part in self.training)
        # A slice's rank does not depend on which way it faces, and there are few slices to learn images from.
        flips = [axis for axis in (1, 2) if rng.random() < 0.5]
        images = images.flip(flips).transpose(1, int(rng.integers(1, 3)))
        if not self.model.published:
            # The networks would learn each slice by its picture. Mostly showing another's leaves them the spectrum.
            others = np.where(rng.random(32) < 0.8, rng.permutation(32), np.arange(32))
            images, aligned, rest[0] = images[others], aligned[others], rest[0][others]
        return sum(errors.mean() for errors in self.errors([images, aligned, *rest])) / 2

    def held_out_loss(self) -> float:
        return float(self.errors(self.held_out)[1].mean())


def train(
    scans: Sequence[PathLike],
    folder: PathLike,
    *,
    methods: Sequence[Method] = (Sake(),),
    published: bool = False,
    slices: int = 8,
    accelerations: Sequence[float] = (3.0,),
    steps: int = 1500,
    seed: int = 0,
    device: str = "cpu",
    threads: int | None = None,
    executor: Executor | None = None,
    command: str | None = None,
    progress: Advance = quiet,
) -> RankModel:
    """Fit the rank model, and write the preset and `report.html` to `folder`.

    scans: one fully sampled file a subject. Every fifth, or with fewer the last, is held out.
    published: give the networks only the paper's inputs, the images and the pose.
    slices: how many are taken from each subject. After a kill, the same call carries on.
    """
    place = find_device(device, "training")
    import torch

    from sigvox.learn.loop import CHECKPOINT, Schedule, fit, using_threads

    paths, schedule = [Path(scan) for scan in scans], Schedule(int(check_range("steps", steps, 1, 1e8)), 2e-3)
    if len(paths) < 2:
        raise SigvoxError("training needs at least two subjects, one a file, as one is held out")
    labelling = Labelling(tuple(methods), int(check_range("slices", slices, 1, 1e4)), tuple(accelerations), seed)
    subjects = []
    with one_blas_thread():
        for examples in (executor or thread_pool(threads)).map(partial(labelling, cache=Path(folder, "labels")), paths):
            subjects.append(examples)
            progress(0.8 / len(paths))
    held = set(range(4, len(paths), 5)) or {len(paths) - 1}

    def tensors(side: bool) -> list[Any]:
        chosen = [subject for k, subject in enumerate(subjects) if (k in held) == side and len(subject["best"])]
        if not chosen:
            raise SigvoxError("the scans are empty, so there is nothing to learn from")
        return [torch.tensor(np.concatenate([subject[name] for subject in chosen]), device=place) for name in chosen[0]]

    model = RankModel.untrained(published, seed)
    model = replace(
        model, weights={k: torch.tensor(w, device=place, requires_grad=True) for k, w in model.weights.items()}
    )
    task, checkpoint = _Task(model, tensors(False), tensors(True), seed), Path(folder, CHECKPOINT)
    identity = {"ranks": json.dumps(task.training[-1].tolist()), "published": published, "seed": seed}
    with using_threads(threads):
        parameters = list(model.weights.values())
        history = fit(
            parameters, task, schedule, checkpoint=checkpoint, identity=identity, progress=lambda s: progress(s / 5)
        )
    with torch.no_grad():
        (first, second), best = task.errors(task.held_out), task.held_out[-1]
    scores = {
        "held_out_slices": len(best),
        "mean_rank_error": second.mean().item(),
        "worst_rank_error": second.max().item(),
        "first_stage_alone": first.mean().item(),
        "best_constant_rank": (best - best.median()).abs().mean().item(),
    }
    training = {
        "subjects": len(paths) - len(held),
        "slices": len(task.training[0]),
        "data": sorted({note for path in paths[:5] for note in load(path, lazy=True).notes}),
        "held_out": [paths[k].name for k in sorted(held)],
        "methods": sorted({method.name for method in methods}),
        "accelerations": list(accelerations),
        "steps": schedule.steps,
        "seed": seed,
    }
    replace(model, card={"command": command, "training": training, "scores": scores}).save(folder)
    from sigvox.report import page
    from sigvox.report.training import training_sections

    meaning = "Errors are in ranks, against each held-out slice's searched best."
    saved = RankModel.load(folder)
    page.write(
        Path(folder, "report.html"),
        "The rank model",
        training_sections(saved.card, history.losses, history.held_out, "ranks", meaning),
    )
    checkpoint.unlink(missing_ok=True)
    return saved
