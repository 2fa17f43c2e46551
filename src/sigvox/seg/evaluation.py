"""Scoring masks against true ones."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from sigvox.core import bootstrap
from sigvox.core.errors import SigvoxError
from sigvox.core.files import PathLike
from sigvox.core.parallel import spread, thread_count
from sigvox.core.progress import Advance, quiet
from sigvox.seg.formats.loading import frame_names, kind_of, load, scans_in
from sigvox.seg.formats.masks import Masks
from sigvox.seg.measures import dice, measure, surface_distances
from sigvox.seg.segmenter import Segmenter, fingerprint
from sigvox.seg.splits import Row, Table


@dataclass(frozen=True)
class Score:
    """One frame's. kind: its class. group: its clip or patient. Distances are metres if `calibrated`, or pixels.

    trained_on: the model that drew the mask was trained on this very picture.
    """

    name: str
    kind: str
    group: str
    dice: float
    mean_distance: float
    distance_95: float
    calibrated: bool
    present: bool
    drawn: bool
    circumference_error: float = math.nan
    trained_on: bool = False


def score(name: str, kind: str, group: str, mask: np.ndarray, truth: np.ndarray, pixel_m: Any = None) -> Score:
    facts = bool(pixel_m), bool(truth.any()), bool(mask.any())
    ours, true = (measure(values, pixel_m).circumference for values in (mask, truth))
    distances = surface_distances(mask, truth, pixel_m)
    return Score(name, kind, group, dice(mask, truth), *distances, *facts, ours - true if all(facts[1:]) else math.nan)


def evaluate(
    source: PathLike,
    predicted: Segmenter | PathLike,
    truth: PathLike | None = None,
    *,
    table: PathLike | None = None,
    pixel_m: Any = None,
    threads: int | None = None,
    progress: Advance = quiet,
) -> list[Score]:
    """Score each frame of the scans at `source`. A frame's class is the folder that it is in, within the source.

    predicted, truth: folders of masks, or COCO files. The true ones are looked for beside the scans if not given.
        A `Segmenter` draws its own.
    table: a `splits.Table`, for groups and pixel sizes. If it has a split, only its held-out scans are scored.
    """
    scans, rows = scans_in(source), Table(table) if table else None
    seen = predicted.seen if isinstance(predicted, Segmenter) else set()
    own = frozenset(path.resolve() for path in scans.values())
    ours = predicted if isinstance(predicted, Segmenter) else Masks(predicted, own)
    theirs = Masks.find(truth, source, own)
    if isinstance(ours, Masks) and ours.source.resolve() == theirs.source.resolve():
        raise SigvoxError(f"{predicted}: would be scored against itself: give the true masks with --masks")
    threads = thread_count(threads)
    inner = threads if len(scans) == 1 else 1
    drawn = partial(ours.of_clip, threads=inner) if isinstance(ours, Segmenter) else ours.of_clip

    def scored(name: str) -> tuple[object, list[Score]]:
        """The scan's group, and its frames' scores."""
        path, found = scans[name], []
        row = rows.row(name, path) if rows else Row()
        if row.held_out is False:
            progress(1 / len(scans))
            return None, []
        clip = load(path, pixel_m=pixel_m or row.pixel_m, blank=isinstance(ours, Segmenter))
        pairs = drawn(clip, name, path), theirs.of_clip(clip, name, path)
        for frame, picture, mask, true in zip(frame_names(name, len(clip.frames)), clip.frames, *pairs, strict=True):
            one = score(frame, kind_of(path, source), name, mask, true, clip.pixel_m)
            found.append(replace(one, trained_on=bool(seen) and fingerprint(picture) in seen))
        progress(1 / len(scans))
        return row.group or clip.patient or path, found

    groups: dict[object, str] = {}
    scores = [
        replace(one, group=groups.setdefault(group, one.group))
        for group, some in spread(scored, list(scans), threads)
        for one in some
    ]
    if not scores:
        raise SigvoxError(f"{table}: marks none of these scans as test, so there is nothing to score")
    return scores


def in_words(figures: Mapping[str, Any]) -> str:
    """One class of `summarise`, as a line of text."""
    scale, unit = (1e3, "mm") if figures["distance_unit"] == "m" else (1, "px")
    known = f" ({figures['trained_on']} of them trained on)" if figures.get("trained_on") else ""
    parts = [f"{figures['frames']} frames{known}", f"Dice {figures['dice']:.3f}"]
    parts[-1] += " [{:.3f}, {:.3f}]".format(*figures["dice_interval"]) if figures["dice_interval"] else ""
    if figures["distance_unit"]:
        mean, far, around = (figures[key] * scale for key in ("mean_distance", "distance_95", "circumference_error"))
        parts.append(f"distance {mean:.2f} {unit} (95%: {far:.2f}), circumference off by {around:.2f} {unit}")
    shares = (key for key in ("false_alarms", "misses") if figures[key] is not None)
    return ", ".join([*parts, *(f"{key.replace('_', ' ')} {figures[key]:.0%}" for key in shares)])


def summarise(scores: Sequence[Score]) -> dict[str, dict[str, Any]]:
    """Figures for each class, if there are several, and for "all". What does not apply is None.

    If the model was trained on some of the pictures, "unseen" has the figures of the other patients and clips.
    """
    classes = defaultdict(list)
    for score in scores:
        classes[score.kind or "."].append(score)
    rows = (dict(classes) if len(classes) > 1 else {}) | {"all": list(scores)}
    if known := {score.group for score in scores if score.trained_on}:
        rows["unseen"] = [score for score in scores if score.group not in known]
    return {name: _figures(some) for name, some in rows.items() if some}


def _figures(scores: Sequence[Score]) -> dict[str, Any]:
    values = [score.dice for score in scores]
    both, units = [score for score in scores if score.present and score.drawn], {score.calibrated for score in scores}
    measurable = both and len(units) == 1

    def share(values: list[Any]) -> float | None:
        return float(np.mean(values)) if values else None

    return {
        "frames": len(scores),
        "trained_on": sum(score.trained_on for score in scores),
        "dice": float(np.mean(values)),
        "dice_interval": bootstrap.of_mean(values, [score.group for score in scores]),
        "mean_distance": share([score.mean_distance for score in both]) if measurable else None,
        "distance_95": share([score.distance_95 for score in both]) if measurable else None,
        "circumference_error": share([abs(score.circumference_error) for score in both]) if measurable else None,
        "distance_unit": ("m" if True in units else "px") if measurable else None,
        "false_alarms": share([score.drawn for score in scores if not score.present]),
        "misses": share([not score.drawn for score in scores if score.present]),
    }
