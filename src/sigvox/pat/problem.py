"""The least-squares problem that the model-based and learned methods share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from sigvox.core.arrays import Array, like, namespace, ratio, to_numpy
from sigvox.core.parallel import lazy
from sigvox.pat.noise import noise_level
from sigvox.pat.waves.geometry import KNOTS, smooth_map
from sigvox.pat.waves.model import WaveModel
from sigvox.pat.waves.spectra import band_passed, filtered

_SLOPE, _KNEE = 2.5, 0.02
"""An image's power is expected to fall as k to this power, beyond this many cycles a pixel."""


def dot(left: Array, right: Array) -> Array:
    """Each image's own, as (images, 1, 1)."""
    return namespace(left).sum(left * right, axis=(-2, -1), keepdims=True)


@dataclass(eq=False)
class Spectrum:
    """A'A seen as a filter on an image's half spectrum, between two scalings of its pixels.

    k: in cycles a pixel. count: the share of the whole spectrum's points that each one stands for.
    mean: the eigenvalue, averaged over directions. seen: the eigenvalue in the directions that a sensor sees.
    ceiling: the greatest `seen` up to each k. To boost fine waves more would boost the grid's edges, which are heard.
    faintness: (z, x), how weakly each pixel is heard, in amplitude and about one.
    """

    k: np.ndarray
    count: np.ndarray
    mean: np.ndarray
    seen: np.ndarray
    ceiling: np.ndarray
    faintness: np.ndarray
    norm: float | None = None

    @classmethod
    def of(cls, model: WaveModel) -> Spectrum:
        """The shape is that of far sensors, and one random image gives the scale. Engines keep theirs."""
        if model.engine in _SPECTRA:
            return _SPECTRA[model.engine]
        geometry, (rows, columns), side = model.geometry, model.grid.shape, model.grid.size**0.5
        down, across = (geometry.pitch_m / spacing for spacing in model.grid.spacing)
        k = np.hypot(np.hypot(np.fft.fftfreq(rows)[:, None] * down, np.fft.rfftfreq(columns) * across), 0.5 / side)
        count = np.where(2 * np.arange(k.shape[1]) % columns, 2.0, 1.0) * np.ones_like(k) / model.grid.size
        mean = geometry.sensitivity(2 * k * geometry.top_hz) * np.clip((0.525 - k) / 0.05, 0, 1)
        mean *= k if geometry.propagation == "3d" else 1
        mean += np.vdot(count, mean) / side / 2  # the grid's edges are heard at every frequency
        probe = _probe(model)
        mean *= np.vdot(probe, to_numpy(model.normal(probe))) / probe.size / np.vdot(count, mean)
        seen = mean * np.hypot(1, np.pi * k * side / len(geometry.sensors_m))
        order, ceiling = np.argsort(k, axis=None), np.empty_like(seen)
        ceiling.flat[order] = np.maximum.accumulate(seen.flat[order]) + 0.003 * seen.max()

        def loudness(offsets: np.ndarray) -> np.ndarray:
            squares = abs(offsets) ** 2 + (geometry.heights_m / geometry.pitch_m) ** 2 + max(side / KNOTS, 4) ** 2
            return np.sum(squares ** (-1 if geometry.propagation == "3d" else -0.5), -1)

        heard = smooth_map(model.grid, geometry.plane_m, loudness)
        return _SPECTRA.setdefault(model.engine, cls(k, count, mean, seen, ceiling, np.sqrt(heard.mean() / heard)))

    def average(self, values: Array) -> Array:
        return dot(values, like(self.count, values))


_SPECTRA: WeakKeyDictionary[Any, Spectrum] = WeakKeyDictionary()


def _probe(model: WaveModel) -> np.ndarray:
    return np.random.default_rng(0).choice(np.array([-1, 1], np.float32), model.grid.shape)


def operator_norm(model: WaveModel) -> float:
    """The largest eigenvalue of A'A, from twelve steps of Lanczos's method."""
    spectrum = Spectrum.of(model)
    if spectrum.norm is None:
        vector, before, diagonal, beside = _probe(model) / model.grid.size**0.5, 0, [], [0.0]
        for _ in range(12):
            product = to_numpy(model.normal(vector))
            diagonal.append(np.vdot(vector, product))
            product = product - diagonal[-1] * vector - beside[-1] * before
            beside.append(float(np.linalg.norm(product)))
            vector, before = product / (beside[-1] or 1), vector
        spectrum.norm = float(np.linalg.eigvalsh(np.diag(diagonal) + np.diag(beside[1:-1], -1))[-1])
    return spectrum.norm


@dataclass(frozen=True, eq=False)
class Problem:
    """Traces y = A x + noise, as (images, sensors, time). What has one value an image is (images, 1, 1)."""

    model: WaveModel
    recorded: Array

    @lazy
    def traces(self) -> Array:
        return band_passed(self.recorded, self.model.geometry.band_hz, self.model.geometry.step_s)

    @lazy
    def back(self) -> Array:
        """A'y."""
        return self.model.adjoint(self.traces)

    @lazy
    def noise(self) -> Array:
        return like(noise_level(self.model.geometry, to_numpy(self.recorded))[:, None, None], self.back)

    @lazy
    def spectrum(self) -> Spectrum:
        return Spectrum.of(self.model)

    @lazy
    def back_noise(self) -> Array:
        """The noise's sigma in A'y."""
        return self.noise * float(self.spectrum.average(self.spectrum.mean).item()) ** 0.5

    @lazy
    def snr(self) -> Array:
        """The power of the signal in A'y over that of the noise. Like the noise, it carries no gradient."""
        power = like(np.mean(to_numpy(self.back) ** 2, (1, 2), keepdims=True), self.back)
        return namespace(power).clip(ratio(power, self.back_noise**2) - 1, 0.05, 1e6)

    def penalty(self, slope: float = _SLOPE) -> Array:
        """Wiener's weight, noise power over image power, for images whose power falls as k^-slope."""
        spectrum = self.spectrum
        shape = np.hypot(spectrum.k, _KNEE) ** slope
        heard = spectrum.average(spectrum.mean * spectrum.seen / shape) / spectrum.average(spectrum.mean)
        return like(shape * heard, self.back) / self.snr

    def step(self, centre: Array | None, penalty: Array, iterations: int) -> Array:
        """The change d that minimises |A (centre + d) - y|^2 + d' penalty d, for a penalty on d's spectrum."""
        inverse, scale = 1 / (like(self.spectrum.ceiling, penalty) + penalty), like(self.spectrum.faintness, penalty)
        return conjugate_gradients(
            lambda images: self.model.normal(images) + filtered(images, penalty),
            self.back if centre is None else self.back - self.model.normal(centre),
            iterations,
            precondition=lambda images: scale * filtered(scale * images, inverse),
        )


def conjugate_gradients(
    operator: Callable[[Array], Array],
    right: Array,
    iterations: int,
    *,
    precondition: Callable[[Array], Array] = lambda images: images,
    tolerance: float = 0.0,
) -> Array:
    """Solve operator(x) = right for each image. Each stops on its own, once its residual has shrunk by `tolerance`."""
    solution, residual, direction = 0 * right, right, precondition(right)
    size = dot(residual, direction)
    enough = tolerance**2 * size
    for turn in range(iterations):
        product = operator(direction)
        length = ratio(size, dot(direction, product)) * (size > enough)
        solution = solution + length * direction
        if turn + 1 == iterations:
            break
        residual = residual - length * product
        steepest = precondition(residual)
        size, before = dot(residual, steepest), size
        if not (size > enough).any():
            break
        direction = steepest + ratio(size, before) * direction
    return solution
