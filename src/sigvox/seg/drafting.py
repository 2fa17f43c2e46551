"""Drafting a mask for every frame of a file or a folder."""

from __future__ import annotations

import logging
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from sigvox.core.errors import SigvoxError
from sigvox.core.files import PathLike
from sigvox.core.limits import check_range
from sigvox.core.progress import Advance, quiet
from sigvox.seg.formats.loading import frame_names, load, scans_in
from sigvox.seg.labels import DRAFTS, Label, Labels
from sigvox.seg.sam import DEFAULT, Sam


def draft(
    source: PathLike,
    folder: PathLike,
    *,
    model: Sam | str | Path = DEFAULT,
    recipe: str = "cavity",
    every: int = 1,
    pixel_m: Any = None,
    blank: bool = True,
    device: str = "cpu",
    threads: int | None = None,
    progress: Advance = quiet,
) -> Labels:
    """Write each frame and its draft to a folder, for review. Frames that it holds already are left as they are.

    model: a `Sam`, or what `Sam.load` takes. recipe: "cavity", or the "published" one. every: take each n-th frame.
    A file that cannot be read does not stop the rest, and is named in an error at the end.
    """
    from sigvox.seg.recipes import RECIPES

    if recipe not in RECIPES:
        raise SigvoxError(f"there is no recipe '{recipe}': choose from {', '.join(RECIPES)}")
    folder, every = Path(folder), int(check_range("every", every, 1, 1e6))
    if folder.resolve().is_relative_to(Path(source).resolve()):
        raise SigvoxError(f"{folder}: lies among the scans, where its drafts would be taken for more: choose another")
    if folder.exists() and not (folder / DRAFTS).exists() and any(folder.glob("[!.]*")):
        raise SigvoxError(f"{folder}: holds other files, which drafts could overwrite: choose a new folder")
    scans, labels, faults = scans_in(source), Labels(folder, create=True), []
    groups: dict[object, str] = {}
    sam = cache(lambda: model if isinstance(model, Sam) else Sam.load(model, device=device, threads=threads))
    for name, path in scans.items():
        try:
            clip = load(path, pixel_m=pixel_m, blank=blank)
        except SigvoxError as error:
            faults.append(str(error))
            progress(1 / len(scans))
            continue
        # A patient goes by the name of their first file.
        group, chosen = groups.setdefault(clip.patient or path, name), range(0, len(clip.frames), every)
        for index, own in zip(chosen, frame_names(name, len(clip.frames))[::every], strict=True):
            picture = clip.frames[index]
            if own not in labels.current():
                label = Label(own, group, clip.pixel_m, f"{sam().name}, by the {recipe} recipe")
                labels.add(label, picture, RECIPES[recipe](sam(), picture))
            elif not np.array_equal(labels.picture(own), picture):
                faults.append(f"{path}: {folder} holds another picture named '{own}': rename the file")
                break
            progress(1 / len(scans) / len(chosen))
        if not picture.any():
            logging.getLogger("sigvox").warning("%s: no scan was found in the picture, so it is blank.", path)
    if faults:
        more = f" ({len(faults) - 1} more files have faults)" * (len(faults) > 1)
        for fault in faults[1:]:
            logging.getLogger("sigvox").warning("%s", fault)
        raise SigvoxError(faults[0] + more + (". The rest are drafted" if len(faults) < len(scans) else ""))
    return labels
