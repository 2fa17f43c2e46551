"""The plain definition of receive delays, aperture weights and delayed samples."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sigvox.core.arrays import Array, like, namespace, ratio

WINDOWS = {"rectangular": (1.0, 1.0), "tukey": (0.25, 0.0), "hann": (1.0, 0.0), "hamming": (1.0, 0.08)}
"""For each window: the share of the aperture that its cosine takes, and its height at the edge."""

EDGE = 1.0001
"""An element exactly on the aperture's edge is inside it, whichever way the arithmetic rounds."""

LEAST_WEIGHT = 1e-4
"""Keeps an element on the edge active, under a window that falls to zero."""


@dataclass(frozen=True)
class Medium:
    """What sound crosses: a lens on the elements, then a uniform body."""

    sound_speed_m_s: float | Array
    lens_thickness_m: float = 0.0
    lens_speed_m_s: float = math.inf

    def lens_delay_s(self, cosine: Array) -> Array:
        """What the lens adds to a ray with this cosine to its normal. Snell's law, to first order in thickness."""
        if not self.lens_thickness_m:
            return 0.0
        xp, slowness = namespace(cosine), 1 / self.sound_speed_m_s
        squared = self.lens_speed_m_s**-2 - (1 - cosine**2) * slowness**2
        return self.lens_thickness_m * (xp.sqrt(xp.clip(squared, 1e-20, None)) - cosine * slowness)


@dataclass(frozen=True, eq=False)
class Receiver:
    """Elements at `positions_m` that face `normals`, both (elements, 3), and how their aperture is drawn.

    An f-number F keeps an element that sees the pixel within atan(1 / 2F) of its normal; zero keeps all. If
    `steered`, the angle is taken from the line between the array's centre and the pixel, as in a sector scan.
    """

    positions_m: np.ndarray
    normals: np.ndarray
    medium: Medium
    f_number: float = 0.0
    window: str = "rectangular"
    steered: bool = False

    @property
    def center_m(self) -> np.ndarray:
        return self.positions_m.mean(axis=0)

    @property
    def gains(self) -> np.ndarray:
        """(elements,) weights that hold for every pixel: with no f-number, the window spans the array."""
        if self.f_number or self.window == "rectangular":
            return np.ones(len(self.positions_m))
        distances = np.linalg.norm(self.positions_m - self.center_m, axis=1)
        return self._window(distances / (distances.max() * (1 + 1 / len(distances)) or 1))

    def look(self, points_m: Array) -> tuple[Array, Array]:
        """Travel times in seconds and weights, both (..., elements), from points (..., 3)."""
        xp = namespace(points_m)
        offsets = points_m[..., None, :] - like(self.positions_m, points_m)
        squares = xp.sum(offsets**2, axis=-1)
        distances = xp.sqrt(squares)
        ahead = xp.sum(offsets * like(self.normals, points_m), axis=-1)
        times = distances / self.medium.sound_speed_m_s + self.medium.lens_delay_s(ratio(ahead, distances))
        weights = xp.ones_like(distances) * like(self.gains, points_m)
        if self.f_number:
            facing = ahead > 0
            if self.steered:
                beam = points_m[..., None, :] - like(self.center_m, points_m)
                ahead = ratio(xp.sum(offsets * beam, axis=-1), xp.sqrt(xp.sum(beam**2, axis=-1)))
            aside = xp.sqrt(xp.clip(squares - ahead**2, 0.0, None))
            weights = weights * self._window(2 * self.f_number * ratio(aside, ahead)) * (facing & (ahead > 0))
        return times, weights

    def _window(self, offset: Array) -> Array:
        """The window at offsets that run from 0 at the aperture's centre to 1 at its edge."""
        xp, (taper, edge) = namespace(offset), WINDOWS[self.window]
        fall = xp.clip((offset - 1) / taper + 1, 0.0, 1.0)
        height = edge + (1 - edge) * xp.cos(math.pi / 2 * fall) ** 2
        return xp.clip(height, LEAST_WEIGHT, None) * (offset < EDGE)


@dataclass(frozen=True, eq=False)
class Subapertures:
    """How minimum variance cuts up each pixel's aperture. The arrays broadcast to (rows, columns, any).

    order: the elements, with the active ones first. count, length: N and M, which is at most `longest`.
    shares: what each sub-aperture counts for in the mean. loading: what is added to the covariance's diagonal.
    """

    order: Array
    count: Array
    length: Array
    longest: int
    shares: Array
    loading: Array


Solver = Callable[[Array, int, Subapertures, Array | None], tuple[Array, Array]]
"""A kernel from samples, a halo, their sub-apertures and a scale to minimum variance's value and 1^H R^-1 1.

R is the sum of outer products times the scale, or with none over its trace, and is then loaded."""


@dataclass(frozen=True, eq=False)
class Aperture:
    """What a method sees of a patch of pixels.

    samples: (..., rows, columns, elements), delayed and complex, with no weight applied.
    weights: (rows, columns, elements), the window; zero marks an element that is not active for the pixel.
    halo: how many rows above and below a pixel the method averages over.
    solver: the device's own, if it has one.
    """

    samples: Array
    weights: Array
    halo: int = 0
    solver: Solver | None = None

    @property
    def windowed(self) -> Array:
        return self.samples * self.weights

    @property
    def active(self) -> Array:
        """1 for an active element, else 0."""
        return namespace(self.weights).sign(self.weights)

    def shifted(self, values: Array) -> list[Array]:
        """(..., rows, columns, any) values from each row of the halo in turn, and zero past the patch's edge."""
        xp, rows = namespace(values), values.shape[-3]
        margin = [xp.zeros_like(values[..., :1, :, :])] * self.halo
        padded = xp.concat([*margin, values, *margin], axis=-3)
        return [padded[..., shift : shift + rows, :, :] for shift in range(2 * self.halo + 1)]


def delay(traces: Array, positions: Array, cycles_per_sample: float) -> Array:
    """IQ traces (..., elements, time) read at fractional positions (rows, columns, elements).

    x = traces(t) exp(j 2 pi f t), interpolated linearly, and zero outside the record.
    Returns (..., rows, columns, elements).
    """
    xp, (elements, length) = namespace(traces), traces.shape[-2:]
    inside = (positions >= 0) & (positions < length - 1)
    whole = xp.clip(xp.floor(positions), 0, length - 2)
    index = xp.astype(whole, xp.int64) + xp.arange(elements, device=positions.device) * length
    flat = xp.reshape(traces, (*traces.shape[:-2], -1))
    left, right = flat[..., index], flat[..., index + 1]
    phase = 2 * math.pi * cycles_per_sample * positions
    return (left + (right - left) * (positions - whole)) * ((xp.cos(phase) + 1j * xp.sin(phase)) * inside)
