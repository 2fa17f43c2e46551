"""Arrays that come with no header: which entry is the scan, and which axis is which."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sigvox.core.arrayfile import ArrayFile
from sigvox.core.arraytree import Entry
from sigvox.core.errors import SigvoxError, blame
from sigvox.core.frames import Frames
from sigvox.mri.data import KSpace
from sigvox.mri.formats.evidence import Domain, domain_of
from sigvox.mri.formats.layout import arrange, parse_axes, probe
from sigvox.mri.fourier import centre
from sigvox.mri.sampling import present

_KINDS = {"mat5": "MATLAB", "mat73": "MATLAB v7.3", "npy": "NumPy", "npz": "NumPy", "hdf5": "HDF5"}
_LEAST_SIDE = 8
_MOST_LIKELY_COILS = 128


def kspace_from_array(
    array: Any, *, axes: str | None = None, domain: str | None = None, name: str = "the array"
) -> KSpace:
    """K-space from an array in memory, with its axes and domain inferred as a file's are."""
    with blame(name, "is not an array of numbers"):
        values = np.asarray(array)
        data = _interpret(Entry(values.shape, values.dtype, values.__getitem__), axes, domain)
        return replace(data, samples=np.asarray(data.samples))


def read(file: ArrayFile, key: str | None, axes: str | None, domain: str | None, acs: str | None = None) -> KSpace:
    key = key or _choose(file, axes, acs)
    data = _interpret(entry := stored(file, key), axes, domain)
    if acs:
        data = _with_calibration(data, _interpret(stored(file, acs), axes or _infer_axes(entry), "kspace"))
    source = () if file.kind == "npy" else (f"from the entry {key!r}",)
    return replace(data, notes=(f"{_KINDS[str(file.kind)]} array", *source, *data.notes))


def likely_axes(file: ArrayFile) -> str:
    """Of the array that could be the scan. It is a guess, good enough to tell k-space from other data."""
    entry = file.entry(_choose(file, None))
    return _example(entry.shape) if entry.dtype.kind == "c" else _infer_axes(entry)


def _example(shape: tuple[int, ...]) -> str:
    """The two longest axes as the image's, and the others from the nearest to those outward."""
    sizes = [size for size in shape if size != 1]
    image = sorted(np.argsort(sizes)[-2:].tolist())
    others = sorted(set(range(len(sizes))) - set(image), key=lambda axis: abs(2 * axis - sum(image)))
    names = dict(zip([*image, *others], ("y", "x", "coil", "slice", "echo", "time", "set"), strict=False))
    return ",".join(names[axis] for axis in sorted(names))


def _with_calibration(data: KSpace, lines: KSpace) -> KSpace:
    """Lines of another scale or contrast would corrupt the image, so they must agree with it where both exist."""
    whole, part = data.samples.shape, lines.samples.shape
    if whole[:2] != part[:2] or np.greater(part, whole).any():
        raise SigvoxError(f"the calibration lines are {part}, which is no part of the scan's {whole}")

    def problem(index: int) -> np.ndarray:
        samples, extra = np.array(data.samples[index]), lines.samples[index]
        middle = samples[:, *map(centre, whole[2:], part[2:])]
        both = (held := present(middle)) & present(extra)
        if np.linalg.norm((middle - extra)[:, both]) > 0.25 * np.linalg.norm(middle[:, both]):
            raise SigvoxError("the calibration lines do not match the scan's own: check their centre and scale")
        middle[:, ~held] = extra[:, ~held]
        return samples

    note = "calibration lines fill the lines that the scan skipped"
    return replace(data, samples=Frames(problem, whole, data.samples.dtype), notes=(*data.notes, note))


def stored(file: ArrayFile, key: str) -> Entry:
    """An entry that can still be read once the file is closed."""
    return replace(file.entry(key), fetch=partial(file.read, key))


def _interpret(entry: Entry, axes: str | None, domain: str | None) -> KSpace:
    if not entry.is_numeric or not entry.size:
        raise SigvoxError(f"holds {entry.dtype} values of shape {entry.shape}, which are not k-space")
    text = axes or _infer_axes(entry)
    names = parse_axes(text, entry.shape)
    if entry.dtype.kind != "c" and "ri" not in names and domain is None:
        raise SigvoxError(
            f"holds real values {entry.shape}, but k-space is complex: name the axis of real and imaginary parts"
            " 'ri' in --axes, or give --domain image"
        )
    data = arrange(entry, names, domain)
    return data if axes else replace(data, notes=(f"axes taken as {text}, from the shape {entry.shape}", *data.notes))


def _infer_axes(entry: Entry) -> str:
    sizes = [size for size in entry.shape if size != 1]
    parts = []
    if entry.dtype.kind != "c" and len(sizes) > 2 and sizes[-1] == 2:
        sizes, parts = sizes[:-1], ["ri"]
    if len(sizes) < 2:
        raise SigvoxError(f"has the shape {entry.shape}, but k-space has at least two axes")
    names = ["y", "x"]
    least, second = sorted(sizes)[:2]
    if len(sizes) == 3 and least <= min(second / 2, _MOST_LIKELY_COILS):
        names.insert(sizes.index(least), "coil")
    if len(names) != len(sizes):
        example = _example(tuple(sizes)) + (", or x,y,z,coil for a 3-D scan" if len(sizes) == 4 else "")
        raise SigvoxError(f"the shape {entry.shape} does not say which axis is which: give --axes, such as {example}")
    return ",".join(names + parts)


def _choose(file: ArrayFile, axes: str | None, besides: str | None = None) -> str:
    entries = {key: entry for key, entry in file.entries().items() if key != besides}
    if len(entries) == 1:
        return next(iter(entries))
    large = [key for key, e in entries.items() if e.is_numeric and sum(size >= _LEAST_SIDE for size in e.shape) >= 2]
    if not large:
        raise SigvoxError("holds no array that could be k-space")
    keys = [key for key in large if entries[key].dtype.kind == "c"] or large
    likely = keys if len(keys) == 1 or len(keys) > 16 else [key for key in keys if _may_be_kspace(file, key, axes)]
    if len(likely) != 1:
        listed = ", ".join(f"{key} {entries[key].shape}" for key in (likely or keys)[:6])
        raise SigvoxError(f"holds several arrays that could be the scan: give --key, one of {listed}")
    return likely[0]


def _may_be_kspace(file: ArrayFile, key: str, axes: str | None) -> bool:
    """False only for what is clearly an image, such as the coil maps that are often saved beside a scan."""
    with suppress(SigvoxError):
        entry = stored(file, key)
        return domain_of(probe(entry, parse_axes(axes or _infer_axes(entry), entry.shape))) is not Domain.IMAGE
    return True
