"""Channel data from point scatterers."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np

from sigvox.beamforming.aperture import Receiver
from sigvox.core.errors import SigvoxError
from sigvox.core.limits import check_bytes, check_range
from sigvox.core.parallel import one_blas_thread, thread_pool
from sigvox.core.progress import Advance, quiet
from sigvox.us.data import ChannelData
from sigvox.us.imaging import medium_of
from sigvox.us.phantoms import Phantom
from sigvox.us.probe import Probe
from sigvox.us.transmits import Transmits

_CHUNK_PAIRS = 2**15
"""Scatterer-element pairs that are stepped through the frequencies together, in cache."""

_LANES_OF_WORK = 8
"""Partial sums. A fixed number, so that the thread count does not change the rounding."""


def simulate(
    phantom: Phantom,
    probe: Probe,
    transmits: Transmits,
    *,
    center_hz: float,
    sound_speed_m_s: float = 1540.0,
    sampling_hz: float | None = None,
    bandwidth: float = 0.65,
    frames: int = 1,
    prf_hz: float | None = None,
    snr_db: float = math.inf,
    seed: int = 0,
    threads: int | None = None,
    progress: Advance = quiet,
) -> ChannelData:
    """RF from single scattering: Y(f) = P(f) A(f) G(f)^T diag(a) G(f), scaled to a peak of one.

    G joins each element to each scatterer, with spreading (2-D, or 3-D for a matrix probe) and the element's
    directivity at the centre frequency. A holds the firing delays. So the wave is built from the elements, with
    its edge waves and its true focal field, and owes nothing to the beamformer's model of it. P is a Gaussian
    pulse that peaks at time zero, with this two-way fractional `bandwidth` at -6 dB. There is no attenuation.

    The rate is 4 fc if absent. Scatterers move between frames, which needs `prf_hz`. White noise is added at
    `snr_db` below the samples' RMS.
    """
    blank = np.zeros((1, len(transmits), len(probe), 2), np.float32)
    data = ChannelData(blank, probe, transmits, sampling_hz or 4 * center_hz, center_hz, sound_speed_m_s, prf_hz=prf_hz)
    check_range("the bandwidth", bandwidth, 0.05, 1.2)
    check_range("the number of frames", frames, 1, 1e6)
    moving = frames > 1 and phantom.velocities_m_s.any()
    if moving and not data.frame_rate_hz:
        raise SigvoxError("moving scatterers need a prf_hz")
    model = _Model(data, phantom, bandwidth)
    check_bytes(4 * frames * blank[..., 0].size * model.length, "the simulated scan", "simulate less of it")
    samples = np.empty((frames, *blank.shape[1:3], model.length), np.float32)
    distinct = frames if moving else 1
    with one_blas_thread():
        for frame in range(distinct):
            places = phantom.positions_m + phantom.velocities_m_s * frame / (data.frame_rate_hz or 1)
            parts = np.array_split(np.flatnonzero(phantom.amplitudes), _LANES_OF_WORK)
            total = 0.0
            for spectrum in thread_pool(threads).map(partial(model.spectrum, places, phantom.amplitudes), parts):
                total = total + spectrum
                progress(1 / distinct / _LANES_OF_WORK)
            samples[frame:] = model.traces(np.asarray(total))
    samples /= np.abs(samples).max() or 1
    if snr_db < math.inf:
        noise = np.random.default_rng(seed).standard_normal(samples.shape, np.float32)
        samples += noise * (samples.std() * 10 ** (-check_range("the SNR", snr_db, -60, 300, "dB") / 20))
    return replace(data, samples=samples, first_sample_s=model.start_s, notes=("simulated",))


class _Model:
    def __init__(self, data: ChannelData, phantom: Phantom, bandwidth: float) -> None:
        probe, fc, fs, speed = data.probe, data.center_hz, data.sampling_hz, data.sound_speed_m_s
        self._data, self._receiver = data, Receiver(probe.positions_m, probe.normals, medium_of(probe, speed))
        self._spreading = 1 if probe.kind == "matrix" else 0.5
        delays = data.transmits.delays_s(probe, speed)
        sigma_hz = bandwidth * fc / math.sqrt(8 * math.log(2))
        pulse_s = 4 / (2 * math.pi * sigma_hz)
        ranges = np.linalg.norm(phantom.positions_m - probe.center_m, axis=1)
        lens_s = 3 * probe.lens.thickness_m / probe.lens.sound_speed_m_s if probe.lens else 0.0
        self.start_s = min(0.0, np.nanmin(delays)) - pulse_s
        # The transform's period holds the very last echo, so none wraps; the record stops a little sooner.
        last_s = np.nanmax(delays) + (2 * ranges.max() + 1.5 * probe.width_m) / speed + 2 * pulse_s + lens_s
        self._size = 64 * math.ceil((last_s - self.start_s) * fs / 64)
        end_s = 2.1 * ranges.max() / speed + 2 * pulse_s + lens_s
        self.length = min(self._size, math.ceil((end_s - self.start_s) * fs))
        self._step_hz = fs / self._size
        low, high = (max(1, round((fc + side * 3.7 * sigma_hz) / self._step_hz)) for side in (-1, 1))
        self._bins = np.arange(low, high + 1)
        check_bytes(40 * len(self._bins) * delays.size, "the simulation", "use fewer transmits or less depth")
        f = self._bins[:, None, None] * self._step_hz
        # Adding up the elements' wavelets integrates the pulse, which the second factor undoes.
        pulse = (np.exp(-(((f - fc) / sigma_hz) ** 2) / 2) * (f / fc) ** self._spreading).astype(np.float32)
        self._firing = _phasor(f * np.nan_to_num(delays - self.start_s)) * pulse * ~np.isnan(delays)

    def spectrum(self, places_m: np.ndarray, amplitudes: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """(frequencies, transmits, elements), from the chosen scatterers."""
        probe, wavelength = self._data.probe, self._data.wavelength_m
        out, size = np.zeros_like(self._firing), max(64, _CHUNK_PAIRS // len(probe))
        for start in range(0, len(chosen), size):
            some = chosen[start : start + size]
            offsets = places_m[some, None] - probe.positions_m
            ranges = np.maximum(np.linalg.norm(offsets, axis=2), wavelength)
            cosines = np.clip((offsets * probe.normals).sum(axis=2) / ranges, 0, 1)
            width = (probe.element_width_m or 0.9 * probe.pitch_m) / wavelength
            spreading = (wavelength / ranges) ** self._spreading
            gains = (cosines * np.sinc(width * np.sqrt(1 - cosines**2)) * spreading).astype(np.float32)
            cycles = self._receiver.look(places_m[some])[0] * self._step_hz
            green, step = gains * _phasor(cycles * self._bins[0]), _phasor(cycles)
            strengths = amplitudes[some].astype(np.float32)
            for firing, echo in zip(self._firing, out, strict=True):
                echo += (firing @ green.T * strengths) @ green
                green *= step
        return out

    def traces(self, spectrum: np.ndarray) -> np.ndarray:
        """(transmits, elements, time). Frequencies past the sampling rate fold back, as they do in a scanner."""
        out = np.empty((*spectrum.shape[1:], self.length), np.float32)
        for transmit, traces in enumerate(out):
            folded = np.zeros((self._size, len(traces)), np.complex64)
            for start in range(0, len(self._bins), self._size):
                part = slice(start, start + self._size)
                folded[self._bins[part] % self._size] += spectrum[part, transmit]
            traces[...] = np.fft.ifft(folded, axis=0)[: self.length].real.T
        return out


def _phasor(cycles: np.ndarray) -> np.ndarray:
    angles = (-2 * np.pi * (cycles % 1)).astype(np.float32)
    return np.cos(angles) + 1j * np.sin(angles)
