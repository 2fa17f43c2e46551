"""Which files a batch takes, and what each result depends on."""

from __future__ import annotations

import glob
import hashlib
import os
import tomllib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from sigvox.core.errors import SigvoxError, blame
from sigvox.core.files import PathLike, natural
from sigvox.core.limits import check_bytes

LISTS, STATE = (".txt", ".lst"), ".batch"
_PAIRED = {".cfl": (".hdr",), ".hdr": (".cfl",), ".msot": (".bin", ".irf"), ".bin": (".msot", ".irf")}


def find(sources: Sequence[PathLike], wanted: Callable[[Path], bool] = lambda _: True) -> dict[str, Path]:
    """Each file by its name in the batch: its path from the folder that holds them all.

    sources: files; folders, of which the `wanted` files at any depth are taken; and .txt lists, with a path a line.
    """
    files: list[Path] = []
    roots: list[Path] = []
    for source in (Path(source).absolute() for source in sources):
        if source.is_dir():
            files += filter(wanted, _walk(source))
            roots.append(source)
        elif source.suffix.lower() in LISTS:
            with blame(source, "is not a UTF-8 list of files"):
                check_bytes(16 * source.stat().st_size, "the list", "split it")
                lines = [line.strip() for line in source.read_text("utf-8-sig").splitlines()]
                if any("\0" in line for line in lines):
                    raise ValueError("it holds zero bytes, as UTF-16 does")
                files += [source.parent / line for line in lines if line]
        elif source.exists():
            files.append(source)
        else:
            raise SigvoxError(f"{source}: no such file or folder")
    if not files:
        raise SigvoxError(f"{sources[0]}: holds no files for this command: choose them with --glob")
    files = sorted({Path(os.path.normpath(file)) for file in files}, key=lambda file: (natural(str(file)), file))
    root = os.path.commonpath([*map(os.path.normpath, roots), *(file.parent for file in files)])
    return {file.relative_to(root).as_posix(): file for file in files}


def _walk(folder: Path) -> Iterator[Path]:
    """Hidden files, and the outputs of batches below the folder, are passed over."""
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name[0] != "." and not Path(parent, name, STATE).is_dir()]
        yield from (Path(parent, name) for name in names if name[0] != ".")


def output_names(names: Iterable[str], suffix: str) -> dict[str, str]:
    """Each name with its extension replaced, or kept where two would otherwise clash."""
    stems = {
        name: name if Path(name).suffix[1:].isdecimal() else name.removesuffix(Path(name).suffix) for name in names
    }
    counts = Counter(text.casefold() for name, stem in stems.items() for text in {name, stem})
    return {name: (stem if counts[stem.casefold()] == 1 else name) + suffix for name, stem in stems.items()}


def companions(file: Path) -> list[Path]:
    """The file, and those that a reader may open with it: a header, masks, and what a description names."""
    if not os.path.exists(file):  # noqa: PTH110 (never raises)
        return [file]
    found = [
        *map(file.with_suffix, _PAIRED.get(file.suffix.lower(), ())),
        *_masks_in(file.parent, file.parent.stat().st_mtime_ns).get(file.stem, ()),
    ]
    if file.suffix.lower() == ".toml":
        with suppress(OSError, ValueError, RecursionError, NotImplementedError):  # its reader will say what is wrong
            found += [
                path
                for text in _texts(tomllib.loads(file.read_text("utf-8-sig")))
                for path in _named(file.parent, text)
            ]
    return [file, *sorted({path for path in found if os.path.isfile(path)} - {file})]  # noqa: PTH113 (never raises)


@lru_cache(maxsize=64)
def _masks_in(folder: Path, changed_ns: int) -> dict[str, list[Path]]:
    """By their scan's stem. A folder is listed once, not for each of its files."""
    masks = defaultdict(list)
    for path in folder.glob("*_mask*"):
        masks[path.name.rpartition("_mask")[0]].append(path)
    return dict(masks)


def _named(folder: Path, text: str) -> list[Path]:
    return [folder / text, *map(Path, glob.glob(str(Path(glob.escape(str(folder)), text))))]  # noqa: PTH207


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)


def stamps(files: Iterable[Path]) -> list[list[int]]:
    """If these are unchanged, so are the files."""
    return [[(facts := file.stat()).st_size, facts.st_mtime_ns, facts.st_ctime_ns] for file in files]


def digest(paths: Iterable[Path]) -> str:
    """Of the content of files, and of all that is in folders."""
    total = hashlib.sha256()
    for file in (file for path in paths for file in (sorted(_walk(path)) if path.is_dir() else [path])):
        with blame(file), file.open("rb") as stream:
            total.update(hashlib.file_digest(stream, "sha256").digest())
    return total.hexdigest()
