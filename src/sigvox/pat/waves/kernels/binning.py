"""Binning images by distance from each sensor, and its adjoint, delay-and-sum. `waves.rings` defines both.

One body serves a single image, as floats, and eight images side by side, as lanes that share each distance.
"""

from typing import Any

import numpy as np

from sigvox.core.jit import inline, kernel
from sigvox.core.lanes import LANES, allocate, as_floats, as_reals, fill

FINE, THINNING = 16, 8
"""Fine bins in a pixel, and in a coarse bin."""

SMOOTHING = (np.polynomial.polynomial.polypow(np.ones(THINNING), 6) / THINNING**5).astype(np.float32)
"""The weight of each fine bin in a coarse one: a B-spline, which aliases under 0.2% of the finest wave."""

_TAPS, _ZERO, _ONE = len(SMOOTHING), np.float32(0), np.float32(1)


@inline
def _place(x: Any, z: Any, sensor: Any, shape: Any, bins: Any, shares: Any) -> None:
    """Each pixel's fine bin in a row, and its share of the next. `Rings.layout` gives the numbers' meaning."""
    first, last, slowing = shape[0], shape[1], shape[2]
    sensor_x, down = sensor[1], z - sensor[0]
    rest = down * down + sensor[2] * sensor[2]
    if slowing == 0:
        for j in range(len(x)):
            across = x[j] - sensor_x
            place = min(np.sqrt(across * across + rest) - first, last)
            bins[j] = np.int32(place)
            shares[j] = place - np.floor(place)
        return
    scale_x, start_z, start_x = shape[6], (sensor[0] - shape[3]) * shape[5], (sensor_x - shape[4]) * shape[6]
    step_z, outside = down * shape[5], start_z * start_z + start_x * start_x - _ONE
    for j in range(len(x)):
        across = x[j] - sensor_x
        step_x = across * scale_x
        inverse = _ONE / (step_x * step_x + step_z * step_z + np.float32(1e-20))
        middle = -(start_x * step_x + start_z * step_z) * inverse
        half = np.sqrt(max(middle * middle - outside * inverse, _ZERO))
        inside = min(max(middle + half, _ZERO), _ONE) - min(max(middle - half, _ZERO), _ONE)
        place = min(np.sqrt(across * across + rest) * (_ONE + slowing * inside) - first, last)
        bins[j] = np.int32(place)
        shares[j] = place - np.floor(place)


@inline
def _scatter(image: Any, fine: Any, coarse: Any, zero: Any, width: int, layout: Any, rings: Any) -> None:
    z, x, sensors, shape = layout
    bins, shares, count = np.empty(len(x), np.uint32), np.empty(len(x), np.float32), rings.shape[2]
    for s in range(len(sensors)):
        for n in range(THINNING * count + _TAPS):
            fine[n] = zero
        for i in range(len(z)):
            _place(x, z[i], sensors[s], shape, bins, shares)
            for j in range(len(x)):
                value, own = image[i * len(x) + j], np.int64(bins[j])
                part = value * shares[j]
                fine[own] += value - part
                fine[own + 1] += part
        for n in range(count):
            total = zero
            for tap in range(_TAPS):
                total += fine[THINNING * n + tap] * SMOOTHING[tap]
            coarse[n] = total
        flat = as_floats(coarse)
        for lane in range(len(rings)):
            for n in range(count):
                rings[lane, s, n] = flat[n * width + lane]


@inline
def _gather(image: Any, fine: Any, coarse: Any, zero: Any, width: int, layout: Any, rings: Any, tilts: Any) -> None:
    z, x, sensors, shape = layout
    bins, shares, count = np.empty(len(x), np.uint32), np.empty(len(x), np.float32), rings.shape[2]
    for s in range(len(sensors)):
        flat = as_floats(coarse)
        for lane in range(len(rings)):
            for n in range(count):
                flat[n * width + lane] = rings[lane, s, n]
        for n in range(THINNING * count + _TAPS):
            fine[n] = zero
        for tap in range(_TAPS):
            for n in range(count):
                fine[THINNING * n + tap] += coarse[n] * SMOOTHING[tap]
        for i in range(len(z)):
            _place(x, z[i], sensors[s], shape, bins, shares)
            level, slope = tilts[s, 0] + tilts[s, 1] * z[i], tilts[s, 2]
            for j in range(len(x)):
                own = np.int64(bins[j])
                value = fine[own] + (fine[own + 1] - fine[own]) * shares[j]
                image[i * len(x) + j] += value * (level + slope * x[j])


@kernel
def scatter_one(image: Any, fine: Any, coarse: Any, layout: Any, rings: Any) -> None:
    _scatter(as_floats(image), as_floats(fine), as_floats(coarse), _ZERO, 1, layout, rings)


@kernel
def scatter_many(image: Any, fine: Any, coarse: Any, layout: Any, rings: Any) -> None:
    _scatter(as_reals(image), as_reals(fine), as_reals(coarse), fill(0), LANES, layout, rings)


@kernel
def gather_one(image: Any, fine: Any, coarse: Any, layout: Any, rings: Any, tilts: Any) -> None:
    _gather(as_floats(image), as_floats(fine), as_floats(coarse), _ZERO, 1, layout, rings, tilts)


@kernel
def gather_many(image: Any, fine: Any, coarse: Any, layout: Any, rings: Any, tilts: Any) -> None:
    _gather(as_reals(image), as_reals(fine), as_reals(coarse), fill(0), LANES, layout, rings, tilts)


def _scratch(bins: int) -> tuple[np.ndarray, np.ndarray]:
    return allocate(THINNING * bins + _TAPS), allocate(bins)


def woven(images: np.ndarray) -> np.ndarray:
    """One image as it is, or up to eight side by side, as (z, x, lanes)."""
    if len(images) == 1:
        return np.ascontiguousarray(images[0, ..., None])
    side_by_side = allocate(images[0].size).reshape(*images.shape[1:], LANES)
    side_by_side[..., : len(images)] = images.transpose(1, 2, 0)
    return side_by_side


def scatter(images: np.ndarray, count: int, layout: Any, bins: int) -> np.ndarray:
    """(count, sensors, bins) from `woven` images."""
    rings = np.empty((count, len(layout[2]), bins), np.float32)
    (scatter_one if count == 1 else scatter_many)(images, *_scratch(bins), layout, rings)
    return rings


def gather(rings: np.ndarray, layout: Any, tilts: np.ndarray) -> np.ndarray:
    """(images, z, x) from up to eight (sensors, bins)."""
    shape, count = (len(layout[0]), len(layout[1])), len(rings)
    images = np.zeros((*shape, 1), np.float32) if count == 1 else allocate(shape[0] * shape[1]).reshape(*shape, LANES)
    (gather_one if count == 1 else gather_many)(images, *_scratch(rings.shape[2]), layout, rings, tilts)
    return images.transpose(2, 0, 1)[:count]
