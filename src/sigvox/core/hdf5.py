"""Checks for the kinds of damage on which the HDF5 library crashes, or never returns."""

import mmap
import struct
from pathlib import Path
from typing import Any

_HEAP, _SEARCHED_BYTES, _HEADER = b"GCOL\x01", 2**23, struct.Struct("<H6xQ")


def check_heaps(path: Path) -> None:
    """Walk the heaps that hold text, as HDF5 will: it stays for ever on free space of no size.

    Only those in the first 8 MiB are looked for, as a search of a large file would read all of it.
    """
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        start = -1
        while 0 <= (start := content.find(_HEAP, start + 1, _SEARCHED_BYTES)) <= len(content) - _HEADER.size:
            at, end = start + _HEADER.size, start + _HEADER.unpack_from(content, start)[1]
            while at + _HEADER.size <= end <= len(content):
                index, size = _HEADER.unpack_from(content, at)
                if not (step := (_HEADER.size + (size + 7) // 8 * 8) % 2**64 if index else size):
                    raise ValueError("a heap in it is not valid")
                at += step


def check_type(kind: Any, inner: bool = False) -> None:
    """It crashes on a variable-length type of an unknown kind, and on floats within a type that are not IEEE's."""
    from h5py import h5t

    if isinstance(kind, h5t.TypeCompoundID):
        for index in range(kind.get_nmembers()):
            check_type(kind.get_member_type(index), True)
    elif isinstance(kind, h5t.TypeVlenID) and kind.encode()[3] & 15:
        raise ValueError("a data type in it is not valid")
    elif isinstance(kind, h5t.TypeVlenID | h5t.TypeArrayID):
        check_type(kind.get_super(), True)
    elif inner and isinstance(kind, h5t.TypeFloatID) and kind.dtype.itemsize != kind.get_size():
        raise ValueError("a data type in it is not valid")


def attributes_of(item: Any) -> Any:
    for name in item.attrs:
        check_type(item.attrs.get_id(name).get_type())
    return item.attrs
