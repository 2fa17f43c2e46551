"""The plain definitions of minimum variance and its eigenspace variant."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sigvox.beamforming.aperture import Aperture, Subapertures
from sigvox.beamforming.kernels import eigenspace, variance
from sigvox.beamforming.methods import Kernel, Method
from sigvox.core.arrays import Array, linalg, namespace, ratio
from sigvox.core.errors import SigvoxError
from sigvox.core.limits import check_range

LONGEST_DEFAULT = 128
"""The default sub-aperture stops growing here, as its cost is cubic."""


@dataclass(frozen=True)
class MinimumVariance(Method):
    """v^H m, with v = R^-1 1 / (1^H R^-1 1) and m the mean sub-aperture. Synnevag, Austeng and Holm, 2007.

    subarray: M, the sub-apertures' length when every element is active. It shrinks in proportion with the
        active aperture. The default is half of the active elements.
    loading: R, the sub-apertures' mean outer product, gets this times trace(R) / M added to its diagonal.
    axial_window: R is averaged over this many wavelengths above and below, on the pixel's own aperture.

    A taper on the samples would make the echo look like interference, so the window weights the mean instead:
    a sub-aperture counts as the product of the window at its two ends.
    """

    homogeneous = True
    subarray: int | None = None
    loading: float = 0.01
    axial_window: float = 1.0

    def __post_init__(self) -> None:
        if self.subarray is not None:
            check_range("subarray", self.subarray, 1, 1024)
        check_range("loading", self.loading, 1e-5, 1e6)
        check_range("axial_window", self.axial_window, 0, 100)

    def halo(self, rows_per_wavelength: float) -> int:
        return round(self.axial_window * rows_per_wavelength)

    def _longest(self, elements: int) -> int:
        if self.subarray is not None and self.subarray > elements:
            raise SigvoxError(f"a sub-aperture of {self.subarray} is longer than the {elements} elements")
        return int(self.subarray or max(1, min(elements // 2, LONGEST_DEFAULT)))

    def _cut(self, aperture: Aperture) -> Subapertures:
        xp, weights, elements = namespace(aperture.samples), aperture.weights, aperture.samples.shape[-1]
        longest, count = self._longest(elements), (weights > 0).sum(-1)[..., None]
        length = count * longest // elements if self.subarray else xp.clip(count // 2, None, longest)
        length = xp.clip(length, 1, None)
        shifts = xp.arange(min(int((count - length).max()) + 2, elements), device=weights.device)
        order = xp.argsort(-aperture.active, axis=-1, stable=True)
        window = xp.take_along_axis(weights, order, axis=-1)
        far_end = xp.take_along_axis(window, xp.clip(shifts + length - 1, None, elements - 1), axis=-1)
        shares = window[..., : len(shifts)] * far_end * (shifts <= count - length)
        loading = self.loading / xp.astype(length, weights.dtype)
        return Subapertures(order, count, length, longest, ratio(shares, shares.sum(-1)[..., None]), loading)

    def _covariance(self, aperture: Aperture) -> tuple[Array, Array, Array]:
        """The loaded R over its trace, ones and m. Each is padded, from a pixel's own M to the longest."""
        xp, elements, parts = namespace(aperture.samples), aperture.samples.shape[-1], self._cut(aperture)
        shifts, index = (xp.arange(n, device=parts.order.device) for n in (parts.shares.shape[-1], parts.longest))
        ones, in_use = index < parts.length, shifts <= parts.count - parts.length
        hankel = xp.clip(shifts[:, None] + index, None, elements - 1)

        def subapertures(x: Array) -> Array:
            packed = xp.take_along_axis(x, xp.broadcast_to(parts.order, x.shape), axis=-1)
            return packed[..., hankel] * (in_use[..., None] & ones[..., None, :])

        near = map(subapertures, aperture.shifted(aperture.samples))
        matrix: Array = sum(x.mT @ x.conj() for x in near)
        identity = index[:, None] == index
        matrix = ratio(matrix, (matrix.real * identity).sum((-2, -1))[..., None, None])
        matrix = matrix + identity * parts.loading[..., None]
        mean = (subapertures(aperture.samples) * parts.shares[..., None]).sum(-2)
        return xp.astype(matrix, mean.dtype), xp.broadcast_to(xp.astype(ones, mean.dtype), mean.shape), mean

    def _project(self, matrix: Array, vector: Array) -> Array:
        return vector

    def __call__(self, aperture: Aperture) -> Array:
        if aperture.solver and type(self) is MinimumVariance:
            return aperture.solver(aperture.samples, aperture.halo, self._cut(aperture), None)[0]
        matrix, ones, mean = self._covariance(aperture)
        solved = linalg("solve", matrix, ones[..., None])[..., 0]
        return (self._project(matrix, solved).conj() * mean).sum(-1) / (solved * ones).sum(-1).real

    def kernel(self, elements: int, halo: int) -> Kernel:
        longest = self._longest(elements)
        settings = np.array([longest, self.loading, self.subarray is None], np.float32)
        return Kernel(variance.minimum_variance, settings, variance.room(elements, longest, halo))

    def footprint(self, elements: int, halo: int, fused: bool = False) -> int:
        if fused and type(self) is MinimumVariance:
            return super().footprint(elements, halo)
        return 4 * elements * self._longest(elements) + 2 * halo * elements


@dataclass(frozen=True)
class EigenspaceMinimumVariance(MinimumVariance):
    """Minimum variance with v projected onto R's leading eigenvectors. Asl and Mahloojifar, 2010.

    threshold: an eigenvector leads if its eigenvalue is at least this share of the largest.
    """

    threshold: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("threshold", self.threshold, 0, 1)

    def _project(self, matrix: Array, vector: Array) -> Array:
        xp, tracked = namespace(matrix), getattr(matrix, "requires_grad", False)
        values, basis = linalg("eigh", matrix.detach() if tracked else matrix)
        leading = xp.astype(values >= self.threshold * values[..., -1:], values.dtype)
        coordinates = basis.conj().mT @ vector[..., None]
        kept = coordinates * leading[..., None]
        if tracked:
            # eigh has no derivative where eigenvalues repeat, but the projector has: it moves only across the
            # threshold. This term is zero, and carries that derivative.
            crossing, gaps = (abs(part[..., None] - part[..., None, :]) for part in (leading, values))
            kept = kept + (ratio(crossing, gaps) * (basis.conj().mT @ (matrix - matrix.detach()) @ basis)) @ coordinates
        return (basis @ kept)[..., 0]

    def kernel(self, elements: int, halo: int) -> Kernel:
        plain = super().kernel(elements, halo)
        settings = np.append(plain.settings, np.float32(self.threshold))
        return replace(plain, function=eigenspace.eigenspace_minimum_variance, settings=settings)
