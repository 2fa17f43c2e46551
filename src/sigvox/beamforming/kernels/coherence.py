"""Kernels for the methods that are one pass over the aperture."""

from sigvox.beamforming.kernels.block import Block, row_of
from sigvox.beamforming.kernels.maths import TINY, Lanes, divide, turn, zero
from sigvox.core.jit import inline
from sigvox.core.lanes import fill, fma, greater, imag, lesser, norm, real, sqrt, where


def coherence_factor(block: Block) -> None:
    for row in range(block.start, block.stop):
        x, w, elements = row_of(block, row)
        total, energy, count = zero(), fill(0.0), fill(0.0)
        for e in elements:
            total = fma(x[e], w[e], total)
            energy = fma(norm(x[e]), w[e], energy)
            count += w[e]
        block.out[row] = total * divide(norm(total), count * energy)


def multiply_and_sum(block: Block) -> None:
    for row in range(block.start, block.stop):
        x, w, elements = row_of(block, row)
        total, squares = zero(), zero()
        for e in elements:
            value = x[e] * w[e]
            root = value * (1.0 / sqrt(sqrt(greater(norm(value), TINY))))
            total += root
            squares = fma(root, root, squares)
        block.out[row] = (total * total - squares) * 0.5


@inline
def _resonate(level: Lanes, change: Lanes, tuning: Lanes, value: Lanes, active: Lanes) -> tuple[Lanes, Lanes]:
    """One step of Goertzel's recurrence, in Reinsch's form, which is accurate at low frequencies."""
    change = fma(level, tuning * active, change + value)
    return fma(change, active, level), change


@inline
def _energy(level: Lanes, change: Lanes, tuning: Lanes) -> Lanes:
    """|X(k)|^2 + |X(-k)|^2 from the recurrence's last state."""
    before = level - change
    return 2.0 * (norm(change) - tuning * fma(real(level), real(before), imag(level) * imag(before)))


def generalized_coherence_factor(block: Block) -> None:
    bins = int(block.settings[0])
    for row in range(block.start, block.stop):
        x, w, elements = row_of(block, row)
        total, energy, count = zero(), fill(0.0), fill(0.0)
        for e in elements:
            value, active = x[e] * w[e], where(w[e] > 0.0, 1.0, 0.0)
            block.scratch[e] = value
            total += value
            energy += norm(value)
            count += active
        low, half_step = norm(total), divide(0.5, count)
        for k in range(1, bins + 1, 2):  # two bins at a time hide the recurrence's latency
            first, second = imag(turn(half_step * k)), imag(turn(half_step * (k + 1)))
            first, second = first * first * -4.0, second * second * -4.0
            level, change, next_level, next_change = zero(), zero(), zero(), zero()
            for e in elements:
                value, active = block.scratch[e], where(w[e] > 0.0, 1.0, 0.0)
                level, change = _resonate(level, change, first, value, active)
                next_level, next_change = _resonate(next_level, next_change, second, value, active)
            low += _energy(level, change, first)
            if k < bins:
                low += _energy(next_level, next_change, second)
        block.out[row] = total * where(count > 2 * bins + 1, lesser(divide(low, count * energy), 1.0), 1.0)
