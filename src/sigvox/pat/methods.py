"""The exact reconstruction methods. Each takes a `Problem` to (images, z, x)."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sigvox.core.arrays import Array, like, namespace, ratio
from sigvox.core.limits import check_range
from sigvox.pat.problem import Problem, conjugate_gradients, dot, operator_norm

_MOST_ITERATIONS = 100_000
_TIKHONOV_SHARES = {"2d": 1.0, "3d": 0.2}
"""Of Wiener's weight for a white image. 3-D waves carry coarse structure so weakly that the whole would erase it."""

_TV_NOISES = 0.7
"""Total variation's weight over the noise in A'y: the best on procedural scenes with random scanners."""


class Method(ABC):
    name: ClassVar[str]

    @abstractmethod
    def __call__(self, problem: Problem) -> Array: ...


@dataclass(frozen=True)
class Backprojection(Method):
    """The universal back-projection, after undoing the sensors' response. Exact for a dense ring or a long line."""

    name: ClassVar[str] = "backprojection"

    def __call__(self, problem: Problem) -> Array:
        from sigvox.pat.waves.inverses import backproject

        return backproject(problem.model, problem.recorded)


@dataclass(frozen=True)
class TimeReversal(Method):
    """The sensors re-emit their traces backward. One gain then scales the image to fit the traces best."""

    name: ClassVar[str] = "time-reversal"

    def __call__(self, problem: Problem) -> Array:
        from sigvox.pat.waves.inverses import clearance, reverse

        images = reverse(problem.model, problem.recorded)
        # The field that a sensor leaves on itself is loud, and says nothing of the sources.
        again = problem.model(images * like(clearance(problem.model.geometry), images))
        return images * ratio(dot(again, problem.traces), dot(again, again))


@dataclass(frozen=True)
class _Regularised(Method):
    weight: float | None = None
    iterations: int = 100

    def __post_init__(self) -> None:
        if self.weight is not None:
            check_range("weight", self.weight, 0, 1e3)
        check_range("iterations", self.iterations, 1, _MOST_ITERATIONS)


@dataclass(frozen=True)
class Tikhonov(_Regularised):
    """The minimum of |A x - y|^2 + lambda |x|^2, by at most `iterations` steps of conjugate gradients.

    weight: lambda / |A'A|. If absent, lambda follows from the ratio of the data's noise to its signal.
    """

    name: ClassVar[str] = "tikhonov"

    def __call__(self, problem: Problem) -> Array:
        model = problem.model
        if self.weight is None:
            weight = _TIKHONOV_SHARES[model.geometry.propagation] * problem.penalty(0)[:, :1, :1]
        else:
            weight = self.weight and self.weight * operator_norm(model)
        return conjugate_gradients(
            lambda x: model.normal(x) + weight * x, problem.back, self.iterations, tolerance=1e-3
        )


@dataclass(frozen=True)
class TotalVariation(_Regularised):
    """The minimum over x >= 0 of |A x - y|^2 / 2 + alpha sum |grad x|, by FISTA (Beck and Teboulle, 2009).

    weight: alpha / max |A'y|. If absent, alpha follows from the data's noise.
    """

    name: ClassVar[str] = "tv"

    def __call__(self, problem: Problem) -> Array:
        xp, model, back = namespace(problem.back), problem.model, problem.back
        peak = xp.max(xp.abs(back), axis=(1, 2), keepdims=True)
        step = 1 / (1.05 * operator_norm(model))
        shrink = step * (_TV_NOISES * problem.back_noise if self.weight is None else self.weight * peak)
        # Gradient steps hardly move the coarse parts that 3-D waves carry so weakly, so they start from Wiener's.
        images = ahead = xp.clip(problem.step(None, problem.penalty(), 8), 0, None)
        slope = slope_ahead = model.normal(images) - back
        down = across = 0 * images
        pace, cost, moving = xp.ones_like(peak), np.inf, peak > 0
        for _ in range(self.iterations):
            target = ahead - step * slope_ahead
            for _ in range(2):  # the proximal step's dual, which carries on from the last iteration
                trial = xp.clip(target + _divergence(down, across), 0, None)
                down, across = down + _difference(trial, 1) / 4.2, across + _difference(trial, 2) / 4.2
                within = ratio(shrink, xp.sqrt(xp.maximum(down**2 + across**2, shrink**2)))
                down, across = down * within, across * within
            change = (xp.clip(target + _divergence(down, across), 0, None) - images) * moving
            images, turn = images + change, model.normal(change)
            slope = slope + turn
            # Momentum feeds on the error of so short a proximal step, so it starts again whenever the cost rises.
            edges = xp.sqrt(_difference(images, 1) ** 2 + _difference(images, 2) ** 2)
            before, cost = cost, step * dot(images, slope - back) / 2 + dot(edges, shrink)
            pace = xp.where(cost > before + 1e-5 * xp.abs(cost), xp.ones_like(pace), pace)
            momentum, pace = pace - 1, (1 + xp.sqrt(1 + 4 * pace**2)) / 2
            ahead, slope_ahead = images + momentum / pace * change, slope + momentum / pace * turn
            moving = dot(change, change) > 1e-8 * dot(images, images)
            if not moving.any():
                break
        return images


def _difference(images: Array, axis: int) -> Array:
    """From each pixel to the next, and zero at the end."""
    out, early, late = namespace(images).zeros_like(images), *_neighbours(axis)
    out[early] = images[late] - images[early]
    return out


def _divergence(down: Array, across: Array) -> Array:
    """Minus the adjoint of the two differences."""
    out = down + across
    for axis, field in ((1, down), (2, across)):
        early, late = _neighbours(axis)
        out[late] -= field[early]
    return out


def _neighbours(axis: int) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    whole = (slice(None),) * axis
    return (*whole, slice(-1)), (*whole, slice(1, None))
