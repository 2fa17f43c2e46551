"""Naming files, and writing them so that nothing is ever lost or left half done."""

import os
import re
import secrets
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from sigvox.core.errors import SigvoxError, require

PathLike: TypeAlias = str | os.PathLike[str]
_WRITERS = {".dcm": "pydicom", ".mp4": "imageio_ffmpeg", ".gif": "imageio_ffmpeg"}


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path with the same extension. It replaces `path` only if the block succeeds."""
    target = Path(path)
    scratch = target.with_name(f".sigvox-{secrets.token_hex(6)}{target.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        scratch.replace(target)
    except OSError as error:
        raise SigvoxError(f"{target}: cannot be written: {error.strerror or error}") from error
    finally:
        if os.path.isdir(scratch):  # noqa: PTH112 (Path.is_dir raises where the parent is unreadable)
            shutil.rmtree(scratch)
        elif os.path.lexists(scratch):
            scratch.unlink()


def check_output(output: PathLike, inputs: Iterable[PathLike]) -> None:
    """Refuse an output that is a folder or, under any name, one of the inputs."""
    target = Path(output)
    if target.is_dir():
        raise SigvoxError(f"{target}: is a folder: name a file for the output")
    if target.exists() and any(Path(source).exists() and target.samefile(source) for source in inputs):
        raise SigvoxError(f"{target}: is an input, and is never overwritten: choose another output")


def check_suffix(output: PathLike, suffixes: Collection[str]) -> str:
    """The output's extension in lower case, if it is one of these and can be written here."""
    suffix = Path(output).suffix.lower()
    if suffix not in suffixes:
        raise SigvoxError(f"{output}: the extension picks the format: use {', '.join(suffixes)}")
    if suffix in _WRITERS:
        require(_WRITERS[suffix], extra="formats", purpose=f"{output}: its format")
    return suffix


def natural(name: str) -> list[Any]:
    """A sort key that puts `frame_2` before `frame_10`."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))]
