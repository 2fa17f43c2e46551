"""Frequency responses: of the sensors and of the band-pass, and filtering by them."""

from typing import Any

import numpy as np

from sigvox.core.arrays import Array, is_tensor, like, namespace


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


def _fft(values: Array) -> Any:
    if is_tensor(values):
        return namespace(values).fft
    from scipy import fft  # NumPy's is three times slower in single precision

    return fft


def filtered(images: Array, response: Array) -> Array:
    """Real images with their half spectra multiplied by a response."""
    fft, shape = _fft(images), tuple(images.shape[-2:])
    return fft.irfftn(fft.rfftn(images, axes=(-2, -1)) * response, s=shape, axes=(-2, -1))


def band_passed(traces: Array, band_hz: tuple[float, float] | None, step_s: float) -> Array:
    """Traces through the band-pass. They are mirrored at their ends, so that an offset or a drift makes no step."""
    if band_hz is None:
        return traces
    from scipy.fft import next_fast_len

    fft, count = _fft(traces), traces.shape[-1]
    size = next_fast_len(2 * count, real=True)
    lead = (size - count) // 2
    mirrored = traces[..., np.pad(np.arange(count), (lead, size - count - lead), "symmetric")]
    response = like(band_response(band_hz, np.fft.rfftfreq(size, step_s)), traces)
    return fft.irfft(fft.rfft(mirrored) * response, n=size)[..., lead : lead + count]
