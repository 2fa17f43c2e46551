"""The errors that a user can put right."""

import difflib
import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any


class SigvoxError(ValueError):
    """A mistake in the input. The message names the cause and the fix, in one or two lines."""


class UnknownLayout(SigvoxError):
    """The file holds arrays, but no reader knows what they mean. It needs a description."""


class UnknownSpeed(SigvoxError):
    """Neither the file nor the caller gives a sound speed."""


def require(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import a module that an extra provides, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise SigvoxError(
            f"{purpose} needs the '{extra}' extra: run pip install \".[{extra}]\" in the sigvox checkout"
        ) from error


def check_choice(what: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise SigvoxError(f"there is no {what} '{value}': choose from {', '.join(choices)}")


def check_kind(value: object, kind: Any, wanted: str) -> None:
    """For the slips that callers make: a path for a scan, a method for a grid, an array for an image."""
    if not isinstance(value, kind):
        raise SigvoxError(f"a {type(value).__name__} was given in place of {wanted}")


def check_version(version: float, newest: int) -> None:
    """Of a stored format. Call it where `blame` will name the file."""
    if version > newest:
        raise SigvoxError(f"has format version {version:g}: upgrade sigvox to open it")


def suggestion(name: str, known: Any) -> str:
    """`: did you mean ...?` if one of the known names is close, and otherwise nothing."""
    close = difflib.get_close_matches(name.lower(), spelled := {str(k).lower(): k for k in known}, n=1)
    return f": did you mean {spelled[close[0]]!r}?" if close else ""


@contextmanager
def blame(path: object, trouble: str = "is cut short or damaged") -> Iterator[None]:
    """Turn whatever goes wrong in the block into a short SigvoxError that starts with the file's name."""
    try:
        yield
    except SigvoxError as error:
        if str(error).startswith(f"{path}: "):
            raise
        raise type(error)(f"{path}: {error}") from error
    except (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
        reason = "no such file" if isinstance(error, FileNotFoundError) else error.strerror
        raise SigvoxError(f"{path}: cannot be read: {reason}") from error
    except BlockingIOError as error:
        raise SigvoxError(f"{path}: is being written by another program: close it there first") from error
    except Exception as error:  # the parsers raise a dozen unrelated types on bad bytes
        detail = " ".join(str(error).split())[:120] or type(error).__name__
        raise SigvoxError(f"{path}: {trouble} ({detail})") from error


class Faults:
    """What went wrong with some files of a job that goes on past them."""

    def __init__(self, paths: Collection[object]) -> None:
        self._found = dict.fromkeys(paths, "")

    @contextmanager
    def of(self, path: object) -> Iterator[None]:
        """Keep an error that blames this file. Any other ends the job."""
        try:
            yield
        except SigvoxError as error:
            if not str(error).startswith(f"{path}: "):
                raise
            self._found[path] = str(error)

    def raise_any(self) -> None:
        """The first is the error, and the rest are logged."""
        faults = list(filter(None, self._found.values()))
        for fault in faults[1:]:
            logging.getLogger("sigvox").warning("%s", fault)
        if faults:
            more = f" ({len(faults) - 1} more files have faults)" * (len(faults) > 1)
            raise SigvoxError(faults[0] + more + ". The rest are done" * (len(faults) < len(self._found)))
