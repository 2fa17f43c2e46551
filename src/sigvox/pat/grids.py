"""A grid that suits a recording."""

import numpy as np

from sigvox.core.arrays import to_numpy
from sigvox.core.errors import SigvoxError
from sigvox.core.grid import Grid, Span
from sigvox.core.limits import MAX_EXTENT_M
from sigvox.pat import medium
from sigvox.pat.data import Recording
from sigvox.pat.summary import layout

_SHALLOW_RAD = np.radians(100)
"""A shallower arc may be a convex probe, which looks outward."""


def default_grid(
    recording: Recording,
    *,
    x_m: Span | None = None,
    z_m: Span | None = None,
    spacing_m: float | None = None,
    most: int = 512,
) -> Grid:
    """Each part that is not given is chosen from the first, middle and last frames.

    In a ring or an arc, the grid is a square about the centre that reaches a little past the first waves' sources.
    Under a line, it is as wide as the line and as deep as the record. Its pixels hold 99% of the signal's power, with
    128 to `most` of them on the longer side.
    """
    speed, array = medium.nominal(recording.sound_speed_m_s), layout(recording.sensors_m)
    if medium.is_map(recording.sound_speed_m_s):
        if x_m is None or z_m is None:
            raise SigvoxError("a sound-speed map needs the grid that it lies on: give its x and z")
        if spacing_m is not None:
            raise SigvoxError("a sound-speed map has its own pixels: give the grid's x and z, and no spacing")
        return Grid.cartesian(x_m, z_m, tuple(recording.sound_speed_m_s.shape))
    if x_m is not None and z_m is not None and spacing_m is not None:
        return Grid.cartesian(x_m, z_m, spacing_m=spacing_m)
    frames = sorted({0, recording.frame_count // 2, recording.frame_count - 1})
    traces = np.concatenate([to_numpy(recording.traces[n]).reshape(-1, recording.traces.shape[-1]) for n in frames])
    traces = np.nan_to_num(traces[:: len(traces) // 512 + 1].astype(float), posinf=0, neginf=0)
    travelled, plane = recording.times_s * speed, recording.sensors_m[:, [0, -1]]
    (left, top), (right, bottom) = plane.min(0), plane.max(0)
    # The first samples often hold the laser's own spike.
    start = min(int(np.searchsorted(travelled, 0.05 * (array.radius_m or right - left))), len(travelled) - 8)
    traces, travelled = traces[:, start:] / (abs(traces).max() or 1), travelled[start:]
    if array.radius_m and (array.span_rad or 0) > _SHALLOW_RAD:
        _check_reach(
            travelled[-1], 0.5 * array.radius_m, f"the array's radius is {array.radius_m * 1e3:.4g}", x_m and z_m
        )
        onset = travelled[_share(np.mean(np.diff(traces) ** 2, 0), 0.004)]
        half = float(np.clip(1.1 * (array.radius_m - onset), 0.1 * array.radius_m, array.radius_m))
        spans = [(centre - half, centre + half) for centre in array.centre_m]
    elif recording.region_m is not None and array.kind == "linear":
        spans = [(low, high) for low, high in recording.region_m.tolist()]
    elif bottom - top < 0.02 * (right - left):
        _check_reach(
            travelled[-1], 0.03 * (right - left), f"the array's width is {(right - left) * 1e3:.4g}", x_m and z_m
        )
        spans = [(left, right), (bottom + max(travelled[0], 0), bottom + max(travelled[-1], 1e-3))]
    elif array.kind == "other" and min(right - left, bottom - top) > 0.3 * max(right - left, bottom - top):
        spans = [(left, right), (top, bottom)]
    elif x_m is None or z_m is None:
        raise SigvoxError("the sensors do not show on which side the image lies: give the grid's x and z")
    x_m, z_m = x_m or spans[0], z_m or spans[1]
    if spacing_m is None:
        power = np.mean(abs(np.fft.rfft(traces * np.hanning(traces.shape[1]) ** 0.25)) ** 2, 0)
        top_hz = recording.sampling_hz * (_share(power, 0.99) + 1) / traces.shape[1]
        longer = max(abs(x_m[1] - x_m[0]), abs(z_m[1] - z_m[0]))
        spacing_m = float(np.clip(0.4 * speed / top_hz, longer / (most - 1), longer / 127))
    return Grid.cartesian(x_m, z_m, spacing_m=spacing_m)


def _check_reach(reach_m: float, least_m: float, size: str, given: object) -> None:
    if not (given or least_m < reach_m < MAX_EXTENT_M):
        raise SigvoxError(
            f"the record reaches {reach_m * 1e3:.4g} mm from the sensors, and {size} mm: check the traces' axes, the "
            "sampling rate and the positions' unit, or give the grid's x and z"
        )


def _share(power: np.ndarray, share: float) -> int:
    """The index by which that share of the power above the noise has come."""
    total = np.cumsum(np.maximum(power - 1.5 * np.quantile(power, 0.25), 0))
    return int(np.searchsorted(total, share * total[-1]))
