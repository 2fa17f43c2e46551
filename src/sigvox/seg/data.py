"""B-mode frames, with what is needed to measure on them and nothing that says who was scanned."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from sigvox.core.errors import SigvoxError
from sigvox.core.frames import Frames
from sigvox.core.limits import check_range

MAX_SIDE, _KEPT_SIDE = 8192, 512
PixelSize = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Clip:
    """One picture, or a run of them.

    frames: (frames, z, x) grey levels as uint8, in an array or `Frames`.
    pixel_m: a pixel's (z, x) size, or None where no trustworthy one is known.
    patient: equal for one patient's files within this process, and meaningless outside it. None if unknown.
    notes: how the file was read. panes: the (z, x) slices of each view, where a screen shows several side by side.
    """

    frames: Any
    pixel_m: PixelSize | None = None
    patient: str | None = None
    notes: tuple[str, ...] = ()
    panes: tuple[tuple[slice, slice], ...] = ()

    def __post_init__(self) -> None:
        frames = self.frames if isinstance(self.frames, Frames) else np.asarray(self.frames)
        object.__setattr__(self, "frames", frames[None] if frames.ndim == 2 else frames)
        object.__setattr__(self, "pixel_m", checked_pixel(self.pixel_m))
        if self.frames.ndim != 3 or self.frames.dtype != np.uint8 or not len(self.frames):
            raise SigvoxError(f"the frames are {frames.dtype} of shape {frames.shape}: give uint8 ([frames,] z, x)")
        check_size(self.frames.shape[1:])


def check_size(shape: tuple[int, ...]) -> None:
    for side in shape:
        check_range("a picture's side, in pixels,", side, 16, MAX_SIDE)


def checked_pixel(pixel_m: Any) -> PixelSize | None:
    """(z, x) from one size or two."""
    if pixel_m is None:
        return None
    sizes = np.ravel(np.asarray(pixel_m, float))
    if len(sizes) not in (1, 2):
        raise SigvoxError("a pixel size is one number, or two as (z, x)")
    down, across = (check_range("the pixel size", size, 1e-6, 5e-3, "m") for size in sizes[[0, -1]])
    return down, across


def reduced(picture: np.ndarray) -> np.ndarray:
    """As training keeps it: with no side over 512 pixels."""
    shape = np.array(picture.shape)
    rows, columns = np.maximum(shape * _KEPT_SIDE // max(*shape, _KEPT_SIDE), 16)
    return np.asarray(Image.fromarray(picture).resize((columns, rows), Image.Resampling.BILINEAR))
