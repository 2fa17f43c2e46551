"""Measuring point targets and cysts in one frame of an image."""

from dataclasses import dataclass

import numpy as np

from sigvox.core import metrics
from sigvox.core.arrays import to_numpy
from sigvox.core.errors import SigvoxError
from sigvox.core.image import Image
from sigvox.us.bmode import check_linear


@dataclass(frozen=True)
class PointMeasure:
    """Where a point's peak is, and its widths at -6 dB. A width is NaN if the image ends or brightens first."""

    x_m: float
    z_m: float
    lateral_width_m: float
    axial_width_m: float


@dataclass(frozen=True)
class CystMeasure:
    """A cyst against the ring around it: see `core.metrics`."""

    contrast_db: float
    cnr: float
    gcnr: float


def envelope(image: Image, frame: int = 0) -> Image:
    """One frame's amplitude; of a volume, that in its middle plane."""
    check_linear(image)
    return Image(np.abs(to_numpy(image.values[frame]))[None], image.grid).plane()


def _distances_m(flat: Image, x_m: float, z_m: float) -> np.ndarray:
    return np.linalg.norm(flat.grid.positions_m() - (x_m, 0, z_m), axis=-1)


def find_peak(flat: Image, x_m: float, z_m: float, within_m: float) -> tuple[int, int]:
    """The row and column of an envelope's brightest pixel near a place."""
    near = _distances_m(flat, x_m, z_m) <= within_m
    if not near.any():
        raise SigvoxError(f"the point at ({x_m * 1e3:g}, {z_m * 1e3:g}) mm lies outside the image")
    row, column = np.unravel_index(np.where(near, flat.values[0], -1).argmax(), near.shape)
    return int(row), int(column)


def measure_point(image: Image, x_m: float, z_m: float, *, within_m: float = 1.5e-3, frame: int = 0) -> PointMeasure:
    """Measure the brightest point within `within_m` of (x, z). On a polar grid, lateral is along the arc."""
    flat = envelope(image, frame)
    row, column = find_peak(flat, x_m, z_m, within_m)
    x, _, z = flat.grid.positions_m(np.array([row]), np.array([column]))[0, 0]
    down, across = flat.grid.spacing
    if flat.grid.kind == "polar":
        across *= flat.grid.axes[0][row]
    lateral = metrics.half_width(flat.values[0, row], column)
    axial = metrics.half_width(flat.values[0, :, column], row)
    return PointMeasure(float(x), float(z), float(lateral * across), axial * down)


def measure_cyst(image: Image, x_m: float, z_m: float, radius_m: float, *, frame: int = 0) -> CystMeasure:
    """Compare the disc out to 0.8 of the radius with the ring from 1.2 to 1.6 of it."""
    flat = envelope(image, frame)
    distances, values = _distances_m(flat, x_m, z_m), flat.values[0]
    inside = values[distances <= 0.8 * radius_m]
    outside = values[(distances >= 1.2 * radius_m) & (distances <= 1.6 * radius_m)]
    if min(inside.size, outside.size) < 8 or distances.min() > max(0.4 * radius_m, flat.grid.spacing[0]):
        raise SigvoxError(
            f"a cyst of radius {radius_m * 1e3:g} mm at ({x_m * 1e3:g}, {z_m * 1e3:g}) mm lies mostly outside the "
            "image, or covers too few pixels: check its place, size and unit"
        )
    return CystMeasure(
        metrics.contrast_db(inside, outside), metrics.cnr(inside, outside), metrics.gcnr(inside, outside)
    )
