"""BART's pair of files: sizes as text in `.hdr`, and column-major complex64 values in `.cfl`."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from sigvox.core.arraytree import Entry
from sigvox.core.errors import SigvoxError
from sigvox.core.files import atomic
from sigvox.mri.data import KSpace
from sigvox.mri.formats.evidence import Domain
from sigvox.mri.formats.layout import arrange, parse_axes

SUFFIXES = (".cfl", ".hdr")
_DIMENSIONS = 16
_COIL, _SLICE, _AVERAGE = 3, 13, 14
_STACK = (12, 11, 10, 5, _SLICE)
"""Where a stack's axes go, from its end: slices, echoes, then time."""
_DTYPE = np.dtype("<c8")


def pair(path: Path) -> tuple[Path, Path]:
    """The `.cfl` and the `.hdr`, from either name or from their stem."""
    stem = path.with_suffix("") if path.suffix.lower() in SUFFIXES else path
    suffixes = [
        suffix.upper() if path.suffix.lower() in SUFFIXES and path.suffix.isupper() else suffix for suffix in SUFFIXES
    ]
    return Path(f"{stem}{suffixes[0]}"), Path(f"{stem}{suffixes[1]}")


def recognises(path: Path) -> bool:
    """The values have no signature, so the names decide. Analyze images have a `.hdr` too, but no `.cfl`."""
    if path.suffix.lower() == ".cfl":
        return True
    return (path.suffix.lower() == ".hdr" or not path.is_file()) and pair(path)[0].is_file()


def stored(path: Path) -> Entry:
    """The array, without its trailing axes of length one past the second."""
    values, header = pair(path)
    if missing := [part.name for part in (values, header) if not part.is_file()]:
        raise SigvoxError(f"cannot be read: {' and '.join(missing)} not found, and BART needs both of the pair")
    with header.open(encoding="utf-8-sig", errors="replace") as stream:
        found = re.search(r"^\s*#\s*Dimensions\s*\n\s*([0-9][0-9 \t]*)$", stream.read(2**16), re.MULTILINE)
    if not found:
        raise SigvoxError(f"{header.name} is not a BART header: it needs '# Dimensions', then a line of sizes")
    shape = [*map(int, found[1].split()), 1]
    while len(shape) > 2 and shape[-1] == 1:
        shape.pop()
    size, needed = values.stat().st_size, math.prod(shape) * _DTYPE.itemsize
    if size != needed or not size or len(shape) > _DIMENSIONS:
        raise SigvoxError(
            f"{values.name} has {size:,} bytes, but the sizes {tuple(shape)} need {needed:,}:"
            " it is cut short, or the header is another file's"
        )
    source = values.absolute()
    return Entry(tuple(shape), _DTYPE, lambda at: np.array(np.memmap(source, _DTYPE, "r", 0, tuple(shape), "F")[at]))


def read(path: Path, axes: str | None, domain: str | None) -> KSpace:
    entry = stored(path)
    names = parse_axes(axes, entry.shape) if axes else _names(entry.shape)
    # Reversed, the axes run from the slowest to the fastest, as a stack's do.
    turned = Entry(entry.shape[::-1], entry.dtype, lambda at: entry.fetch(at[::-1]).T)
    data = arrange(turned, names[::-1], domain, otherwise=Domain.CENTRED)
    return replace(data, notes=("BART", *data.notes), files=pair(path))


def write(path: Path, problem: Callable[[int], np.ndarray], stack: tuple[int, ...]) -> None:
    """Write each (coils, ny, nx) problem as BART's (ny, nx, 1, coils)."""
    if len(stack) > len(_STACK):
        raise SigvoxError(f"{path}: BART has no axes for a stack of {stack}: write .npz")
    sizes = [1] * _DIMENSIONS
    for axis, size in zip(_STACK[::-1], stack[::-1], strict=False):
        sizes[axis] = size
    order = np.arange(math.prod(stack)).reshape(-1, sizes[_SLICE]).T.ravel()
    values, header = pair(path)
    with atomic(header) as text, atomic(values) as scratch, scratch.open("wb") as stream:
        for index in order:
            planes = problem(int(index))
            stream.write(planes.astype(_DTYPE).transpose(0, 2, 1).tobytes())
        sizes[_COIL], sizes[0], sizes[1] = planes.shape
        text.write_text(f"# Dimensions\n{' '.join(map(str, sizes))}\n", encoding="ascii")


def _names(shape: tuple[int, ...]) -> list[str]:
    spatial = [axis for axis, size in enumerate(shape[:3]) if size > 1]
    if len(spatial) < 2:
        raise SigvoxError(f"its sizes {shape} are not Cartesian k-space, which fills two of BART's first three axes")
    known = {_COIL: "coil", _SLICE: "slice", _AVERAGE: "average"}
    known |= zip(spatial[::-1], ("x", "y", "read"), strict=False)
    if len(spatial) == 3 and len(shape) == 3 and min(shape) <= 32 and 4 * min(shape) <= sorted(shape)[1]:
        raise SigvoxError(
            f"its sizes {shape} leave BART's coil axis empty: give --axes, such as y,x,coil, or x,y,z for one coil"
        )
    return [known.get(axis, f"axis {axis}") if size > 1 else "" for axis, size in enumerate(shape)]
