"""Each kind of array file as a tree of groups and entries. `arrayfile` is the way in."""

from __future__ import annotations

import math
import struct
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from sigvox.core.errors import SigvoxError
from sigvox.core.hdf5 import attributes_of, check_type
from sigvox.core.mat5 import check_framing

_FIRST_PLUGIN_FILTER, _HELD_BYTES = 256, 2**22


@dataclass(frozen=True)
class Entry:
    """An array in a file, not yet read. `fetch` takes a tuple of integers and slices. `chunks` is HDF5's."""

    shape: tuple[int, ...]
    dtype: np.dtype
    fetch: Callable[[tuple[Any, ...]], Any] = field(repr=False, compare=False)
    chunks: tuple[int, ...] | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_numeric(self) -> bool:
        return self.dtype.kind in "biufc"


Group = dict[str, Callable[[], "Entry | Group"]]
"""Members are built on demand, so that a large workspace costs only what is asked of it."""


def hdf5_node(item: Any, matlab: bool) -> Entry | Group:
    """An open h5py group or data set, with MATLAB's v7.3 encoding undone if `matlab`."""
    import h5py

    def member(parent: Any, name: Any) -> Entry | Group:
        if isinstance(name, str) and not isinstance(parent.get(name, getlink=True), h5py.HardLink):
            return {} if parent.get(name) is None else hdf5_node(parent[name], matlab)  # a link may dangle
        return hdf5_node(parent[name], matlab)

    def references(dataset: Any) -> Any:
        return cache(lambda: dataset[()].ravel())

    def follow(table: Any, at: int) -> Entry | Group:
        return member(item.file, table()[at])

    if isinstance(item, h5py.Group):
        names = [name for name in item if isinstance(name, str) and not (matlab and name.startswith("#"))]
        # A struct array is stored by field: each is a table of references, and has no class of its own.
        first = item[names[0]] if matlab and names else None
        if isinstance(first, h5py.Dataset) and first.dtype == object and "MATLAB_class" not in first.attrs:
            tables = {name: references(item[name]) for name in names}

            def record(at: int) -> Group:
                return {name: partial(follow, table, at) for name, table in tables.items()}

            return _numbered(len(tables[names[0]]()), record)
        return {name: partial(member, item, name) for name in names}
    if not isinstance(item, h5py.Dataset):
        return {}
    check_type(item.id.get_type())
    if item.shape is None or (matlab and attributes_of(item).get("MATLAB_empty")):
        return Entry((0,), np.dtype(float), np.empty(0).__getitem__)
    if matlab and h5py.check_ref_dtype(item.dtype):
        table = references(item)
        return _numbered(len(table()), partial(follow, table))
    if matlab and item.attrs.get("MATLAB_class") in (b"char", "char"):
        text = np.array([item[()].T.astype("<u2").tobytes().decode("utf-16-le", "replace")])
        return Entry(text.shape, text.dtype, text.__getitem__)
    return _dataset(item, matlab)


def _dataset(item: Any, matlab: bool) -> Entry:
    split = item.dtype.names == ("real", "imag")
    dtype = np.result_type(item.dtype["real"], np.complex64) if split else item.dtype

    def fetch(index: tuple[Any, ...]) -> np.ndarray:
        pipeline = item.id.get_create_plist()
        if any(pipeline.get_filter(n)[0] >= _FIRST_PLUGIN_FILTER for n in range(pipeline.get_nfilters())):
            import_module("hdf5plugin")  # registers Blosc and the others
        if matlab:
            index = (*index, *[slice(None)] * (item.ndim - len(index)))[::-1]
        values = np.asarray(item[index])
        values = (values["real"] + 1j * values["imag"]).astype(dtype) if split else values
        return values.T if matlab else values

    return Entry(item.shape[::-1] if matlab else item.shape, dtype, fetch, None if matlab else item.chunks)


def _numbered(count: int, member: Callable[[int], Entry | Group]) -> Group:
    return {str(at + 1): partial(member, at) for at in range(count)}


def _npy(path: Path) -> Group:
    def mapped() -> np.ndarray:
        return np.load(path, mmap_mode="r", allow_pickle=False)

    with path.open("rb") as stream:
        shape, _, dtype = _npy_header(stream)
    if not dtype.hasobject:
        mapped()  # fails now if the file is shorter than its header says
    return {"array": lambda: Entry(shape, dtype, _no_objects(dtype, lambda at: np.array(mapped()[at])))}


def _npz(path: Path) -> Group:
    @cache
    def whole(name: str) -> np.ndarray:
        with zipfile.ZipFile(path) as archive, archive.open(name) as stream:
            return np.lib.format.read_array(stream, allow_pickle=False)

    @cache
    def start_of(name: str) -> int:
        """Where a member that is stored as it is begins, once its checksum has been found right."""
        with zipfile.ZipFile(path) as archive, archive.open(name) as stream, path.open("rb") as raw:
            while stream.read(2**22):
                pass
            raw.seek(archive.getinfo(name).header_offset + 26)
            return raw.tell() + 4 + sum(struct.unpack("<HH", raw.read(4)))

    def member(name: str) -> Entry:
        with zipfile.ZipFile(path) as archive, archive.open(name) as stream:
            (shape, fortran, dtype), skip, facts = _npy_header(stream), stream.tell(), archive.getinfo(name)

        def mapped(at: Any) -> np.ndarray:
            return np.array(np.memmap(path, dtype, "r", start_of(name) + skip, shape, "F" if fortran else "C")[at])

        size = math.prod(shape) * dtype.itemsize
        large = facts.compress_type == zipfile.ZIP_STORED and _HELD_BYTES < size <= facts.file_size - skip
        return Entry(shape, dtype, _no_objects(dtype, mapped if large else lambda at: whole(name)[at]))

    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".npy")]
    if not names:
        raise SigvoxError("is a zip archive with no NumPy arrays in it: unpack it first")
    return _nested({name.removesuffix(".npy"): partial(member, name) for name in names})


def _nested(flat: Mapping[str, Any]) -> Group:
    """Names with slashes in them as groups, as they are in the other formats."""
    groups: dict[str, dict[str, Any]] = {}
    for name, member in flat.items():
        head, slash, rest = name.partition("/")
        if slash:
            groups.setdefault(head, {})[rest] = member
    leaves = {name: member for name, member in flat.items() if "/" not in name}
    return leaves | {head: partial(_nested, members) for head, members in groups.items()}


def _npy_header(stream: Any) -> tuple[tuple[int, ...], bool, np.dtype]:
    npy = np.lib.format
    read = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    return read(stream)


def _no_objects(dtype: np.dtype, fetch: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def refuse(_: Any) -> None:
        raise SigvoxError("holds pickled Python objects, which are never loaded: save plain arrays")

    return refuse if dtype.hasobject else fetch


def _mat5(path: Path) -> Group:
    from scipy.io import loadmat

    def node(value: Any) -> Entry | Group:
        value = np.asarray(value)
        if value.dtype.names and value.size == 1:
            return {name: partial(node, value[name].flat[0]) for name in value.dtype.names}
        if value.dtype.hasobject and value.ndim and value.size:
            members = value.ravel(order="F")
            return _numbered(len(members), lambda at: node(members[at]))
        return Entry(value.shape, value.dtype, value.__getitem__)

    with path.open("rb") as stream:
        check_framing(stream)
        variables = loadmat(stream)
    return {name: partial(node, value) for name, value in variables.items() if not name.startswith("__")}


LOADERS: dict[str | None, Callable[[Path], Group]] = {"npy": _npy, "npz": _npz, "mat5": _mat5}
"""The kinds that need no open handle, each with the function that gives its root."""
