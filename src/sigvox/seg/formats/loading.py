"""Opening a picture, a video or a DICOM file, and finding those in a folder."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageSequence

from sigvox.core import pictures
from sigvox.core.errors import SigvoxError, blame, require
from sigvox.core.files import PathLike, natural
from sigvox.core.frames import Frames, framewise, spool
from sigvox.seg.data import Clip, check_size
from sigvox.seg.formats import dicom
from sigvox.seg.graph import BLACK

VIDEOS = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".mpg", ".gif")
MASK_NAME = re.compile(r"(.*)_(?:mask|annotation)(?:_\d+)?", re.I | re.S)
MASK_FOLDERS = ("masks", "mask")
NO_SCAN = "no scan area was found, so all or nearly all is blanked"
DRAFTS, PREDICTED = "drafts.jsonl", ".predicted"
"""Files that mark a folder as one that sigvox filled."""


def load(path: PathLike, *, pixel_m: Any = None, blank: bool = True) -> Clip:
    """A picture, a video or a DICOM file as grey frames. No tag or other metadata comes with them.

    pixel_m: one size, or (z, x). It overrides a DICOM's own. A picture's dots per inch say nothing of the body.
    blank: make all outside the scan area black. That is where scanners print the patient's name.
    """
    path, allowed = Path(path), None
    with blame(path, "cannot be read as a picture, a video or DICOM"):
        if dicom.recognises(path):
            clip, allowed = dicom.read(path)
        elif path.suffix.lower() in VIDEOS:
            clip = Clip(spool(_video(path)), notes=("video",))
        else:
            clip = Clip(_picture(path), notes=("picture",))
        clip = (
            clip
            if pixel_m is None
            else replace(clip, pixel_m=pixel_m, notes=(clip.notes[0], "the pixel size is given"))
        )
        if not blank:
            return clip
        from sigvox.seg.area import scan_area

        some = clip.frames[np.unique(np.linspace(0, len(clip.frames) - 1, 6).astype(int))]
        area, lit = scan_area(some, allowed), some.max(0) > BLACK
        found = np.count_nonzero(area) >= 0.05 * np.count_nonzero(lit)
        note = "all outside the scan area is blanked" if found else NO_SCAN
        return replace(clip, frames=framewise(lambda values: values * area, clip.frames), notes=(*clip.notes, note))


def _picture(path: Path) -> Frames:
    def levels(page: Image.Image) -> np.ndarray:
        check_size(page.size)
        values = pictures.grey(page)
        top = values.max() if pictures.is_deep(page) and (values.max() > 255 or page.mode == "F") else 255
        return np.clip(values * 255 / (top or 1), 0, 255).round().astype(np.uint8)[None]

    with Image.open(path) as picture:
        pages = ImageSequence.Iterator(picture)
        return spool(levels(page) for page in pages if page.size == picture.size)


def _video(path: Path) -> Iterator[np.ndarray]:
    ffmpeg = require("imageio_ffmpeg", extra="formats", purpose="video")
    # A playlist under a video's name must not make FFmpeg fetch anything, and each stored frame counts once.
    options = {"input_params": ["-protocol_whitelist", "file"], "output_params": ["-fps_mode", "passthrough"]}
    try:
        with closing(ffmpeg.read_frames(str(path.absolute()), "gray", bits_per_pixel=8, **options)) as reader:
            width, height = next(reader)["size"]
            check_size((height, width))
            for frame in reader:
                yield np.frombuffer(frame, np.uint8).reshape(1, height, width)
    except (OSError, RuntimeError) as error:  # FFmpeg's own words hold the file's metadata
        raise SigvoxError("is not a video that FFmpeg can read: it may be cut short") from error


def scans_in(path: PathLike) -> dict[str, Path]:
    """A file, or the scans in a folder and below it, each under a name of its own. Masks are left out.

    The name is the file's stem. Where stems repeat, it is the path within the folder, joined by underscores.
    """
    path = Path(path)
    if not path.is_dir():
        return {stem(path): path}

    def is_wanted(file: Path) -> bool:
        hidden = any(part.startswith(".") or part.lower() in MASK_FOLDERS for part in file.relative_to(path).parts)
        return not hidden and not among_drafts(file, path) and file.is_file() and is_scan(file)

    files = sorted(filter(is_wanted, path.rglob("*")), key=lambda file: natural(str(file)))
    if not files:
        raise SigvoxError(f"{path}: holds no pictures, videos or DICOM files")
    names = {file: stem(file) for file in files}
    for longer in (
        lambda file: "_".join([*file.parent.relative_to(path).parts, stem(file)]),
        lambda file: "_".join(file.relative_to(path).parts),
    ):
        counts = Counter(name.casefold() for name in names.values())
        names = {file: name if counts[name.casefold()] == 1 else longer(file) for file, name in names.items()}
    if len({name.casefold() for name in names.values()}) == len(files):
        return {name: file for file, name in names.items()}
    raise SigvoxError(f"{path}: two of its files would get one name: rename one")


def is_scan(file: Path) -> bool:
    """Whether a file is of a kind that `load` opens, and is neither a mask nor an overlay."""
    if MASK_NAME.fullmatch(file.stem) or (file.stem.endswith("_overlay") and (file.parent / PREDICTED).exists()):
        return False
    return file.suffix.lower() in (*pictures.SUFFIXES, *VIDEOS, ".dcm") or (file.is_file() and dicom.recognises(file))


def kind_of(file: Path, source: PathLike) -> str:
    """A scan's class is the folder that it is in, within the source."""
    return "/".join(file.relative_to(source).parts[:-1]) if Path(source).is_dir() else ""


def among_drafts(file: Path, top: Path) -> bool:
    """Whether a file is among drafts or predictions below `top`. Such a folder counts only when it is named itself."""
    return file.parent != top and any((file.parent / mark).exists() for mark in (DRAFTS, PREDICTED))


def stem(file: Path) -> str:
    """DICOM files are often named by a number with dots, and no extension."""
    return file.name if file.suffix[1:].isdecimal() else file.stem


def frame_names(name: str, count: int) -> list[str]:
    return [name] if count == 1 else [f"{name}_{index:04}" for index in range(count)]
