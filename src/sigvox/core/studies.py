"""What every study shares: a folder that belongs to one design, jobs that fan out, and results as JSON."""

import json
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, TypeVar

from sigvox.core.errors import SigvoxError
from sigvox.core.files import atomic
from sigvox.core.progress import Advance

T = TypeVar("T")


def write_json(path: Path, content: Any) -> None:
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(content, indent=2) + "\n", "utf-8")


def register(folder: Path, design: Mapping[str, Any], what: str = "study") -> None:
    """Fix the run, or check it against the one that the folder holds."""
    path = folder / "registered.json"
    if not path.exists():
        write_json(path, design)
    elif path.read_text("utf-8", "replace") != json.dumps(design, indent=2) + "\n":
        raise SigvoxError(
            f"{folder}: holds a {what} with another protocol, size or seed, which stays fixed once it has begun: "
            "repeat its command to finish it, or choose another folder"
        )


def each(
    function: Callable[..., T],
    jobs: Sequence[Sequence[Any]],
    executor: Executor | None,
    progress: Advance,
    share: float,
) -> list[T]:
    """The function's result for each job's arguments, here or on an executor. They are `share` of the study."""
    results = []
    for result in (executor.map if executor else map)(function, *zip(*jobs, strict=True)):
        results.append(result)
        progress(share / len(jobs))
    return results
