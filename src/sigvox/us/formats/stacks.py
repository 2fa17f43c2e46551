"""Samples as they lie in files, presented as (frames, transmits, elements, time) a frame at a time."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sigvox.core.arrayfile import ArrayFile, blame
from sigvox.core.errors import SigvoxError
from sigvox.core.frames import Frames
from sigvox.core.limits import check_bytes

AXES = ("frame", "transmit", "element", "time")
_SINGLE_RANGE = (1e-30, 1e30)
"""Peaks that complex64 holds with room for their quietest samples below, and for sums above."""


def stored(file: ArrayFile, key: str, axes: Sequence[str]) -> Frames:
    """One entry whose axes have these names, from `AXES` and `iq`. Those not named have length one."""
    return tiled([(file, key)], (), axes)


def tiled(sources: Sequence[tuple[ArrayFile, str]], layout: tuple[int, ...], axes: Sequence[str]) -> Frames:
    """Entries of one shape, laid out in C order along leading axes of lengths `layout`."""
    entries = [file.entry(key) for file, key in sources]
    first, name = entries[0], sources[0][1]
    for (_, key), entry in zip(sources, entries, strict=True):
        if entry.dtype.kind not in "iufc":
            raise SigvoxError(f"{key!r} holds {entry.dtype.name} values, not samples")
        if entry.shape != first.shape:
            raise SigvoxError(f"{key!r} is {entry.shape}, but {name!r} is {first.shape}: they must match")
    inner = axes[len(layout) :]
    places = _places(first.shape, inner, name, sources[0][0].is_matlab)
    lengths = dict(zip(axes, layout, strict=False))
    lengths |= {axis: first.shape[places[axis]] if axis in places else 1 for axis in inner}
    dtype = np.result_type(*{entry.dtype.newbyteorder("=") for entry in entries})
    if lengths.get("iq", 1) not in ((1,) if dtype.kind == "c" else (1, 2)):
        raise SigvoxError(f"{name!r} is {first.shape}: its I/Q axis must hold one RF or two real IQ values")
    grid = np.arange(len(sources)).reshape(layout)
    kept = [axis for axis in axes if axis != "frame"]
    order = [kept.index(axis) for axis in (*AXES, "iq") if axis in kept]
    shape = tuple(lengths.get(axis, 1) for axis in AXES)
    paired = lengths.get("iq") == 2

    def read(frame: int) -> np.ndarray:
        chosen = grid.take(frame, axes.index("frame")) if "frame" in axes[: len(layout)] else grid
        index: tuple[Any, ...] = (*[slice(None)] * places["frame"], frame) if "frame" in places else ()
        blocks = [_part(sources[int(at)], first.shape, index) for at in chosen.flat]
        block = blocks[0] if len(blocks) == 1 else np.stack(blocks)
        block = block.reshape([lengths[axis] for axis in kept]).transpose(order).reshape(*shape[1:], -1)
        return _complex(block[..., 0], block[..., 1]) if paired else block[..., 0]

    return Frames(read, shape, np.result_type(dtype, np.complex64) if paired else dtype)


def _part(source: tuple[ArrayFile, str], shape: tuple[int, ...], index: tuple[Any, ...]) -> np.ndarray:
    file, key = source
    if file.entry(key).shape != shape:
        raise SigvoxError(f"{file.path}: has changed since it was opened: open it again")
    return file.read(key, index)


def _places(shape: tuple[int, ...], axes: Sequence[str], key: str, matlab: bool) -> dict[str, int]:
    """Where each named axis lies. Spare axes of length one are passed over; MATLAB drops trailing ones."""
    places = list(range(len(shape)))
    for place in reversed(range(len(shape))):
        if len(places) > len(axes) and shape[place] == 1:
            places.remove(place)
    if len(places) > len(axes) or (len(places) < len(axes) and not matlab):
        raise SigvoxError(f"{key!r} is {shape}, which does not fit the axes ({', '.join(axes)})")
    return dict(zip(axes, places, strict=False))


def _complex(real: np.ndarray, imag: np.ndarray) -> np.ndarray:
    values = np.empty(real.shape, np.result_type(real, imag, np.complex64))
    values.real, values.imag = real, imag
    return values


def joined(real: Frames, imag: Frames) -> Frames:
    """IQ from its two parts."""
    if real.shape != imag.shape or "c" in (real.dtype.kind, imag.dtype.kind):
        raise SigvoxError(f"the I and Q parts are {real.shape} and {imag.shape}: they must be real and match")
    dtype = np.result_type(real.dtype, imag.dtype, np.complex64)
    return Frames(lambda frame: _complex(real.read(frame), imag.read(frame)), real.shape, dtype)


def gathered(samples: Frames, traces: np.ndarray) -> Frames:
    """Rearranged traces. `traces` (transmits, elements) indexes a frame's in C order; -1 leaves zeros."""

    def read(frame: int) -> np.ndarray:
        block = samples.read(frame).reshape(-1, samples.shape[3])[traces]
        block[traces < 0] = 0
        return block

    return Frames(read, (len(samples), *traces.shape, samples.shape[3]), samples.dtype)


def finished(samples: Frames, path: Path, carrier_cycles: float) -> Frames:
    """Frames whose errors name `path`, with IQ narrowed to complex64 and turned by the carrier's start."""
    dtype = samples.dtype
    if 0 in samples.shape:
        raise SigvoxError(f"the samples are {samples.shape}: there is no recording in them")
    check_bytes(samples.nbytes / len(samples), "one frame", "split the scan by transmit")
    narrowed = dtype.kind == "c" and dtype.itemsize > 8
    if narrowed:
        narrowed = _SINGLE_RANGE[0] < np.abs(samples.read(0)).max() < _SINGLE_RANGE[1]
        dtype = np.dtype(np.complex64 if narrowed else np.complex128)
    turn = np.remainder(carrier_cycles + 0.5, 1) - 0.5 if dtype.kind == "c" else 0.0

    def read(frame: int) -> np.ndarray:
        with blame(path, f"frame {frame} cannot be read"):
            block = samples.read(frame)
            if narrowed and np.finfo(np.float32).max < np.abs(block).max() < np.inf:
                raise SigvoxError(f"frame {frame} is too loud for single precision, unlike frame 0")
            block = block.astype(dtype, copy=False)
            return block * dtype.type(np.exp(2j * np.pi * turn)) if abs(turn) > 1e-9 else block

    return Frames(read, samples.shape, dtype)
