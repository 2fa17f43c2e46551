"""The eigenspace minimum variance kernel.

The output needs only R's eigenvalues and two vectors' coordinates in its eigenbasis. So the reflections and
rotations that diagonalise R are applied to those two vectors, and no eigenvector is formed.
"""

from sigvox.beamforming.kernels.block import Block
from sigvox.beamforming.kernels.maths import TINY, Pointer, divide, zero
from sigvox.beamforming.kernels.variance import Covariance, covariance
from sigvox.core.jit import routine
from sigvox.core.lanes import as_reals, at, conj, every, fill, fma, greater, norm, pair, real, sqrt, where

_MOST_SWEEPS = 30
_CONVERGED = 1e-14  # the square of an off-diagonal entry, with R's trace at one


@routine
def _tridiagonalise(r: Covariance, a: Pointer, b: Pointer, diagonal: Pointer, beside: Pointer) -> None:
    """Householder's reduction to a real tridiagonal matrix, from the last row up."""
    v, q = at(r.spare, r.size), at(r.spare, 2 * r.size)
    phase = pair(1.0, 0.0)
    for i in range(r.size - 1, 0, -1):
        row, square = at(r.matrix, i * r.stride), fill(0.0)
        for j in range(i):
            v[j], q[j] = conj(row[j]), zero()
            square += norm(row[j])
        length, pivot = sqrt(square), sqrt(norm(v[i - 1]))
        heading = where(pivot > 1e-15, v[i - 1] / pivot, pair(1.0, 0.0))
        v[i - 1] = fma(heading, length, v[i - 1])
        beta = divide(1.0, length * (length + pivot))
        diagonal[i], beside[i - 1] = real(row[i]), length

        for j in range(i):
            line, own, total = at(r.matrix, j * r.stride), v[j], zero()
            for k in range(j):
                entry = line[k]
                total += entry * v[k]
                q[k] = fma(conj(entry), own, q[k])
            q[j] += fma(own, real(line[j]), total)
        overlap, along_a, along_b = fill(0.0), zero(), zero()
        for j in range(i):
            q[j] *= beta
            overlap += real(q[j] * conj(v[j]))
            along_a, along_b = fma(a[j], conj(v[j]), along_a), fma(b[j], conj(v[j]), along_b)
        for j in range(i):
            q[j] = fma(v[j], overlap * beta * -0.5, q[j])
            a[j], b[j] = fma(v[j], along_a * -beta, a[j]), fma(v[j], along_b * -beta, b[j])
            line, own_v, own_q = at(r.matrix, j * r.stride), -v[j], -q[j]
            for k in range(j + 1):
                line[k] = fma(own_v, conj(q[k]), fma(own_q, conj(v[k]), line[k]))

        phase = -(phase * heading)  # turning each basis vector makes the off-diagonal real
        a[i - 1], b[i - 1] = a[i - 1] * conj(phase), b[i - 1] * conj(phase)
    diagonal[0] = real(r.matrix[0])


@routine
def _diagonalise(size: int, a: Pointer, b: Pointer, diagonal: Pointer, beside: Pointer) -> None:
    """QR with Wilkinson's shift. The shift is explicit, as lanes split at different places."""
    for last in range(size - 1, 0, -1):
        for _ in range(_MOST_SWEEPS):
            square = beside[last - 1] * beside[last - 1]
            if every(square < _CONVERGED):
                break
            gap = (diagonal[last - 1] - diagonal[last]) * 0.5
            root = sqrt(fma(gap, gap, square + TINY))
            shift = diagonal[last] - square / where(gap < 0.0, gap - root, gap + root)
            pivot, cosine, sine = diagonal[0] - shift, fill(1.0), fill(0.0)
            for i in range(last):
                off, below = beside[i], diagonal[i + 1] - shift
                turned_off, turned_pivot = cosine * off, cosine * pivot
                square = fma(pivot, pivot, off * off)
                radius = sqrt(square)
                if i:
                    beside[i - 1] = sine * radius
                cosine, sine = (where(square > TINY, pivot / radius, 1.0), where(square > TINY, off / radius, 0.0))
                pivot = fma(cosine, below, -(sine * turned_off))
                diagonal[i] = fma(sine, fma(cosine, turned_off, sine * below), turned_pivot) + shift
                a[i], a[i + 1] = fma(a[i + 1], sine, a[i] * cosine), fma(a[i], -sine, a[i + 1] * cosine)
                b[i], b[i + 1] = fma(b[i + 1], sine, b[i] * cosine), fma(b[i], -sine, b[i + 1] * cosine)
            beside[last - 1], diagonal[last] = sine * pivot, fma(cosine, pivot, shift)


def eigenspace_minimum_variance(block: Block) -> None:
    for row in range(block.start, block.stop):
        r = covariance(block, row)
        a, b = at(r.matrix, r.size * r.stride), at(r.matrix, (r.size + 1) * r.stride)
        loading = block.settings[1] / r.lengths
        for i in range(r.size):
            keep = r.lengths > i
            a[i], b[i] = where(keep, a[i], 0.0), where(keep, conj(b[i]), 0.0)
            to_unit_trace = where(keep, loading / r.loading, 0.0)
            for j in range(i * r.stride, i * r.stride + i + 1):
                r.matrix[j] *= to_unit_trace
        values = as_reals(r.spare)
        _tridiagonalise(r, a, b, values, at(values, r.size))
        _diagonalise(r.size, a, b, values, at(values, r.size))

        largest, top, bottom = fill(0.0), zero(), fill(0.0)
        for i in range(r.size):
            values[i] = greater(values[i], 0.0) + loading
            largest = greater(values[i], largest)
        for i in range(r.size):
            top += where(values[i] >= largest * block.settings[3], conj(a[i]) * b[i] / values[i], 0.0)
            bottom += norm(a[i]) / values[i]
        block.out[row] = divide(top, bottom)
