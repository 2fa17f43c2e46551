"""Dense layers on lanes, and the kernel of the published ABLE network."""

from collections.abc import Sequence

import numpy as np

from sigvox.beamforming.kernels.block import Block
from sigvox.beamforming.kernels.lanes import as_reals, at, fill, fma, greater, imag, pair, real, sqrt, where
from sigvox.beamforming.kernels.maths import Pointer, zero
from sigvox.core.jit import inline, routine

GROUP = 8
"""Outputs that share each load of an input. Buffers are padded to a multiple of it."""

RMS_FLOOR = 1e-7


def pack(layers: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """(inputs, outputs) matrices and their biases, in the order that `dense` reads them."""
    parts = []
    for matrix, bias in layers:
        table = np.pad(np.vstack([bias, matrix]), ((0, 0), (0, -len(bias) % GROUP)))
        parts += [matrix.shape, table.reshape(len(table), -1, GROUP).transpose(1, 0, 2).ravel()]
    return np.concatenate(parts, dtype=np.float32)


@routine
def dense(layer: Pointer, inputs: Pointer, outputs: Pointer) -> tuple[int, Pointer]:
    """Apply a packed layer to Reals. Returns the number of outputs, and the next layer."""
    width, count, w = int(layer[0]), int(layer[1]), at(layer, 2)
    for first in range(0, count, GROUP):
        a, b, c, d = pair(w[0], w[1]), pair(w[2], w[3]), pair(w[4], w[5]), pair(w[6], w[7])
        for i in range(width):
            w, x = at(w, GROUP), inputs[i]
            a, b = fma(pair(w[0], w[1]), x, a), fma(pair(w[2], w[3]), x, b)
            c, d = fma(pair(w[4], w[5]), x, c), fma(pair(w[6], w[7]), x, d)
        w, out = at(w, GROUP), at(outputs, first)
        out[0], out[1], out[2], out[3] = real(a), imag(a), real(b), imag(b)
        out[4], out[5], out[6], out[7] = real(c), imag(c), real(d), imag(d)
    return count, w


@inline
def _antirectify(values: Pointer, count: int, out: Pointer) -> None:
    mean, energy = fill(0.0), fill(0.0)
    for i in range(count):
        mean += values[i]
    for i in range(count):
        values[i] = fma(mean, -1 / count, values[i])
        energy = fma(values[i], values[i], energy)
    scale = 1.0 / sqrt(fma(energy, 0.5 / count, RMS_FLOOR))
    for i in range(count):
        out[i], out[count + i] = greater(values[i] * scale, 0.0), greater(-values[i] * scale, 0.0)


def published(block: Block) -> None:
    """settings holds the number of layers, the widest buffer, then the packed layers."""
    count, widest = block.elements, int(block.settings[1])
    samples = as_reals(block.scratch)
    values, hidden = at(samples, widest), at(samples, 2 * widest)
    for row in range(block.start, block.stop):
        x, w = at(block.samples, row * block.pitch), at(block.weights, row * block.pitch)
        for e in range(count):
            value = where(w[e] > 0.0, x[e] * (w[e] * block.scale), 0.0)
            samples[e], samples[count + e] = real(value), imag(value)
        width, layer = dense(at(block.settings, 2), samples, values)
        for _ in range(int(block.settings[0]) - 1):
            _antirectify(values, width, hidden)
            width, layer = dense(layer, hidden, values)
        total = zero()
        for e in range(count):
            total += pair(samples[e] * values[e], samples[count + e] * values[count + e])
        block.out[row] = total * (1 / block.scale)
