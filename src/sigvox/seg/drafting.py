"""Drafting a mask for every frame of a file or a folder."""

from __future__ import annotations

import logging
from functools import cache
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np

from sigvox.core.errors import Faults, SigvoxError, check_choice
from sigvox.core.files import PathLike
from sigvox.core.limits import check_range
from sigvox.core.progress import Advance, quiet
from sigvox.seg.formats.loading import DRAFTS, frame_names, load, scans_in, stem
from sigvox.seg.labels import Label, Labels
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

    check_choice("recipe", recipe, RECIPES)
    folder, every = Path(folder), int(check_range("every", every, 1, 1e6))
    if folder.resolve().is_relative_to(Path(source).resolve()):
        raise SigvoxError(f"{folder}: lies among the scans, where its drafts would be taken for more: choose another")
    if folder.exists() and not (folder / DRAFTS).exists() and any(folder.glob("[!.]*")):
        raise SigvoxError(f"{folder}: holds other files, which drafts could overwrite: choose a new folder")
    scans, labels = scans_in(source), Labels(folder, create=True)
    faults = Faults(scans.values())
    groups: dict[object, str] = {}
    sam = cache(lambda: model if isinstance(model, Sam) else Sam.load(model, device=device, threads=threads))
    for path in scans.values():
        with faults.of(path):
            clip = load(path, pixel_m=pixel_m, blank=blank)
            chosen = list(enumerate(frame_names(stem(path), len(clip.frames))))[::every]
            for index, usual in chosen:
                picture = clip.frames[index]
                name = _name_for(picture, usual, labels)
                if name not in labels.current():
                    # A clip or a patient goes by the name of its first draft.
                    group, maker = groups.get(clip.patient or path, name), f"{sam().name}, by the {recipe} recipe"
                    labels.add(Label(name, group, clip.pixel_m, maker), picture, RECIPES[recipe](sam(), picture))
                elif pixel_m is not None and labels[name].pixel_m != clip.pixel_m:
                    raise SigvoxError(f"{path}: was drafted with another pixel size: draft it into a new folder")
                groups.setdefault(clip.patient or path, labels[name].group)
                progress(1 / len(scans) / len(chosen))
            if not picture.any():
                logging.getLogger("sigvox").warning("%s: no scan was found in the picture, so it is blank.", path)
    faults.raise_any()
    return labels


def _name_for(picture: np.ndarray, usual: str, labels: Labels) -> str:
    """The name that this picture has already, or else a free one. Not its folder's, which may be a patient's."""
    taken = {name.casefold(): name for name in labels.current()}
    names = chain([usual], (f"{usual}-{number}" for number in count(2)))
    while known := taken.get((name := next(names)).casefold()):
        if _same(labels.picture(known), picture):
            return known
    return name


def _same(first: np.ndarray, second: np.ndarray) -> bool:
    """Equal, but for a little of what was blanked."""
    if first.shape != second.shape:
        return False
    differing = first != second
    return not (differing & (first > 0) & (second > 0)).any() and differing.sum() <= 0.05 * np.count_nonzero(first)
