"""Outlining and measuring every frame of a file or a folder."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sigvox.core import pictures, tables
from sigvox.core.errors import SigvoxError, raise_together
from sigvox.core.files import PathLike, atomic
from sigvox.core.parallel import spread, thread_count
from sigvox.core.progress import Advance, quiet
from sigvox.seg.formats.loading import DRAFTS, PREDICTED, frame_names, load, scans_in
from sigvox.seg.measures import Shape, measure
from sigvox.seg.overlays import overlay
from sigvox.seg.segmenter import Segmenter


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
    with atomic(folder / PREDICTED) as mark:
        mark.touch()
    inner = threads if len(scans) == 1 else 1

    def findings(name: str) -> Iterator[Finding]:
        clip = load(scans[name], pixel_m=pixel_m, blank=blank)
        names = frame_names(name, len(clip.frames))
        if clash := len(names) > 1 and scans.keys() & set(names):
            raise SigvoxError(f"{scans[name]}: one of its frames would get the name of {scans[min(clash)]}: rename one")

        def one(index: int) -> Finding:
            mask, presence = segmenter.outline(
                picture := clip.frames[index], inner if len(names) == 1 else 1, clip.panes
            )
            pictures.save(mask, folder / f"{names[index]}_mask.png")
            pictures.save(overlay(picture, mask), folder / f"{names[index]}_overlay.jpg")
            progress(1 / len(scans) / len(names))
            return Finding(names[index], presence, measure(mask, clip.pixel_m))

        if not clip.frames[0].any():
            logging.getLogger("sigvox").warning("%s: no scan was found in the picture, so it is blank.", scans[name])
        yield from spread(one, range(len(names)), inner)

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
        tables.save([finding.row() for finding in found], folder / "measurements.csv")
    raise_together([result for result in results if isinstance(result, str)], len(scans))
    return found
