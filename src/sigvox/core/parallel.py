"""Fanning work out over threads.

Kernels are serial and release the GIL. Numba's own `parallel=True` is avoided: it resets torch's thread count,
dies in forked workers, and aborts when two threads call in.
"""

import os
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import lru_cache
from typing import Any, Generic, TypeVar

from sigvox.core.limits import check_range

T = TypeVar("T")


def thread_count(threads: int | None = None) -> int:
    """The number asked for, or else the cores that this process may use."""
    if threads is not None:
        return int(check_range("threads", threads, 1, 1024))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_pool(threads: int | None = None) -> Executor:
    """A shared pool. Its `map` drops the queued work on an error or on Ctrl-C. Work on it must not wait for it."""
    return _pool(thread_count(threads), os.getpid())  # a forked child has none of its parent's threads


@lru_cache(maxsize=4)
def _pool(threads: int, process: int) -> Executor:
    return ThreadPoolExecutor(threads, "sigvox")


class lazy(Generic[T]):
    """As `functools.cached_property`, whose lock in Python 3.11 makes all of a class's instances take turns."""

    def __init__(self, function: Callable[[Any], T]) -> None:
        self._function, self.__doc__ = function, function.__doc__

    def __get__(self, instance: Any, owner: type) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self._function.__name__] = self._function(instance)
        return value
