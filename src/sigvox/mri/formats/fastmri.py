"""fastMRI and M4Raw: `kspace` is (slice, coil, readout, phase), beside an ISMRMRD header."""

from typing import Any

import numpy as np

from sigvox.core.arrayfile import ArrayFile
from sigvox.core.errors import SigvoxError
from sigvox.core.frames import Frames
from sigvox.mri.data import KSpace
from sigvox.mri.formats.encoding import Axis, Span, from_xml, intended, spacing_only, without_oversampling
from sigvox.mri.formats.layout import stack_of

_HEADER = "ismrmrd_header"


def recognises(file: ArrayFile) -> bool:
    if file.kind != "hdf5" or not file.has("kspace"):
        return False
    entry = file.entry("kspace")
    marked = _HEADER in file or "reconstruction_rss" in file or "acquisition" in file.attributes()
    return marked and entry.dtype.kind == "c" and len(entry.shape) in (3, 4)


def read(file: ArrayFile) -> KSpace:
    entry = file.entry("kspace")
    slices, (rows, columns) = entry.shape[0], entry.shape[-2:]
    coils = entry.shape[1] if len(entry.shape) == 4 else 1
    KSpace(np.broadcast_to(np.complex64(0), (slices, coils, rows, columns)))  # checks the sizes before any is read
    headless = (Axis(rows, rows), Axis(columns, columns), Axis(1, 1))
    readout, phase, across = from_xml(file.text(_HEADER)).axes if _HEADER in file else headless
    notes = ["fastMRI"]

    def stored(index: int) -> np.ndarray:
        return file.read("kspace", (index,)).reshape(coils, rows, columns)

    sampled: Any = stored(slices // 2).any(0)
    lines, given = sampled.any(0), None
    span = _span(lines, phase)
    if file.has("mask"):
        given = file.numbers("mask") != 0
        if given.shape not in ((columns,), (rows, columns)):
            raise SigvoxError(f"its mask is {given.shape}, but the matrix is {(rows, columns)}")
        sampled, lines = sampled & given, lines & np.atleast_2d(given).any(0)

    image_shape = (readout.kept(rows), phase.kept(columns))
    whole = bool(sampled.any(1).all() and sampled[:, lines].mean() > 0.99)
    height = image_shape[0] if whole else rows
    if height < rows:
        notes.append(f"readout oversampling removed: {rows} to {height} samples")
    extent = ((0, height) if whole else _span(sampled.any(1), readout), span)
    if span != (0, columns):
        notes.append(f"columns {span[0]} to {span[1] - 1} were encoded, and the rest are padding")

    geometry = None
    if readout.encoded_m and phase.encoded_m:
        spacing_m = np.array([across.shown_m or 1e-3, readout.encoded_m / rows, phase.encoded_m / columns])
        geometry = spacing_only(spacing_m, (slices, *image_shape))
        notes.append("the file gives no position, and the slices' thickness stands in for their spacing")
    # Without the file's mask, each slice's own zeros say what it holds.
    mask = np.broadcast_to(lines, (height, columns)) if whole and given is not None else given
    shape = (slices, coils, height, columns)
    samples = Frames(lambda index: without_oversampling(stored(index), height, 1), shape, entry.dtype)
    return KSpace(samples, mask, extent, stack_of((), slices), image_shape, geometry, notes=tuple(notes))


def _span(held: np.ndarray, axis: Axis) -> Span:
    """Lines with no gap between them show the padding exactly. Otherwise the header's limits do."""
    size, found = len(held), np.flatnonzero(held)
    ends = [int(found[0]), int(found[-1]) + 1] if len(found) else []
    if axis.limits and axis.centre and not (ends and len(found) == ends[1] - ends[0]):
        ends += [size // 2 - axis.centre + limit for limit in axis.limits]
    return intended((min(ends, default=0), max(ends, default=size)), size)
