"""Simulated scanners and recordings."""

import math
from typing import Any

import numpy as np

from sigvox.core.arrays import to_numpy
from sigvox.core.errors import SigvoxError, check_choice
from sigvox.core.frames import joined
from sigvox.core.grid import Grid
from sigvox.core.limits import check_bytes, check_range
from sigvox.pat import phantoms, scenes
from sigvox.pat.data import MAX_SAMPLES, MAX_SENSORS, Recording
from sigvox.pat.waves.model import WaveModel

PHANTOMS = (*scenes.SCENES, *phantoms.FAMILIES)
_FRAMES_AT_ONCE = 16


def arc(count: int, radius_m: float, span_rad: float = 2 * np.pi) -> np.ndarray:
    """(count, 2) positions about the origin. An arc is centred on -z, so it looks toward +z."""
    check_range("the number of sensors", count, 1, MAX_SENSORS)
    angles = span_rad * (np.arange(count) + 0.5) / count - span_rad / 2
    return radius_m * np.stack([np.sin(angles), -np.cos(angles)], 1)


def line(count: int, width_m: float, z_m: float = 0.0) -> np.ndarray:
    """(count, 2) positions along x, centred on x = 0."""
    check_range("the number of sensors", count, 1, MAX_SENSORS)
    return np.stack([np.linspace(-width_m / 2, width_m / 2, count), np.full(count, z_m)], 1)


def record_times(grid: Grid, sensors_m: np.ndarray, sound_speed_m_s: float, sampling_hz: float) -> np.ndarray:
    """From the pulse until a while after the farthest pixel's wave has reached every sensor."""
    corners = np.array(np.meshgrid(*grid.spans[::-1])).reshape(2, -1).T
    reach_m = np.linalg.norm(corners[:, None] - sensors_m, axis=-1).max() + 24 * max(grid.spacing)
    return (
        np.arange(check_range("the number of samples", reach_m / sound_speed_m_s * sampling_hz, 8, MAX_SAMPLES))
        / sampling_hz
    )


def transducer(center_hz: float, bandwidth: float, sampling_hz: float, floor: float = 0.0) -> np.ndarray:
    """A zero-phase impulse response with a Gaussian band, which is `bandwidth` times its centre wide at -6 dB.

    floor: the gain that is left below the band.
    """
    check_range("the sensors' centre frequency", center_hz, sampling_hz / 1000, sampling_hz / 2, "Hz")
    width = center_hz * check_range("the sensors' fractional bandwidth", bandwidth, 0.1, 4)
    size = 2 * int(3 * sampling_hz / min(width, center_hz)) + 1
    hz = np.fft.rfftfreq(size, 1 / sampling_hz)
    gain = 0.5 ** ((2 * (hz - center_hz) / width) ** 2) + floor * 0.5 ** ((hz / center_hz) ** 2)
    return np.fft.fftshift(np.fft.irfft(gain / gain.max(), size))


def phantom(name: str, side: int, seed: int = 0) -> np.ndarray:
    """A square image with a peak of one: a procedural scene, or one of the published study's families."""
    check_choice("phantom", name, PHANTOMS)
    rng, side = np.random.default_rng(seed), int(check_range("the phantom's side", side, 16, 1024))
    return scenes.scene(rng, (side, side), name) if name in scenes.SCENES else phantoms.FAMILIES[name](rng, side)


def simulate(model: WaveModel, p0: Any, *, snr_db: float | None = None, seed: int = 0, lazy: bool = False) -> Recording:
    """A recording of initial pressures, (z, x) or with frames and wavelengths before that.

    snr_db: of each clean (sensors, time)'s RMS over the white noise that is added to it.
    lazy: keep the traces in a temporary file, as `Frames`.
    """
    geometry, rng, images = model.geometry, np.random.default_rng(seed), to_numpy(p0)
    if not geometry.even:
        raise SigvoxError("a recording needs evenly spaced times_s")
    share = 0 if snr_db is None else 10 ** (-check_range("the SNR", snr_db, -40, 200, "dB") / 20)
    images = images if images.ndim > 2 else images[None]
    shape = (*images.shape[:-2], *model.traces_shape)
    check_bytes(4 * math.prod(shape[lazy:]), "the traces", "give lazy=True")

    def recorded(start: int) -> np.ndarray:
        clean = to_numpy(model(images[start : start + _FRAMES_AT_ONCE]))
        rms = np.sqrt(np.mean(np.square(clean, dtype=float), (-2, -1), keepdims=True))
        return (clean + share * rms * rng.standard_normal(clean.shape) if share else clean).astype(np.float32)

    traces = joined(map(recorded, range(0, len(images), _FRAMES_AT_ONCE)), shape, np.float32, lazy)
    return Recording(
        traces,
        sensors_m=geometry.sensors_m,
        sampling_hz=1 / geometry.step_s,
        first_sample_s=geometry.times_s[0],
        sound_speed_m_s=geometry.speed,
        impulse_response=geometry.impulse_response,
        propagation=geometry.propagation,
        made_by=model.label,
    )
