"""Scoring a trained network, and its report."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from sigvox.beamforming.compiled import Compiled
from sigvox.beamforming.methods import DelayAndSum
from sigvox.core.files import PathLike
from sigvox.core.metrics import closeness
from sigvox.report import page
from sigvox.report.training import training_sections
from sigvox.us.able import Able
from sigvox.us.comparison import Comparison, compare
from sigvox.us.demodulation import Demodulator
from sigvox.us.imaging import plan
from sigvox.us.training.lessons import TILE, Syllabus

if TYPE_CHECKING:
    from sigvox.learn.loop import History


def examine(model: Able, syllabus: Syllabus) -> tuple[Comparison, dict[str, Any]]:
    """Compare the network with its teacher on a held-out scan or, with few scans, on the first."""
    source = (syllabus.held_sources or syllabus.sources)[0]
    data, f_number, summed = syllabus.frame(source), syllabus.f_numbers[0], syllabus.modes[0]
    grid, methods = syllabus.grid_of(data), {"das": DelayAndSum(), "teacher": syllabus.teacher, "able": model}
    options: dict[str, Any] = {"f_number": f_number, "summed": summed}
    comparison = compare(data, grid, methods, window=syllabus.window, threads=syllabus.threads, **options)
    das, teacher, able = (result.image.values[0].reshape(grid.shape[0], -1) for result in comparison.results.values())
    held = np.ones(das.shape, bool)
    if not syllabus.held_sources:
        job = plan(Demodulator(data), grid)
        tiles = list(job.patches(*Compiled(job, TILE).tile))
        levels = np.array([np.abs(das[tile.rows, tile.columns]).max() for tile in tiles])
        for tile, flag in zip(tiles, syllabus.held_tiles(levels), strict=True):
            held[tile.rows, tile.columns] = flag
    return comparison, {
        "scan": source.name,
        "transmits": len(data.transmits),
        **options,
        "held_out": "this scan" if syllabus.held_sources else "one tile in seven",
        "closeness": closeness(able, das, teacher),
        "held_out_closeness": closeness(able, das, teacher, held),
    }


def write_report(path: PathLike, model: Able, comparison: Comparison, history: History) -> None:
    meaning = (
        "Closeness is MSE(DAS, teacher) / MSE(ABLE, teacher), on images normalised to their peak and clipped at "
        "-50 dB. Above 1, ABLE is nearer to its teacher than delay-and-sum is."
    )
    sections = training_sections(model.card, history.losses, history.held_out, "dB squared", meaning)
    page.write(path, f"ABLE: the {model.network.name} network", sections + comparison.sections())
