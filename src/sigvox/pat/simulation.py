"""Simulated scanners and recordings."""

import numpy as np


def arc(count: int, radius_m: float, span_rad: float = 2 * np.pi) -> np.ndarray:
    """(count, 2) positions about the origin. An arc is centred on -z, so it looks toward +z."""
    angles = span_rad * (np.arange(count) + 0.5) / count - span_rad / 2
    return radius_m * np.stack([np.sin(angles), -np.cos(angles)], 1)


def transducer(center_hz: float, bandwidth: float, sampling_hz: float, floor: float = 0.0) -> np.ndarray:
    """A zero-phase impulse response with a Gaussian band, which is `bandwidth` times its centre wide at -6 dB.

    floor: the gain that is left below the band.
    """
    width = center_hz * bandwidth
    size = 2 * int(3 * sampling_hz / min(width, center_hz)) + 1
    hz = np.fft.rfftfreq(size, 1 / sampling_hz)
    gain = 0.5 ** ((2 * (hz - center_hz) / width) ** 2) + floor * 0.5 ** ((hz / center_hz) ** 2)
    return np.fft.fftshift(np.fft.irfft(gain / gain.max(), size))
