"""Dense layers on lanes, and the kernel of the published ABLE network.

Two rows of pixels go through together, as the two parts of a Complex, so that each weight is loaded half as often.
"""

from collections.abc import Sequence

import numpy as np

from sigvox.beamforming.kernels.block import Block, row_of
from sigvox.beamforming.kernels.maths import Lanes, Pointer, zero
from sigvox.core.jit import inline, routine
from sigvox.core.lanes import at, fma, greater, imag, pair, real, sqrt

GROUP = 4
"""Outputs that share each load of an input. Buffers are padded to a multiple of it."""

RMS_FLOOR = 1e-7


def pack(layers: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """(inputs, outputs) matrices and their biases, in the order that `dense` reads them."""
    parts: list[np.ndarray] = []
    for matrix, bias in layers:
        table = np.pad(np.vstack([bias, matrix]), ((0, 0), (0, -len(bias) % GROUP)))
        parts += [np.array(matrix.shape), table.reshape(len(table), -1, GROUP).transpose(1, 0, 2).ravel()]
    return np.concatenate(parts, dtype=np.float32)


@routine
def dense(layer: Pointer, inputs: Pointer, outputs: Pointer) -> tuple[int, Pointer]:
    """Apply a packed layer. Returns the number of outputs, and the next layer."""
    width, count, w = int(layer[0]), int(layer[1]), at(layer, 2)
    for first in range(0, count, GROUP):
        a, b, c, d = pair(w[0], w[0]), pair(w[1], w[1]), pair(w[2], w[2]), pair(w[3], w[3])
        for i in range(width):
            w, x = at(w, GROUP), inputs[i]
            a, b, c, d = fma(x, w[0], a), fma(x, w[1], b), fma(x, w[2], c), fma(x, w[3], d)
        w, out = at(w, GROUP), at(outputs, first)
        out[0], out[1], out[2], out[3] = a, b, c, d
    return count, w


@inline
def relu(both: Lanes) -> Lanes:
    return pair(greater(real(both), 0.0), greater(imag(both), 0.0))


@inline
def _times(both: Lanes, others: Lanes) -> Lanes:
    return pair(real(both) * real(others), imag(both) * imag(others))


@inline
def _antirectify(values: Pointer, count: int, out: Pointer) -> None:
    mean, energy = zero(), zero()
    for i in range(count):
        mean += values[i]
    for i in range(count):
        values[i] = fma(mean, -1 / count, values[i])
        energy += _times(values[i], values[i])
    energy = fma(energy, 0.5 / count, RMS_FLOOR)
    scale = pair(1.0 / sqrt(real(energy)), 1.0 / sqrt(imag(energy)))
    for i in range(count):
        value = _times(values[i], scale)
        out[i], out[count + i] = relu(value), relu(-value)


def published(block: Block) -> None:
    """settings holds the number of layers, the buffers' length, then the packed layers."""
    count, pitch = block.elements, int(block.settings[1])
    inputs, values, hidden = block.scratch, at(block.scratch, pitch), at(block.scratch, 2 * pitch)
    for row in range(block.start, block.stop, 2):
        other = min(row + 1, block.stop - 1)
        (x, w), (y, v) = row_of(block, row)[:2], row_of(block, other)[:2]
        for e in range(count):
            upper, lower = x[e] * (w[e] * block.scale), y[e] * (v[e] * block.scale)
            inputs[e], inputs[count + e] = pair(real(upper), real(lower)), pair(imag(upper), imag(lower))
        width, layer = dense(at(block.settings, 2), inputs, values)
        for _ in range(int(block.settings[0]) - 1):
            _antirectify(values, width, hidden)
            width, layer = dense(layer, hidden, values)
        i, q = zero(), zero()
        for e in range(count):
            i, q = i + _times(inputs[e], values[e]), q + _times(inputs[count + e], values[count + e])
        block.out[row], block.out[other] = pair(real(i), real(q)) / block.scale, pair(imag(i), imag(q)) / block.scale
