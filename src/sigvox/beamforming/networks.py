"""The two ABLE architectures, as plain definitions whose weights are NumPy arrays or tensors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, TypeAlias

import numpy as np

from sigvox.beamforming.aperture import Aperture, Subapertures
from sigvox.beamforming.kernels import compact, dense
from sigvox.beamforming.kernels.compact import CANDIDATES, CELLS, FEATURES, FLOOR, MOST_GAIN, SIDE_BEAMS, STEERING
from sigvox.beamforming.methods import Kernel
from sigvox.core.arrays import Array, like, linalg, namespace, power, ratio, to_numpy
from sigvox.core.errors import SigvoxError
from sigvox.core.limits import check_range

Layers: TypeAlias = Sequence[tuple[Array, Array]]
"""Each layer's (inputs, outputs) matrix and its bias."""


def _affine(values: Array, layer: tuple[Array, Array]) -> Array:
    return values @ like(layer[0], values) + like(layer[1], values)


def _relu(values: Array) -> Array:
    return namespace(values).clip(values, 0.0, None)


def _packed(header: Sequence[float], layers: Layers) -> tuple[np.ndarray, int]:
    """A kernel's settings, and the length of its buffers."""
    pitch = max(max(matrix.shape) for matrix, _ in layers) + dense.GROUP
    table = dense.pack([(to_numpy(matrix), to_numpy(bias)) for matrix, bias in layers])
    return np.concatenate([header, (len(layers), pitch), table], dtype=np.float32), pitch


@dataclass(frozen=True)
class Published:
    """The network of Luijten et al., 2020, as zea's example has it: 100,928 parameters at 128 elements.

    [I, Q] passes through four dense layers. After each of the first three the mean is subtracted, relu(h) and
    relu(-h) are joined, and the result is divided by its RMS. The output weights each I and each Q sample.
    """

    name: ClassVar[str] = "published"
    homogeneous: ClassVar[bool] = False
    elements: int
    latent: int = 32

    def __post_init__(self) -> None:
        check_range("the network's number of elements", self.elements, 1, 2048)
        check_range("the network's latent width", self.latent, 1, 4096)

    @property
    def shapes(self) -> list[tuple[int, int]]:
        wide, latent = 2 * self.elements, self.latent
        return [(wide, wide), (2 * wide, latent), (2 * latent, latent), (2 * latent, wide)]

    def halo(self, rows_per_wavelength: float) -> int:
        return 0

    def _check(self, elements: int) -> None:
        if elements != self.elements:
            raise SigvoxError(
                f"this preset was trained for {self.elements} elements, and the scan has {elements}: train one for "
                "this probe, or use the shipped preset, which serves any"
            )

    def prepare(self, aperture: Aperture) -> tuple[Array, ...]:
        """The part with no weights in it."""
        x = aperture.windowed
        self._check(x.shape[-1])
        return (namespace(x).concat([x.real, x.imag], axis=-1),)

    def apply(self, layers: Layers, samples: Array) -> Array:
        xp, values = namespace(samples), _affine(samples, layers[0])
        for layer in layers[1:]:
            values = values - xp.mean(values, axis=-1, keepdims=True)
            values = values / xp.sqrt(xp.mean(values**2, axis=-1, keepdims=True) / 2 + dense.RMS_FLOOR)
            values = _affine(xp.concat([_relu(values), _relu(-values)], axis=-1), layer)
        weighted = samples * values
        return weighted[..., : self.elements].sum(-1) + 1j * weighted[..., self.elements :].sum(-1)

    def kernel(self, layers: Layers, elements: int, halo: int) -> Kernel:
        self._check(elements)
        settings, pitch = _packed((), layers)
        return Kernel(dense.published, settings, 3 * pitch)


@dataclass(frozen=True)
class Compact:
    """The default network. It ignores the signal's scale and phase, and serves any aperture.

    1. The pixel's active elements, however many, are averaged into 32 equal cells.
    2. Eleven candidate outputs are formed from the cells: minimum variance, which at this size costs a twentieth
       of the full one; nine beams of a triangular window; and the windowed mean.
    3. A perceptron sees the candidates' powers and coherences, relative to the elements' power and mostly
       averaged over `axial_window` wavelengths above and below. It gives each candidate a complex weight, and
       the sum a gain. With a last layer of zeros, the output is the first candidate.

    subarray is in cells, and even. loading is as `MinimumVariance` has it.
    """

    name: ClassVar[str] = "compact"
    homogeneous: ClassVar[bool] = True
    hidden: tuple[int, ...] = (48, 48)
    subarray: int = CELLS // 2
    loading: float = 0.01
    axial_window: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "hidden", tuple(int(check_range("a layer's width", n, 1, 4096)) for n in self.hidden))
        if self.subarray not in range(2, CELLS + 1, 2):
            raise SigvoxError(f"the network's sub-aperture must be an even number of cells, up to {CELLS}")
        check_range("loading", self.loading, 1e-5, 1e6)
        check_range("axial_window", self.axial_window, 0, 100)

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return list(pairwise((FEATURES, *self.hidden, 2 * CANDIDATES + 1)))

    def halo(self, rows_per_wavelength: float) -> int:
        return round(self.axial_window * rows_per_wavelength)

    def prepare(self, aperture: Aperture) -> tuple[Array, ...]:
        """The part with no weights in it: features (..., 32) and candidates (..., 11)."""
        xp = namespace(aperture.samples)

        def nearby(values: Array) -> Array:
            return sum(aperture.shifted(values))

        cells, window, own_power, count = _shrink(aperture)
        total = nearby(own_power)
        unit, present = ratio(xp.ones_like(total), total), nearby(xp.ones_like(count))
        adapted, sharpness = self._adapt(aperture, cells, window, unit, count)
        beams = cells @ (like(STEERING.real, cells) + 1j * like(STEERING.imag, cells))
        plain = ratio((cells * window).sum(-1), window.sum(-1))[..., None]

        def coherence(cross: Array, first: Array, second: Array) -> Array:
            return cross / xp.sqrt((first + FLOOR) * (second + FLOOR))

        centre = slice(SIDE_BEAMS, SIDE_BEAMS + 1)
        energies = nearby(power(beams)) * unit
        sides = coherence(nearby(beams * beams[..., centre].conj()) * unit, energies, energies[..., centre])
        shares = [value * unit * present for value in (power(adapted), power(plain), own_power)]
        outputs = coherence(adapted * plain.conj() * unit * present, *shares[:2])
        crosses = xp.concat([sides[..., : centre.start], outputs, sides[..., centre.stop :]], axis=-1)
        size = xp.log(xp.clip(count, 1.0, None) / 64) + xp.zeros_like(total)
        levels = [xp.log(share + FLOOR) / 4 + 1 for share in (energies, *shares, (total > 0) / sharpness)]
        features = xp.concat([levels[0], crosses.real, crosses.imag, *levels[1:4], size, levels[4]], axis=-1)
        return features, xp.concat([adapted, beams, plain], axis=-1)

    def _adapt(self, aperture: Aperture, cells: Array, window: Array, unit: Array, count: Array) -> tuple[Array, Array]:
        """Minimum variance on the cells, and 1^H R^-1 1 with R over the elements' power. Both are (..., 1)."""
        xp, size, shifts = namespace(cells), self.subarray, CELLS - self.subarray + 1
        # A cell averages the noise of its elements, so the loading that stands for that noise shrinks alike.
        loading = self.loading * CELLS / xp.clip(count, 1.0, None)
        shares = window[..., :shifts] * window[..., size - 1 :]
        shares = ratio(shares, shares.sum(-1)[..., None])
        if aperture.solver:
            order, whole, length = (like(values, cells) for values in (np.arange(CELLS), [CELLS], [size]))
            parts = Subapertures(order, whole, length, size, shares, loading)
            value, sharpness = aperture.solver(cells, aperture.halo, parts, unit / shifts)
            return value[..., None], sharpness[..., None]
        hankel = xp.stack([cells[..., shift : shift + size] for shift in range(shifts)], axis=-2)
        own = xp.reshape(hankel.mT @ hankel.conj(), (*cells.shape[:-1], -1))
        matrix = xp.reshape(sum(aperture.shifted(own)) * (unit / shifts), (*cells.shape[:-1], size, size))
        matrix = matrix + like(np.eye(size), cells) * loading[..., None]
        mean = (hankel * shares[..., None]).sum(-2)
        solved = linalg("solve", matrix, xp.ones_like(mean)[..., None])[..., 0]
        sharpness = solved.real.sum(-1)[..., None]
        return (solved.conj() * mean).sum(-1)[..., None] / sharpness, sharpness

    def apply(self, layers: Layers, features: Array, candidates: Array) -> Array:
        xp, values = namespace(features), _affine(features, layers[0])
        for layer in layers[1:]:
            values = _affine(_relu(values), layer)
        weights = values[..., :CANDIDATES] + 1j * values[..., CANDIDATES:-1]
        gain = xp.exp(xp.clip(values[..., -1], -MOST_GAIN, MOST_GAIN))
        return (candidates[..., 0] + (weights * candidates).sum(-1)) * gain

    def kernel(self, layers: Layers, elements: int, halo: int) -> Kernel:
        settings, pitch = _packed((self.subarray, self.loading), layers)
        return Kernel(compact.compact, settings, compact.room(elements, halo, pitch))


def _shrink(aperture: Aperture) -> tuple[Array, Array, Array, Array]:
    """The cells and their window; then the active elements' mean power and their number, both (..., 1).

    The power is weighted with a triangle, as the trace of the full covariance is.
    """
    x, active = aperture.samples, aperture.active
    xp = namespace(x)
    ends = xp.cumulative_sum(active, axis=-1)
    count = ends[..., -1:]
    edges = like(np.linspace(0, 1, CELLS + 1), ends) * count
    covered = xp.clip(edges[..., None] - (ends - active)[..., None, :], 0.0, 1.0) * active[..., None, :]
    overlaps = ratio((covered[..., 1:, :] - covered[..., :-1, :]) * CELLS, count[..., None])
    columns = xp.moveaxis(xp.reshape(x, (-1, *x.shape[-3:])), 0, -1)  # so that all images share one product
    cells = xp.moveaxis(overlaps @ columns.real + 1j * (overlaps @ columns.imag), -1, 0)
    triangle = xp.minimum(ends - 0.5, count - ends + 0.5) * active
    level = ratio((power(x) * triangle).sum(-1), triangle.sum(-1))[..., None]
    return xp.reshape(cells, (*x.shape[:-1], CELLS)), (overlaps @ aperture.weights[..., None])[..., 0], level, count
