"""What a method's kernel is given."""

from typing import NamedTuple

from numba import types

from sigvox.beamforming.kernels.maths import Pointer
from sigvox.core import lanes
from sigvox.core.jit import inline
from sigvox.core.lanes import at


class Block(NamedTuple):
    """A method kernel's argument: it fills out[start:stop] from `rows` rows of a strip, from the image's `top`.

    samples and weights are (rows, pitch), and spans is (rows, 2): the elements outside a row's span are
    inactive in all its lanes. The samples are scaled to a peak near one; times `scale`, they are as recorded.
    """

    samples: Pointer
    weights: Pointer
    spans: Pointer
    out: Pointer
    settings: Pointer
    scratch: Pointer
    elements: int
    pitch: int
    rows: int
    top: int
    start: int
    stop: int
    halo: int
    scale: float


BLOCK = types.NamedTuple(
    [lanes.Complexes, lanes.Reals, lanes.Ints, lanes.Complexes, lanes.Floats, lanes.Complexes]
    + [types.intp] * 7
    + [types.float64],
    Block,
)


@inline
def row_of(block: Block, row: int) -> tuple[Pointer, Pointer, range]:
    """A row's samples, its weights, and the elements worth visiting."""
    start = row * block.pitch
    return at(block.samples, start), at(block.weights, start), range(block.spans[2 * row], block.spans[2 * row + 1])
