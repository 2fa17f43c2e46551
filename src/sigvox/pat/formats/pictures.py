"""A user's own images, as phantoms or for training."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageSequence

from sigvox.core import pictures
from sigvox.core.arrayfile import ArrayFile
from sigvox.core.errors import SigvoxError, blame
from sigvox.core.files import PathLike, natural
from sigvox.core.limits import check_bytes

_ARRAYS = (".npy", ".npz", ".mat", ".h5", ".hdf5")


def load_images(path: PathLike) -> list[np.ndarray]:
    """Every (z, x) image in a picture, an array file or a folder of those. Bright means high pressure."""
    path, images = Path(path), []
    files = sorted(path.glob("[!.]*"), key=lambda file: natural(file.name)) if path.is_dir() else [path]
    for file in (file for file in files if file is path or file.suffix.lower() in (*pictures.SUFFIXES, *_ARRAYS)):
        with blame(file):
            images += _picture(file) if file.suffix.lower() in pictures.SUFFIXES else _arrays(file)
            check_bytes(sum(image.nbytes for image in images), "the images", "use fewer")
    if not images:
        raise SigvoxError(f"{path}: holds no images: it takes {', '.join((*pictures.SUFFIXES, *_ARRAYS))}")
    return images


def _picture(path: Path) -> list[np.ndarray]:
    with Image.open(path) as picture:
        return [pictures.grey(page) for page in ImageSequence.Iterator(picture)]


def _arrays(path: Path) -> list[np.ndarray]:
    file = ArrayFile(path)
    keys = [key for key, entry in file.entries().items() if len(entry.shape) > 1 and min(entry.shape[-2:]) >= 4]
    if len(keys) != 1:
        raise SigvoxError(f"must hold one array of (..., z, x) images, but holds {', '.join(keys) or 'none'}")
    values = file.read(keys[0])
    if values.dtype.kind not in "fiub" or not np.isfinite(values).all():
        raise SigvoxError("its images must be real and finite")
    if file.is_matlab:  # MATLAB stacks its images along the last axis
        values = np.moveaxis(values, (0, 1), (-2, -1))
    return list(values.reshape(-1, *values.shape[-2:]).astype(np.float32))
