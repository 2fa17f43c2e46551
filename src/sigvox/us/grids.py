"""The grid that suits a scan."""

import math

import numpy as np

from sigvox.core.errors import SigvoxError
from sigvox.core.grid import Grid, Span, points_across
from sigvox.us.data import ChannelData

_FEWEST_PIXELS = 2**14
_WIDEST_SECTOR_RAD = math.radians(45)


def is_sector(data: ChannelData) -> bool:
    """Whether this is a phased array that looks well beyond its own footprint."""
    waves, probe = data.transmits, data.probe
    if probe.kind == "curved" or probe.pitch_m > 0.75 * data.wavelength_m:
        return False
    straight = np.where(np.isinf(waves.focus_m), math.cos(math.radians(25)), math.cos(math.radians(5)))
    return bool(((waves.focus_m < 0) | (waves.direction[:, 2] < straight)).any())


def recorded_depths_m(data: ChannelData) -> Span:
    """How near to the probe, and how far from it, an echo can come from and be in the record."""
    speed, first = data.wavelength_m * data.center_hz, data.first_sample_s - data.pulse_peak_s
    far = speed * (np.median(first) + (data.samples.shape[-1] - 1) / data.sampling_hz) / 2
    if far <= 0:
        raise SigvoxError("the record ends before the wave is sent: check the time of the first sample")
    return max(0.0, float(speed * np.median(first) / 2)), float(far)


def default_grid(
    data: ChannelData,
    *,
    x_m: Span | None = None,
    y_m: Span | None = None,
    z_m: Span | None = None,
    angle_rad: Span | None = None,
    spacing_m: float | None = None,
) -> Grid:
    """All that the scan sees, at half a wavelength, or finer if that would give under 16,384 pixels.

    Curved and phased arrays get a polar grid, and matrix arrays a volume. Give `x_m` for a Cartesian grid, or
    `angle_rad` for a polar one, whose `z_m` is the depth along its centre line.
    """
    probe, wavelength = data.probe, data.wavelength_m
    depths = z_m or recorded_depths_m(data)
    if angle_rad and (x_m or y_m):
        raise SigvoxError("a grid is either polar, with angles, or Cartesian, with x and y: give one of them")
    low, high = probe.positions_m.min(axis=0), probe.positions_m.max(axis=0)
    fan = probe.kind == "curved" or (probe.kind == "linear" and is_sector(data))
    if angle_rad or (fan and not (x_m or y_m)):
        return _polar(data, depths, angle_rad, spacing_m or wavelength / 2)
    margin = depths[1] / 4 if is_sector(data) else 0.0
    x_m = x_m or (low[0] - margin, high[0] + margin)
    if y_m or probe.kind == "matrix":
        y_m = y_m or (low[1] - margin, high[1] + margin)
        across = spacing_m or wavelength * (1 if margin else 0.5)
        shape = (points_across(depths, spacing_m or wavelength / 2), *(points_across(s, across) for s in (y_m, x_m)))
        return Grid.cartesian(x_m, depths, shape, y_m=y_m)
    fine = math.sqrt(abs((x_m[1] - x_m[0]) * (depths[1] - depths[0])) / _FEWEST_PIXELS)
    return Grid.cartesian(x_m, depths, spacing_m=spacing_m or float(np.clip(fine, wavelength / 6, wavelength / 2)))


def _polar(data: ChannelData, depths: Span, angles: Span | None, spacing_m: float) -> Grid:
    probe, waves = data.probe, data.transmits
    tilts = np.arctan2(probe.normals[:, 0], probe.normals[:, 2])
    first, last = tilts.argmin(), tilts.argmax()
    if probe.kind == "curved" and probe.positions_m[first, 0] < probe.positions_m[last, 0]:
        chord = np.linalg.norm(probe.positions_m[last] - probe.positions_m[first])
        radius = float(chord / (2 * math.sin(np.ptp(tilts) / 2)))
        apex = (probe.positions_m - radius * probe.normals).mean(axis=0)
        angles = angles or (tilts[first], tilts[last])
        step = spacing_m / (radius + depths[1] / 4)  # the beam widens with depth
    else:
        radius, apex = 0.0, probe.center_m
        spread = np.arctan2(np.minimum(waves.aperture_m, probe.width_m) / 2, np.abs(waves.focus_m))
        spread = np.where(waves.focus_m > 0, 0.02, np.minimum(spread, _WIDEST_SECTOR_RAD))
        reach = max(_WIDEST_SECTOR_RAD, np.abs(waves.angles_rad).max() + 0.02)
        angles = angles or (
            max((waves.angles_rad - spread).min(), -reach),
            min((waves.angles_rad + spread).max(), reach),
        )
        step = spacing_m / max(2 * probe.width_m, 10 * data.wavelength_m)
    radii = (radius + depths[0], radius + depths[1])
    return Grid.polar(radii, angles, (points_across(radii, spacing_m), points_across(angles, step)), (apex[0], apex[2]))
