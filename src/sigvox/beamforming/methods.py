"""The plain definitions of the methods that turn a pixel's delayed samples into its value.

x holds the samples of the N active elements, w their window, and S = sum(w x).
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from sigvox.beamforming.aperture import Aperture
from sigvox.beamforming.kernels import coherence
from sigvox.core.arrays import Array, namespace, power, ratio
from sigvox.core.errors import SigvoxError
from sigvox.core.limits import check_range


@dataclass(frozen=True)
class Kernel:
    """A method's compiled twin: a function of a `block.Block`, its settings, and its scratch in Complexes."""

    function: Callable[..., None]
    settings: np.ndarray = field(default_factory=lambda: np.zeros(1, np.float32))
    scratch: int = 1


class Method(ABC):
    """Subclass this for a method that needs the window or neighbouring rows. Otherwise a function will do."""

    homogeneous: ClassVar[bool] = False
    """Whether scaling the samples scales the result alike, so that they can be brought to a safe range first."""

    @abstractmethod
    def __call__(self, aperture: Aperture) -> Array:
        """The pixels' values, (..., rows, columns)."""

    def halo(self, rows_per_wavelength: float) -> int:
        """How many rows above and below a pixel it needs."""
        return 0

    def kernel(self, elements: int, halo: int) -> Kernel | None:
        """The compiled twin, if there is one, for this many elements and this halo."""
        return None

    def parameters(self) -> list[Array]:
        """The weights that a learned method has."""
        return []

    def footprint(self, elements: int, halo: int, fused: bool = False) -> int:
        """About how many complex numbers the plain definition holds for each pixel; if `fused`, given a solver."""
        return 8 * elements


@dataclass(frozen=True)
class DelayAndSum(Method):
    """S."""

    homogeneous = True

    def __call__(self, aperture: Aperture) -> Array:
        return aperture.windowed.sum(-1)


@dataclass(frozen=True)
class CoherenceFactor(Method):
    """S |S|^2 / (sum(w) sum(w |x|^2)), which with no taper is S |S|^2 / (N sum |x|^2). Mallart and Fink, 1994."""

    homogeneous = True

    def __call__(self, aperture: Aperture) -> Array:
        total, weights = aperture.windowed.sum(-1), aperture.weights
        return total * ratio(power(total), weights.sum(-1) * (weights * power(aperture.samples)).sum(-1))

    def kernel(self, elements: int, halo: int) -> Kernel:
        return Kernel(coherence.coherence_factor)


@dataclass(frozen=True)
class GeneralizedCoherenceFactor(Method):
    """S times the share of the N-point DFT energy of w x that lies in bins |k| <= `bins`. Li and Li, 2003."""

    homogeneous = True
    bins: int = 4

    def __post_init__(self) -> None:
        check_range("bins", self.bins, 0, 1024)

    def __call__(self, aperture: Aperture) -> Array:
        x, active = aperture.windowed, aperture.active
        xp, count = namespace(x), active.sum(-1)
        angles = 2 * math.pi * ratio(xp.cumulative_sum(active, axis=-1), count[..., None])
        bins = range(-self.bins, self.bins + 1)
        low = sum(power((x * xp.exp(-1j * k * angles)).sum(-1)) for k in bins)
        share = ratio(low, count * power(x).sum(-1))
        return x.sum(-1) * xp.where(count > len(bins), share, xp.ones_like(share))

    def kernel(self, elements: int, halo: int) -> Kernel:
        return Kernel(coherence.generalized_coherence_factor, np.array([self.bins], np.float32), elements)


@dataclass(frozen=True)
class DelayMultiplyAndSum(Method):
    """The sum of y_i y_j over pairs, ((sum y)^2 - sum y^2) / 2, with y = w x / sqrt|w x|. Matrone et al., 2015."""

    homogeneous = True

    def __call__(self, aperture: Aperture) -> Array:
        x = aperture.windowed
        squares = power(x)
        roots = x / (squares + (squares == 0)) ** 0.25
        return (roots.sum(-1) ** 2 - (roots**2).sum(-1)) / 2

    def kernel(self, elements: int, halo: int) -> Kernel:
        return Kernel(coherence.multiply_and_sum)


@dataclass(frozen=True)
class Custom(Method):
    """A user's function from windowed samples (..., elements), zero where not active, to values (...)."""

    function: Callable[[Array], Array]

    def __call__(self, aperture: Aperture) -> Array:
        x = aperture.windowed
        values = self.function(x)
        if tuple(np.shape(values)) != tuple(x.shape[:-1]):
            raise SigvoxError(
                f"the method turned samples of shape {tuple(x.shape)} into {tuple(np.shape(values))}: it must "
                "reduce the last axis, which holds the elements, and keep the others"
            )
        return values
