"""The two direct inverses: filtered back-projection, and re-emission of the reversed traces."""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sigvox.core.arrays import Array, like
from sigvox.core.errors import SigvoxError
from sigvox.pat.waves.geometry import Geometry, smooth_map
from sigvox.pat.waves.kernels.binning import FINE
from sigvox.pat.waves.model import WaveModel
from sigvox.pat.waves.rings import Rings

_WIDEST_GAP = 3.0


def backproject(model: WaveModel, traces: Array) -> Array:
    """The universal back-projection (Burgholzer et al., 2007; Haltmeier, 2014), exact inside a ring or over a line.

    Each sensor counts by the angle that its stretch of the array subtends at the pixel.
    """
    engine = model.engine
    if not isinstance(engine, Rings):
        raise SigvoxError("back-projection needs straight rays: with a sound-speed map, use time reversal")

    tilts, gain = _weights(model.geometry)

    def operator(values: Array, threads: int | None = None) -> Array:
        profiles = engine.profiles(values, "backprojection", threads)
        return engine.delay_and_sum(profiles, threads, tilts) * like(gain, values)

    return model.apply(operator, None, traces, model.traces_shape, model.grid.shape)


@lru_cache(maxsize=4)
def _weights(geometry: Geometry) -> tuple[np.ndarray, np.ndarray]:
    """Each sensor's tilts, and each pixel's gain."""
    grid, plane_m = geometry.grid, geometry.plane_m
    places = (plane_m - np.mean(grid.spans, 1)) / max(grid.spacing) @ [1j, 1]
    stretches = _stretches(places)
    # The cross product of a stretch with the way to a pixel is linear in that pixel's place.
    tilts = np.stack([-(stretches.conj() * places).imag, stretches.real / FINE, -stretches.imag / FINE], 1)

    def gain(ways: np.ndarray) -> np.ndarray:
        """An open array sees less than a full turn, yet each edge that it sees at all should keep its height.

        Outside a ring or behind a line the angle is not positive, and the formula does not hold.
        """
        half = (stretches / 2).astype(np.complex64)
        seen = np.pad(np.angle((ways + half) * (ways - half).conj()).sum(-1), 1, "edge")
        seen = sliding_window_view(seen, (3, 3)).max((-2, -1))
        return (seen > 0.02 * seen.max()) * 2 * np.pi / np.clip(seen, np.pi, 2 * np.pi)

    return tilts, smooth_map(grid, plane_m, gain)


def _stretches(places: np.ndarray) -> np.ndarray:
    """The part of the array that each sensor stands for, as a complex vector that runs anticlockwise about zero."""
    order = np.argsort(np.angle(places))
    ring = places[order]
    turns = np.diff(np.angle(ring), append=np.angle(ring[0]) + 2 * np.pi)
    links = np.roll(ring, -1) - ring
    joined = (turns < 0.9 * np.pi) & (
        (turns < turns.max()) | (turns < _WIDEST_GAP * np.quantile(turns, 0.9, method="lower"))
    )
    joined &= abs(links) <= _WIDEST_GAP**2 * abs(links[joined]).mean() if joined.any() else False
    after, before = links * joined, np.roll(links * joined, 1)
    sides = joined.astype(int) + np.roll(joined, 1)
    stretches = np.empty_like(places)
    stretches[order] = np.where(sides, (after + before) / np.maximum(sides, 1), 1j * ring * min(np.median(turns), 1))
    return stretches


def reverse(model: WaveModel, traces: Array) -> Array:
    """The field at time zero, up to a factor, when each sensor re-emits its trace backward as a source.

    By reciprocity that is the adjoint of 2-D propagation. The fast route first undoes the sensors' response, and
    turns 3-D traces into 2-D ones. The solver undoes only the response's phase.
    """
    engine = model.engine
    if isinstance(engine, Rings):

        def operator(values: Array, threads: int | None = None) -> Array:
            return engine.delay_and_sum(engine.profiles(values, "reversal", threads), threads)

        return model.apply(operator, None, traces, model.traces_shape, model.grid.shape)
    return model.adjoint(traces)


@lru_cache(maxsize=4)
def clearance(geometry: Geometry) -> np.ndarray:
    """Zero on a sensor, rising smoothly to one at eight pixels from the nearest. Only 3-D waves need it."""
    reach_m = 8 * geometry.pitch_m
    if geometry.propagation == "2d" or geometry.ranges_m.min() > reach_m:
        return np.ones(())
    from scipy.spatial import KDTree

    sensors = np.column_stack([geometry.plane_m[:, 1], geometry.heights_m, geometry.plane_m[:, 0]])
    distances = KDTree(sensors).query(geometry.grid.positions_m(), distance_upper_bound=reach_m)[0]
    return np.sin(np.pi / 2 * np.minimum(distances / reach_m, 1)) ** 2
