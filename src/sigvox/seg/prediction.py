"""Outlining and measuring every frame of a file or a folder."""

from __future__ import annotations

import csv
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from sigvox.core import pictures, tables
from sigvox.core.arrayfile import blame
from sigvox.core.errors import SigvoxError, raise_together
from sigvox.core.files import PathLike, atomic
from sigvox.core.parallel import spread, thread_count
from sigvox.core.progress import Advance, quiet
from sigvox.seg.formats.loading import DRAFTS, NO_SCAN, PREDICTED, frame_names, load, scans_in
from sigvox.seg.labels import digest
from sigvox.seg.measures import Shape, measure
from sigvox.seg.overlays import overlay
from sigvox.seg.segmenter import Segmenter

_STAMP = "sigvox-predicted"


@dataclass(frozen=True)
class Finding:
    """One frame's. presence: the model's belief, from 0 to 1, that there is anything to outline."""

    name: str
    presence: float
    shape: Shape

    def row(self) -> dict[str, object]:
        scale, unit = (1e3, "mm") if self.shape.unit == "m" else (1, "px")
        sizes = {key: getattr(self.shape, key) * scale for key in ("width", "height", "circumference")}
        found = {
            "name": self.name,
            "found": int(self.shape.area > 0),
            "presence": round(self.presence, 3),
            "unit": unit,
        }
        return found | {key: round(size, 2) for key, size in ({"area": self.shape.area * scale**2} | sizes).items()}


def predict(
    source: PathLike,
    folder: PathLike,
    model: Segmenter | PathLike,
    *,
    pixel_m: Any = None,
    blank: bool = True,
    threads: int | None = None,
    progress: Advance = quiet,
) -> list[Finding]:
    """Write each frame's `NAME_mask.png` and `NAME_overlay.jpg` to a folder, and `measurements.csv` for them all.

    A file that cannot be read does not stop the rest, and is named in an error at the end.
    """
    segmenter, scans, folder, threads = Segmenter.load(model), scans_in(source), Path(folder), thread_count(threads)
    ours = (folder / PREDICTED).exists()
    if (folder / DRAFTS).exists() or (not ours and any(folder.glob("*_mask*"))):
        raise SigvoxError(
            f"{folder}: holds masks that were not predicted, and could be overwritten: choose another folder"
        )
    if (
        not ours
        and Path(source).is_dir()
        and any(folder.resolve() in path.resolve().parents for path in scans.values())
    ):
        raise SigvoxError(f"{folder}: holds the scans, and predictions would be taken for true masks: choose another")
    if (table := folder / "measurements.csv").exists() and not ours:
        raise SigvoxError(f"{table}: was not written by `predict`, and would be lost: choose another folder")
    with blame(table):
        earlier = (
            [row for row in csv.DictReader(table.read_text("utf-8-sig").splitlines(True)) if row["name"]]
            if table.exists()
            else []
        )
    with atomic(folder / PREDICTED) as mark:
        mark.touch()
    inner = threads if len(scans) == 1 else 1

    def findings(name: str) -> Iterator[Finding]:
        clip = load(scans[name], pixel_m=pixel_m, blank=blank)
        if NO_SCAN in clip.notes:
            raise SigvoxError(f"{scans[name]}: no scan area was found in it: if it is all scan, give --keep-surround")
        names = frame_names(name, len(clip.frames))
        if clash := len(names) > 1 and scans.keys() & set(names):
            raise SigvoxError(f"{scans[name]}: one of its frames would get the name of {scans[min(clash)]}: rename one")

        def one(index: int) -> list[Finding]:
            picture, target = clip.frames[index], folder / f"{names[index]}_mask.png"
            if target.exists() and not _is_untouched(target):
                raise SigvoxError(
                    f"{scans[name]}: its mask {target} was drawn or edited by someone, and is kept: move it away"
                )
            mask, presence = segmenter.outline(picture, inner if len(names) == 1 else 1, clip.panes)
            (stamp := PngInfo()).add_text(_STAMP, digest(mask))
            pictures.save(mask, target, pnginfo=stamp, compress_level=3)
            pictures.save(overlay(picture, mask), folder / f"{names[index]}_overlay.jpg", quality=90)
            progress(1 / len(scans) / len(names))
            views = {f"{names[index]}, pane {number}": mask[pane] for number, pane in enumerate(clip.panes, 1)}
            return [
                Finding(label, presence, measure(view, clip.pixel_m))
                for label, view in (views or {names[index]: mask}).items()
            ]

        return chain.from_iterable(spread(one, range(len(names)), inner))

    def attempt(name: str) -> list[Finding] | str:
        try:
            return list(findings(name))
        except SigvoxError as error:
            if not str(error).startswith(f"{scans[name]}: "):
                raise
            return str(error)

    results = spread(attempt, list(scans), threads)
    found = [finding for result in results if isinstance(result, list) for finding in result]
    if found:
        rows = {tables.inert(finding.name): finding.row() for finding in found}
        tables.save([*(row for row in earlier if row["name"] not in rows), *rows.values()], table)
    raise_together([result for result in results if isinstance(result, str)], len(scans))
    return found


def _is_untouched(path: Path) -> bool:
    """Whether a mask is still as `predict` wrote it."""
    with suppress(OSError), Image.open(path) as stored:
        return stored.info.get(_STAMP) == digest(np.asarray(stored) > 0)
    return False
