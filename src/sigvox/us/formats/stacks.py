"""Samples as they lie in files, presented as (frames, transmits, elements, time) a frame at a time."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sigvox.core.arrayfile import ArrayFile
from sigvox.core.errors import SigvoxError, blame
from sigvox.core.frames import Frames
from sigvox.core.limits import check_bytes
from sigvox.core.stacks import stacked

AXES = ("frame", "transmit", "element", "time")
_SINGLE_RANGE = (1e-30, 1e30)
"""Peaks that complex64 holds with room for their quietest samples below, and for sums above."""


def stored(file: ArrayFile, key: str, axes: Sequence[str]) -> Frames:
    """One entry whose axes have these names, from `AXES` and `iq`. Those not named have length one."""
    return tiled([(file, key)], (), axes)


def tiled(sources: Sequence[tuple[ArrayFile, str]], layout: tuple[int, ...], axes: Sequence[str]) -> Frames:
    """Entries of one shape, laid out in C order along leading axes of lengths `layout`."""
    parts = stacked(sources, layout, axes, (*AXES, "iq"))
    shape, count = parts.shape[:-1], parts.shape[-1]
    if count not in ((1,) if parts.dtype.kind == "c" else (1, 2)):
        file, name = sources[0]
        raise SigvoxError(f"{name!r} is {file.entry(name).shape}: its I/Q axis must hold one RF or two real IQ values")

    def read(frame: int) -> np.ndarray:
        block = parts.read(frame)
        return _complex(block[..., 0], block[..., 1]) if count == 2 else block[..., 0]

    return Frames(read, shape, np.result_type(parts.dtype, np.complex64) if count == 2 else parts.dtype)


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
