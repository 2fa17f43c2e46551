"""What a recording holds, in numbers and in words."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from sigvox.core.arrays import to_numpy
from sigvox.pat.data import Recording
from sigvox.pat.medium import TwoSpeeds, is_map, nominal


@dataclass(frozen=True)
class Layout:
    """The shape of an array: "ring", "arc", "linear" or "other".

    centre_m: (x, z) of the circle, or else the sensors' mean. span_rad: from an arc's first sensor to its last.
    """

    kind: str
    centre_m: tuple[float, ...]
    radius_m: float | None = None
    pitch_m: float | None = None
    span_rad: float | None = None


def layout(sensors_m: np.ndarray) -> Layout:
    """Fit a line, and failing that a circle, to (sensors, 2) positions in any order."""
    mean = sensors_m.mean(axis=0)
    points, other = sensors_m - mean, Layout("other", tuple(mean.tolist()))
    if sensors_m.shape[1] == 3 or len(sensors_m) < 2:
        return other
    along, across = np.linalg.svd(points, full_matrices=False)[2] @ points.T
    if np.ptp(across) < 1e-3 * np.ptp(along):
        return Layout("linear", other.centre_m, pitch_m=float(np.median(np.diff(np.sort(along)))))
    # |p|^2 = 2 p.c + k is linear in the centre c.
    centre = np.linalg.lstsq(np.column_stack([2 * points, np.ones(len(points))]), (points**2).sum(axis=1))[0][:2]
    x, z = (points - centre).T
    radii, angles = np.hypot(x, z), np.sort(np.arctan2(z, x))
    # Simulators move each sensor to a cell of their grid, so a ring may be rough.
    if radii.std() > 0.03 * min(radii.mean(), np.ptp(along)):
        return other
    gaps, radius = np.diff(angles, append=angles[0] + math.tau), float(radii.mean())
    step = float(np.median(gaps))
    closed = gaps.max() < min(2.5 * step, 0.9 * math.pi)
    span = math.tau if closed else math.tau - float(gaps.max())
    return Layout("ring" if closed else "arc", tuple((mean + centre).tolist()), radius, radius * step, span)


def facts(recording: Recording) -> dict[str, Any]:
    """For scripts, in SI units. `reach_m` is how far sound has gone at the first sample and at the last."""
    speed, array, shape = recording.sound_speed_m_s, layout(recording.sensors_m), recording.traces.shape
    response = recording.impulse_response
    return {
        "frames": shape[0],
        "wavelengths": shape[1] if len(shape) == 4 else 1,
        "sensors": shape[-2],
        "samples": shape[-1],
        "array": array.kind,
        **{key: list(value) if key == "centre_m" else value for key, value in asdict(array).items() if key != "kind"},
        "in_plane": recording.sensors_m.shape[1] == 2,
        "sampling_hz": recording.sampling_hz,
        "first_sample_s": recording.first_sample_s,
        "reach_m": (recording.times_s[[0, -1]] * nominal(speed)).tolist(),
        "sound_speed_m_s": nominal(speed),
        "medium": "two speeds" if isinstance(speed, TwoSpeeds) else "map" if is_map(speed) else "uniform",
        "tissue_sound_speed_m_s": speed.tissue_m_s if isinstance(speed, TwoSpeeds) else None,
        "wavelengths_m": None if recording.wavelengths_m is None else recording.wavelengths_m.tolist(),
        "propagation": recording.propagation,
        "impulse_response_samples": None if response is None else len(response),
        "band_hz": None if recording.band_hz is None else list(map(float, recording.band_hz)),
        "notes": list(recording.notes),
    }


def describe(recording: Recording) -> dict[str, str]:
    """For people."""
    known, shape = facts(recording), recording.traces.shape
    axes = f"frames x {'wavelengths x ' if len(shape) == 4 else ''}sensors x time"
    near, far = (max(reach, 0) * 1e3 for reach in known["reach_m"])
    colours, band, taps = known["wavelengths_m"], known["band_hz"], known["impulse_response_samples"]
    return {
        "Read as": "; ".join(recording.notes) or "arrays",
        "Traces": f"{' x '.join(map(str, shape))} ({axes})",
        "Sensors": _array(known),
        "Wavelengths": f"{', '.join(f'{value * 1e9:.5g}' for value in colours)} nm" if colours else "not stated",
        "Sampling": f"{recording.sampling_hz / 1e6:.5g} MHz"
        + (f", band {band[0] / 1e6:.3g} to {band[1] / 1e6:.3g} MHz" if band else "")
        + (f", impulse response of {taps} samples" if taps else ", no impulse response"),
        "Timing": f"first sample at {recording.first_sample_s * 1e6:.4g} us; "
        f"the record reaches {near:.4g} to {far:.4g} mm from each sensor",
        "Sound speed": f"{_speed(recording)}; waves spread in {recording.propagation[0]}-D",
    }


def _array(known: dict[str, Any]) -> str:
    if known["array"] == "other":
        return f"{known['sensors']}, {'in' if known['in_plane'] else 'not all in'} the image's plane"
    if known["array"] == "linear":
        return f"linear, pitch {known['pitch_m'] * 1e3:.4g} mm"
    x, z = (round(value * 1e3, 2) + 0 for value in known["centre_m"])
    shape = "ring" if known["array"] == "ring" else f"arc of {math.degrees(known['span_rad']):.0f} degrees"
    return f"{shape}, radius {known['radius_m'] * 1e3:.4g} mm about ({x:g}, {z:g}) mm"


def _speed(recording: Recording) -> str:
    speed = recording.sound_speed_m_s
    if isinstance(speed, TwoSpeeds):
        return f"{speed.water_m_s:.5g} m/s in water and {speed.tissue_m_s:.5g} m/s in tissue"
    if is_map(speed):
        return f"a map, {to_numpy(speed).min():.5g} to {to_numpy(speed).max():.5g} m/s"
    return f"{nominal(speed):.5g} m/s"
