"""Frequency responses: of the sensors, and of the band-pass filter."""

import numpy as np


def sensor_response(impulse_response: np.ndarray | None, step_s: float, hz: np.ndarray) -> np.ndarray:
    """The impulse response's Fourier transform at any frequencies, with no delay at its middle sample."""
    if impulse_response is None:
        return np.ones(hz.shape)
    size = 1 << (32 * len(impulse_response) + 1024).bit_length()  # so fine that linear interpolation is exact
    centred = np.roll(np.pad(impulse_response, (0, size - len(impulse_response))), -(len(impulse_response) // 2))
    return np.interp(hz, np.fft.rfftfreq(size, step_s), np.fft.rfft(centred), right=0)


def band_response(band_hz: tuple[float, float] | None, hz: np.ndarray) -> np.ndarray:
    """A zero-phase band-pass, halved at each edge: Butterworth filters of order 2 and 4, run in both directions."""
    if band_hz is None:
        return np.ones(hz.shape)
    low, high = band_hz
    return (hz**4 / (hz**4 + low**4) if low else 1) / (1 + (hz / high) ** 8)
