"""One training run, from scans to a preset."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeAlias

from sigvox.beamforming.kernels.compact import CELLS
from sigvox.beamforming.methods import Custom, Method
from sigvox.beamforming.networks import Compact, Published
from sigvox.beamforming.variance import MinimumVariance
from sigvox.core.arrays import Array
from sigvox.core.devices import find_device
from sigvox.core.errors import SigvoxError, check_choice
from sigvox.core.files import PathLike
from sigvox.core.grid import Grid
from sigvox.core.limits import check_range
from sigvox.core.progress import Advance, quiet
from sigvox.us.able import Able
from sigvox.us.data import ChannelData
from sigvox.us.formats import load
from sigvox.us.grids import default_grid
from sigvox.us.training.lessons import Source, Syllabus

Scan: TypeAlias = ChannelData | PathLike | Callable[[], ChannelData]


def train(
    scans: Scan | Sequence[Scan],
    folder: PathLike,
    *,
    start: Able | str = "compact",
    teacher: Method | Callable[[Array], Array] | None = None,
    grid: Grid | Callable[[ChannelData], Grid] = default_grid,
    f_number: float | None = None,
    window: str | None = None,
    summed: bool | None = None,
    steps: int | None = None,
    learning_rate: float | None = None,
    seed: int = 0,
    device: str = "cpu",
    threads: int | None = None,
    command: str | None = None,
    progress: Advance = quiet,
) -> Able:
    """Fit ABLE to a teacher, minimum variance by default, and write the preset and `report.html` to `folder`.

    scans: channel data, files, or functions that open a scan. One frame is in memory at a time.
    start: "compact" or "published" to start from scratch, or a model to carry on from.
    f_number, summed: if absent, the compact network learns f-numbers 1.5 and 0, in both modes. The published one
        learns 1.5, per transmit.
    command: goes on the card.

    With five scans or more, every fifth is held out; with fewer, one tile in seven of each image. After a kill,
    the same call carries on from the checkpoint in `folder`.
    """
    place = find_device(device, "training")
    from sigvox.learn.loop import CHECKPOINT, fit, using_threads
    from sigvox.us.training import review, tasks

    listed: Sequence[Scan] = scans if isinstance(scans, Sequence) and not isinstance(scans, str) else [scans]
    sources = [Source.of(partial(_open, scan)) for scan in listed]
    if not sources:
        raise SigvoxError("there are no scans to train on")
    teacher = teacher if isinstance(teacher, Method) else Custom(teacher) if teacher else MinimumVariance()
    model = start if isinstance(start, Able) else Able.untrained(_network(start, teacher, sources[0]), seed)
    compact = isinstance(model.network, Compact)
    f_numbers = [f_number] if f_number is not None else [1.5, 0.0] if compact else [1.5]
    modes = [summed] if summed is not None else [False, True] if compact else [False]
    grid_of = (lambda _: grid) if isinstance(grid, Grid) else grid
    syllabus = Syllabus(sources, model.network, teacher, grid_of, f_numbers, modes, window, seed, threads)

    kind = tasks.PixelTask if compact else tasks.ImageTask
    schedule = replace(
        kind.schedule,
        steps=int(check_range("steps", kind.schedule.steps if steps is None else steps, 1, 1e8)),
        learning_rate=check_range("the learning rate", learning_rate or kind.schedule.learning_rate, 1e-9, 1),
    )
    training = {
        "data": [source.name for source in sources if source not in syllabus.held_sources],
        "held_out": [source.name for source in syllabus.held_sources],
        "start": _digest(model) if isinstance(start, Able) else "scratch",
        "teacher": getattr(teacher.function, "__name__", "a function")
        if isinstance(teacher, Custom)
        else repr(teacher),
        "f_numbers": f_numbers,
        "summed": modes,
        "window": window,
        "seed": seed,
    }
    first_grid = repr(grid_of(sources[0].open()))
    identity = training | {"digests": [source.digest for source in sources], "grid": first_grid, "model": repr(model)}
    model, checkpoint = model.trainable(place), Path(folder, CHECKPOINT)
    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    with using_threads(threads):
        task = kind(model, syllabus, place)
        history = fit(model.parameters(), task, schedule, checkpoint=checkpoint, identity=identity, progress=progress)
    del task

    training |= {"steps": schedule.steps, "learning_rate": schedule.learning_rate, "seconds": round(history.seconds, 1)}
    comparison, scores = review.examine(model.detached(), syllabus)
    scores["held_out_loss"] = history.held_out[-1][1]
    Able(model.network, model.weights, {"command": command, "training": training, "scores": scores}).save(folder)
    model = Able.load(folder)
    review.write_report(Path(folder, "report.html"), model, comparison, history)
    checkpoint.unlink(missing_ok=True)
    return model


def _open(scan: Scan) -> ChannelData:
    if isinstance(scan, str | os.PathLike):
        return load(scan, lazy=True)
    return scan if isinstance(scan, ChannelData) else scan()


def _digest(model: Able) -> str:
    return (
        "weights " + hashlib.sha256(b"".join(part.tobytes() for part in model.detached().parameters())).hexdigest()[:16]
    )


def _network(name: str, teacher: Method, source: Source) -> Compact | Published:
    """A new network. The compact one's own MV layer takes the settings of a teacher of that family."""
    check_choice("network", name, (Compact.name, Published.name))
    elements = len(source.open().probe)
    if name == "published":
        return Published(elements)
    if not isinstance(teacher, MinimumVariance):
        return Compact()
    cells = 2 * max(1, round(min(teacher.subarray / elements if teacher.subarray else 0.5, 1) * CELLS / 2))
    return Compact(subarray=cells, loading=teacher.loading, axial_window=teacher.axial_window)
