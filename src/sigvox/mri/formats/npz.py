"""sigvox's own `.npz` files: k-space with all that is known about it, and reconstructions."""

import math
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from sigvox.core.arrayfile import ArrayFile
from sigvox.core.errors import check_version
from sigvox.core.frames import Frames
from sigvox.core.saving import write_arrays
from sigvox.mri.data import Geometry, KSpace, Result

FORMAT_VERSION = 1


def recognises(file: ArrayFile) -> bool:
    return file.kind == "npz" and "format_version" in file and "kspace" in file


def read(file: ArrayFile) -> KSpace:
    """A reconstruction's file gives its completed k-space."""
    check_version(file.number("format_version"), FORMAT_VERSION)

    def optional(key: str) -> Any:
        return file.read(key) if key in file else None

    *outer, coils, rows, columns = (entry := file.entry("kspace")).shape

    def problem(index: int) -> np.ndarray:
        return file.read("kspace", tuple(map(int, np.unravel_index(index, outer or (1,))))[: len(outer)])

    samples = Frames(problem, (math.prod(outer), coils, rows, columns), entry.dtype)
    stack = optional("stack")
    extent, affine_m, notes = optional("extent"), optional("affine_m"), optional("notes")
    image_shape = file.entry("image").shape[-2:] if "image" in file else optional("image_shape")
    return KSpace(
        samples if len(samples) > 1 else samples[:],
        mask=optional("mask"),
        extent=None if extent is None else (_pair(extent[0]), _pair(extent[1])),
        stack=tuple(outer) if stack is None else tuple(map(int, stack)),
        image_shape=None if image_shape is None else _pair(image_shape),
        geometry=None if affine_m is None else Geometry(affine_m.reshape(4, 4), bool(file.number("placed"))),
        noise_covariance=optional("noise_covariance"),
        notes=("sigvox k-space", *([] if notes is None else map(str, notes[1:]))),
        lines_are_rows=bool(file.optional("lines_are_rows")),
    )


def write_kspace(data: KSpace, samples: Frames, path: Path) -> None:
    mask = data.mask[0] if data.mask is not None and (data.mask == data.mask[0]).all() else data.mask
    arrays = {
        "kspace": samples if data.stack else samples[0],
        "mask": mask,
        "stack": np.array(data.stack, int),
        "extent": data.extent,
        "image_shape": data.image_shape,
        "noise_covariance": data.noise_covariance,
        "lines_are_rows": data.lines_are_rows,
        "notes": np.array(data.notes, str),
    }
    _write(path, arrays, data.geometry)


def write_result(result: Result, path: Path) -> None:
    arrays = {field.name: getattr(result, field.name) for field in fields(result) if field.name != "geometry"}
    _write(path, arrays, result.geometry)


def _write(path: Path, arrays: dict[str, Any], geometry: Geometry | None) -> None:
    arrays = {**arrays, "format_version": FORMAT_VERSION}
    if geometry is not None:
        arrays |= {"affine_m": geometry.affine_m, "placed": geometry.placed}
    write_arrays(path, {name: values for name, values in arrays.items() if values is not None})


def _pair(values: Any) -> tuple[int, int]:
    first, second = values
    return int(first), int(second)
