"""A stack of frames that stays in its file until it is asked for."""

from __future__ import annotations

import math
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from threading import Lock
from typing import Any

import numpy as np

from sigvox.core.errors import SigvoxError
from sigvox.core.limits import check_bytes

Choice = int | slice | Sequence[int] | np.ndarray


@dataclass(frozen=True, eq=False)
class Frames:
    """Indexes like an array of `shape`, and calls `read(i)` for each frame that an index touches."""

    read: Callable[[int], np.ndarray]
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> np.ndarray:
        first, *rest = key if isinstance(key, tuple) else (key,)
        if first is Ellipsis or first is None:
            return self[:][key]
        if isinstance(first, int | np.integer):
            return self[[first]][(0, *rest)]
        chosen = range(len(self))[first] if isinstance(first, slice) else np.arange(len(self))[first]
        check_bytes(self.nbytes / len(self) * len(chosen), f"{len(chosen)} frames", "take fewer at a time")
        out = np.empty((len(chosen), *self.shape[1:]), self.dtype)
        for slot, index in enumerate(chosen):
            out[slot] = self.read(int(index))
        return out[(slice(None), *rest)]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> Frames:
        """Frames that pass through a function as they are read."""
        first = function(self[0])
        return Frames(lambda index: function(self[index]), (len(self), *first.shape), first.dtype)


def framewise(function: Callable[[Any], Any], values: Any) -> Any:
    """Apply a function of the trailing axes to an array at once, or to `Frames` as they are read."""
    return values.map(function) if isinstance(values, Frames) else function(values)


class Spool:
    """Frames kept in a temporary file, so that memory does not grow with their number."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(2**23)  # noqa: SIM115 (it lives as long as the frames)
        self._count, self._lock = 0, Lock()
        weakref.finalize(self, self._file.close)

    def add(self, batch: np.ndarray) -> None:
        self._file.write(np.ascontiguousarray(batch).data)
        self._count, self._shape, self._dtype = self._count + len(batch), batch.shape[1:], batch.dtype

    def frames(self, stack: tuple[int, ...] | None = None) -> Frames:
        """stack: the shape to give their first axis."""
        shape = (*(stack or (self._count,)), *self._shape)
        size = math.prod(shape[1:]) * self._dtype.itemsize

        def read(index: int) -> np.ndarray:
            with self._lock:
                self._file.seek(index * size)
                return np.frombuffer(self._file.read(size), self._dtype).reshape(shape[1:])

        return Frames(read, shape, self._dtype)


def spool(batches: Iterable[np.ndarray]) -> Frames:
    """Join batches of frames in a `Spool`."""
    joint = Spool()
    for batch in batches:
        joint.add(batch)
    return joint.frames()


def joined(batches: Iterable[np.ndarray], shape: tuple[int, ...], dtype: Any, lazy: bool = False) -> Any:
    """Batches of frames as one array, which is filled as they come. If `lazy`, as `Frames` in a `Spool`."""
    if lazy:
        return spool(batches)
    values, done = np.empty(shape, dtype), 0
    for batch in batches:
        values[done : done + len(batch)] = batch
        done += len(batch)
    return values


def indices(choice: Choice, count: int, noun: str) -> np.ndarray:
    """The indices that a user chose, of `count` frames, sensors or the like."""
    try:
        chosen = np.atleast_1d(np.arange(count)[choice if isinstance(choice, slice) else np.asarray(choice)])
    except IndexError:
        chosen = np.empty(0, int)
    if not len(chosen):
        raise SigvoxError(f"no such {noun}: the scan has {count}, numbered 0 to {count - 1}")
    return chosen
