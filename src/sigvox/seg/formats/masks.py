"""Masks, as pictures or in a COCO file."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from sigvox.core import pictures
from sigvox.core.arrayfile import blame
from sigvox.core.errors import SigvoxError
from sigvox.core.files import PathLike
from sigvox.core.limits import check_bytes
from sigvox.seg.data import Clip, check_size
from sigvox.seg.formats.loading import MASK_FOLDERS, MASK_NAME, frame_names


def load_mask(path: PathLike) -> np.ndarray:
    """A (z, x) boolean mask: all that is not black or transparent, or in a soft-edged mask, over half its peak."""
    with blame(path, "cannot be read as a picture"), Image.open(path) as opened:
        check_size(opened.size)
        page = ImageOps.exif_transpose(opened)
        if pictures.is_deep(page) or page.mode == "P":  # a palette's index 0 is the background, whatever its colour
            levels = np.asarray(page)
            levels = levels if page.mode != "P" or page.getpalette()[:3] != [255] * 3 else pictures.grey(page)  # type: ignore[index]
        else:
            *colours, alpha = np.moveaxis(np.asarray(page.convert("RGBA")), -1, 0)
            levels = np.max(colours, 0)
            levels = np.where(alpha, levels, 0) if levels[alpha > 0].any() or alpha.all() else alpha
        soft = opened.format == "JPEG" or len(np.unique(levels)) > 16
        return levels > (levels.max() / 2 if soft else 0)


class Masks:
    """Finds each picture's mask by its name, in a COCO file or in a folder and below it.

    In a folder, NAME's mask is the union of NAME_mask.png, NAME_mask_1.png and so on. With none of those, it is
    NAME.png, unless that is one of the `scans` themselves.
    """

    def __init__(self, source: PathLike, scans: frozenset[Path] = frozenset()) -> None:
        self.source, self._shapes = Path(source), {}
        self._files: dict[str, list[Path]] = defaultdict(list)
        if self.source.suffix.lower() == ".json":
            self._shapes = _coco(self.source)
            return
        if not self.source.exists():
            raise SigvoxError(f"{source}: no such folder or file of masks")
        marked: dict[str, list[Path]] = defaultdict(list)
        for file in sorted(self.source.rglob("[!.]*")) if self.source.is_dir() else [self.source]:
            if file.suffix.lower() in pictures.SUFFIXES and file.resolve() not in scans:
                match = MASK_NAME.fullmatch(file.stem)
                (marked[match[1]] if match else self._files[file.stem]).append(file)
        self._files.update(marked)

    @classmethod
    def find(cls, source: PathLike | None, path: PathLike, scans: frozenset[Path]) -> Masks:
        """Those at `source`. Without one, those among the scans at `path`, or a masks folder or COCO file near them."""
        if source is not None:
            return cls(source, scans)
        folder = Path(path) if Path(path).is_dir() else Path(path).parent
        for parent in (folder, folder.absolute().parent):
            if found := [parent / name for name in MASK_FOLDERS if (parent / name).is_dir()]:
                return cls(found[0], scans)
            if parent is folder and any(MASK_NAME.fullmatch(file.stem) for file in folder.rglob("*")):
                break
            if len(found := list(parent.glob("*coco*.json"))) == 1:
                return cls(found[0])
        return cls(
            folder, frozenset(file.resolve() for file in folder.rglob("*") if not MASK_NAME.fullmatch(file.stem))
        )

    def of_clip(self, clip: Clip, name: str, path: Path) -> Iterator[np.ndarray]:
        """Each frame's, for the clip of that name and file."""
        scan = path if len(clip.frames) == 1 else None
        return (self.of(own, clip.frames.shape[1:], scan) for own in frame_names(name, len(clip.frames)))

    def of(self, name: str, shape: tuple[int, ...], scan: Path | None = None) -> np.ndarray:
        """`scan` is the picture's own file, which tells apart masks of one stem in several folders."""
        key = name if name in self._files or name in self._shapes or scan is None else scan.stem
        if key in self._shapes:
            with blame(self.source, f"the annotation of '{key}' is damaged"):
                parts = {self.source: _drawn(*self._shapes[key])}
        else:
            files = self._files.get(key, [])
            if len({file.parent for file in files}) > 1:
                files = [file for file in files if scan and file.parent.name == scan.parent.name]
            parts = {file: load_mask(file) for file in files}
        if not parts:
            raise SigvoxError(f"{self.source}: has no mask for '{name}': add {name}_mask.png, all black if it is empty")
        for file, mask in parts.items():
            if mask.shape != shape:
                sizes = (f"{width} x {height}" for height, width in (mask.shape, shape))
                raise SigvoxError(
                    f"{file}: the mask is {next(sizes)} pixels, but the picture '{name}' is {next(sizes)}"
                )
        return np.any(list(parts.values()), 0)


def _coco(path: Path) -> dict[str, tuple[tuple[int, int], list[Any]]]:
    """Each listed picture's shape and segmentations, by its stem. All categories count as one."""
    with blame(path, "is not a COCO file"):
        check_bytes(8 * path.stat().st_size, "the annotations", "split the file")
        content, found = json.loads(path.read_bytes()), defaultdict(list)
        for annotation in content["annotations"]:
            found[annotation["image_id"]].append(annotation.get("segmentation"))
        shapes = {
            PurePosixPath(image["file_name"].replace("\\", "/")).stem: (
                (int(image["height"]), int(image["width"])),
                found[image["id"]],
            )
            for image in content["images"]
        }
        if len(shapes) < len(content["images"]):
            raise SigvoxError("lists two pictures with one name")
        return shapes


def _drawn(shape: tuple[int, int], segmentations: list[Any]) -> np.ndarray:
    check_size(shape)
    # COCO puts a pixel's centre at half a unit, and PIL fills every pixel that an edge touches.
    fine = 4 if max(shape) <= 2048 else 1
    mask, canvas = np.zeros(shape, bool), Image.new("L", (fine * shape[1], fine * shape[0]))
    for segmentation in segmentations:
        if not segmentation:
            raise SigvoxError("has an annotation with a box but no outline: export it with segmentations")
        if isinstance(segmentation, dict):
            runs = _runs(segmentation["counts"])
            if sum(runs) != mask.size or min(runs) < 0:
                raise ValueError("its run lengths do not fill the picture")
            mask |= np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(shape[::-1]).T
            continue
        for polygon in segmentation:
            corners = np.array(polygon, float) * fine
            if not (abs(corners) < 2**20).all():
                raise ValueError("a corner is not a number, or lies far outside the picture")
            ImageDraw.Draw(canvas).polygon(corners.tolist(), 255)
    return mask | (np.asarray(canvas.reduce(fine)) > 150)


def _runs(counts: str | list[int]) -> list[int]:
    """COCO packs each run in five bits a character, from the fourth on as its difference from the last of its kind."""
    if not isinstance(counts, str):
        return counts
    runs: list[int] = []
    value = shift = 0
    for code in (ord(character) - 48 for character in counts):
        value, shift = value | (code & 31) << shift, shift + 5
        if not code & 32:
            runs.append(value - (1 << shift if code & 16 else 0) + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs
