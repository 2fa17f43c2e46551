"""A user's sampling mask, from an array or a file."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sigvox.core.arrayfile import ArrayFile
from sigvox.core.errors import SigvoxError, blame
from sigvox.core.limits import check_bytes
from sigvox.mri.data import KSpace
from sigvox.mri.formats import cfl
from sigvox.mri.sampling import check_centred, present


def apply(data: KSpace, mask: Any) -> KSpace:
    """Keep only what both the scan and the mask hold."""
    named = isinstance(mask, str | os.PathLike)
    with blame(mask if named else "the mask", "is not a mask that can be read"):
        values, files = _read(Path(mask), data) if named else (np.asarray(mask), ())
        if values.dtype.kind not in "biufc" or not np.isfinite(values).all():
            raise SigvoxError("must hold only numbers, with zero where not sampled")
        given = _fit(values != 0, data)
        check_centred(given)
        both = given & (_sampled(data) if data.mask is None else data.mask)
        if not both.any():
            raise SigvoxError("is empty wherever the scan has samples, so nothing is left")
    lines = f", as {'rows' if given.shape[-1] == 1 else 'columns'}" if 1 in given.shape[-2:] else ""
    note = f"a mask keeps {both.mean():.1%} of the matrix{lines}"
    return replace(data, mask=both, notes=(*data.notes, note), files=(*data.files, *files))


def _sampled(data: KSpace) -> np.ndarray:
    """An empty slice says nothing about the sampling, so it counts as sampled."""
    sampled = np.stack([present(problem) for problem in data.samples])
    return sampled | ~sampled.any((1, 2), keepdims=True)


def _fit(mask: np.ndarray, data: KSpace) -> np.ndarray:
    problems, _, rows, columns = data.samples.shape
    if mask.ndim > 2 and mask.shape[-2:] == (rows, columns) and mask.size == problems * rows * columns:
        return mask.reshape(problems, rows, columns)
    flat = np.squeeze(mask) if mask.ndim > 2 else mask
    if flat.ndim == 1:
        flat = flat[:, None] if data.lines_are_rows else flat[None]
    for turned in (flat, flat.T):
        if turned.shape in ((rows, columns), (rows, 1), (1, columns)):
            return turned
    raise SigvoxError(f"has the shape {mask.shape}, but the scan's matrix is {(rows, columns)}")


def _read(path: Path, data: KSpace) -> tuple[np.ndarray, tuple[Path, ...]]:
    if cfl.recognises(path):
        entry = cfl.stored(path)
        check_bytes(entry.size * entry.dtype.itemsize, "it", "name the mask's file")
        return entry.fetch(()), cfl.pair(path)
    if path.suffix.lower() == ".png":
        from PIL import Image

        with Image.open(path) as picture:
            grey = np.asarray(picture.convert("F"))
        return grey > grey.max() / 2, (path,)
    name, colon, key = path.name.rpartition(":")
    path, key = (path.with_name(name), key) if colon and name and not path.exists() else (path, "")
    file = ArrayFile(path)
    return file.read(key or _choose(file, data)), (path,)


def _choose(file: ArrayFile, data: KSpace) -> str:
    entries = file.entries()
    rows, columns = data.samples.shape[2:]
    sizes = (rows, columns, rows * columns, rows * columns * len(data))
    keys = [key for key, entry in entries.items() if entry.dtype.kind in "biuf" and entry.size in sizes] or [*entries]
    if len(keys) != 1:
        raise SigvoxError(f"does not hold just one mask: write {file.path.name}:NAME, with one of {keys[:8]}")
    return keys[0]
