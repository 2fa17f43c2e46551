"""A folder of drafts, and the decisions that a review has made about them.

    NAME.png, NAME_mask.png   each picture, and its draft. Neither ever changes.
    drafts.jsonl              a line for each draft, written once its pictures are there
    decisions.jsonl           a line for each decision, on disk before it counts
    .edits/                   each mask that a decision names

Both logs only grow, and the state is found by replaying them. A line that a crash cut short never counted.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from sigvox.core import pictures
from sigvox.core.errors import SigvoxError, blame, check_version
from sigvox.core.files import PathLike
from sigvox.seg.data import PixelSize, checked_pixel
from sigvox.seg.formats.loading import DRAFTS, load
from sigvox.seg.formats.masks import load_mask

FORMAT_VERSION = 1
DECISIONS, _EDITS = "decisions.jsonl", ".edits"
GRADES, TOOLS = range(1, 6), ("brush", "prompt")


@dataclass(frozen=True)
class Label:
    """One picture's mask, and how it came about.

    group: equal for the frames of one clip or one patient, which a split must keep together.
    status: "open", "accepted" or "rejected". An edit opens it again.
    edit: the mask that has replaced the draft. tools: what made that. reviewer: who decided last.
    """

    name: str
    group: str
    pixel_m: PixelSize | None
    drafted_by: str
    status: str = "open"
    grade: int | None = None
    edit: str | None = None
    tools: tuple[str, ...] = ()
    reviewer: str | None = None


def digest(values: np.ndarray) -> str:
    return hashlib.sha256(str(values.shape).encode() + np.ascontiguousarray(values).tobytes()).hexdigest()[:20]


class Labels:
    """The folder's labels by name, in the order of drafting."""

    def __init__(self, folder: PathLike, *, create: bool = False) -> None:
        self.folder = Path(folder)
        if not create and not (self.folder / DRAFTS).is_file():
            raise SigvoxError(f"{folder}: holds no drafts: name a folder that `sigvox seg draft` wrote")
        self.refresh()

    def refresh(self) -> None:
        """Read the logs again, with what other processes have added."""
        labels = {}
        with blame(self.folder / DRAFTS):
            for line in self._lines(DRAFTS):
                if Path(name := line["name"]).name != name:
                    raise SigvoxError(f"names a picture outside its folder: '{name}'")
                labels[name] = Label(name, line["group"], checked_pixel(line["pixel_m"]), line["drafted_by"])
        self.labels: dict[str, Label] = labels
        self._past: list[Label] = []
        with blame(self.folder / DECISIONS):
            for line in self._lines(DECISIONS):
                self._apply(line)
        self._seen = self._sizes()

    def _sizes(self) -> list[int]:
        return [path.stat().st_size if path.exists() else 0 for path in (self.folder / DRAFTS, self.folder / DECISIONS)]

    def current(self) -> dict[str, Label]:
        if self._seen != self._sizes():
            self.refresh()
        return self.labels

    def __getitem__(self, name: str) -> Label:
        if name not in self.current():
            raise SigvoxError(f"{self.folder}: has no draft named '{name}'")
        return self.labels[name]

    def picture(self, name: str) -> np.ndarray:
        return load(self.folder / f"{self[name].name}.png", blank=False).frames[0]

    def mask(self, name: str) -> np.ndarray:
        edit = self[name].edit
        return load_mask(self.folder / (f"{_EDITS}/{edit}.png" if edit else f"{name}_mask.png"))

    def accepted(self) -> list[Label]:
        """The only labels that are fit to train on."""
        return [label for label in self.current().values() if label.status == "accepted"]

    def add(self, label: Label, picture: np.ndarray, mask: np.ndarray) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / DRAFTS).touch()  # so that the folder is known for ours, should this draft be cut short
        for values, suffix in ((picture, ""), (mask, "_mask")):
            self._save(values, f"{label.name}{suffix}.png")
        self._append(DRAFTS, {key: getattr(label, key) for key in ("name", "group", "pixel_m", "drafted_by")})
        self.labels[label.name] = label

    def decide(self, name: str, action: str, value: Any = None, *, reviewer: str | None = None) -> Label:
        """Record "accept", "reject", a "grade" of 1 to 5, or a new mask from a "brush" or a "prompt"."""
        self[name]
        if action in TOOLS:
            mask = np.asarray(value, bool)
            if mask.shape != self.picture(name).shape:
                raise SigvoxError(f"the mask is {mask.shape}, but the picture '{name}' is {self.picture(name).shape}")
            self._save(mask, f"{_EDITS}/{(value := digest(mask))}.png")
        elif action not in ("accept", "reject") and not (action == "grade" and type(value) is int and value in GRADES):
            raise SigvoxError("a decision is accept, reject, a grade of 1 to 5, or a mask from a brush or a prompt")
        return self._record({"name": name, "action": action, "value": value, "reviewer": reviewer})

    def undo(self) -> Label:
        """Take back the last decision that still stands, and return its label as it now is."""
        if not (self.current() and self._past):
            raise SigvoxError("there is nothing to undo")
        return self._record({"action": "undo"})

    def _record(self, line: dict[str, Any]) -> Label:
        self._append(DECISIONS, line | {"time": datetime.now(UTC).isoformat(timespec="seconds")})
        return self._apply(line)

    def _apply(self, line: dict[str, Any]) -> Label:
        action = line["action"]
        if action == "undo":
            label = self._past.pop()
        else:
            self._past.append(label := self.labels[line["name"]])
            if action in TOOLS:
                if not str(line["value"]).isalnum():
                    raise SigvoxError("names a mask outside its folder")
                tools = tuple(dict.fromkeys((*label.tools, action)))
                label = replace(label, edit=line["value"], tools=tools, status="open", grade=None)
            elif action == "grade":
                label = replace(label, grade=line["value"])
            else:
                label = replace(label, status={"accept": "accepted", "reject": "rejected"}[action])
            label = replace(label, reviewer=line["reviewer"])
        self.labels[label.name] = label
        return label

    def _lines(self, log: str) -> Iterator[dict[str, Any]]:
        path = self.folder / log
        for text in path.read_bytes().splitlines() if path.exists() else ():
            try:
                line = json.loads(text)
            except ValueError:
                if text.strip().endswith(b"}"):  # a crash leaves only the start of a line
                    raise
                continue
            check_version(line["format_version"], FORMAT_VERSION)
            yield line

    def _append(self, log: str, line: dict[str, Any]) -> None:
        """Each line opens with a line break, which closes any that a crash left unfinished."""
        text, ours = "\n" + json.dumps({"format_version": FORMAT_VERSION, **line}), self._seen == self._sizes()
        with (self.folder / log).open("ab") as stream:
            stream.write(text.encode())
            stream.flush()
            os.fsync(stream.fileno())
        if ours:
            self._seen[log == DECISIONS] += len(text)

    def _save(self, values: np.ndarray, name: str) -> None:
        pictures.save(values, self.folder / name)
        with (self.folder / name).open("rb+") as stream:
            os.fsync(stream.fileno())
