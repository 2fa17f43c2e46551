"""Broad procedural phantoms of any size: thin, soft and branching structures, shapes, and tissue in fading light.

Sizes are in pixels, so a larger scene holds more things, not larger ones.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw

from sigvox.pat.phantoms import peak_of_one

Shape = tuple[int, ...]


def between(rng: Generator, low: float, high: float) -> float:
    """Log-uniform."""
    return float(low * (high / low) ** rng.random())


def _blur(image: np.ndarray, sigma: float) -> np.ndarray:
    from scipy.ndimage import gaussian_filter

    return gaussian_filter(image, sigma, mode="nearest") if sigma else image


def _edge(rng: Generator) -> float:
    return 0.0 if rng.random() < 0.45 else between(rng, 0.35, 2.5)


def _count(rng: Generator, shape: Shape, low: float, high: float) -> int:
    return max(round(between(rng, low, high) * shape[0] * shape[1] / 64**2), 1)


def _place(rng: Generator, shape: Shape, spread: float) -> complex:
    z, x = np.multiply(shape, 0.5 + spread * rng.uniform(-0.5, 0.5, 2))
    return complex(x, z)


class _Canvas:
    """Drawn at four times the resolution and averaged down, or else sampled at the pixels' centres."""

    def __init__(self, shape: Shape, smooth: bool) -> None:
        self._picture, self._smooth = Image.new("L", (4 * shape[1], 4 * shape[0])), smooth
        self._pen = ImageDraw.Draw(self._picture)

    def polygon(self, corners: np.ndarray, level: float) -> None:
        self._pen.polygon((4 * corners).view(float).tolist(), round(255 * min(level, 1)))

    def stroke(self, points: np.ndarray, widths: np.ndarray, level: float) -> None:
        """A line whose width varies, with round ends."""
        ahead = np.gradient(points)
        side = 0.5j * np.maximum(widths - 0.25, 0) * ahead / abs(ahead)  # a polygon's own outline adds the rest
        cap = np.exp(-1j * np.pi * np.arange(1, 5) / 5)
        ends = points[-1] + side[-1] * cap, points[0] - side[0] * cap
        self.polygon(np.concatenate([points + side, ends[0], (points - side)[::-1], ends[1]]), level)

    def image(self) -> np.ndarray:
        fine = np.asarray(self._picture.reduce(4)) if self._smooth else np.asarray(self._picture)[2::4, 2::4]
        return fine.astype(np.float32) / 255


def _wander(rng: Generator, start: complex, heading: float, length: float, bend: float) -> np.ndarray:
    """Points 1.5 pixels apart, on a path whose curvature drifts."""
    count = max(round(length / 1.5), 2)
    curvature = np.interp(np.arange(count), np.linspace(0, count, count // 6 + 2), rng.normal(0, bend, count // 6 + 2))
    return start + np.cumsum(1.5 * np.exp(1j * (heading + np.cumsum(curvature))))


def texture(rng: Generator, shape: Shape, slope: float) -> np.ndarray:
    """A Gaussian field of unit variance, whose power falls as k^-slope."""
    k = np.hypot(np.hypot(np.fft.fftfreq(shape[0] + 16)[:, None], np.fft.rfftfreq(shape[1] + 16)), 1 / 80)
    field = np.fft.irfft2((rng.standard_normal((*k.shape, 2)) @ [1, 1j]) * k ** (-slope / 2))[: shape[0], : shape[1]]
    return (field - field.mean()) / field.std()


def lines(rng: Generator, shape: Shape, spread: float) -> np.ndarray:
    """A few lines, straight or bent, from under a pixel wide to eight."""
    canvas, bend = _Canvas(shape, rng.random() < 0.75), rng.choice([0, 0.05, 0.15])
    usual, varied = between(rng, 0.4, 8), rng.random() < 0.5
    for level in np.sort(rng.uniform(0.35, 1, _count(rng, shape, 0.8, 5))):
        length, heading = between(rng, 6, 70 * spread), rng.uniform(0, 2 * np.pi)
        points = _wander(rng, _place(rng, shape, spread) - length / 2 * np.exp(1j * heading), heading, length, bend)
        canvas.stroke(points, np.full(len(points), max(between(rng, 0.4, 6) if varied else usual, 0.5)), level)
    image = canvas.image()
    return _blur(image, 0.0 if rng.random() < 0.3 else between(rng, 0.35, 2.5))


def trees(rng: Generator, shape: Shape, spread: float) -> np.ndarray:
    """Vessels that taper and branch."""
    canvas, bend, reach = _Canvas(shape, rng.random() < 0.85), between(rng, 0.04, 0.25), between(rng, 9, 45)
    even, finest = rng.random() < 0.6, between(rng, 0.45, 1.8)
    stems = []
    for _ in range(_count(rng, shape, 0.8, 4)):
        heading = rng.uniform(0, 2 * np.pi)
        start = _place(rng, shape, spread) - 0.8 * reach * spread * np.exp(1j * heading)
        stems.append((start, heading, max(between(rng, 1.2, 7), finest), 1 if even else rng.uniform(0.3, 1)))
    for _ in range(40 * len(stems)):
        if not stems:
            break
        start, heading, width, level = stems.pop(0)
        points = np.r_[start, _wander(rng, start, heading, reach * rng.uniform(0.4, 1.5), bend)]
        swell = np.interp(np.arange(len(points)), np.linspace(0, len(points), 5), rng.normal(1, 0.1, 5))
        canvas.stroke(points, width * np.linspace(1, 0.9, len(points)) * swell, level)
        share, side = rng.uniform(0.08, 0.5), rng.choice([-1, 1])
        for part, turn in ((1 - share, -0.9 * share), (share, rng.uniform(0.5, 1.4))):
            if (child := 0.9 * width * part**0.37) > finest and rng.random() < 0.9:
                onward = np.angle(points[-1] - points[-2]) + side * turn
                stems.append((points[-1], onward, child, level * (1 if even else rng.uniform(0.7, 1.05))))
    return _blur(canvas.image(), 0.0 if rng.random() < 0.6 else between(rng, 0.35, 1.5))


def _outline(rng: Generator, centre: complex, radius: float, lumps: float) -> np.ndarray:
    turn = np.exp(2j * np.pi * np.arange(64) / 64)
    wobble = sum(rng.normal(0, lumps / n) * (turn**n * np.exp(1j * rng.uniform(0, 7))).real for n in range(2, 7))
    oval = turn.real + 1j * turn.imag * min(rng.uniform(0.3, 1.5), 1)
    return centre + radius * (1 + wobble) * oval * np.exp(1j * rng.uniform(0, np.pi))


def shapes(rng: Generator, shape: Shape, spread: float) -> np.ndarray:
    """Ovals, lumps, boxes and rings, with sharp or soft edges."""
    canvas = _Canvas(shape, rng.random() < 0.5)
    for _ in range(_count(rng, shape, 1, 7)):
        centre, radius, kind = _place(rng, shape, spread), between(rng, 2, 20 * spread), rng.random()
        corners = _outline(rng, centre, radius, 0.2 * (kind > 0.75))
        if kind < 0.9:
            canvas.polygon(corners[8::16].copy() if kind < 0.3 else corners, rng.uniform(0.25, 1))
        else:
            canvas.stroke(np.r_[corners, corners[:1]], np.full(65, between(rng, 0.7, 3)), rng.uniform(0.25, 1))
    return _blur(canvas.image(), _edge(rng))


def spots(rng: Generator, shape: Shape, spread: float) -> np.ndarray:
    """Gaussians, from points to broad blobs."""
    usual, image = between(rng, 0.6, 5), np.zeros(shape)
    for _ in range(_count(rng, shape, 1, 25 / usual)):
        at, sigma = _place(rng, shape, spread), usual * between(rng, 0.65, 1.5)
        down, across = (
            np.exp(-(((np.arange(n) - c) / sigma) ** 2) / 2) for n, c in zip(shape, (at.imag, at.real), strict=True)
        )
        image += rng.uniform(0.25, 1) * np.outer(down, across)
    return image


def mixture(rng: Generator, shape: Shape, spread: float) -> np.ndarray:
    parts = [rng.uniform(0.2, 1) * peak_of_one(_PARTS[n](rng, shape, spread)) for n in rng.choice(4, 2, replace=False)]
    image = np.max(parts, 0) if rng.random() < 0.5 else np.sum(parts, 0)
    return image * np.exp(rng.uniform(0, 0.4) * texture(rng, shape, 4))


def tissue(rng: Generator, shape: Shape, spread: float) -> np.ndarray:
    """A body, or a part of one, with skin, organs, vessels and grain. Light fades with depth under the skin."""
    from scipy.ndimage import distance_transform_edt

    canvas, side = _Canvas(shape, True), max(shape)
    radius = side * (rng.uniform(0.3, 0.5) * spread if rng.random() < 0.45 else between(rng, 0.5, 2))
    offset = max(radius - 0.45 * side, 0) * rng.uniform(0, 1.3) * np.exp(1j * rng.uniform(0, 7))
    canvas.polygon(_outline(rng, _place(rng, shape, 0.1) + offset, radius, 0.15), 1)
    body = canvas.image()
    depth = distance_transform_edt(body > 0.5) if body.min() < 0.5 else np.full(shape, 20.0)
    skin = between(rng, 0.1, 2) * np.exp(-depth / between(rng, 0.7, 3) + 0.7 * texture(rng, shape, 3))
    inside = sum(between(rng, 0.08, 1.5) * peak_of_one(part(rng, shape, 1)) for part in _PARTS if rng.random() < 0.6)
    grain = between(rng, 0.05, 0.5) * texture(rng, shape, rng.uniform(2.2, 3.8))
    light = np.exp(-depth / between(rng, 15, 300) + rng.uniform(0, 0.4) * texture(rng, shape, 5))
    water = rng.choice([0, between(rng, 0.02, 0.3)]) * np.exp(0.3 * texture(rng, shape, 4))
    image = body * (between(rng, 0.1, 1.5) + skin + inside) * np.exp(grain) * light + water
    return _blur(image, 0.0 if rng.random() < 0.5 else between(rng, 0.35, 1.2))


_PARTS = (lines, trees, shapes, spots)
SCENES: dict[str, Callable[[Generator, Shape, float], np.ndarray]] = {f.__name__: f for f in (*_PARTS, mixture, tissue)}


def scene(rng: Generator, shape: Shape, name: str, spread: float = 0.8) -> np.ndarray:
    """A scene with a peak of one. `spread` is the share of each side over which things are placed."""
    while not (image := SCENES[name](rng, shape, spread)).max() > 0:
        pass
    return peak_of_one(image)
