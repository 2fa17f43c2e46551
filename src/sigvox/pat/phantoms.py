"""The published study's phantoms. Each is a square image with a peak of one, and sizes are shares of its side."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

_PLACES = (0.31, 0.69)


def _offsets(rng: Generator, side: int) -> np.ndarray:
    """Each pixel's place as a complex number, about a random centre and turned by a random angle."""
    axis = np.arange(side) / side
    return (axis + 1j * axis[:, None] - complex(*rng.uniform(*_PLACES, 2))) * np.exp(1j * rng.uniform(0, np.pi))


def _scene(rng: Generator, counts: tuple[int, int], draw: Callable[[], np.ndarray], add: bool = False) -> np.ndarray:
    shapes = [rng.uniform(0.5, 1) * draw() for _ in range(rng.integers(*counts, endpoint=True))]
    return peak_of_one(np.sum(shapes, 0) if add else np.max(shapes, 0))


def peak_of_one(image: np.ndarray) -> np.ndarray:
    return (image / (image.max() or 1)).astype(np.float32)


def blurred(image: np.ndarray, sigma_px: float) -> np.ndarray:
    from scipy.ndimage import gaussian_filter

    return peak_of_one(gaussian_filter(image, sigma_px))


def blobs(rng: Generator, side: int) -> np.ndarray:
    return _scene(rng, (1, 3), lambda: np.exp(-((abs(_offsets(rng, side)) / rng.uniform(0.03, 0.07)) ** 2) / 2), True)


def discs(rng: Generator, side: int) -> np.ndarray:
    return _scene(rng, (2, 3), lambda: abs(_offsets(rng, side)) <= rng.uniform(0.05, 0.11))


def ellipses(rng: Generator, side: int) -> np.ndarray:
    def draw() -> np.ndarray:
        at = _offsets(rng, side)
        return np.hypot(at.real / rng.uniform(0.06, 0.14), at.imag / rng.uniform(0.03, 0.08)) <= 1

    return _scene(rng, (1, 3), draw)


def rectangles(rng: Generator, side: int) -> np.ndarray:
    def draw() -> np.ndarray:
        at = _offsets(rng, side)
        return (abs(at.real) <= rng.uniform(0.05, 0.12)) & (abs(at.imag) <= rng.uniform(0.03, 0.08))

    return _scene(rng, (1, 3), draw)


def chords(rng: Generator, side: int, curved: bool = True) -> list[tuple[float, np.ndarray, float]]:
    """One or two chords bent by b sin(pi t f). Each has an amplitude, complex points and a sigma, in pixels."""
    t, found = np.linspace(0, 1, 33), []
    for _ in range(rng.integers(1, 2, endpoint=True)):
        start, end = rng.uniform(*_PLACES, (2, 2)) @ [1, 1j]
        bend = curved * rng.uniform(-0.08, 0.08) * np.sin(np.pi * t * rng.uniform(1, 2)) / abs(end - start)
        points = side * (start + (end - start) * (t + 1j * bend))
        found.append((rng.uniform(0.5, 1), points, rng.uniform(0.015, 0.03) * side))
    return found


def ridge(points: np.ndarray, side: int, core_px: float, edge_px: float) -> np.ndarray:
    """A line through the points, whose profile is a flat core convolved with a Gaussian of sigma `edge_px`."""
    from scipy.special import ndtr

    axis = np.arange(side)
    offsets, steps = (axis + 1j * axis[:, None])[..., None] - points[:-1], np.diff(points)
    distance = abs(offsets - np.clip((offsets / steps).real, 0, 1) * steps).min(-1)
    if not edge_px:
        return peak_of_one(1.0 * (distance <= core_px / 2))
    half = max(core_px / 2, 1e-3)
    return peak_of_one(ndtr((half - distance) / edge_px) - ndtr((-half - distance) / edge_px))


def vessels(
    rng: Generator, side: int, core_px: float = 0, edge_px: float | None = None, curved: bool = True
) -> np.ndarray:
    """One or two lines. A seed gives the same ends and amplitudes whatever the profile and the curvature."""
    lines = [
        amplitude * ridge(points, side, core_px, sigma if edge_px is None else edge_px)
        for amplitude, points, sigma in chords(rng, side, curved)
    ]
    return peak_of_one(np.max(lines, 0))


FAMILIES: dict[str, Callable[..., np.ndarray]] = {
    family.__name__: family for family in (blobs, discs, ellipses, rectangles, vessels)
}
