"""Picture files as arrays."""

from typing import Any

import numpy as np
from PIL import Image, ImageOps

from sigvox.core.files import PathLike, atomic

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")


def grey(page: Image.Image) -> np.ndarray:
    """Upright float32 levels, on the picture's own scale. What is transparent is black."""
    page = ImageOps.exif_transpose(page)
    if not page.has_transparency_data:
        return np.asarray(page.convert("F" if is_deep(page) else "L"), np.float32)
    return np.asarray(page.convert("RGBA").convert("LA"), np.float32).prod(-1) / 255


def is_deep(page: Image.Image) -> bool:
    """Whether it has more than eight bits a pixel."""
    return page.mode.startswith(("I", "F"))


def save(values: np.ndarray, path: PathLike, **options: Any) -> None:
    """Write bytes, or a mask as 0 and 255, with no metadata. The options are Pillow's."""
    with atomic(path) as scratch:
        Image.fromarray(np.uint8(255) * values if values.dtype == bool else values).save(scratch, **options)
