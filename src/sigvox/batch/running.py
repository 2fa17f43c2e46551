"""Running a batch. A worker reads its file, makes the output aside, moves it into place, and then writes a record.

.batch/KEY.json    what became of one input, from what content and with what settings
.batch/KEY/        its output while that is being made
.batch/outdated/   outputs of an input that has changed and now fails, and others' files that were in the way
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError, Executor, as_completed
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass, field, replace
from itertools import chain, count
from pathlib import Path
from typing import Any

from filelock import FileLock

from sigvox.batch import inputs
from sigvox.batch.inputs import STATE
from sigvox.core import studies, tables
from sigvox.core.errors import SigvoxError, blame
from sigvox.core.executors import executor_for
from sigvox.core.files import PathLike, natural
from sigvox.core.progress import Advance, quiet

FORMAT_VERSION, SUMMARY = 1, "summary.csv"


@dataclass(frozen=True)
class Job:
    """function: takes an input and an output's path, and returns figures for the table as JSON. It must pickle.

    suffix: of each output; "" for a folder, and None for no output. settings: when this text changes, all is redone.
    """

    function: Callable[[Path, Path], Mapping[str, Any]]
    suffix: str | None
    settings: str = ""


@dataclass(frozen=True)
class Outcome:
    """status: "done", "failed", or "waiting" for another shard. reused: it was done by an earlier run."""

    name: str
    status: str
    cause: str = ""
    outputs: list[str] = field(default_factory=list)
    figures: Mapping[str, Any] = field(default_factory=dict)
    seconds: float = 0.0
    reused: bool = False


@dataclass(frozen=True)
class _Item:
    job: Job
    name: str
    source: Path
    folder: Path
    output: str

    @property
    def work(self) -> Path:
        return self.folder / STATE / hashlib.sha256(os.fsencode(self.name)).hexdigest()[:24]

    def record(self) -> dict[str, Any]:
        return _record(self.work.with_suffix(".json"))

    def standing(self, *, hashing: bool = False) -> Outcome | None:
        """The recorded outcome, if it is still that of this input and these settings, and its outputs are whole."""
        record = self.record()
        with suppress(OSError, SigvoxError):
            if record and record["settings"] == self._settings and record["sizes"] == self._sizes(record["outcome"]):
                unchanged = record["stamps"] == self._stamps()
                if unchanged or (hashing and record["digest"] == inputs.digest(inputs.companions(self.source))):
                    return replace(record["outcome"], reused=True)
        return None

    @property
    def _settings(self) -> list[str | None]:
        return [self.job.settings, self.job.suffix, self.output]

    def _stamps(self) -> list[list[int]]:
        return inputs.stamps(inputs.companions(self.source)) if os.path.exists(self.source) else []  # noqa: PTH110

    def _sizes(self, outcome: Outcome) -> list[int]:
        return [(self.folder / name).stat().st_size for name in outcome.outputs]

    def settle(self, outcome: Outcome, stamps: list[list[int]] | None = None, digest: str = "") -> Outcome:
        """Record it. What an earlier run made, and this one did not, must not pass for its result."""
        earlier = self.record()
        same_kind = earlier and earlier["settings"][1:] == self._settings[1:]
        for name in set(earlier["outcome"].outputs) - set(outcome.outputs) if same_kind else ():
            with suppress(FileNotFoundError):
                _set_aside(self.folder, name)
        record = {
            "format_version": FORMAT_VERSION,
            "settings": self._settings,
            "stamps": stamps or self._stamps(),
            "digest": digest,
            "source": str(self.source),
        }
        studies.write_json(
            self.work.with_suffix(".json"), record | {"sizes": self._sizes(outcome), "outcome": asdict(outcome)}
        )
        return outcome

    def _deliver(self, digest: str) -> list[str]:
        """Move what was made into place. Only this input's own earlier outputs are overwritten."""
        outputs = sorted(path.relative_to(self.work).as_posix() for path in self.work.rglob("*") if path.is_file())
        earlier = self.record()
        own = earlier and (earlier.get("source", str(self.source)) == str(self.source) or earlier["digest"] == digest)
        ours = dict(zip(earlier["outcome"].outputs, earlier["sizes"], strict=False)) if own else {}
        for name in outputs:
            if (old := self.folder / name).exists() and old.stat().st_size != ours.get(name):
                _set_aside(self.folder, name)
            _move(self.work / name, self.folder / name)
        return outputs

    def __call__(self) -> Outcome:
        with FileLock(self.work.with_suffix(".lock")):  # another run may be at work on this folder
            stamps, start, digest = self._stamps(), time.perf_counter(), ""
            if (known := self.standing(hashing=True)) and known.status == "done":
                return self.settle(known, stamps, self.record()["digest"])
            shutil.rmtree(self.work, ignore_errors=True)
            try:
                with blame(self.source):
                    if self.source.exists() and not (self.source.is_file() or self.source.is_dir()):
                        raise SigvoxError("is a pipe or a device: name a file")
                digest = inputs.digest(inputs.companions(self.source))
                (made := self.work / self.output).parent.mkdir(parents=True)
                figures = self.job.function(self.source, made)
                outputs = self._deliver(digest)
            except Exception as error:
                # With the same input the settings are at fault, so what is there stays.
                if digest and digest == self.record().get("digest"):
                    return _failure(self, error)
                return self.settle(_failure(self, error), stamps)
            finally:
                shutil.rmtree(self.work, ignore_errors=True)
            return self.settle(
                Outcome(self.name, "done", "", outputs, figures, time.perf_counter() - start), stamps, digest
            )


def _record(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, KeyError, TypeError):  # without a sound record, the work is done again
        record = json.loads(path.read_bytes())
        if record["format_version"] == FORMAT_VERSION and {"settings", "stamps", "digest", "sizes"} < record.keys():
            return record | {"outcome": Outcome(**record["outcome"])}
    return {}


def _others(folder: Path, items: Sequence[_Item]) -> list[dict[str, object]]:
    """The rows of files that earlier runs did into this folder, and that this one was not given."""
    keys, sources = {item.work.name for item in items}, {str(item.source) for item in items}
    records = (_record(path) for path in (folder / STATE).glob("*.json") if path.stem not in keys)
    rows = [
        _row(record["outcome"], *record["settings"][1:])
        for record in records
        if "source" in record and record["source"] not in sources and Path(record["source"]).exists()
    ]
    return sorted(rows, key=lambda row: natural(str(row["input"])))


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)


def _set_aside(folder: Path, name: str) -> None:
    first = folder / STATE / "outdated" / name
    places = chain([first], (first.with_stem(f"{first.stem}-{number}") for number in count(2)))
    _move(folder / name, next(place for place in places if not place.exists()))


def _failure(item: _Item, error: BaseException) -> Outcome:
    cause = str(error) if isinstance(error, SigvoxError | OSError) else f"{type(error).__name__}: {error}"
    return Outcome(
        item.name,
        "failed",
        cause.partition("\n")[0].removeprefix(f"{item.source}: ").replace(str(item.work), str(item.folder)),
    )


def run(
    job: Job,
    files: Mapping[str, Path],
    folder: PathLike,
    *,
    shard: tuple[int, int] = (0, 1),
    executor: Executor | None = None,
    progress: Advance = quiet,
) -> list[Outcome]:
    """Do what is missing, has failed or has changed. Write `summary.csv` for all, and return this shard's outcomes.

    files: as `find` gives. shard: (i, n) takes every n-th file from the i-th, counted from 0.
    executor: local processes, one a core, if absent.
    """
    folder, (index, shards) = Path(folder).absolute(), shard
    if not 0 <= index < shards:
        raise SigvoxError(f"there is no shard {index}/{shards}: they are counted from 0/{shards}")
    if inside := next((path for path in files.values() if path.resolve().is_relative_to(folder.resolve())), None):
        raise SigvoxError(f"{folder}: holds the input {inside.name}, which could be overwritten: choose another folder")
    names = inputs.output_names(files, job.suffix or "")
    items = [_Item(job, name, Path(path).absolute(), folder, names[name]) for name, path in files.items()]
    try:
        (folder / STATE).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SigvoxError(f"{folder}: cannot be written: {error.strerror}") from error
    ours = items[index::shards]
    outcomes = {item.name: known for item in ours if (known := item.standing()) and known.status == "done"}
    progress(len(outcomes) / max(len(ours), 1))
    with nullcontext(executor) if executor else executor_for() as pool:
        futures = {pool.submit(item): item for item in ours if item.name not in outcomes}
        for future in as_completed(futures):
            item = futures[future]
            lost = CancelledError("the cluster dropped it") if future.cancelled() else future.exception()
            outcomes[item.name] = item.settle(_failure(item, lost)) if lost else future.result()
            progress(1 / len(ours))
    with FileLock(folder / STATE / "summary.lock"):
        table = [outcomes.get(item.name) or item.standing() or Outcome(item.name, "waiting") for item in items]
        rows = [_row(outcome, job.suffix, names[outcome.name]) for outcome in table]
        tables.save([*_others(folder, items), *rows], folder / SUMMARY)
    return [outcomes[item.name] for item in ours]


def _row(outcome: Outcome, suffix: str | None, output: str) -> dict[str, object]:
    row = {
        "input": outcome.name,
        "status": outcome.status,
        "cause": outcome.cause,
        "output": (output + "/" * (suffix == "")) * bool(outcome.outputs),
    }
    figures = {key: value for key, value in _flat(outcome.figures).items() if key not in row}
    return {**row, **figures, "seconds": round(outcome.seconds, 3)}


def _flat(value: Any, name: str = "") -> dict[str, object]:
    """Nested figures as columns. A list of one is that one, a short one is text, and a long one is left out."""
    if isinstance(value, Mapping):
        return {key: cell for part in value for key, cell in _flat(value[part], f"{name}.{part}".lstrip(".")).items()}
    if isinstance(value, list) and len(value) == 1:
        return _flat(value[0], name)
    if isinstance(value, list):
        return {name: json.dumps(value)} if len(json.dumps(value)) < 200 else {}
    return {name: value}
