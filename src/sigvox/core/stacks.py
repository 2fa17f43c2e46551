"""Arrays with named axes, as they lie in files, presented in a fixed order a frame at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sigvox.core.arrayfile import ArrayFile
from sigvox.core.errors import SigvoxError
from sigvox.core.frames import Frames


def stacked(
    sources: Sequence[tuple[ArrayFile, str]], layout: tuple[int, ...], axes: Sequence[str], order: Sequence[str]
) -> Frames:
    """Entries of one shape, laid out in C order along leading axes of lengths `layout`.

    `axes` names those leading axes and then the entries' own. The result has the axes `order`, of which the
    first is "frame". Any that `axes` leaves out has length one.
    """
    entries = [file.entry(key) for file, key in sources]
    first, name = entries[0], sources[0][1]
    for (_, key), entry in zip(sources, entries, strict=True):
        if entry.dtype.kind not in "iufc":
            raise SigvoxError(f"{key!r} holds {entry.dtype.name} values, not samples")
        if entry.shape != first.shape:
            raise SigvoxError(f"{key!r} is {entry.shape}, but {name!r} is {first.shape}: they must match")
    inner = axes[len(layout) :]
    places = _places(first.shape, inner, name, sources[0][0].is_matlab)
    lengths = dict(zip(axes, layout, strict=False))
    lengths |= {axis: first.shape[places[axis]] if axis in places else 1 for axis in inner}
    dtype = np.result_type(*{entry.dtype.newbyteorder("=") for entry in entries})
    grid = np.arange(len(sources)).reshape(layout)
    kept = [axis for axis in axes if axis != "frame"]
    turn = [kept.index(axis) for axis in order if axis in kept]
    shape = tuple(lengths.get(axis, 1) for axis in order)

    def read(frame: int) -> np.ndarray:
        chosen = grid.take(frame, axes.index("frame")) if "frame" in axes[: len(layout)] else grid
        index: tuple[Any, ...] = (*[slice(None)] * places["frame"], frame) if "frame" in places else ()
        blocks = [_part(sources[int(at)], first.shape, index) for at in chosen.flat]
        block = blocks[0] if len(blocks) == 1 else np.stack(blocks)
        return block.reshape([lengths[axis] for axis in kept]).transpose(turn).reshape(shape[1:])

    return Frames(read, shape, dtype)


def _part(source: tuple[ArrayFile, str], shape: tuple[int, ...], index: tuple[Any, ...]) -> np.ndarray:
    file, key = source
    if file.entry(key).shape != shape:
        raise SigvoxError(f"{file.path}: has changed since it was opened: open it again")
    return file.read(key, index)


def _places(shape: tuple[int, ...], axes: Sequence[str], key: str, matlab: bool) -> dict[str, int]:
    """Where each named axis lies. Spare axes of length one are passed over; MATLAB drops trailing ones."""
    places = list(range(len(shape)))
    for place in reversed(range(len(shape))):
        if len(places) > len(axes) and shape[place] == 1:
            places.remove(place)
    if len(places) > len(axes) or (len(places) < len(axes) and not matlab):
        raise SigvoxError(f"{key!r} is {shape}, which does not fit the axes ({', '.join(axes)})")
    return dict(zip(axes, places, strict=False))
