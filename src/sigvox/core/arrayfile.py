"""One way into every file of named arrays: HDF5, MATLAB (v5 and v7.3), .npy and .npz. Nothing is unpickled.

A key is a path such as `param/fs`. MATLAB arrays keep MATLAB's axis order in both versions, and the members
of a cell or struct array are numbered from 1, as in `TX/2/Delay`. The one array of a .npy file is `array`.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from sigvox.core.arraytree import LOADERS, Entry, Group, hdf5_node
from sigvox.core.errors import SigvoxError, blame, suggestion
from sigvox.core.files import PathLike, natural
from sigvox.core.hdf5 import attributes_of, check_heaps
from sigvox.core.limits import check_bytes

_HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"
_MAX_DEPTH = 24
_MAX_ENTRIES = 200_000


def sniff(path: PathLike) -> str | None:
    """`hdf5`, `mat73`, `mat5`, `npy` or `npz`, from the file's first bytes; None for anything else."""
    with blame(path):
        if Path(path).exists() and not Path(path).is_file():
            raise SigvoxError("is a folder or a device: name a file")
        with Path(path).open("rb") as stream:
            head = stream.read(8192 + len(_HDF5_MAGIC))
        if not head:
            raise SigvoxError("is empty: copy or save it again")
    if any(head.startswith(_HDF5_MAGIC, offset) for offset in (0, 512, 1024, 2048, 4096, 8192)):
        return "mat73" if head.startswith(b"MATLAB") else "hdf5"
    if head.startswith(b"MATLAB") or head[124:128] in (b"\x00\x01IM", b"\x01\x00MI"):
        return "mat73" if head.startswith(b"MATLAB 7.3") else "mat5"
    return "npy" if head.startswith(b"\x93NUMPY") else "npz" if head.startswith(b"PK\x03\x04") else None


class ArrayFile:
    """A file of named arrays. It holds no handle between calls, except inside `with file.held():`.

    HDF5, v7.3, .npy and .npz are read a slice at a time, a compressed .npz an array at a time, and v5 whole.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.kind = sniff(self.path)
        if self.kind is None:
            raise SigvoxError(f"{self.path}: is not an HDF5, MATLAB (v5 or later), .npy or .npz file")
        self._absolute = self.path.absolute()
        self._handle: Any = None
        self._nodes: dict[str, Entry | Group] = {}
        with blame(self.path):
            if self.kind in LOADERS:
                self._nodes[""] = LOADERS[self.kind](self._absolute)
            else:
                check_heaps(self._absolute)

    @property
    def is_matlab(self) -> bool:
        return self.kind in ("mat5", "mat73")

    @contextmanager
    def held(self) -> Iterator[ArrayFile]:
        """Keep the file open for many small reads, from one thread."""
        with blame(self.path):
            opened = self._open()
        with opened as handle:
            before, self._handle = self._handle, handle
            try:
                yield self
            finally:
                self._handle = before
                if handle is not None and before is None:
                    self._nodes = {}

    def _open(self) -> AbstractContextManager[Any]:
        if self.kind in LOADERS or self._handle is not None:
            return nullcontext(self._handle)
        import h5py

        return h5py.File(self._absolute, "r")

    @contextmanager
    def _node(self, key: str) -> Iterator[Entry | Group | None]:
        with blame(self.path), self._open() as handle:
            known = self._nodes if handle is self._handle else {}
            if "" not in known:
                known[""] = hdf5_node(handle, matlab=self.is_matlab)
            found: Entry | Group | None = known[""]
            walked = ""
            for name in filter(None, key.split("/")):
                walked += f"/{name}"
                if walked not in known and isinstance(found, dict) and name in found:
                    known[walked] = found[name]()
                found = known.get(walked)
            yield found

    def __contains__(self, key: str) -> bool:
        with self._node(key) as found:
            return found is not None

    def children(self, key: str = "") -> list[str]:
        """The names in a group, in natural order; none for an array or a key that is not there."""
        with self._node(key) as found:
            return sorted(found, key=natural) if isinstance(found, dict) else []

    def entries(self) -> dict[str, Entry]:
        """Every array's shape and type, by key."""
        listed: dict[str, Entry] = {}
        pending, visits = [""], 0
        with self.held():
            while pending:
                key, visits = pending.pop(), visits + 1
                if visits > _MAX_ENTRIES or key.count("/") > _MAX_DEPTH:
                    raise SigvoxError(f"{self.path}: has too many entries to list, or links in a circle")
                with self._node(key) as found:
                    if isinstance(found, Entry):
                        listed[key[1:]] = found
                pending += [f"{key}/{name}" for name in reversed(self.children(key)) if name]
        return listed

    def entry(self, key: str) -> Entry:
        """One array's shape and type."""
        with self._node(key) as found:
            if isinstance(found, Entry):
                return found
            if found is not None:
                raise SigvoxError(f"{key!r} is a group, not an array: it holds {self.children(key)[:6]}")
            parent, _, name = key.strip("/").rpartition("/")
            raise SigvoxError(f"has no entry {key!r}{suggestion(name, self.children(parent))}")

    def read(self, key: str, index: tuple[int | slice, ...] = ()) -> np.ndarray:
        """An array, or the part of it at `index`, in native byte order."""
        with self._node(key) as found:
            entry = found if isinstance(found, Entry) else self.entry(key)
            size = np.broadcast_to(False, entry.shape)[index].size
            check_bytes(size * entry.dtype.itemsize, repr(key), "store it as smaller arrays")
            values = np.asarray(entry.fetch(index))
            return values.astype(values.dtype.newbyteorder("="), copy=False)

    def numbers(self, key: str) -> np.ndarray:
        """Real values as float64, without axes of length one."""
        values = self.read(key)
        if values.dtype.kind not in "biuf":
            raise SigvoxError(f"{self.path}: {key!r} holds {values.dtype.name} values, not real numbers")
        return np.squeeze(values).astype(float)

    def number(self, key: str) -> float:
        values = self.numbers(key)
        if values.size != 1:
            raise SigvoxError(f"{self.path}: {key!r} holds {values.size} values, where one is expected")
        return values.item()

    def has(self, key: str) -> bool:
        """Whether there is an array at `key` with something in it; MATLAB leaves unset fields empty."""
        with self._node(key) as found:
            return isinstance(found, Entry) and found.size > 0

    def optional(self, key: str) -> float | None:
        return self.number(key) if self.has(key) else None

    def text(self, key: str) -> str:
        return "".join(str(_plain(part)) for part in self.read(key).ravel().tolist())

    def attributes(self, key: str = "") -> dict[str, Any]:
        """The HDF5 attributes at a key, with text as str; none in the other formats."""
        with blame(self.path), self._open() as handle:
            if handle is None or (key or "/") not in handle:
                return {}
            return {name: _plain(value) for name, value in attributes_of(handle[key or "/"]).items()}

    def records(self, key: str) -> list[str]:
        """The keys of a MATLAB cell or struct array's members; just `key` for a single struct or array."""
        names = self.children(key)
        return [f"{key}/{name}" for name in names] if names and names[0] == "1" else [key]


def _plain(value: Any) -> Any:
    return value.decode(errors="replace") if isinstance(value, bytes) else value
