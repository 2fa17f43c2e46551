"""What the networks learn from: batches of images, each batch with its own imperfect scanner."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from sigvox.core.arrays import to_numpy
from sigvox.core.errors import SigvoxError
from sigvox.core.grid import Grid
from sigvox.pat import medium, scenes
from sigvox.pat.phantoms import peak_of_one
from sigvox.pat.scenes import between
from sigvox.pat.simulation import arc, line, transducer
from sigvox.pat.waves.geometry import Geometry
from sigvox.pat.waves.model import WaveModel

BATCH = 8
Lesson = tuple[WaveModel, np.ndarray, np.ndarray]
"""The model that a reconstruction is given, traces that it does not quite describe, and the true images."""

_PITCH_M, _SPEED_M_S = 1e-4, 1500.0
_IDEAL = {"lines": 0.27, "trees": 0.33, "shapes": 0.12, "spots": 0.06, "mixture": 0.14, "tissue": 0.08}
_MEASURED = {"lines": 0.04, "trees": 0.1, "shapes": 0.05, "spots": 0.03, "mixture": 0.08, "tissue": 0.7}


def procedural(rng: Generator, shape: tuple[int, ...], count: int, measured: bool, spread: float = 1.0) -> np.ndarray:
    shares = _MEASURED if measured else _IDEAL
    names = rng.choice(list(shares), count, p=list(shares.values()))
    return np.stack([scenes.scene(rng, shape, name, spread * rng.uniform(0.45, 1)) for name in names])


def any_scanner(rng: Generator) -> Lesson:
    """A ring, an arc or a line of any size. Two in five are like measured scans, and the rest like simulations."""
    measured, side = rng.random() < 0.4, rng.choice([48, 64, 96], p=[0.5, 0.44, 0.06])
    half = (side - 1) / 2 * _PITCH_M
    sensors, radius, straight = _any_array(rng, side, measured)
    step_s, top_hz = _PITCH_M / _SPEED_M_S * between(rng, 0.28, 0.8), _SPEED_M_S / (2 * _PITCH_M)
    travel = np.linalg.norm(sensors, axis=1).max() + half * rng.uniform(1.4, 3.2)
    shaped, response, band = rng.random() < (0.75 if measured else 0.2), None, None
    spreading = "3d" if radius > 1.45 * half and rng.random() < (0.9 if measured else 0.5) else "2d"
    if shaped:
        center_hz, bandwidth = top_hz * between(rng, 0.25, 1), between(rng, 0.6, 2)
        response = transducer(center_hz, bandwidth, 1 / step_s, between(rng, 0.01, 0.8))
    if measured and rng.random() < 0.4:
        band = top_hz * between(rng, 0.003, 0.03), top_hz * between(rng, 0.7, 3)
    grid, times = Grid.cartesian((-half, half), (-half, half), (side, side)), np.arange(travel / _SPEED_M_S / step_s)
    geometry = Geometry(grid, sensors, step_s * times, _SPEED_M_S, spreading, response, band)
    inside = radius < 1.2 * half and not straight and rng.random() < 0.5
    images = procedural(rng, (side, side), BATCH, measured, min(radius / half, 1) * 0.85 if inside else 1)
    if inside and rng.random() < 0.5:
        z, x = geometry.grid.axes
        images = images * (np.hypot(z[:, None], x) < radius * rng.uniform(0.8, 1))
    return recorded(rng, geometry, images, measured)


def _any_array(rng: Generator, side: int, measured: bool) -> tuple[np.ndarray, float, bool]:
    """Sensors about a square grid; how far out a ring of them would lie; and whether they are in a line."""
    kind = rng.choice(["ring", "arc", "line"], p=[0.3, 0.55, 0.15] if measured else [0.74, 0.13, 0.13])
    count = round(side / 64 * (between(rng, 10, 100) if rng.random() < 0.85 else between(rng, 7, 160)))
    half, reach = (side - 1) / 2 * _PITCH_M, (1.5, 5) if measured else (0.7, 1.1) if rng.random() < 0.55 else (1.1, 4)
    radius = half * between(rng, *reach)
    if kind == "line":
        return line(2 * count, 2 * half * between(rng, 1, 2.5), -half * between(rng, 1, 1.6)), radius, True
    sensors = arc(count, radius, 2 * np.pi * (1 if kind == "ring" else rng.uniform(0.35, 0.85)))
    turn = rng.uniform(0, 2 * np.pi) * (rng.random() < 0.6)
    scatter = rng.normal(0, 2 / count, count) * (rng.random() < 0.15)
    return ((sensors @ [1, 1j]) * np.exp(1j * (turn + scatter))).view(float).reshape(-1, 2), radius, False


def split(images: Any, seed: int) -> tuple[Any, Any]:
    """The user's images with peaks of one: those to train on, and a tenth to hold out. None gives two of None."""
    if images is None:
        return None, None
    distinct: dict[bytes, np.ndarray] = {}  # copies of one image must not fall on both sides
    for index, image in enumerate(map(to_numpy, images)):
        if image.ndim != 2 or image.dtype.kind not in "fiub" or not np.isfinite(image).all():
            raise SigvoxError(
                f"image {index} is {image.dtype} of shape {image.shape}: each must be a finite real (z, x)"
            )
        if image.max(initial=0) > 0:
            scaled = peak_of_one(image.astype(float).clip(0))
            distinct[scaled.tobytes()] = scaled
    if len(distinct) < 2:
        raise SigvoxError("training needs at least two different images that are not blank, as one is held out")
    shuffled, held = list(distinct.values()), (len(distinct) + 9) // 10
    np.random.default_rng(seed).shuffle(shuffled)
    return shuffled[held:], shuffled[:held]


def own_scanner(geometry: Geometry, images: Sequence[np.ndarray] | None) -> Callable[[Generator], Lesson]:
    """One geometry. With 3-D propagation it is taken for a real scanner, and most of its batches have those faults."""
    shape = geometry.grid.shape
    count = int(np.clip(BATCH * 96**2 // geometry.grid.size, 2, BATCH))

    def lesson(rng: Generator) -> Lesson:
        measured = geometry.propagation == "3d" and rng.random() < 0.7
        if images is None:
            return recorded(rng, geometry, procedural(rng, shape, count, measured), measured)
        chosen = [_placed(rng, images[index], shape) for index in rng.integers(len(images), size=count)]
        return recorded(rng, geometry, np.stack(chosen), measured)

    return lesson


def _placed(rng: Generator, image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Mirrored from side to side or not, and at a random place in the grid, or the grid at a random place in it."""
    spare = np.maximum(np.subtract(shape, image.shape), 0)
    image = np.pad(image[:, :: rng.choice([-1, 1])], np.stack([spare, spare], 1))
    z, x = rng.integers(np.subtract(image.shape, shape), endpoint=True)
    return image[z : z + shape[0], x : x + shape[1]]


def recorded(rng: Generator, geometry: Geometry, images: np.ndarray, measured: bool) -> Lesson:
    """Traces with white noise and, at times, an error in the sound speed.

    Measured ones also get sensors that differ in gain and place, sources off the plane, and echoes.
    """
    truth, sensors, pitch = replace(geometry, band_hz=None), len(geometry.sensors_m), geometry.pitch_m
    if not geometry.solver and (measured or rng.random() < 0.15):
        # What matters is how far a wave front lands from its place, in pixels.
        error = rng.normal(0, 0.45 if measured else 0.25) * pitch / geometry.ranges_m.mean()
        shifts = rng.normal(0, measured * rng.uniform(0, 0.3) * pitch, geometry.sensors_m.shape)
        truth = replace(truth, speed=medium.scaled(geometry.speed, 1 + error), sensors_m=geometry.sensors_m + shifts)
    model = WaveModel.on(truth, threads=1)
    traces = model(images)
    rms = np.sqrt(np.mean(traces**2, (1, 2), keepdims=True))

    def levels(low: float, high: float) -> np.ndarray:
        return rms * low * (high / low) ** rng.random(rms.shape)

    if measured:
        traces *= rng.normal(1, rng.uniform(0, 0.2), (sensors, 1))
        # Sources off the plane reach each sensor a little late, by an amount that no place in the plane explains.
        others = np.roll(traces / np.maximum(rms, 1e-30), 1, 0)
        samples_a_px = pitch / medium.nominal(geometry.speed) / geometry.step_s
        wander = np.cumsum(rng.normal(0, between(rng, 0.5, 6) * samples_a_px, sensors))
        index = np.arange(traces.shape[-1]) - (wander - wander.mean()).astype(int)[:, None]
        traces += levels(0.08, 0.7) * np.take_along_axis(others, index[None] % traces.shape[-1], -1)
        spectra = abs(np.fft.rfft(traces)).mean(1, keepdims=True) * np.fft.rfft(
            rng.standard_normal(traces.shape, np.float32)
        )
        echoes = np.fft.irfft(spectra, traces.shape[-1])
        traces += levels(0.02, 0.35) * echoes / np.maximum(echoes.std((1, 2), keepdims=True), 1e-30)
    white = (
        levels(0.005, 0.4) if measured else np.where(rng.random(rms.shape) < 0.7, levels(0.08, 0.5), levels(0.004, 1.2))
    )
    traces += white * rng.standard_normal(traces.shape, np.float32)
    return WaveModel.on(geometry, threads=1), traces, images.astype(np.float32)
