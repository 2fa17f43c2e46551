"""What all commands share: their common options, and how they print."""

import inspect
import json
import math
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from sigvox.core.errors import SigvoxError

MM, MHZ, US = 1e-3, 1e6, 1e-6
CHOICE = "counted from 0: 3, or 0,2,5, or 0:32, or ::4"
_ARRAYS = (".h5", ".hdf5", ".mat", ".npz", ".toml")
INPUTS = {"us": (*_ARRAYS, ".uff"), "pat": (*_ARRAYS, ".msot"), "mri": (*_ARRAYS[:-1], ".cfl", ".mrd", ".dat", ".npy")}
"""The extensions that each field takes from a folder."""

Pair = tuple[float, float] | None
Json = Annotated[bool, Option("--json", help="Print the result as JSON, in SI units.")]
Seed = Annotated[int, Option(min=0, help="Seed of all randomness.")]
Device = Annotated[str, Option(help="cpu, or with PyTorch: cuda, cuda:N or mps.")]
Threads = Annotated[int | None, Option(min=1, help="CPU threads.  [default: all cores]")]
Workers = Annotated[int | None, Option(min=1, help="Local processes to work in, which share the cores.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Work on this Dask cluster, whose workers must see the same files.")
]
RESULT: ContextVar[list[Any] | None] = ContextVar("result", default=None)
"""Within a batch, a command's result goes into this list, and is not printed."""


@dataclass(frozen=True)
class Fanning:
    """How a study shares out its jobs."""

    workers: Workers = None
    scheduler: Scheduler = None
    threads: Threads = None

    @contextmanager
    def options(self) -> Iterator[dict[str, Any]]:
        """The `executor` and `threads` to pass on. Without workers or a cluster, all is done in this process."""
        from sigvox.core.executors import executor_for

        if self.workers is None and self.scheduler is None:
            yield {"threads": self.threads}
            return
        with executor_for(self.workers, self.scheduler, self.threads) as executor:
            yield {"executor": executor, "threads": self.threads or (1 if self.scheduler else None)}


def group(summary: str) -> typer.Typer:
    # Plain help prints in a third of the time that rich help does.
    return typer.Typer(
        help=summary,
        rich_markup_mode=None,
        no_args_is_help=True,
        context_settings={"help_option_names": ["--help", "-h"]},
        add_completion=False,
        pretty_exceptions_enable=False,
    )


def output(text: str) -> Any:
    return Option("-o", "--output", help=text)


def command_line() -> str:
    return shlex.join(["sigvox", *sys.argv[1:]])


def scaled(value: Any, unit: float) -> Any:
    """A number or a tuple of them in SI units. None stays None."""
    if value is None:
        return None
    return tuple(part * unit for part in value) if isinstance(value, tuple) else value * unit


def hertz(option: str, value: Any) -> Any:
    """From megahertz: a number, a tuple of them, or None."""
    if any(1e4 < part < math.inf for part in (value if isinstance(value, tuple) else [value or 0])):
        raise SigvoxError(f"{option} takes megahertz, and its value looks like hertz")
    return scaled(value, MHZ)


def seconds(option: str, value: float | None) -> float | None:
    """From microseconds."""
    if value and abs(value) < 1e-3:
        raise SigvoxError(f"{option} takes microseconds, and {value:g} looks like seconds")
    return scaled(value, US)


def span_m(option: str, span: Pair, wavelength_m: float) -> Pair:
    """From millimetres."""
    check_millimetres(option, span, wavelength_m)
    if span and span[0] > span[1]:
        raise SigvoxError(f"{option} runs from {span[0]:g} to {span[1]:g} mm: give low, then high")
    return scaled(span, MM)


def sound_speed(option: str, text: str | None) -> float | None:
    """None for "auto" too."""
    try:
        return None if text is None or text == "auto" else float(text)
    except ValueError:
        raise SigvoxError(f"{option} takes a number in m/s, or auto, not '{text}'") from None


def choice(text: str | None, option: str) -> slice | list[int]:
    """A slice, or a list of indices."""
    try:
        if text is None or ":" in text:
            span = slice(*(int(part) if part.strip() else None for part in (text or ":").split(":")))
            span.indices(1)
            return span
        return [int(part) for part in text.split(",")]
    except (ValueError, TypeError):
        raise SigvoxError(f"{option} '{text}' is not a choice of indices, {CHOICE}") from None


def check_millimetres(option: str, values: tuple[float, ...] | None, wavelength_m: float) -> None:
    """Lengths that are all far under a millimetre and a few wavelengths were typed in metres."""
    if values and 0 < max(map(abs, values)) < min(0.5, 4 * wavelength_m / MM):
        typed, meant = (" ".join(f"{value * factor:g}" for value in values) for factor in (1, 1e3))
        raise SigvoxError(f"{option} takes millimetres, and {typed} looks like metres: try {meant}")


def bundled(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a dataclass of options, whose fields Typer then sees as the command's own."""
    own = inspect.signature(command).parameters
    bundles = {
        name: inspect.signature(slot.annotation).parameters
        for name, slot in own.items()
        if hasattr(slot.annotation, "__dataclass_fields__")
    }
    flat = [
        part.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name, slot in own.items()
        for part in (bundles[name].values() if name in bundles else [slot])
    ]

    @wraps(command)
    def run(**values: Any) -> None:
        made = {name: own[name].annotation(**{key: values.pop(key) for key in keys}) for name, keys in bundles.items()}
        command(**values, **made)

    run.__dict__["__signature__"] = inspect.Signature(flat)
    run.__annotations__ = {slot.name: slot.annotation for slot in flat}
    return run


def report(as_json: bool, result: Mapping[str, Any], text: str) -> None:
    if (results := RESULT.get()) is not None:
        results.append(_plain(result))
    else:
        print(json.dumps(_plain(result), indent=2) if as_json else text)


def aligned(rows: Mapping[str, str]) -> str:
    width = max(map(len, rows))
    return "\n".join(f"{key:<{width}}  {value}" for key, value in rows.items())


def read_as(notes: Sequence[str]) -> str:
    """A further line, if the reader did or assumed anything beyond knowing the format."""
    return f"\nRead as: {'; '.join(notes)}." * (len(notes) > 1)


def compared(rows: Mapping[str, Mapping[str, Any]]) -> str:
    """Each method's figures on a line."""
    return aligned(
        {name: "  ".join(f"{k} {v:.3g}" for k, v in row.items() if v is not None) for name, row in rows.items()}
    )


def _plain(value: Any) -> Any:
    """JSON has no NaN, infinity, path or array."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(part) for part in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value
