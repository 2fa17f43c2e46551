"""Binning images by distance from each sensor, and its adjoint, delay-and-sum. `waves.rings` defines both.

The lanes hold eight neighbouring pixels of one image, or one pixel of eight images, which then share its distance.
"""

from typing import Any

import numpy as np

from sigvox.core.jit import inline, kernel
from sigvox.core.lanes import (
    LANES,
    adjacent,
    allocate,
    as_floats,
    as_ints,
    as_reals,
    at,
    deposit,
    fill,
    fma,
    imag,
    load,
    pair,
    real,
)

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
        for j in range(len(bins)):
            across = x[j] - sensor_x
            place = min(np.sqrt(across * across + rest) - first, last)
            bins[j] = np.int32(place)
            shares[j] = place - np.floor(place)
        return
    scale_x, start_z, start_x = shape[6], (sensor[0] - shape[3]) * shape[5], (sensor_x - shape[4]) * shape[6]
    step_z, outside = down * shape[5], start_z * start_z + start_x * start_x - _ONE
    for j in range(len(bins)):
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
def _put_one(pixels: Any, fine: Any, bins: Any, shares: Any) -> None:
    for group in range(len(bins) // LANES):
        part = pixels[group] * load(as_floats(shares), group * LANES)
        deposit(pair(pixels[group] - part, part), fine, at(as_ints(bins), group * LANES))


@inline
def _put_many(pixels: Any, fine: Any, bins: Any, shares: Any) -> None:
    for j in range(len(bins)):
        own, part = np.int64(bins[j]), pixels[j] * shares[j]
        fine[own] += pixels[j] - part
        fine[own + 1] += part


@inline
def _take_one(pixels: Any, fine: Any, bins: Any, shares: Any, x: Any, level: Any, slope: Any) -> None:
    for group in range(len(bins) // LANES):
        both = adjacent(fine, at(as_ints(bins), group * LANES))
        value = fma(imag(both) - real(both), load(as_floats(shares), group * LANES), real(both))
        pixels[group] = fma(value, fma(load(as_floats(x), group * LANES), slope, level), pixels[group])


@inline
def _take_many(pixels: Any, fine: Any, bins: Any, shares: Any, x: Any, level: Any, slope: Any) -> None:
    for j in range(len(bins)):
        own = np.int64(bins[j])
        pixels[j] = fma(fma(fine[own + 1] - fine[own], shares[j], fine[own]), level + slope * x[j], pixels[j])


@inline
def _scatter(put: Any, image: Any, fine: Any, coarse: Any, zero: Any, width: int, layout: Any, rings: Any) -> None:
    z, x, sensors, shape = layout
    bins, shares, count = np.empty(len(x), np.uint32), np.empty(len(x), np.float32), rings.shape[2]
    for s in range(len(sensors)):
        for n in range(THINNING * count + _TAPS):
            fine[n] = zero
        for i in range(len(z)):
            _place(x, z[i], sensors[s], shape, bins, shares)
            put(at(as_reals(image), i * len(x) * width // LANES), fine, bins, shares)
        for n in range(count):
            coarse[n] = zero
        for tap in range(_TAPS):
            for n in range(count):
                coarse[n] += fine[THINNING * n + tap] * SMOOTHING[tap]
        flat = as_floats(coarse)
        for lane in range(len(rings)):
            for n in range(count):
                rings[lane, s, n] = flat[n * width + lane]


@inline
def _gather(
    take: Any, image: Any, fine: Any, coarse: Any, zero: Any, width: int, layout: Any, rings: Any, tilts: Any
) -> None:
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
            pixels, level = at(as_reals(image), i * len(x) * width // LANES), tilts[s, 0] + tilts[s, 1] * z[i]
            take(pixels, fine, bins, shares, x, level, tilts[s, 2])


@kernel
def _scatter_one(image: Any, fine: Any, coarse: Any, layout: Any, rings: Any) -> None:
    _scatter(_put_one, image, as_floats(fine), as_floats(coarse), _ZERO, 1, layout, rings)


@kernel
def _scatter_many(image: Any, fine: Any, coarse: Any, layout: Any, rings: Any) -> None:
    _scatter(_put_many, image, as_reals(fine), as_reals(coarse), fill(0), LANES, layout, rings)


@kernel
def _gather_one(image: Any, fine: Any, coarse: Any, layout: Any, rings: Any, tilts: Any) -> None:
    _gather(_take_one, image, as_floats(fine), as_floats(coarse), _ZERO, 1, layout, rings, tilts)


@kernel
def _gather_many(image: Any, fine: Any, coarse: Any, layout: Any, rings: Any, tilts: Any) -> None:
    _gather(_take_many, image, as_reals(fine), as_reals(coarse), fill(0), LANES, layout, rings, tilts)


def _scratch(bins: int) -> tuple[np.ndarray, np.ndarray]:
    return allocate(THINNING * bins + _TAPS), allocate(bins)


def _canvas(count: int, rows: int, columns: int) -> np.ndarray:
    """Zeros as (z, x, lanes), where x runs on to a multiple of eight."""
    width = 1 if count == 1 else LANES
    return allocate(rows * -(-columns // LANES) * width).reshape(rows, -1, width)


def _padded(layout: Any) -> Any:
    z, x, *rest = layout
    return z, np.concatenate([x, x[-1:].repeat(-len(x) % LANES)]), *rest


def woven(images: np.ndarray) -> np.ndarray:
    """One image, or up to eight side by side, as the kernels read them."""
    canvas = _canvas(*images.shape)
    canvas[:, : images.shape[2], : len(images)] = images.transpose(1, 2, 0)
    return canvas


def scatter(images: np.ndarray, count: int, layout: Any, bins: int) -> np.ndarray:
    """(count, sensors, bins) from `woven` images."""
    rings = np.empty((count, len(layout[2]), bins), np.float32)
    (_scatter_one if count == 1 else _scatter_many)(images, *_scratch(bins), _padded(layout), rings)
    return rings


def gather(rings: np.ndarray, layout: Any, tilts: np.ndarray) -> np.ndarray:
    """(images, z, x) from up to eight (sensors, bins)."""
    count, columns = len(rings), len(layout[1])
    canvas = _canvas(count, len(layout[0]), columns)
    (_gather_one if count == 1 else _gather_many)(canvas, *_scratch(rings.shape[2]), _padded(layout), rings, tilts)
    return canvas[:, :columns, :count].transpose(2, 0, 1)
