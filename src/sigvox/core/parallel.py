"""Fanning work out over threads.

Kernels are serial and release the GIL. Numba's own `parallel=True` is avoided: it resets torch's thread count,
dies in forked workers, and aborts when two threads call in.
"""

import os
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import lru_cache

from sigvox.core.limits import check_range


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
