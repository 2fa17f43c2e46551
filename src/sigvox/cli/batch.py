"""`sigvox batch`."""

import json
import logging
import threading
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from sigvox.cli.common import INPUTS, RESULT, Json, Scheduler, Workers, output, report
from sigvox.core.errors import SigvoxError
from sigvox.core.progress import bar

_SUFFIXES = {"compare": ".html", "convert": ".uff", "export": ".onnx"}


@cache
def _root() -> Any:
    from sigvox.cli.main import app

    return typer.main.get_command(app)


@dataclass(frozen=True)
class _Command:
    """One field's command with its options, as a function of an input and an output."""

    words: tuple[str, ...]
    options: tuple[str, ...]
    writes: bool
    threads: int | None

    def __call__(self, source: Path, target: Path) -> dict[str, Any]:
        from sigvox.core.parallel import use_cores

        if self.threads:
            use_cores(self.threads)
        results: list[Any] = []
        warnings: list[str] = []
        handler, thread, token = logging.Handler(logging.WARNING), threading.get_ident(), RESULT.set(results)
        handler.emit = lambda record: warnings.extend([record.getMessage()] * (record.thread == thread))  # type: ignore[method-assign]
        logging.getLogger("sigvox").addHandler(handler)
        try:
            _root().main(
                [*self.words, str(source), *self.options, *["-o", str(target)] * self.writes],
                "sigvox",
                standalone_mode=False,
            )
        except typer.TyperException as error:
            raise SigvoxError(error.format_message()) from None
        finally:
            RESULT.reset(token)
            logging.getLogger("sigvox").removeHandler(handler)
        figures = {key: value for key, value in results[0].items() if key not in ("output", "file")}
        return figures | ({"warnings": " ".join(warnings)} if warnings else {})


def _split(arguments: list[str]) -> tuple[list[str], list[str], list[str], Any]:
    """The inputs, the command's words, its options, and the command."""
    fields = _root().commands
    for at, word in enumerate(arguments[1:], 1):
        command = getattr(fields.get(word), "commands", {}).get("".join(arguments[at + 1 : at + 2]))
        if command or word == "info":
            length = 2 if command else 1
            return arguments[:at], arguments[at : at + length], arguments[at + length :], command or fields[word]
    raise SigvoxError("name the files, and after -- a command: sigvox batch scans -o images -- us beamform -m mv")


def _settled(command: Any, options: list[str], writes: bool) -> tuple[list[str], list[Path]]:
    """The options, checked once, with absolute paths as a worker has another folder; and the files that they name."""
    if any(word.startswith(("-o", "--output")) for word in options):
        raise SigvoxError("the batch names each output: give -o before --, and the format with --suffix")
    values = command.make_context(command.name, ["input", *options, *["-o", "output"] * writes]).params
    if any(len(values.get(key) or ()) > 1 for key in ("scans", "sources") if not isinstance(values.get(key), Path)):
        raise SigvoxError("the batch gives the command its input: put the files before --")
    given = [value for name, value in values.items() if isinstance(value, Path) or name in ("mask", "model", "start")]
    paths = {Path(value) for value in given if value not in (None, "breast", "bladder", "shipped")}
    named = {path: path.absolute() for path in paths - {Path("input"), Path("output")} if path.exists()}

    def absolute(word: str) -> str:
        option, sign, value = word.partition("=") if word.startswith("--") else ("", "", word)
        return f"{option}{sign}{named.get(Path(value), value)}"

    return [absolute(word) for word in options], sorted(named.values())


def _is_input(field: str, pattern: str | None) -> Any:
    if pattern:
        return lambda file: file.match(pattern)
    if field == "seg":
        from sigvox.seg.formats.loading import MASK_FOLDERS, is_scan

        return lambda file: is_scan(file) and file.parent.name.lower() not in MASK_FOLDERS
    return lambda file: file.suffix.lower() in INPUTS.get(field, sum(INPUTS.values(), ()))


def batch(
    arguments: Annotated[
        list[str],
        Argument(
            metavar="INPUTS... -- COMMAND [ITS OPTIONS]", help="Folders, files, or a .txt list with a path a line."
        ),
    ],
    folder: Annotated[Path, output("The folder for the outputs and summary.csv.")],
    suffix: Annotated[str | None, Option(help="Of each output, such as .png.  [default: .npz for images]")] = None,
    pattern: Annotated[
        str | None, Option("--glob", help="Which of a folder's files.  [default: the field's kinds]")
    ] = None,
    shard: Annotated[str, Option(metavar="I/N", help="Do one of N shares, counted from 0.")] = "0/1",
    workers: Workers = None,
    scheduler: Scheduler = None,
    threads: Annotated[int | None, Option(min=1, help="For each file.  [default: 1, or the cores shared out]")] = None,
    as_json: Json = False,
) -> None:
    """Run a command on many files: sigvox batch scans -o images -- us beamform -m mv

    A bad file stops nothing. Run again, it redoes only what is missing, has failed, or has another input or settings.
    """
    from importlib.metadata import version

    from sigvox import batch as library
    from sigvox.batch.inputs import companions, digest
    from sigvox.core.executors import executor_for

    sources, words, options, command = _split(arguments)
    as_json, options = as_json or "--json" in options, [word for word in options if word != "--json"]
    takes_input = any(slot.param_type_name == "argument" and slot.required for slot in command.params)
    if not takes_input or command.name == "review":
        raise SigvoxError(f"`{' '.join(words)}` does not work through files, so it cannot be run as a batch")
    target = next((slot for slot in command.params if "-o" in slot.opts and slot.required), None)
    if suffix and not (target and target.name != "folder"):
        raise SigvoxError(f"`{' '.join(words)}` writes no single file: leave out --suffix")
    usual = None if target is None else "" if target.name == "folder" else _SUFFIXES.get(command.name, ".npz")
    index, _, count = shard.partition("/")
    if not (index.isdecimal() and count.isdecimal()):
        raise SigvoxError(f"--shard takes I/N, such as 0/8, not '{shard}'")
    options, used = _settled(command, options, target is not None)
    function = _Command(tuple(words), tuple(options), target is not None, (threads or 1) if scheduler else None)
    settings = json.dumps(
        [version("sigvox"), *words, *options, digest(file for path in used for file in companions(path))]
    )
    job = library.Job(function, f".{suffix.lstrip('.')}" if suffix else usual, settings)
    files = library.find(sources, _is_input(words[0], pattern))
    with executor_for(workers, scheduler, threads, len(files)) as executor, bar(" ".join(words)) as progress:
        outcomes = library.run(job, files, folder, shard=(int(index), int(count)), executor=executor, progress=progress)

    failed, reused = [one for one in outcomes if one.status == "failed"], sum(one.reused for one in outcomes)
    for outcome in failed:
        logging.getLogger("sigvox").warning("%s: %s", outcome.name, outcome.cause)
    counts = {"done": len(outcomes) - len(failed), "reused": reused, "failed": len(failed)}
    text = "{done} done, {reused} of them by an earlier run, and {failed} failed.".format(**counts)
    result = {"output": folder, **counts, "files": [asdict(outcome) for outcome in outcomes]}
    report(as_json, result, f"{text} Wrote {folder / 'summary.csv'}.")
    if failed:
        raise typer.Exit(2)
