"""Telling the user how far a long job has come."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

Advance: TypeAlias = Callable[[float], None]
"""Called with each further share of a job that is done. The shares add up to one."""


def quiet(share: float) -> None:
    """The `Advance` that shows nothing."""


@contextmanager
def bar(label: str) -> Iterator[Advance]:
    """A bar on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield quiet
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(escape(label), total=1.0)
        yield lambda share: progress.advance(task, share)
