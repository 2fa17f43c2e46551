"""An organ's volume, from two views or from a sweep."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sigvox.core.errors import SigvoxError
from sigvox.core.files import PathLike
from sigvox.core.limits import check_range
from sigvox.seg.data import checked_pixel
from sigvox.seg.formats.loading import load, scans_in
from sigvox.seg.formats.masks import Masks
from sigvox.seg.segmenter import Segmenter

_FULLEST = 0.9


@dataclass(frozen=True)
class Volume:
    volume_m3: float
    formula: str


def volume_of(
    sources: Sequence[PathLike],
    masks: Segmenter | PathLike | None = None,
    *,
    pixel_m: Any = None,
    step_m: float | None = None,
    step_rad: float | None = None,
) -> Volume:
    """From scans and their masks, or a model: with a step, all their frames as one sweep; without, two views.

    A view that is a clip counts by its largest outline. A DICOM with two panes is two views.
    """
    clips, paths, seen = [], [], set()
    for source in sources:
        scans = scans_in(source)
        own = frozenset(path.resolve() for path in scans.values())
        found = masks if isinstance(masks, Segmenter) else Masks.find(masks, source, own)
        for name, path in scans.items():
            if path.resolve() in seen:
                raise SigvoxError(f"{path}: is given twice")
            seen.add(path.resolve())
            clip = load(path, pixel_m=pixel_m, blank=isinstance(found, Segmenter))
            if clip.pixel_m is None:
                cause = clip.notes[1] if len(clip.notes) > 1 else "it states none"
                raise SigvoxError(f"{path}: a volume needs a pixel size, and {cause}: give --pixel-size")
            clips.append((clip, found.of_clip(clip, name, path)))
            paths += [path] * (len(clip.panes) or 1)
    if step_m is None and step_rad is None:
        views, sizes = [], []
        for clip, frames in clips:
            largest = max(frames, key=np.count_nonzero)
            views += [largest[pane] for pane in clip.panes] or [largest]
            sizes += [clip.pixel_m] * (len(clip.panes) or 1)
        if len(views) != 2:
            raise SigvoxError(f"a volume needs two views, not {len(views)}, or a sweep with its --step or --angle")
        if views[0].any() != views[1].any():
            raise SigvoxError(f"{paths[int(views[0].any())]}: one view's mask is empty, but the other's is not")
        return Volume(biplane_volume(views, sizes), "k x the sum over depth of width x length")
    if any(clip.panes for clip, _ in clips):
        raise SigvoxError("a screen with two panes is two views, not a sweep: leave out --step and --angle")
    if len(clips) > 1 and (
        (len(sources) > 1 and any(Path(s).is_dir() for s in sources)) or any(len(c.frames) > 1 for c, _ in clips)
    ):
        raise SigvoxError("a sweep is one clip, or one run of pictures")
    if len({(clip.pixel_m, clip.frames.shape[1:]) for clip, _ in clips}) > 1:
        raise SigvoxError("a sweep's frames must share one size and one pixel size")
    volume = sweep_volume(
        (mask for _, frames in clips for mask in frames), clips[0][0].pixel_m, step_m=step_m, step_rad=step_rad
    )
    return Volume(volume, "step x the sum of the areas" if step_m else "angle x the sum of area x depth")


def _calibrated(pixel_m: Any) -> tuple[float, float]:
    if (sizes := checked_pixel(pixel_m)) is None:
        raise SigvoxError("a volume needs a trustworthy pixel size, and the scan has none")
    return sizes


def biplane_volume(masks: Sequence[np.ndarray], pixels_m: Sequence[Any]) -> float:
    """In m^3, from two views at right angles that share the beam's axis: V = k * sum of w(z) l(z) dz.

    w and l are the two outlines' widths at each depth, after both are stretched to their mean height. k is the share
    of its bounding box that a level cut fills. It is taken to be what the two views fill of theirs, but between an
    ellipse's pi / 4 and 0.9. An ellipsoid gives the usual 0.52 x width x length x height.
    """
    if len(masks) != 2:
        raise SigvoxError(f"two views are needed, not {len(masks)}")
    sizes, empty = [_calibrated(size) for size in pixels_m], [not np.any(mask) for mask in masks]
    if any(empty):
        if not all(empty):
            raise SigvoxError("one view's mask is empty, but the other's is not")
        return 0.0
    levels, widths, heights, fills = (np.arange(256) + 0.5) / 256, [], [], []
    for mask, (down, across) in zip(masks, sizes, strict=True):
        rows = np.trim_zeros(np.count_nonzero(mask, axis=1))
        widths.append(rows[(levels * len(rows)).astype(int)] * across)
        heights.append(len(rows) * down)
        # A taper or a bulge leaves the level cuts as full as they were, so mirrored rows are averaged first.
        even = rows + rows[::-1]
        fills.append(even.mean() / even.max())
    return float(np.clip(np.mean(fills), math.pi / 4, _FULLEST) * np.mean(widths[0] * widths[1]) * np.mean(heights))


def sweep_volume(
    masks: Iterable[np.ndarray], pixel_m: Any, *, step_m: float | None = None, step_rad: float | None = None
) -> float:
    """In m^3, from a sweep through the whole organ.

    step_m: between parallel frames. V = step * sum of the areas.
    step_rad: between frames of a probe that rocks about the top of the picture. V = step * sum of area * depth.
    """
    if (step_m is None) == (step_rad is None):
        raise SigvoxError("a sweep needs either the distance or the angle between its frames")
    (down, across), rows = _calibrated(pixel_m), np.array([np.count_nonzero(mask, axis=1) for mask in masks])
    if rows.any() and max(rows[0].sum(), rows[-1].sum()) > rows.sum(1).max() / 2:
        raise SigvoxError("the sweep starts or ends well inside the organ, so its volume would be too small")
    areas = np.trim_zeros(rows.sum(1))
    if (gaps := np.flatnonzero(areas == 0)).size and min(
        areas[: gaps[0]].max(), areas[gaps[-1] :].max()
    ) > areas.max() / 4:
        first = np.flatnonzero(rows.any(1))[0] + gaps[0]
        raise SigvoxError(f"frame {first} of the sweep is empty between full ones, so its volume would be too small")
    if step_m is not None:
        return float(rows.sum() * down * across * check_range("the step", step_m * 1e3, 0.02, 50, "mm") / 1e3)
    check_range("the sweep's whole angle", math.degrees(step_rad or 0) * (len(rows) - 1), 5, 180, "degrees")
    return float((rows @ (np.arange(rows.shape[1]) + 0.5)).sum() * down**2 * across * (step_rad or 0))
