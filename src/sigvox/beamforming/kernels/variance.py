"""The minimum variance kernel: a covariance by recurrence, then a register-blocked Cholesky factor.

Each lane has its own aperture, so its own N and M. Matrices are as large as the largest lane's. The leading
block of a Cholesky factor does not depend on the rest, so a smaller lane just stops reading early.
"""

from typing import NamedTuple

from sigvox.beamforming.kernels.block import Block, row_of
from sigvox.beamforming.kernels.maths import TINY, Lanes, Pointer, divide, zero
from sigvox.core.jit import inline, routine
from sigvox.core.lanes import (
    LANES,
    as_floats,
    as_ints,
    as_reals,
    at,
    conj,
    every,
    fill,
    fma,
    greater,
    norm,
    pair,
    real,
    sqrt,
    where,
)

_PAD = 8


class Covariance(NamedTuple):
    """The lower triangle of R, `size` rows (an even number) of `stride`, with no loading yet.

    Row `size` is ones and the next is the conjugate of the mean sub-aperture. `lengths` holds each lane's M.
    `spare` is free scratch, six times the elements long.
    """

    matrix: Pointer
    size: int
    stride: int
    lengths: Lanes
    loading: Lanes
    spare: Pointer


def room(elements: int, subarray: int, halo: int) -> int:
    """The Complexes of scratch that `covariance` needs."""
    return (subarray + 4) ** 2 + (2 * halo + 1) * 5 * (subarray + _PAD) + 8 * (elements + 2 * _PAD)


@inline
def _dot(a: Pointer, a_next: Pointer, b: Pointer, b_next: Pointer, count: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Four sums of a conj(b), which share their loads: a b, a b_next, a_next b and a_next b_next."""
    s00, s01, s10, s11 = zero(), zero(), zero(), zero()
    for k in range(count):
        u, v = conj(b[k]), conj(b_next[k])
        s00, s01 = fma(a[k], u, s00), fma(a[k], v, s01)
        s10, s11 = fma(a_next[k], u, s10), fma(a_next[k], v, s11)
    return s00, s01, s10, s11


@routine
def correlate(x: Pointer, lead: Pointer, count: int, lags: int, out: Pointer) -> None:
    """out[i] += sum over l of x[l + i] conj(lead[l]). `lead` has two zeros on each side."""
    for i in range(0, lags, 4):
        s0, s2, s1, s3 = _dot(at(x, i), at(x, i + 1), lead, at(lead, -2), count + 2)
        out[i], out[i + 1], out[i + 2], out[i + 3] = out[i] + s0, out[i + 1] + s1, out[i + 2] + s2, out[i + 3] + s3


@routine
def _average(x: Pointer, weights: Pointer, count: int, lags: int, out: Pointer) -> None:
    """out[i] = sum over l of x[l + i] weights[l], which are real."""
    for i in range(0, lags, 4):
        s0, s1, s2, s3, here = zero(), zero(), zero(), zero(), at(x, i)
        for k in range(count):
            s0, s1 = fma(here[k], weights[k], s0), fma(here[k + 1], weights[k], s1)
            s2, s3 = fma(here[k + 2], weights[k], s2), fma(here[k + 3], weights[k], s3)
        out[i], out[i + 1], out[i + 2], out[i + 3] = s0, s1, s2, s3


@routine
def walk_diagonals(
    matrix: Pointer, size: int, stride: int, column: Pointer, plain: Pointer, signed: Pointer, rank: int
) -> None:
    """The lower triangle from its first column: R[i, j] = R[i - 1, j - 1] + plain[i] . conj(signed[j]).

    plain and signed are (size, rank), and their first rows are not used.
    """
    for k in range(rank):
        plain[k], signed[k] = zero(), zero()
    for i in range(0, size, 2):
        above, upper, lower = at(matrix, (i - 1) * stride), at(matrix, i * stride), at(matrix, (i + 1) * stride)
        a, a_next = at(plain, i * rank), at(plain, (i + 1) * rank)
        for j in range(0, i + 1, 2):
            d00, d01, d10, d11 = _dot(a, a_next, at(signed, j * rank), at(signed, (j + 1) * rank), rank)
            upper[j] = above[j - 1] + d00 if j else column[i]
            lower[j] = upper[j - 1] + d10 if j else column[i + 1]
            lower[j + 1] = upper[j] + d11
            if j < i:
                upper[j + 1] = above[j] + d01


@inline
def _pick(source: Pointer, order: Pointer, index: int, out: Pointer) -> None:
    """out[0] = source[order[index]], where each lane has its own order."""
    for lane in range(LANES):
        place = order[index * LANES + lane] * 2 * LANES + lane
        as_floats(out)[lane] = as_floats(source)[place]
        as_floats(out)[LANES + lane] = as_floats(source)[place + LANES]


@routine
def covariance(block: Block, row: int) -> Covariance:
    """R[i, j] = sum over rows and sub-apertures l of x[l + i] conj(x[l + j]), for one row's pixels."""
    _, weights, elements = row_of(block, row)
    subarray, slot = int(block.settings[0]), block.elements + 2 * _PAD
    lanewise, packed, lead = (as_reals(block.scratch), at(block.scratch, 2 * slot), at(block.scratch, 3 * slot + 2))
    column, mean, taper = (at(block.scratch, 4 * slot), at(block.scratch, 5 * slot), at(block.scratch, 6 * slot))
    order, tail_order = as_ints(at(lanewise, 2)), as_ints(at(lanewise, 2 + slot))

    counts = fill(0.0)
    for e in elements:
        counts += where(weights[e] > 0.0, 1.0, 0.0)
    lanewise[0], aligned = counts, every(counts >= len(elements))
    most, size, longest = 0, 2, 0
    for lane in range(LANES):
        count = int(as_floats(lanewise)[lane])
        length = max(1, count * subarray // block.elements if subarray < block.elements else count)
        if block.settings[2]:
            length = max(1, min(count // 2, subarray))
        shifts = count - length + 1
        as_floats(lanewise)[LANES + lane] = length
        most, size, longest = max(most, count), max(size, length + length % 2), max(longest, shifts)
        if aligned:
            continue
        # List the lane's active elements, so that every aperture starts at zero and has no gaps.
        listed = 0
        for e in elements:
            order[listed * LANES + lane] = e
            listed += as_floats(weights)[e * LANES + lane] > 0
        for i in range(count, len(elements) + 1):
            order[i * LANES + lane] = elements.start
        for i in range(subarray + 2):
            tail_order[i * LANES + lane] = order[min(shifts + i, count) * LANES + lane]
        for i in range(shifts):
            ends = order[i * LANES + lane], order[(i + length - 1) * LANES + lane]
            share = as_floats(weights)[ends[0] * LANES + lane] * as_floats(weights)[ends[1] * LANES + lane]
            as_floats(taper)[2 * i * LANES + lane] = share
    if aligned:
        for i in range(longest):
            taper[i] = pair(weights[elements.start + i] * weights[elements.stop - longest + i], 0.0)
    lengths = lanewise[1]
    shifts_of = counts - lengths + 1.0

    first, last = max(row - block.halo, 0), min(row + block.halo + 1, block.rows)
    rank, stride = 2 * (last - first), size + 1
    # Where the aperture is that of the pixel above, all but one row's share of the first column are known already.
    memo, shares, depth = as_ints(at(block.scratch, 7 * slot)), at(block.scratch, 8 * slot), 2 * block.halo + 1
    same = aligned and row > block.start and memo[0] == elements.start and memo[1] == elements.stop
    memo[0], memo[1] = elements.start if aligned else -1, elements.stop
    plain = at(shares, depth * (subarray + _PAD))
    signed = at(plain, size * rank)
    matrix = at(signed, size * rank)
    for i in range(size):
        column[i] = zero()
    for i in range(most, longest + size + 6):
        packed[i] = zero()
    lead[-2], lead[-1], lead[longest], lead[longest + 1] = zero(), zero(), zero(), zero()

    for near in range(first, last):
        x = at(block.samples, near * block.pitch)
        for i in range(most):
            if aligned:
                packed[i] = x[elements.start + i]
            else:
                _pick(x, order, i, at(packed, i))
                packed[i] = where(counts > i, packed[i], 0.0)
        own = at(shares, near % depth * (subarray + _PAD))
        if not same or near == row + block.halo:
            for i in range(longest):
                lead[i] = where(shifts_of > i, packed[i], 0.0)
            for i in range(size + 4):
                own[i] = zero()
            correlate(packed, lead, longest, size, own)
        for i in range(size):
            column[i] += own[i]
        # Stepping down a diagonal takes in the sample past the last sub-aperture, and drops the first's.
        for i in range(1, size):
            place = i * rank + 2 * (near - first)
            if aligned:
                plain[place] = packed[longest + i - 1]
            else:
                _pick(x, tail_order, i - 1, at(plain, place))
                plain[place] = where(lengths > i, plain[place], 0.0)
            signed[place], plain[place + 1], signed[place + 1] = plain[place], packed[i - 1], -packed[i - 1]
        if near == row:
            total = fill(0.0)
            for i in range(longest):
                as_reals(lead)[i] = where(shifts_of > i, real(taper[i]), 0.0)
                total += as_reals(lead)[i]
            _average(packed, as_reals(lead), longest, size, mean)
            for i in range(size):
                matrix[size * stride + i] = pair(1.0, 0.0)
                matrix[(size + 1) * stride + i] = conj(divide(mean[i], total))

    walk_diagonals(matrix, size, stride, column, plain, signed, rank)
    trace = fill(0.0)
    for i in range(size):
        trace += where(lengths > i, real(matrix[i * stride + i]), 0.0)
    loading = greater(trace * block.settings[1] / lengths, TINY)
    return Covariance(matrix, size, stride, lengths, loading, block.scratch)


@routine
def _factor(r: Covariance) -> None:
    """R + loading = L L^H, in place and two columns at a time. The two extra rows v^H become (L^-1 v)^H."""
    for j in range(0, r.size, 2):
        upper, lower = at(r.matrix, j * r.stride), at(r.matrix, (j + 1) * r.stride)
        s00, _, s10, s11 = _dot(upper, lower, upper, lower, j)
        # No true pivot is below the loading, so rounding is not allowed to take one there.
        first = 1.0 / sqrt(greater(real(upper[j] - s00), 0.0) + r.loading)
        link = (lower[j] - s10) * first
        second = 1.0 / sqrt(greater(real(lower[j + 1] - s11) - norm(link), 0.0) + r.loading)
        link = -conj(link)
        for i in range(j + 2, r.size + 2, 2):
            a, b = at(r.matrix, i * r.stride), at(r.matrix, (i + 1) * r.stride)
            s00, s01, s10, s11 = _dot(a, b, upper, lower, j)
            a_first, b_first = (a[j] - s00) * first, (b[j] - s10) * first
            a[j + 1] = fma(a_first, link, a[j + 1] - s01) * second
            b[j + 1] = fma(b_first, link, b[j + 1] - s11) * second
            a[j], b[j] = a_first, b_first


@routine
def solve(r: Covariance) -> tuple[Lanes, Lanes]:
    """The output v^H m, and 1^H R^-1 1. With a = L^-1 1 and b = L^-1 m these are a^H b / a^H a and a^H a."""
    _factor(r)
    ones, mean = at(r.matrix, r.size * r.stride), at(r.matrix, (r.size + 1) * r.stride)
    top, bottom = zero(), fill(0.0)
    for i in range(r.size):
        top += where(r.lengths > i, ones[i] * conj(mean[i]), 0.0)
        bottom += where(r.lengths > i, norm(ones[i]), 0.0)
    return divide(top, bottom), bottom


def minimum_variance(block: Block) -> None:
    for row in range(block.start, block.stop):
        block.out[row], _ = solve(covariance(block, row))
