"""A check of a v5 MAT-file's framing. SciPy trusts it, and a damaged type code crashes the interpreter."""

import math
import struct
import zlib
from collections.abc import Iterator
from mmap import ACCESS_READ, mmap
from typing import BinaryIO

_HEADER_BYTES, _CHUNK_BYTES = 128, 2**16
_MATRIX, _COMPRESSED = 14, 15
_NUMBERS = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_CELL, _TEXT, _SPARSE, _LAST_NUMERIC = 1, 4, 5, 15
_COMPLEX_FLAG = 0x800
_MOST_BLANKS = 2**16
"""Blank text and structs with no fields have a size, but nothing stored."""


def check_framing(stream: BinaryIO) -> None:
    """Raise unless compressed variables pass their checksums and the others are well formed."""
    with mmap(stream.fileno(), 0, access=ACCESS_READ) as data:
        order = "<" if data[_HEADER_BYTES - 2 : _HEADER_BYTES] == b"IM" else ">"
        for kind, start, end in _elements(data, order, _HEADER_BYTES, len(data)):
            if kind == _COMPRESSED:
                inflater = zlib.decompressobj()
                for at in range(start, end, _CHUNK_BYTES):
                    inflater.decompress(data[at : min(at + _CHUNK_BYTES, end)])
            elif kind == _MATRIX:
                _check_matrix(data, order, start, end)


def _elements(data: mmap, order: str, at: int, end: int) -> Iterator[tuple[int, int, int]]:
    """The type code, start and end of each element in a span."""
    while at + 8 <= end:
        kind, size = struct.unpack_from(f"{order}II", data, at)
        if kind >> 16:  # up to four bytes share the tag with their length
            yield kind & 0xFFFF, at + 4, at + 8
            at += 8
            continue
        if at + 8 + size > end:
            raise ValueError(f"the element at byte {at} runs past its end")
        yield kind, at + 8, at + 8 + size
        at += 8 + size + (0 if kind == _COMPRESSED else -size % 8)


def _check_matrix(data: mmap, order: str, start: int, end: int) -> None:
    parts = list(_elements(data, order, start, end))
    if not parts:
        return
    (flags,) = struct.unpack_from(f"{order}I", data, start + 8)
    kinds, array_class = {kind for kind, _, _ in parts}, flags & 0xFF
    if _TEXT <= array_class <= _LAST_NUMERIC:
        # Flags, dimensions, name and values; then a sparse array's two index lists, and an imaginary part.
        expected = 4 + 2 * (array_class == _SPARSE) + bool(flags & _COMPLEX_FLAG)
        sound = len(parts) == expected and kinds <= _NUMBERS and parts[1][2] - parts[1][1] >= 8
    else:
        sound = kinds <= _NUMBERS | {_MATRIX}
    if sound and _CELL <= array_class <= _TEXT:  # SciPy fills memory for these before it reads their members
        _, first, last = parts[1]
        count = math.prod(struct.unpack_from(f"{order}{min(last - first, 128) // 4}I", data, first))
        sound = count <= max(end - start if array_class == _TEXT else len(parts), _MOST_BLANKS)
    if not sound:
        raise ValueError(f"the array at byte {start} is malformed")
    for kind, first, last in parts:
        if kind == _MATRIX:
            _check_matrix(data, order, first, last)
