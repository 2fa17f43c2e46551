"""What every field's TOML descriptions share: the header, the tables, named axes and the clock."""

import json
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sigvox.core.arrayfile import ArrayFile
from sigvox.core.errors import SigvoxError, UnknownLayout, suggestion
from sigvox.core.references import Files, Table

MAX_BYTES = 2**24
_UNMARKED_FIELD = "us"

Forms = dict[str, tuple[str, ...]]
"""The forms that a table can take: each a leading key, with the keys that may join it."""


def check_undescribed(path: Path) -> None:
    """Advice to write a description must not lead anyone to overwrite the one that they have finished."""
    if (beside := path.with_suffix(".toml")).is_file():
        raise UnknownLayout(f"holds arrays in no known layout: open its description, {beside}, in its place")


def tables(path: Path, field: str, version: int, top: Sequence[str], forms: Mapping[str, Forms]) -> list[Table]:
    """The top-level table, whose keys are `top`, and then each of those in `forms`."""
    document = _document(path, field, version)
    keys = {
        title: tuple(dict.fromkeys(key for lead, rest in choices.items() for key in (lead, *rest)))
        for title, choices in forms.items()
    } | {"": (*top, "field", *forms)}
    homes = {
        key: f"under [{title}]" if title else "at the top, above the first [table]"
        for title, known in keys.items()
        for key in known
    }
    files = Files(path.parent, document.get("file"))
    return [
        Table.of(title, document.get(title) if title else document, keys[title], files, homes) for title in ("", *forms)
    ]


def _document(path: Path, field: str, version: int) -> dict[str, Any]:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise SigvoxError("is not UTF-8 text, as TOML must be: save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise SigvoxError(f"is not valid TOML: {error}") from error
    if "version" not in document:
        raise SigvoxError(f"version is missing: a description starts with version = {version}")
    if document["version"] != version:
        raise SigvoxError(f"version is {document['version']!r}, but this sigvox reads version = {version}, a number")
    if document.get("field", _UNMARKED_FIELD) != field:
        if "field" not in document:
            raise SigvoxError(f'field is missing: add field = "{field}" at the top, or it describes ultrasound')
        raise SigvoxError(f'field is {document["field"]!r}, but `sigvox {field}` reads field = "{field}"')
    return document


def axes(layout: Table, known: Sequence[str], example: Sequence[str]) -> list[str]:
    """The names in a table's `axes`."""
    names = layout.raw("axes")
    if not (isinstance(names, list) and all(isinstance(axis, str) for axis in names)):
        raise SigvoxError(f"{layout.name('axes')} must be a list of names, such as {json.dumps(example)}")
    for axis in names:
        if axis not in known:
            hint = suggestion(axis, known) or f": the axes are {', '.join(known)}"
            raise SigvoxError(f"{layout.name('axes')} has the unknown axis {axis!r}{hint}")
    return names


def sources(layout: Table, key: str, names: Sequence[str]) -> tuple[list[tuple[ArrayFile, str]], tuple[int, ...]]:
    """The entries that a table's `file` and `key` match, and the length of the leading axis that each `*` adds."""
    file = layout.files.name(layout.values.get("file"), layout.name(key))
    found, stars = layout.files.match(file, layout.text(key))
    if len(stars) > len(names):
        raise SigvoxError(f"{layout.name('axes')} must start with one name for each * in the pattern")
    return found, stars


def clock(top: Table, key: str, count: int) -> tuple[float, float]:
    """The sampling frequency and the first sample's time, from the times of all `count` samples."""
    times = top.array(key)
    if times.shape != (count,):
        raise SigvoxError(f"{key} has {times.size} values, but the time axis has {count}")
    step = (times[-1] - times[0]) / (count - 1)
    if not np.abs(times - np.linspace(times[0], times[-1], count)).max() < 0.05 * step:
        raise SigvoxError(f"{key} must rise in equal steps")
    if step > 1e-4:
        raise SigvoxError(f'{key} steps by {step:g} s: {{ entry = "...", scale = 1e-6 }} converts microseconds')
    return 1 / step, times[0]
