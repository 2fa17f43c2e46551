"""Executors for work that fans out over processes or machines."""

from __future__ import annotations

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import Any

from sigvox.core.errors import SigvoxError, require
from sigvox.core.parallel import thread_count, use_cores

_TRIES = 2


class Processes(Executor):
    """Local workers that share the cores out. A task whose worker dies is tried once more, and harms no other task.

    That is why each worker is a pool of its own: one death breaks a whole `ProcessPoolExecutor`.
    tasks: how many there will be, if known, so that a few get all the cores between them.
    """

    def __init__(self, workers: int | None = None, threads: int | None = None, tasks: int | None = None) -> None:
        workers = thread_count(workers or max(thread_count() // (threads or 1), 1))
        workers = min(workers, tasks or workers)
        self._threads, self._closed = threads or max(thread_count() // workers, 1), False
        self._tenders = ThreadPoolExecutor(workers, "sigvox-worker")
        self._pools: dict[int, tuple[ProcessPoolExecutor, int]] = {}
        self._unfinished: set[Future[Any]] = set()

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        self._unfinished.add(future := self._tenders.submit(self._run, function, args, kwargs))
        future.add_done_callback(self._unfinished.discard)
        return future

    def _run(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        slot = threading.get_ident()
        for _ in range(_TRIES):
            try:
                if slot not in self._pools and not self._closed:
                    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _begin, (self._threads,))
                    self._pools[slot] = pool, 0
                    self._pools[slot] = pool, pool.submit(os.getpid).result()
                if not self._closed:
                    return self._pools[slot][0].submit(function, *args, **kwargs).result()
            except BrokenProcessPool:
                self._pools.pop(slot)[0].shutdown()  # or it could still be closing its pipes as Python exits
        raise SigvoxError("its worker died twice, as one does that runs out of memory: try fewer workers")

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """With `cancel_futures`, running tasks are ended too. Workers with no more to do get to clean up."""
        if cancel_futures and not all(future.done() for future in list(self._unfinished)):
            self._closed, ours = True, {process for _, process in list(self._pools.values())}
            for child in multiprocessing.active_children():
                if child.pid in ours:
                    child.kill()
        self._tenders.shutdown(wait, cancel_futures=cancel_futures)
        for pool, _ in list(self._pools.values()):
            pool.shutdown(wait)


def _begin(threads: int) -> None:
    def follow_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    for number in (signal.SIGINT, signal.SIGTERM):  # Ctrl-C and a job's cancelling are the parent's to handle
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()
    use_cores(threads)


@contextmanager
def executor_for(
    workers: int | None = None, scheduler: str | None = None, threads: int | None = None, tasks: int | None = None
) -> Iterator[Executor]:
    """The Dask cluster with that scheduler, or else local `Processes`. Unfinished work is dropped at the end."""
    if scheduler is None:
        local = Processes(workers, threads, tasks)
        try:
            yield local
        finally:
            local.shutdown(cancel_futures=True)
        return
    if workers is not None:
        raise SigvoxError("a cluster has its own workers: give --workers or --scheduler, not both")
    distributed = require("distributed", extra="cluster", purpose="--scheduler")
    try:
        client = distributed.Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SigvoxError(f"no Dask scheduler answers at {scheduler}: start one with `dask scheduler`") from error
    with client:
        if not client.nthreads():
            logging.getLogger("sigvox").info("The cluster has no workers yet: waiting for `dask worker %s`.", scheduler)
        yield client.get_executor(pure=False)
