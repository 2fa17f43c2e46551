"""Making batches ahead of the steps that take them, so that a GPU does not wait for one core."""

import multiprocessing
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

Batch = Sequence[Tensor]
_MOST_WORKERS = 6


class _Steps(Dataset[Batch]):
    def __init__(self, make: Callable[[int], Batch]) -> None:
        self._make = make

    def __getitem__(self, index: int) -> Batch:
        return self._make(index)


class Ahead:
    """Gives `make(step)` on the device. It must depend on nothing but the step, as worker processes may call it."""

    def __init__(self, make: Callable[[int], Batch], steps: int, device: torch.device) -> None:
        self._make, self._steps, self._device, self._coming = make, steps, device, -1
        self._batches: Iterator[Batch] = iter(())
        # Workers that are not forked would run the user's script again. A daemon, as Dask's workers are, can have none.
        forks = sys.platform == "linux" and not multiprocessing.current_process().daemon
        self._workers = min(torch.get_num_threads() - 1, _MOST_WORKERS) if forks and device.type != "cpu" else 0

    def __call__(self, step: int) -> Batch:
        if step != self._coming:
            coming, self._batches = range(step, self._steps), map(self._make, range(step, self._steps))
            if self._workers:
                options: dict[str, Any] = {"num_workers": self._workers, "multiprocessing_context": "fork"}
                self._batches = iter(DataLoader(_Steps(self._make), None, sampler=coming, **options))
        self._coming = step + 1
        return [part.to(self._device) for part in next(self._batches)]
