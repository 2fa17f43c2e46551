"""The unrolled network's rounds, on arrays or on tensors.

Each round takes a few conjugate-gradient steps toward the data from the last estimate, and a U-Net makes the next
estimate from the result. The U-Net is also told how much noise those steps let in, and how much coarse and
fine detail the sensors miss. Nothing in it depends on the grid's size, the sensors' layout or the data's scale.

Stored presets were trained with these steps, and with `problem` and `noise` as they are. A change to any of them needs
a new architecture name.
"""

from collections.abc import Callable, Iterator

import numpy as np

from sigvox.core.arrays import Array, like, namespace
from sigvox.pat.problem import Problem

MEMORY = 3
"""Channels that the U-Net hands on from round to round."""

INPUTS, OUTPUTS = 5 + MEMORY, 1 + MEMORY
_FIRST_STEPS, _STEPS = 6, 3
_COARSE = 0.08


def rounds(problem: Problem, network: Callable[[Array, int], Array], tuning: Array) -> Iterator[Array]:
    """Each round's images, before negative values are cut off.

    network: from (images, INPUTS, z, x) and the round to (images, OUTPUTS, z, x).
    tuning: (rounds, 3). The log of a factor on Wiener's penalty, and the powers of k and of the SNR that multiply it.
    """
    xp, spectrum, wiener = namespace(problem.back), problem.spectrum, problem.penalty()
    k, mean, seen = (like(part, wiener) for part in (spectrum.k, spectrum.mean, spectrum.seen))
    flat, estimate = xp.ones_like(problem.back), None
    unknown = xp.clip(1 - mean / (seen + wiener), 0, None) / wiener  # the variance that Wiener's estimate is left with
    missed = [problem.noise * xp.sqrt(spectrum.average(unknown * band)) * flat for band in (k < _COARSE, k >= _COARSE)]
    memory, faintness = xp.stack([0 * flat] * MEMORY, axis=1), like(spectrum.faintness, wiener)
    for turn, (factor, tilt, trust) in enumerate(tuning):
        penalty = wiener * xp.exp(factor + tilt * xp.log(k / 0.2) + trust * xp.log(problem.snr / 100))
        change = problem.step(estimate, penalty, _STEPS if turn else _FIRST_STEPS)
        images = change if estimate is None else estimate + change
        let_in = xp.sqrt(spectrum.average(mean / (seen + penalty) ** 2)) * problem.noise
        shown = xp.stack([images, change * (3 if turn else 1), 3 * let_in * faintness, *missed], axis=1)
        answer = network(xp.concat([shown, memory], axis=1), turn)
        images, memory = images + answer[:, 0], answer[:, 1:]
        estimate = xp.clip(images, 0, None)
        yield images


def first_tuning(count: int) -> np.ndarray:
    """Later rounds start from a better estimate, so they hold on to it harder."""
    return np.stack([np.linspace(0.3, 2.8, count), np.linspace(0.5, -0.7, count), np.full(count, 0.5)], 1).astype(
        np.float32
    )
