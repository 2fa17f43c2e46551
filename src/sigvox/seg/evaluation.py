"""Scoring masks against true ones."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sigvox.core import bootstrap
from sigvox.core.errors import SigvoxError
from sigvox.core.files import PathLike
from sigvox.core.progress import Advance, quiet
from sigvox.seg.formats.loading import frame_names, load, scans_in
from sigvox.seg.formats.masks import Masks
from sigvox.seg.measures import dice, surface_distances


@dataclass(frozen=True)
class Score:
    """One frame's. kind: its class. group: its clip or patient. Distances are metres if `calibrated`, or pixels."""

    name: str
    kind: str
    group: str
    dice: float
    mean_distance: float
    distance_95: float
    calibrated: bool
    present: bool
    drawn: bool


def evaluate(
    source: PathLike,
    predicted: PathLike,
    truth: PathLike | None = None,
    *,
    pixel_m: Any = None,
    progress: Advance = quiet,
) -> list[Score]:
    """Score each frame of the scans at `source`. A frame's class is the folder that it is in, within the source.

    predicted, truth: folders of masks, or COCO files. The true ones are looked for beside the scans if not given.
    """
    scans, scores = scans_in(source), []
    groups: dict[object, str] = {}
    own = frozenset(path.resolve() for path in scans.values())
    sources = Masks(predicted, own), Masks.find(truth, source, own)
    if sources[0].source.resolve() == sources[1].source.resolve():
        raise SigvoxError(f"{predicted}: would be scored against itself: give the true masks with --masks")
    for name, path in scans.items():
        clip = load(path, pixel_m=pixel_m, blank=False)
        kind = "/".join(path.relative_to(source).parts[:-1]) if Path(source).is_dir() else ""
        group, pairs = groups.setdefault(clip.patient or path, name), (m.of_clip(clip, name, path) for m in sources)
        for frame, ours, true in zip(frame_names(name, len(clip.frames)), *pairs, strict=True):
            distances = surface_distances(ours, true, clip.pixel_m)
            facts = bool(clip.pixel_m), bool(true.any()), bool(ours.any())
            scores.append(Score(frame, kind, group, dice(ours, true), *distances, *facts))
        progress(1 / len(scans))
    return scores


def summarise(scores: Sequence[Score]) -> dict[str, dict[str, Any]]:
    """Figures for each class, if there are several, and for "all". What does not apply is None."""
    classes = defaultdict(list)
    for score in scores:
        classes[score.kind or "."].append(score)
    return {
        name: _figures(some) for name, some in ((classes if len(classes) > 1 else {}) | {"all": list(scores)}).items()
    }


def _figures(scores: Sequence[Score]) -> dict[str, Any]:
    # A clip's frames are alike, so the interval draws whole groups.
    groups = np.unique([score.group for score in scores], return_inverse=True)[1]
    sums, counts = np.bincount(groups, [score.dice for score in scores]), np.bincount(groups)
    draws = bootstrap.resamples(len(counts))
    both, units = [score for score in scores if score.present and score.drawn], {score.calibrated for score in scores}
    measurable = both and len(units) == 1

    def share(values: list[Any]) -> float | None:
        return float(np.mean(values)) if values else None

    return {
        "frames": len(scores),
        "dice": float(sums.sum() / counts.sum()),
        "dice_interval": bootstrap.interval(sums[draws].sum(1) / counts[draws].sum(1)) if len(counts) > 1 else None,
        "mean_distance": share([score.mean_distance for score in both]) if measurable else None,
        "distance_95": share([score.distance_95 for score in both]) if measurable else None,
        "distance_unit": ("m" if True in units else "px") if measurable else None,
        "false_alarms": share([score.drawn for score in scores if not score.present]),
        "misses": share([not score.drawn for score in scores if score.present]),
    }
