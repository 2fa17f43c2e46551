"""Fanning work out over threads.

Kernels are serial and release the GIL. Numba's own `parallel=True` is avoided: it resets torch's thread count,
dies in forked workers, and aborts when two threads call in.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from threading import Lock
from typing import Any, Generic, TypeVar

from sigvox.core.limits import check_range

T = TypeVar("T")


class lazy(Generic[T]):
    """As `functools.cached_property`, whose lock in Python 3.11 makes all of a class's instances take turns."""

    def __init__(self, function: Callable[[Any], T]) -> None:
        self._function, self.__doc__ = function, function.__doc__

    def __get__(self, instance: Any, owner: type) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self._function.__name__] = self._function(instance)
        return value


def thread_count(threads: int | None = None) -> int:
    """The number asked for, or else the cores that this process may use, up to `OMP_NUM_THREADS`."""
    if threads is not None:
        return int(check_range("threads", threads, 1, 1024))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    allowed = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(allowed) or cores) if allowed.isdecimal() else cores


@lru_cache(maxsize=1)
def use_cores(count: int) -> None:
    """Keep a worker process to this many threads: ours, BLAS's and PyTorch's, loaded already or not."""
    from threadpoolctl import threadpool_limits

    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), str(count)))
    threadpool_limits(count)


def thread_pool(threads: int | None = None) -> Executor:
    """A shared pool. Its `map` drops the queued work on an error or on Ctrl-C. Work on it must not wait for it."""
    return _pool(thread_count(threads), os.getpid())  # a forked child has none of its parent's threads


@lru_cache(maxsize=4)
def _pool(threads: int, process: int) -> Executor:
    return ThreadPoolExecutor(threads, "sigvox")


def spread(function: Callable[[Any], T], items: Sequence[Any], threads: int) -> list[T]:
    """Map over the shared pool. With one thread or one item it stays on this thread, so it may be on the pool."""
    if min(threads, len(items)) < 2:
        return list(map(function, items))
    if len(items) > threads:
        return list(thread_pool(threads).map(function, items))
    # The C allocator keeps freed memory for each thread, so a caller that only waited would hold a share in vain.
    others = thread_pool(threads - 1).map(function, items[1:])
    return [function(items[0]), *others]


class _BlasLimit:
    """BLAS's thread count belongs to the process, so the first to come sets it and the last to go restores it."""

    def __init__(self) -> None:
        self._lock, self._users, self._limit = Lock(), 0, ExitStack()

    @lazy
    def _controller(self) -> Any:
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._limit.enter_context(self._controller.limit(limits=1, user_api="blas"))
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limit.close()


one_blas_thread = _BlasLimit()
"""A context in which BLAS keeps to one thread, as its idle threads would spin against ours."""
