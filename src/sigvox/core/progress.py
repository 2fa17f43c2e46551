"""Telling the user how far a long job has come."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

Advance: TypeAlias = Callable[[float], None]
"""Called with each further share of a job that is done. The shares add up to one."""


def quiet(share: float) -> None:
    """The `Advance` that shows nothing."""


@contextmanager
def bar(label: str) -> Iterator[Advance]:
    """A bar on standard error or, where that is not a terminal, a line every ten seconds."""
    if not sys.stderr.isatty():
        done, shown = 0.0, time.monotonic()

        def line(share: float) -> None:
            nonlocal done, shown
            done += share
            if time.monotonic() - shown > 10:
                shown = time.monotonic()
                print(f"{label}: {done:.0%}", file=sys.stderr, flush=True)

        yield line
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(escape(label), total=1.0)
        yield lambda share: progress.advance(task, share)
