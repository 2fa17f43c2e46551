"""Training a network for one scanner, or for any."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.random import Generator, default_rng

from sigvox.core import presets
from sigvox.core.arrays import to_numpy
from sigvox.core.devices import find_device
from sigvox.core.errors import SigvoxError, check_choice, require
from sigvox.core.files import PathLike
from sigvox.core.grid import Grid
from sigvox.core.limits import check_range
from sigvox.core.metrics import psnr
from sigvox.core.parallel import lazy, one_blas_thread
from sigvox.core.progress import Advance, quiet
from sigvox.pat.data import Recording
from sigvox.pat.grids import default_grid
from sigvox.pat.learned import FIELD, Learned, UNet, Unrolled
from sigvox.pat.methods import Method, Tikhonov, TimeReversal, TotalVariation
from sigvox.pat.problem import Problem
from sigvox.pat.reconstruction import unit_model
from sigvox.pat.training import lessons
from sigvox.pat.training.lessons import Lesson

if TYPE_CHECKING:
    from torch import Tensor

    from sigvox.learn.loop import History
    from sigvox.pat.training.learner import Learner

ARCHITECTURES: dict[str, dict[str, Any]] = {
    "unrolled": {"name": "unrolled", "widths": [16, 32, 48], "rounds": 6},
    "unet": {"name": "unet", "widths": [16, 32, 64], "rounds": 1},
}
_MOST_PIXELS = 1024**2


def train(
    folder: PathLike,
    recording: Recording | None = None,
    grid: Grid | None = None,
    *,
    network: str = "unrolled",
    images: Any = None,
    scratch: bool = False,
    steps: int = 300,
    seed: int = 0,
    device: str = "cpu",
    threads: int | None = None,
    command: str | None = None,
    progress: Advance = quiet,
) -> Learned:
    """Train on traces simulated for a recording's scanner, and write a preset and `report.html` to a folder.

    recording, grid: only their geometry is used. With no recording, each batch has a new random scanner.
    network: "unrolled", which starts from the shipped preset unless `scratch`, or "unet".
    images: true (z, x) images like those to come. They are mirrored, and cut or padded to the grid, and a
        tenth is held out. Procedural scenes if absent.

    After a kill, the same call carries on from the checkpoint in `folder`.
    """
    check_choice("network", network, ARCHITECTURES)
    if recording is None and (network == "unet" or images is not None or grid is not None):
        raise SigvoxError("the U-Net, a grid and your own images each need a scan, whose geometry they are trained for")
    steps, place = int(check_range("steps", steps, 1, 1e8)), find_device(device, "training")
    require("onnxscript", extra="train", purpose="training")
    from sigvox.learn.loop import CHECKPOINT, Schedule, fit, seeded, using_threads
    from sigvox.pat.training.learner import Learner

    training: dict[str, Any] = {"scanner": "any", "images": "procedural scenes"}
    sources: list[Callable[[Generator], Lesson]] = [lessons.any_scanner] * 2
    identity = {}
    if recording is not None:
        geometry = unit_model(recording, grid or default_grid(recording), 1)[0].geometry
        check_range("the number of pixels to train on", geometry.grid.size, 16, _MOST_PIXELS)
        parts = lessons.split(images, seed)
        sources = [lessons.own_scanner(geometry, part) for part in parts]
        shape = " x ".join(map(str, geometry.grid.shape))
        training["scanner"] = f"{len(geometry.sensors_m)} sensors, {geometry.propagation}, a grid of {shape}"
        identity["geometry"] = geometry.digest
        if images is not None:
            training["images"] = f"{len(parts[0])} of the user's, and {len(parts[1])} held out"
            identity["images"] = hashlib.sha256(b"".join(image.tobytes() for image in parts[0])).hexdigest()

    start = None if scratch or network == "unet" else Unrolled.load()
    training |= {"start": "the shipped preset" if start else "scratch", "seed": seed}
    with seeded(seed):
        learner = Learner(UNet if network == "unet" else Unrolled, ARCHITECTURES[network])
    learner = (learner.restore(start.weights) if start else learner).to(place)
    schedule, checkpoint = Schedule(steps, 8e-4 if start else 4e-3), Path(folder, CHECKPOINT)
    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    task, identity = _Task(learner, sources[0], sources[1], seed, place), identity | training | {"network": network}
    with using_threads(threads), one_blas_thread():
        parameters = [part for part in learner.parameters() if part.requires_grad]
        history = fit(
            parameters, task, schedule, checkpoint=checkpoint, identity=identity, orthogonal=True, progress=progress
        )

    training |= {"steps": steps, "learning_rate": schedule.learning_rate, "seconds": round(history.seconds, 1)}
    card = {"architecture": ARCHITECTURES[network], "command": command, "training": training}
    trained = learner.kind(card, learner.weights(), learner.graph())
    rivals: dict[str, Method] = {"this network": trained, **({"shipped preset": start} if start else {})}
    rivals |= {method.name: method for method in (TotalVariation(), Tikhonov(), TimeReversal())}
    card["scores"], pictures = _examine(rivals, task.held_out)
    presets.save(folder, FIELD, card, trained.weights, trained.graph)
    _write_report(Path(folder, "report.html"), card, history, pictures)
    checkpoint.unlink(missing_ok=True)
    return Learned.load(folder)


@dataclass
class _Task:
    learner: Learner
    training: Callable[[Generator], Lesson]
    testing: Callable[[Generator], Lesson]
    seed: int
    place: Any

    def _loss(self, lesson: Lesson) -> Tensor:
        import torch

        from sigvox.pat.training.learner import loss

        traces, truth = (torch.tensor(values, device=self.place) for values in lesson[1:])
        return loss(self.learner(Problem(lesson[0], traces)), truth)

    def loss(self, step: int) -> Tensor:
        return self._loss(self.training(default_rng([self.seed, 0, step])))

    @lazy
    def held_out(self) -> list[Lesson]:
        count = 16 if self.testing is lessons.any_scanner else 3
        return [self.testing(default_rng([self.seed, 1, index])) for index in range(count)]

    def held_out_loss(self) -> float:
        return float(np.mean([self._loss(lesson).item() for lesson in self.held_out]))


def _examine(
    methods: dict[str, Method], held_out: list[Lesson]
) -> tuple[dict[str, float], list[dict[str, np.ndarray]]]:
    """Each method's mean PSNR, and its pictures of the first three batches' first images."""
    problems, truths = [Problem(model, traces) for model, traces, _ in held_out], [lesson[2] for lesson in held_out]
    results = {name: [to_numpy(method(problem)) for problem in problems] for name, method in methods.items()}
    scores = {
        f"{name} psnr_db": round(float(np.mean([psnr(*pair) for pair in zip(images, truths, strict=True)])), 2)
        for name, images in results.items()
    }
    return scores, [
        {"truth": truths[n][0], **{name: images[n][0] for name, images in results.items()}} for n in range(3)
    ]


def _write_report(path: Path, card: dict[str, Any], history: History, pictures: list[dict[str, np.ndarray]]) -> None:
    from sigvox.report import figures, page
    from sigvox.report.training import training_sections

    meaning = "Mean PSNR on simulated batches that training never saw. The exact methods use their default weights."
    sections = training_sections(card, history.losses, history.held_out, "log error", meaning)
    examples = page.Section("Held-out examples", figure=figures.tiles(pictures, [1.0] * len(pictures)))
    page.write(path, f"Training of the photoacoustic network '{card['architecture']['name']}'", [*sections, examples])
