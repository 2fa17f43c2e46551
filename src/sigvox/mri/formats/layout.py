"""From a stored array with named axes to a stack of 2-D problems."""

import math
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import numpy as np
from scipy import fft

from sigvox.core.arraytree import Entry
from sigvox.core.errors import SigvoxError
from sigvox.core.frames import Frames
from sigvox.core.limits import check_bytes
from sigvox.mri.data import KSpace
from sigvox.mri.formats.evidence import Domain, domain_of, is_wrapped, unwrap
from sigvox.mri.fourier import to_image, to_kspace
from sigvox.mri.sampling import present

_WITHIN = ("read", "coil", "y", "x", "average", "ri")
"""The axes of one image or volume. Any other name is an axis of the stack."""
_NAMES = (*_WITHIN, "z", "slice", "echo", "time", "set")
_ALIASES = {"coils": "coil", "c": "coil", "kx": "x", "ky": "y", "kz": "z", "readout": "read", "slices": "slice"}


def parse_axes(text: str, shape: Sequence[int]) -> list[str]:
    """A name for each axis of `shape`. The text may skip all the axes of length one, which are named ''."""
    names = [_ALIASES.get(name, name) for name in re.findall(r"[^\s,]+", text.lower())]
    if unknown := [name for name in names if name not in _NAMES]:
        raise SigvoxError(f"--axes has no name {unknown[0]!r}: use {', '.join(_NAMES)}, as in coil,y,x")
    spatial = [name for name in ("read", "x", "y", "z") if name in names]
    if len(set(names)) < len(names) or len(spatial) not in (2, 3):
        raise SigvoxError(f"--axes {text} must name each axis once, with y and x, and z or read for a 3-D scan")
    if set(spatial) == {"read", "x", "y"}:
        spatial = ["read", "y", "x"]
    roles = ("read", "y", "x") if len(spatial) == 3 else ("y", "x") if "z" in spatial else ("x", "y")
    names = [dict(zip(spatial, roles, strict=True)).get(name, name) for name in names]
    if len(names) == len(shape):
        return names
    if len(names) != sum(size != 1 for size in shape):
        raise SigvoxError(f"--axes {text} names {len(names)} axes, but the array is {tuple(shape)}")
    return [names.pop(0) if size != 1 else "" for size in shape]


def stack_of(outer: Sequence[int], slices: int) -> tuple[int, ...]:
    """Axes of length one are dropped, but the slices stay last so that echoes are not taken for them."""
    kept = tuple(size for size in outer if size > 1)
    return (*kept, slices) if kept or slices > 1 else ()


def one_at_a_time(read: Callable[[int], np.ndarray]) -> Callable[[int], np.ndarray]:
    """Keep the last volume, which all its problems share, and let only one thread read it."""
    lock, cached = threading.Lock(), lru_cache(1)(read)

    def locked(index: int) -> np.ndarray:
        with lock:
            return cached(index)

    return locked


def probe(entry: Entry, names: Sequence[str]) -> np.ndarray:
    """The stronger of the middle and the first (coils, ny, nx) plane, as stored."""
    outer = {name: size for name, size in zip(names, entry.shape, strict=True) if name not in _WITHIN[1:]}
    places = dict.fromkeys((tuple(size // 2 for size in outer.values()), (0,) * len(outer)))
    planes = (_fetch(entry, names, dict(zip(outer, place, strict=True)))[0] for place in places)
    return max(planes, key=lambda plane: np.nan_to_num(np.abs(plane)).max())


def arrange(entry: Entry, names: Sequence[str], domain: str | None, *, otherwise: Domain | None = None) -> KSpace:
    """`domain` is the user's word, or None to infer it. `otherwise` stands in where the values do not tell."""
    sizes = dict(zip(names, entry.shape, strict=True))
    outer = sorted((name for name in names if name and name not in _WITHIN), key=lambda name: name == "slice")
    depth, count = sizes.get("read", 1), math.prod(sizes[name] for name in outer)
    if "ri" in sizes and (sizes["ri"] != 2 or entry.dtype.kind == "c"):
        raise SigvoxError(f"the ri axis holds the two parts of a real array, but this is {entry.dtype} {entry.shape}")
    dtype = np.result_type(entry.dtype, np.complex64)
    shape = (count * depth, sizes.get("coil", 1), sizes["y"], sizes["x"])
    KSpace(np.broadcast_to(np.complex64(0), shape))  # checks the sizes before anything is read
    check_bytes(entry.size / count * dtype.itemsize, "one volume", "transform it along the readout and split it")
    plane = probe(entry, names)
    found, notes = _settle(domain_of(plane), domain, otherwise)
    wrapped = found is Domain.CORNERS and is_wrapped(fft.fftshift(plane, (-2, -1)))
    encoded = (0, 2, 3) if depth > 1 else (2, 3)

    def volume(index: int) -> np.ndarray:
        place = np.unravel_index(index, [sizes[name] for name in outer]) if outer else ()
        values = _fetch(entry, names, {name: int(at) for name, at in zip(outer, place, strict=True)})
        if found is Domain.IMAGE:
            return np.stack([plane * present(plane) for plane in to_kspace(values)])
        if found is Domain.CORNERS:
            values = unwrap(fft.fftshift(values, encoded), encoded if wrapped else ())
        return _along_readout(values) if depth > 1 else values

    stacked = [sizes[name] for name in outer]
    if depth > 1:
        stack = stack_of(stacked, depth)
        notes.append(f"3-D: each of the {depth} positions along the readout is a 2-D problem")
    else:
        stack = stack_of(stacked[:-1], stacked[-1]) if "slice" in sizes else stack_of(stacked, 1)
    read = one_at_a_time(volume) if depth > 1 else volume
    return KSpace(Frames(lambda at: read(at // depth)[at % depth], shape, dtype), stack=stack, notes=tuple(notes))


def _settle(seen: Domain | None, given: str | None, otherwise: Domain | None) -> tuple[Domain, list[str]]:
    if given == "image":
        return Domain.IMAGE, ["coil images, transformed to k-space"]
    if given == "kspace" and seen is not Domain.CORNERS:
        return Domain.CENTRED, []
    if given not in (None, "kspace"):
        raise SigvoxError(f"--domain is kspace or image, not {given!r}")
    if seen is Domain.SPOKES:
        raise SigvoxError(
            "looks non-Cartesian, as every line passes through the peak: grid it first, or check --axes and --domain"
        )
    if seen is not None:
        return seen, [f"taken as {seen.value}, from where the energy lies"]
    if otherwise is None:
        raise SigvoxError(
            "its values could be k-space or coil images: give --domain kspace or --domain image. "
            "If it is partial Fourier, pad it with zeros until its peak is in the middle"
        )
    return otherwise, [f"taken as {otherwise.value}, though the energy has no clear peak"]


def _fetch(entry: Entry, names: Sequence[str], place: Mapping[str, int]) -> np.ndarray:
    """Complex (read, coil, y, x) values at a place in the other axes."""
    index = tuple(place.get(name, slice(None)) if name else 0 for name in names)
    left = [name for name in names if name and name not in place]
    absent = [name for name in _WITHIN if name not in left]
    values = np.asarray(entry.fetch(index))[(..., *[None] * len(absent))]
    values = values.transpose([(left + absent).index(name) for name in _WITHIN])
    dtype = np.result_type(entry.dtype, np.complex64)
    values = values[..., 0] + dtype.type(1j) * values[..., 1] if "ri" in left else values[..., 0]
    if "average" in left:
        values = values.sum(-1, keepdims=True) / np.maximum(values.any(1, keepdims=True).sum(-1, keepdims=True), 1)
    return np.ascontiguousarray(values[..., 0], dtype)


def _along_readout(volume: np.ndarray) -> np.ndarray:
    sampled = np.asarray(volume.any(1))
    expected = sampled.any((1, 2)).sum() * sampled.any(0).sum()
    if sampled.sum() < 0.9 * expected:  # integer data has a few zeros by chance
        raise SigvoxError("is undersampled along its readout, so it does not split into 2-D problems: check --axes")
    return to_image(volume, (0,))
