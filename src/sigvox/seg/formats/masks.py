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
from sigvox.core.errors import SigvoxError, blame
from sigvox.core.files import PathLike
from sigvox.core.limits import check_bytes
from sigvox.seg.data import Clip, check_size
from sigvox.seg.formats.loading import DRAFTS, MASK_FOLDERS, MASK_NAME, PREDICTED, among_drafts, frame_names, stem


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
    NAME.png, unless that is one of the `scans` themselves. A folder of drafts gives each mask as its review left it.
    """

    def __init__(self, source: PathLike, scans: frozenset[Path] = frozenset()) -> None:
        self.source, self._shapes = Path(source), {}
        self._files: dict[str, list[Path]] = defaultdict(list)
        self._labels = None
        if (self.source / DRAFTS).is_file():
            from sigvox.seg.labels import Labels

            self._labels = Labels(self.source)
            return
        if self.source.suffix.lower() == ".json":
            self._shapes = _coco(self.source)
            return
        if not self.source.exists():
            raise SigvoxError(f"{source}: no such folder or file of masks")
        marked: dict[str, list[Path]] = defaultdict(list)
        for file in sorted(self.source.rglob("[!.]*")) if self.source.is_dir() else [self.source]:
            if (
                file.suffix.lower() in pictures.SUFFIXES
                and file.resolve() not in scans
                and not among_drafts(file, self.source)
            ):
                match = MASK_NAME.fullmatch(file.stem)
                (marked[match[1]] if match else self._files[file.stem]).append(file)
        self._files.update(marked)

    @classmethod
    def find(cls, source: PathLike | None, path: PathLike, scans: frozenset[Path]) -> Masks:
        """Those at `source`. Without one, those among the scans at `path`, or a masks folder or COCO file near them."""
        if source is not None:
            return cls(source, scans)
        folder = Path(path) if Path(path).is_dir() else Path(path).parent
        files = [file for file in folder.rglob("*") if not among_drafts(file, folder)]
        marked = {file for file in files if MASK_NAME.fullmatch(file.stem) or file.parent.name in MASK_FOLDERS}
        for parent in () if marked else (folder, folder.absolute().parent):
            if found := [
                parent / name
                for name in MASK_FOLDERS
                if (parent / name).is_dir() and not (parent / name / PREDICTED).exists()
            ]:
                return cls(found[0], scans)
            if len(found := list(parent.glob("*coco*.json"))) == 1:
                return cls(found[0])
        return cls(folder, frozenset(file.resolve() for file in files if file not in marked))

    def of_clip(self, clip: Clip, name: str, path: Path) -> Iterator[np.ndarray]:
        """Each frame's, for the clip of that name and file."""
        scan = path if len(clip.frames) == 1 else None
        return (self.of(own, clip.frames.shape[1:], scan) for own in frame_names(name, len(clip.frames)))

    def of(self, name: str, shape: tuple[int, ...], scan: Path | None = None) -> np.ndarray:
        """`scan` is the picture's own file. Where scans share a stem, a mask's folder must match its scan's."""
        shared = scan is not None and name != stem(scan)
        if self._labels:
            if self._labels[name].status == "rejected":
                raise SigvoxError(f"{self.source}: the draft '{name}' was rejected: mend it in `sigvox seg review`")
            parts = {self.source: self._labels.mask(name)}
        elif name in self._shapes:
            with blame(self.source, f"the annotation of '{name}' is damaged"):
                parts = {self.source: _drawn(*self._shapes[name])}
        else:
            files = self._files.get(name, [])
            if (shared and not files) or len({file.parent for file in files}) > 1:
                files = [file for file in self._files.get(stem(scan), []) if _home(file) == _home(scan)] if scan else []
            parts = {file: load_mask(file) for file in files}
        if not parts:
            raise SigvoxError(f"{self.source}: has no mask for '{name}': it must be {name}_mask.png, even if all black")
        for file, mask in parts.items():
            if mask.shape != shape:
                sizes = (f"{width} x {height}" for height, width in (mask.shape, shape))
                raise SigvoxError(
                    f"{file}: the mask is {next(sizes)} pixels, but the picture '{name}' is {next(sizes)}"
                )
        return np.any(list(parts.values()), 0)


def _home(file: Path) -> str:
    """The name of a file's folder, or of the one above if that only says what it holds."""
    folder = file.absolute().parent
    return folder.parent.name if folder.name.lower() in (*MASK_FOLDERS, "images", "image") else folder.name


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
