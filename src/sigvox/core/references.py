"""The tables of a description, whose values are literals or references to entries in array files."""

from __future__ import annotations

import glob
import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sigvox.core.arrayfile import ArrayFile
from sigvox.core.errors import SigvoxError, suggestion
from sigvox.core.files import natural


@dataclass(frozen=True)
class Files:
    """The array files that a description names, each opened once."""

    folder: Path
    default: Any
    opened: dict[str, ArrayFile] = field(default_factory=dict)

    def name(self, given: Any, user: str) -> str:
        name = self.default if given is None else given
        if not isinstance(name, str):
            raise SigvoxError(f'{user} needs a file to look in: add file = "NAME" at the top')
        return name

    def open(self, name: str) -> ArrayFile:
        if name not in self.opened:
            self.opened[name] = ArrayFile(self.folder / name)
        return self.opened[name]

    def match(self, name: str, key: str) -> tuple[list[tuple[ArrayFile, str]], tuple[int, ...]]:
        """The entries that fit, in natural order, and how many values each `*` takes: the file's first."""
        names: dict[str, tuple[str, ...]] = {name: ()}
        if "*" in name and not (self.folder / name).exists():
            pattern = "*".join(map(glob.escape, name.split("*")))
            paths = glob.glob(pattern, root_dir=self.folder)  # noqa: PTH207 (Path.glob refuses absolute patterns)
            names = _fitting(Path(name).as_posix(), [Path(path).as_posix() for path in paths])
        found = {
            stars + more: (file, entry)
            for file, stars in ((self.open(each), stars) for each, stars in names.items())
            for entry, more in _entries(file, key).items()
        }
        if not found:
            raise SigvoxError(f"nothing matches {key!r} in {name!r}")
        values = [sorted(set(column), key=natural) for column in zip(*found, strict=True)]
        layout = tuple(map(len, values))
        if math.prod(layout) != len(found):
            gap = next(stars for stars in itertools.product(*values) if stars not in found)
            raise SigvoxError(f"the matches of {key!r} in {name!r} have a gap: none has * = {', '.join(gap)}")
        return [found[stars] for stars in itertools.product(*values)], layout


def _fitting(pattern: str, names: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """The names that fit a pattern, each with what its stars stand for."""
    expression = re.compile("([^/]*)".join(map(re.escape, re.split(r"\*+", pattern))))
    return {name: fit.groups() for name in names if (fit := expression.fullmatch(name))}


def _entries(file: ArrayFile, key: str) -> dict[str, tuple[str, ...]]:
    if "*" not in key or key in file:
        return {key: ()}
    keys = [""]
    with file.held():
        for part in key.strip("/").split("/"):
            keys = [f"{parent}/{name}" for parent in keys for name in _fitting(part, file.children(parent))]
    return _fitting(key.strip("/"), [each[1:] for each in keys])


@dataclass(frozen=True)
class Table:
    """A TOML table that has only known keys."""

    title: str
    values: dict[str, Any]
    files: Files

    @classmethod
    def of(
        cls, title: str, values: Any, known: Sequence[str], files: Files, homes: dict[str, str] | None = None
    ) -> Table:
        """`homes` says where keys that belong to other tables go."""
        if not isinstance(values, dict):
            raise SigvoxError(f"[{title}] is missing" if values is None else f"{title} must be a table, [{title}]")
        table = cls(title, values, files)
        for key in values:
            if key not in known:
                hint = f": it belongs {homes[key]}" if homes and key in homes else suggestion(key, known)
                raise SigvoxError(f"unknown key {table.name(key)!r}{hint or ': the keys are ' + ', '.join(known)}")
        return table

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def name(self, key: str) -> str:
        return f"{self.title}.{key}" if self.title else key

    def raw(self, key: str) -> Any:
        if key not in self.values:
            raise SigvoxError(f"{self.name(key)} is missing: add it to the description")
        return self.values[key]

    def text(self, key: str) -> str:
        if not isinstance(value := self.raw(key), str):
            raise SigvoxError(f"{self.name(key)} must be a name in quotes")
        return value

    def one_of(self, forms: dict[str, tuple[str, ...]]) -> str:
        """Which of several forms the table takes. Each is a leading key, with the keys that may join it."""
        chosen = next((key for key in forms if key in self), None)
        if chosen is None:
            raise SigvoxError(f"{self.name(next(iter(forms)))} is missing: give one of {', '.join(forms)}")
        for key in self.values:
            if key != chosen and key not in forms[chosen]:
                raise SigvoxError(f"{self.name(key)} does not go with {self.name(chosen)}: remove one")
        return chosen

    def array(self, key: str, default: Any = None) -> np.ndarray:
        """A literal, `"entry"`, or `{ entry, file, scale }`, as real numbers without axes of length one."""
        value = self.raw(key) if default is None else self.values.get(key, default)
        if isinstance(value, str | dict):
            fields = {"entry": value} if isinstance(value, str) else value
            reference = Table.of(self.name(key), fields, ("entry", "file", "scale"), self.files)
            entry, scale = reference.text("entry"), reference.optional("scale")
            name = self.files.name(fields.get("file"), self.name(key))
            try:
                return self.files.open(name).numbers(entry) * (1.0 if scale is None else scale)
            except SigvoxError as error:
                hint = " (a number takes no quotes)" if re.fullmatch(r"[-+\d.,e ]+\w{0,3}", entry) else ""
                raise SigvoxError(f"{self.name(key)}: {error}{hint}") from error
        if not all(type(item) in (int, float) for item in np.array(value, object).flat):
            raise SigvoxError(f"{self.name(key)} must be a number, a list of numbers or an entry's name")
        return np.squeeze(np.array(value, float))

    def number(self, key: str) -> float:
        values = self.array(key)
        if values.size != 1:
            raise SigvoxError(f"{self.name(key)} has {values.size} values, where one is expected")
        return values.item()

    def optional(self, key: str) -> float | None:
        return self.number(key) if key in self else None


def table(values: np.ndarray, width: int, what: str) -> np.ndarray:
    """Values as (rows, width), whichever way round they were stored. A square table is left as it is."""
    values = np.atleast_2d(values)
    if values.ndim != 2 or width not in values.shape:
        raise SigvoxError(f"{what} is {values.shape}, but must be a table with {width} columns or rows")
    return values if values.shape[1] == width else values.T


def whole_numbers(values: Any, low: int, high: int, what: str) -> np.ndarray:
    """Values as integers, if all are whole and lie from `low` to `high`."""
    values = np.asarray(values, float)
    wrong = values[~((values >= low) & (values <= high) & (values == np.round(values)))]
    if wrong.size:
        raise SigvoxError(f"{what} holds {wrong[0]:g}, but must be whole numbers from {low} to {high}")
    return values.astype(int)
