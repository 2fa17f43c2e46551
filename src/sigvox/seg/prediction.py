"""Outlining and measuring every frame of a file or a folder."""

from __future__ import annotations

import csv
import hashlib
import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from sigvox.core import pictures, tables
from sigvox.core.errors import Faults, SigvoxError, blame
from sigvox.core.files import PathLike, atomic
from sigvox.core.parallel import spread, thread_count
from sigvox.core.progress import Advance, quiet
from sigvox.seg.formats.loading import DRAFTS, NO_SCAN, PREDICTED, frame_names, load, scans_in
from sigvox.seg.labels import digest
from sigvox.seg.measures import Shape, measure
from sigvox.seg.overlays import overlay
from sigvox.seg.segmenter import Segmenter

_STAMP, _ORIGIN, _TABLE = "sigvox-predicted", "sigvox-origin", "measurements.csv"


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
    earlier, faults = _claim(folder, Path(source), scans.values()), Faults(scans.values())
    inner = threads if len(scans) == 1 else 1

    def findings(name: str) -> Iterator[Finding]:
        clip = load(scans[name], pixel_m=pixel_m, blank=blank)
        if NO_SCAN in clip.notes:
            raise SigvoxError(f"{scans[name]}: no scan area was found in it: if it is all scan, give --keep-surround")
        if clip.pixel_m is None and len(clip.notes) > 1 + blank:
            logging.getLogger("sigvox").warning("%s: sizes are in pixels, as %s.", scans[name], clip.notes[1])
        names, origin = frame_names(name, len(clip.frames)), _origin(scans[name])
        if clash := len(names) > 1 and scans.keys() & set(names):
            raise SigvoxError(f"{scans[name]}: one of its frames would get the name of {scans[min(clash)]}: rename one")

        def one(index: int) -> list[Finding]:
            picture, target = clip.frames[index], folder / f"{names[index]}_mask.png"
            if target.exists():
                _check_replaceable(target, scans[name], origin)
            mask, presence = segmenter.outline(picture, inner if len(names) == 1 else 1, clip.panes)
            (stamp := PngInfo()).add_text(_STAMP, digest(mask))
            stamp.add_text(_ORIGIN, origin)
            pictures.save(mask, target, pnginfo=stamp, compress_level=3)
            pictures.save(overlay(picture, mask), folder / f"{names[index]}_overlay.jpg", quality=90)
            progress(1 / len(scans) / len(names))
            views = {f"{names[index]}, pane {number}": mask[pane] for number, pane in enumerate(clip.panes, 1)}
            return [
                Finding(label, presence, measure(view, clip.pixel_m))
                for label, view in (views or {names[index]: mask}).items()
            ]

        return chain.from_iterable(spread(one, range(len(names)), inner))

    def attempt(name: str) -> list[Finding]:
        with faults.of(scans[name]):
            return list(findings(name))
        return []

    if found := list(chain.from_iterable(spread(attempt, list(scans), threads))):
        rows = {tables.inert(finding.name): finding.row() for finding in found}
        tables.save([*(row for row in earlier if row["name"] not in rows), *rows.values()], folder / _TABLE)
    faults.raise_any()
    return found


def _claim(folder: Path, source: Path, scans: Iterable[Path]) -> list[dict[str, str]]:
    """Mark a folder as one for predictions, if nothing in it could be lost. Returns the rows that it holds already."""
    ours, table = (folder / PREDICTED).exists(), folder / _TABLE
    if (folder / DRAFTS).exists() or (not ours and any(folder.glob("*_mask*"))):
        raise SigvoxError(
            f"{folder}: holds masks that were not predicted, and could be overwritten: choose another folder"
        )
    if not ours and source.is_dir() and any(folder.resolve() in path.resolve().parents for path in scans):
        raise SigvoxError(f"{folder}: holds the scans, and predictions would be taken for true masks: choose another")
    if table.exists() and not ours:
        raise SigvoxError(f"{table}: was not written by `predict`, and would be lost: choose another folder")
    with blame(table):
        lines = table.read_text("utf-8-sig").splitlines(True) if table.exists() else []
        rows = [row for row in csv.DictReader(lines) if row["name"]]
    with atomic(folder / PREDICTED) as mark:
        mark.touch()
    return rows


def _origin(scan: Path) -> str:
    """Short hashes of a file's place and of its content. With either unchanged, it is still the same scan."""
    with blame(scan), scan.open("rb") as stream:
        hashes = hashlib.sha256(os.fsencode(scan.resolve())), hashlib.file_digest(stream, "sha256")
    return " ".join(one.hexdigest()[:8] for one in hashes)


def _check_replaceable(mask: Path, scan: Path, origin: str) -> None:
    """Only a mask that is still as `predict` wrote it, and for this scan, is written again."""
    stamps = {}
    with suppress(OSError), Image.open(mask) as stored:
        stamps = stored.info if stored.info.get(_STAMP) == digest(np.asarray(stored) > 0) else {}
    if not stamps:
        raise SigvoxError(f"{scan}: its mask {mask} was drawn or edited by someone, and is kept: move it away")
    if not set(origin.split()) & set(stamps.get(_ORIGIN, origin).split()):
        raise SigvoxError(f"{scan}: {mask} is the mask of another scan of this name: choose another folder")
