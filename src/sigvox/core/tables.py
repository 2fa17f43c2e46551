"""Tables as CSV files."""

import csv
from collections.abc import Mapping, Sequence

from sigvox.core.files import PathLike, atomic


def inert(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def save(rows: Sequence[Mapping[str, object]], path: PathLike) -> None:
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8", errors="replace", newline="") as stream:
        writer = csv.DictWriter(stream, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        writer.writerows({key: inert(value) for key, value in row.items()} for row in rows)
