"""The kernel of the compact ABLE network. `beamforming.networks.Compact` defines it."""

import numpy as np

from sigvox.beamforming.kernels.block import Block, row_of
from sigvox.beamforming.kernels.dense import dense, relu
from sigvox.beamforming.kernels.maths import TINY, Lanes, Pointer, divide, exp, log, zero
from sigvox.beamforming.kernels.variance import Covariance, correlate, solve, walk_diagonals
from sigvox.core.jit import inline, routine
from sigvox.core.lanes import (
    as_reals,
    at,
    conj,
    every,
    fill,
    fma,
    greater,
    imag,
    lesser,
    norm,
    pair,
    real,
    some,
    sqrt,
    where,
)

CELLS = 32
"""Virtual elements."""

SIDE_BEAMS = 4
BEAMS = 2 * SIDE_BEAMS + 1
FEATURES = 3 * BEAMS + 5
CANDIDATES = BEAMS + 2
FLOOR = 1e-5
"""Added to each power, once it is a share of the elements' mean power."""

MOST_GAIN = 20.0

_CENTRES = (np.arange(CELLS) + 0.5) / CELLS - 0.5
STEERING = (
    (1 - 2 * np.abs(_CENTRES))[:, None]
    * np.exp(-2j * np.pi * 0.8 * np.outer(_CENTRES, np.arange(-SIDE_BEAMS, SIDE_BEAMS + 1)))
    * (2 / CELLS)
)
"""(CELLS, BEAMS): a triangular window, steered in steps of 0.8 cycles an aperture."""
_COSINES, _SINES = (np.ascontiguousarray(part.T[SIDE_BEAMS:], np.float32) for part in (STEERING.real, STEERING.imag))

# What is kept of each row, as offsets in Complexes. The cells have zeros after them, for `correlate`.
_COLUMN = CELLS + 8
_MEAN = _COLUMN + CELLS + 4
_BEAM = _MEAN + CELLS + 4
_SUM = _BEAM + BEAMS
_LEVELS = _SUM + 1  # the mean power, and the number of active elements
_ROW = _LEVELS + 1


def room(elements: int, halo: int, pitch: int) -> int:
    """The Complexes of scratch that the kernel needs."""
    return (
        (2 * halo + 1) * (_ROW + 4 * CELLS) + (CELLS + 4) * (CELLS + 2) + elements + 2 * (pitch + CANDIDATES + FEATURES)
    )


@routine
def _shrink(block: Block, row: int, cells: Pointer, window: Pointer, ends: Pointer) -> tuple[Lanes, Lanes]:
    """Average the active elements, and their window, into equal cells. Returns their mean power and number."""
    x, w, elements = row_of(block, row)
    count = fill(0.0)
    ends[elements.start] = count
    for e in elements:
        count += where(w[e] > 0.0, 1.0, 0.0)
        ends[e + 1] = count
    energy, total = fill(0.0), fill(0.0)
    for e in elements:
        middle = (ends[e] + ends[e + 1]) * 0.5
        share = lesser(middle, count - middle) * (ends[e + 1] - ends[e])
        energy, total = fma(norm(x[e]), share, energy), total + share
    step, first = count * (1 / CELLS), elements.start
    density, idle = divide(1.0, step), where(count > 0.0, 0.0, 1.0)
    for cell in range(CELLS):
        low, high = step * cell, step * (cell + 1)
        while first < elements.stop and every(low >= ends[first + 1]):
            first += 1
        value, height, e = zero(), fill(0.0), first
        while e < elements.stop and some(ends[e] + idle < high):
            overlap = greater(lesser(ends[e + 1], high) - greater(ends[e], low), 0.0)
            value, height, e = fma(x[e], overlap, value), fma(w[e], overlap, height), e + 1
        cells[cell], window[cell] = value * density, height * density
    return divide(energy, total), count


@routine
def _digest(block: Block, row: int, size: int, kept: Pointer, spare: Pointer) -> None:
    """All that a row gives to its own pixels and to its neighbours'."""
    shifts, lead = CELLS - size + 1, at(spare, 2)
    window = as_reals(at(lead, CELLS + 2))
    for i in range(CELLS, _BEAM):
        kept[i] = zero()
    level, count = _shrink(block, row, kept, window, at(window, CELLS))
    kept[_LEVELS] = pair(level, count)
    lead[-2], lead[-1], lead[shifts], lead[shifts + 1] = zero(), zero(), zero(), zero()
    for i in range(shifts):
        lead[i] = kept[i]
    correlate(kept, lead, shifts, size, at(kept, _COLUMN))
    if block.start <= row < block.stop:
        total = fill(0.0)
        for i in range(shifts):
            total = fma(window[i], window[i + size - 1], total)
        scale = divide(1.0, total)
        for i in range(shifts):
            lead[i] = pair(window[i] * window[i + size - 1] * scale, 0.0)
        correlate(kept, lead, shifts, size, at(kept, _MEAN))
        plain, total = zero(), fill(0.0)
        for i in range(CELLS):
            plain, total = fma(kept[i], window[i], plain), total + window[i]
        kept[_SUM] = divide(plain, total)
    for k in range(SIDE_BEAMS + 1):  # beams come in pairs, and the window is symmetric
        even, odd = zero(), zero()
        for i in range(CELLS // 2):
            even = fma(kept[i] + kept[CELLS - 1 - i], _COSINES[k, i], even)
            odd = fma(kept[i] - kept[CELLS - 1 - i], _SINES[k, i], odd)
        turned = pair(-imag(odd), real(odd))
        kept[_BEAM + SIDE_BEAMS + k], kept[_BEAM + SIDE_BEAMS - k] = even + turned, even - turned


@routine
def _adapt(ring: Pointer, rows: int, own: Pointer, size: int, loading: Lanes, spare: Pointer) -> tuple[Lanes, Lanes]:
    """Minimum variance on the cells of the rows in the ring."""
    rank, stride, shifts = 2 * rows, size + 1, CELLS - size + 1
    column, plain = spare, at(spare, size)
    signed, matrix = at(plain, size * rank), at(plain, 2 * size * rank)
    for i in range(size):
        total = zero()
        for near in range(rows):
            kept, place = at(ring, near * _ROW), i * rank + 2 * near
            total += kept[_COLUMN + i]
            if i:
                plain[place], plain[place + 1] = kept[shifts + i - 1], kept[i - 1]
                signed[place], signed[place + 1] = plain[place], -plain[place + 1]
        column[i], matrix[size * stride + i] = total, pair(1.0, 0.0)
        matrix[(size + 1) * stride + i] = conj(own[_MEAN + i])
    walk_diagonals(matrix, size, stride, column, plain, signed, rank)
    return solve(Covariance(matrix, size, stride, fill(size), greater(loading, TINY), spare))


@inline
def _level(share: Lanes) -> Lanes:
    return fma(log(share + FLOOR), 0.25, 1.0)


@routine
def _describe(
    ring: Pointer, rows: int, own: Pointer, adapted: Lanes, unit: Lanes, present: int, features: Pointer
) -> None:
    """All features but the last. `unit` is one over the total power of the `present` rows in the image."""
    centre, plain = fill(0.0), own[_SUM]
    for near in range(rows):
        centre += norm(ring[near * _ROW + _BEAM + SIDE_BEAMS])
    for k in range(BEAMS):
        energy, cross = fill(0.0), zero()
        for near in range(rows):
            beams = at(ring, near * _ROW + _BEAM)
            energy, cross = energy + norm(beams[k]), fma(beams[k], conj(beams[SIDE_BEAMS]), cross)
        cross = cross * unit * (1.0 / sqrt(fma(energy, unit, FLOOR) * fma(centre, unit, FLOOR)))
        features[k], features[BEAMS + k], features[2 * BEAMS + k] = _level(energy * unit), real(cross), imag(cross)
    # The centre beam's coherence with itself says nothing, so the two outputs' takes its place.
    unit *= present
    first, second = norm(adapted) * unit, norm(plain) * unit
    cross = adapted * conj(plain) * unit * (1.0 / sqrt((first + FLOOR) * (second + FLOOR)))
    features[BEAMS + SIDE_BEAMS], features[2 * BEAMS + SIDE_BEAMS] = real(cross), imag(cross)
    rest = at(features, 3 * BEAMS)
    rest[0], rest[1], rest[2] = _level(first), _level(second), _level(real(own[_LEVELS]) * unit)
    rest[3] = log(greater(imag(own[_LEVELS]), 1.0) * (1 / 64))


@routine
def _decide(block: Block, features: Pointer, candidates: Pointer, spare: Pointer, first: int, rows: int) -> None:
    """Run the perceptron on two rows' features, and weight the candidates of `rows` of them."""
    hidden, values = spare, at(spare, int(block.settings[3]))
    for i in range(FEATURES):
        hidden[i] = pair(features[i], features[FEATURES + i])
    width, layer = dense(at(block.settings, 4), hidden, values)
    for _ in range(int(block.settings[2]) - 1):
        for i in range(width):
            hidden[i] = relu(values[i])
        width, layer = dense(layer, hidden, values)
    for k in range(rows):
        own, weights = at(candidates, k * CANDIDATES), at(as_reals(values), k)
        total = own[0]
        for i in range(CANDIDATES):
            total = fma(own[i], pair(weights[2 * i], weights[2 * (CANDIDATES + i)]), total)
        block.out[first + k] = total * exp(lesser(greater(weights[4 * CANDIDATES], -MOST_GAIN), MOST_GAIN))


def compact(block: Block) -> None:
    """settings holds the sub-aperture in cells, the loading, the number of layers, their width, then the layers."""
    size, rows = int(block.settings[0]), 2 * block.halo + 1
    ring, candidates = block.scratch, at(block.scratch, rows * _ROW)
    waiting, spare = as_reals(at(candidates, 2 * CANDIDATES)), at(candidates, 2 * CANDIDATES + FEATURES)
    for arriving in range(block.start - block.halo, block.stop + block.halo):
        # A row's slot follows its place in the image, so that sums run in one order whatever the tile.
        kept, row = at(ring, (block.top + arriving) % rows * _ROW), arriving - block.halo
        if 0 <= arriving < block.rows:
            _digest(block, arriving, size, kept, spare)
        else:
            for i in range(_ROW):
                kept[i] = zero()
        if row < block.start:
            continue
        own, total, slot = at(ring, (block.top + row) % rows * _ROW), fill(0.0), (row - block.start) % 2
        for near in range(rows):
            total += real(ring[near * _ROW + _LEVELS])
        unit = divide(1.0, total)
        total *= CELLS - size + 1  # R is a sum over sub-apertures, and so is its level
        loading = total * (block.settings[1] * CELLS) / greater(imag(own[_LEVELS]), 1.0)
        adapted, sharpness = _adapt(ring, rows, own, size, loading, spare)

        features = at(waiting, slot * FEATURES)
        _describe(ring, rows, own, adapted, unit, min(arriving + 1, block.rows) - max(row - block.halo, 0), features)
        features[FEATURES - 1] = _level(divide(1.0, sharpness * total))
        candidates[slot * CANDIDATES] = adapted
        for k in range(1, CANDIDATES):  # the sum follows the beams
            candidates[slot * CANDIDATES + k] = own[_BEAM + k - 1]
        if slot or row == block.stop - 1:
            _decide(block, waiting, candidates, spare, row - slot, slot + 1)
