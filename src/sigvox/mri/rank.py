"""Choosing a slice's rank."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import cache
from typing import TypeAlias

import numpy as np

from sigvox.mri.solver import Completion

Map: TypeAlias = Callable[..., Iterable[float]]

STEP = 1.13
"""The ratio between neighbouring candidates."""

_TRUST = 0.16
"""How far the log of the held-out error must fall, for each step away from the estimate."""

_PLAUSIBLE = (0.55, 1.0)
"""The range in which `auto` starts, as shares of the spectrum's knee."""


def bounds(completion: Completion) -> tuple[int, int]:
    """The ranks worth trying: an object that fills the field of view needs about three times the window."""
    points, columns = completion.hankel.points, completion.columns
    high = min(round(4.5 * points * (1.4 if completion.hankel.mirrored else 1)), columns - max(2, columns // 6))
    return min(max(2, points // 3), high), high


def candidates(completion: Completion, step: float = STEP) -> list[int]:
    low, high = bounds(completion)
    return sorted({round(rank) for rank in np.geomspace(low, high, 1 + math.ceil(math.log(high / low, step)))})


def vertex(ranks: list[int], errors: list[float]) -> int:
    """The lowest point of the parabola, in log rank, through the least error and its neighbours."""
    best = int(np.argmin(errors))
    if best in (0, len(ranks) - 1):
        return ranks[best]
    curve, slope, _ = np.polyfit(np.log(ranks[best - 1 : best + 2]), errors[best - 1 : best + 2], 2)
    return round(math.exp(-slope / (2 * curve))) if curve > 0 else ranks[best]


def descend(
    error: Callable[[int], float], ranks: list[int], start: float, each: Map = map
) -> tuple[list[int], list[float]]:
    """Walk downhill from the candidate nearest to `start`. Returns the lowest and its neighbours, with their errors."""
    error, here = cache(error), int(np.abs(np.subtract(ranks, start)).argmin())
    while True:
        near = ranks[max(here - 1, 0) : here + 2]
        errors = list(each(error, near))
        if not min(errors) < error(ranks[here]):
            return near, errors
        here = ranks.index(near[int(np.argmin(errors))])


def choose(rule: str, completion: Completion, estimate: Callable[[], float], each: Map = map) -> int:
    """By "ard", "search" or "auto": see `methods.Sake`. `each` maps a function over the candidates."""
    ranks, _ = candidates(completion), completion.spectrum  # the pilot is made before any threads share it
    if rule == "search" and completion.held.any():
        return ranks[int(np.argmin(list(each(completion.held_out_error, ranks))))]
    guess = float(np.clip(estimate(), ranks[0], ranks[-1]))
    if rule == "ard":
        return round(guess)

    # An estimate that the spectrum makes absurd is not even a place to start.
    start = int(np.clip(round(np.clip(guess, *np.multiply(_PLAUSIBLE, completion.knee))), ranks[0], ranks[-1]))
    completion.held_out_error(start)

    def cost(rank: int) -> float:
        # Held-out error is noisy where it is flat, so the estimate stands unless the samples clearly disagree.
        return math.log(completion.held_out_error(rank, start) + 1e-30) + _TRUST * abs(math.log(rank / start, STEP))

    ladder = sorted({int(np.clip(round(start * STEP**k), ranks[0], ranks[-1])) for k in range(-20, 21)})
    near, costs = descend(cost, ladder, start, each)
    return near[int(np.argmin(costs))]
