"""Fanning work out over threads.

Kernels are serial and release the GIL. Numba's own `parallel=True` is avoided: it resets torch's thread count,
dies in forked workers, and aborts when two threads call in.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from sigvox.core.limits import check_range

T = TypeVar("T")
R = TypeVar("R")


def thread_count(threads: int | None = None) -> int:
    """The number asked for, or else the cores that this process may use."""
    if threads is not None:
        return int(check_range("threads", threads, 1, 1024))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def thread_pool(threads: int | None = None) -> Iterator[Executor]:
    """A pool that drops its queued work on an error or on Ctrl-C."""
    pool = ThreadPoolExecutor(thread_count(threads), "sigvox")
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def each(function: Callable[[T], R], items: Iterable[T], threads: int | None = None) -> list[R]:
    """The function's results, in order."""
    with thread_pool(threads) as pool:
        return list(pool.map(function, items))
