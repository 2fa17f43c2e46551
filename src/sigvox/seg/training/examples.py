"""Gathering pictures and their masks to train on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from PIL import Image

from sigvox.core.errors import SigvoxError
from sigvox.core.files import PathLike
from sigvox.core.limits import check_bytes
from sigvox.core.progress import Advance, quiet
from sigvox.seg import splits
from sigvox.seg.data import PixelSize, checked_pixel, reduced
from sigvox.seg.formats.loading import DRAFTS, frame_names, kind_of, load, scans_in
from sigvox.seg.formats.masks import Masks
from sigvox.seg.graph import BLACK
from sigvox.seg.labels import Label, Labels


@dataclass(frozen=True, eq=False)
class Example:
    """kind: its class. group: its patient or clip. held_out: what a table says. maker: who or what drew the mask."""

    name: str
    picture: np.ndarray = field(repr=False)
    mask: np.ndarray = field(repr=False)
    pixel_m: PixelSize | None = None
    kind: str = ""
    group: int = 0
    held_out: bool | None = None
    maker: str = "not stated"

    def square(self, side: int) -> np.ndarray:
        """(2, side, side) uint8: the picture and the mask, cut to the scan and squeezed as the model's graph does."""
        lit = Image.fromarray(self.picture > BLACK).getbbox()
        planes = (Image.fromarray(values).crop(lit) for values in (self.picture, self.mask * np.uint8(255)))
        return np.array([plane.resize((side, side), Image.Resampling.BILINEAR) for plane in planes])


def gather(
    source: PathLike,
    masks: PathLike | None = None,
    table: PathLike | None = None,
    *,
    labelled_by: str | None = None,
    progress: Advance = quiet,
) -> list[Example]:
    """The accepted drafts of a folder of drafts, or else the scans at `source` with their masks, blanked outside.

    table: a `splits.Table`. Without its groups, a name's first number is taken for the patient.
    labelled_by: who or what made the masks. Drafts know that themselves.
    """
    rows = splits.Table(table) if table else None
    if masks is not None and any(Path(path, DRAFTS).is_file() for path in (source, masks)):
        raise SigvoxError("a folder of drafts holds its own pictures and masks: give it alone, without --masks")
    found = _accepted(Labels(source)) if Path(source, DRAFTS).is_file() else _labelled(source, masks, progress)
    examples, keys, paths, size = [], [], [], 0
    for example, scan, path, key in found:
        row = rows.row(scan, path) if rows else splits.Row()
        maker = labelled_by if labelled_by and example.maker == Example.maker else example.maker
        pixel_m = checked_pixel(row.pixel_m) or example.pixel_m
        examples.append(_reduced(replace(example, pixel_m=pixel_m, held_out=row.held_out, maker=maker)))
        keys.append([key, ("table", row.group)] if row.group else [key])
        paths.append(path.relative_to(source).with_suffix("").as_posix() if Path(source).is_dir() else scan)
        check_bytes(size := size + 2 * examples[-1].mask.size, "the examples", "thin the clips")
    for own, family in zip(keys, splits.families(paths), strict=True):
        own += [("name", family)] * (len(own) == 1)
    groups = splits.groups(keys, [example.picture for example in examples])
    return [replace(example, group=int(group)) for example, group in zip(examples, groups, strict=True)]


def _accepted(labels: Labels) -> Iterator[tuple[Example, str, Path, Hashable]]:
    if not labels.accepted():
        raise SigvoxError(
            f"{labels.folder}: no draft is accepted yet, and only those are used: run `sigvox seg review`"
        )
    for label in labels.accepted():
        example = Example(
            label.name, labels.picture(label.name), labels.mask(label.name), label.pixel_m, maker=_maker(label)
        )
        yield example, label.name, labels.folder / f"{label.name}.png", ("clip", label.group)


def _maker(label: Label) -> str:
    mended = f", mended by {' and '.join(label.tools)}" * bool(label.tools)
    return f"model-labelled by {label.drafted_by}{mended}, and accepted by {label.reviewer or 'an unnamed reviewer'}"


def _labelled(
    source: PathLike, masks: PathLike | None, progress: Advance
) -> Iterator[tuple[Example, str, Path, Hashable]]:
    scans = scans_in(source)
    found = Masks.find(masks, source, frozenset(path.resolve() for path in scans.values()))
    for name, path in scans.items():
        clip = load(path)
        frames = zip(frame_names(name, len(clip.frames)), found.of_clip(clip, name, path), strict=True)
        for index, (frame, mask) in enumerate(frames):
            yield (
                Example(frame, clip.frames[index], mask, clip.pixel_m, kind_of(path, source)),
                name,
                path,
                clip.patient or path,
            )
        progress(1 / len(scans))


def _reduced(example: Example) -> Example:
    picture, mask = reduced(example.picture), reduced(example.mask * np.uint8(255)) > 127
    pixel_m = example.pixel_m and checked_pixel(np.divide(example.mask.shape, mask.shape) * example.pixel_m)
    return replace(example, picture=picture, mask=mask, pixel_m=pixel_m)


def divide(
    examples: Sequence[Example], folds: int = 5, fold: int = 0, seed: int = 0
) -> tuple[list[Example], list[Example]]:
    """Those to train on and those held out: as their table says, or else one of the folds. One fold holds out none.

    A picture that shares a group with a held-out one is never trained on, whatever the table says.
    """
    if not 0 <= fold < folds:
        raise SigvoxError(f"there is no fold {fold} of {folds}: they are counted from 0")
    out = [bool(example.held_out) for example in examples]
    if folds > 1 and all(example.held_out is None for example in examples):
        out = list(splits.folds([example.group for example in examples], folds, seed) == fold)
    held_out = [example for example, held in zip(examples, out, strict=True) if held]
    barred = {example.group for example in held_out}
    return [example for example in examples if example.group not in barred], held_out


def joined(sets: Sequence[Sequence[Example]]) -> list[Example]:
    """Several sets as one, each with groups of its own."""
    return [replace(one, group=one.group * len(sets) + place) for place, some in enumerate(sets) for one in some]


def describe(examples: Sequence[Example]) -> dict[str, object]:
    """What a card says of them, which is no name and no path."""
    return {
        "pictures": len(examples),
        "with_nothing_to_find": sum(not example.mask.any() for example in examples),
        "patients_or_clips": len({example.group for example in examples}),
        "labels": [f"{count}: {maker}" for maker, count in Counter(one.maker for one in examples).most_common()],
    }
