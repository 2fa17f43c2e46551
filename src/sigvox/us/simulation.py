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

_GROUP = 1024
"""Scatterers whose echoes are worked out together, in one short window of time."""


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
    samples = np.zeros((frames, *blank.shape[1:3], model.length), np.float32)
    distinct = frames if moving else 1
    with one_blas_thread():
        for frame in range(distinct):
            places = phantom.positions_m + phantom.velocities_m_s * frame / (data.frame_rate_hz or 1)
            groups = _neighbourhoods(places, np.flatnonzero(phantom.amplitudes))
            for first, echoes in thread_pool(threads).map(partial(model.echoes, places, phantom.amplitudes), groups):
                record = samples[frame, ..., first : first + echoes.shape[-1]]
                record += echoes[..., : record.shape[-1]]
                progress(1 / distinct / len(groups))
    samples[distinct:] = samples[0]
    samples /= np.abs(samples).max() or 1
    if snr_db < math.inf:
        noise = np.random.default_rng(seed).standard_normal(samples.shape, np.float32)
        samples += noise * (samples.std() * 10 ** (-check_range("the SNR", snr_db, -60, 300, "dB") / 20))
    return replace(data, samples=samples, first_sample_s=model.start_s, notes=("simulated",))


def _neighbourhoods(places_m: np.ndarray, chosen: np.ndarray) -> list[np.ndarray]:
    """The chosen scatterers in small groups, by halving along the longest side."""
    if len(chosen) <= _GROUP:
        return [chosen] * bool(len(chosen))
    order = np.argsort(places_m[chosen, np.ptp(places_m[chosen], axis=0).argmax()], kind="stable")
    return [group for half in np.array_split(chosen[order], 2) for group in _neighbourhoods(places_m, half)]


class _Model:
    def __init__(self, data: ChannelData, phantom: Phantom, bandwidth: float) -> None:
        probe, speed = data.probe, data.sound_speed_m_s
        self._data, self._receiver = data, Receiver(probe.positions_m, probe.normals, medium_of(probe, speed))
        self._spreading = 1 if probe.kind == "matrix" else 0.5
        self._delays_s = data.transmits.delays_s(probe, speed)
        self._sigma_hz = bandwidth * data.center_hz / math.sqrt(8 * math.log(2))
        self._pulse_s = 4 / (2 * math.pi * self._sigma_hz)
        farthest_m = np.linalg.norm(phantom.positions_m - probe.center_m, axis=1).max()
        lens_s = 3 * probe.lens.thickness_m / probe.lens.sound_speed_m_s if probe.lens else 0.0
        self.start_s = min(0.0, np.nanmin(self._delays_s)) - self._pulse_s
        end_s = 2.1 * farthest_m / speed + 2 * self._pulse_s + lens_s
        self.length = math.ceil((end_s - self.start_s) * data.sampling_hz)

    def echoes(self, places_m: np.ndarray, amplitudes: np.ndarray, chosen: np.ndarray) -> tuple[int, np.ndarray]:
        """The sample at which these scatterers' echoes start, and those as (transmits, elements, time).

        The transform's period holds just their echoes, so it needs far fewer frequencies than the record's would.
        """
        fc, fs, delays = self._data.center_hz, self._data.sampling_hz, self._delays_s
        times = self._receiver.look(places_m[chosen])[0]
        early, late = np.nanmin(delays) + 2 * times.min(), np.nanmax(delays) + 2 * times.max()
        first = max(math.floor((early - 1.5 * self._pulse_s - self.start_s) * fs), 0)
        start_s = self.start_s + first / fs
        size = 16 * math.ceil((late + 1.5 * self._pulse_s - start_s) * fs / 16)
        low, high = (max(1, round((fc + side * 3.7 * self._sigma_hz) * size / fs)) for side in (-1, 1))
        bins = np.arange(low, high + 1)
        check_bytes(40 * len(bins) * delays.size, "the simulation", "use fewer transmits or less depth")
        f = bins[:, None, None] * fs / size
        # Adding up the elements' wavelets integrates the pulse, which the second factor undoes.
        pulse = np.exp(-(((f - fc) / self._sigma_hz) ** 2) / 2) * (f / fc) ** self._spreading
        firing = _phasor(f * np.nan_to_num(delays - start_s)) * pulse.astype(np.float32) * ~np.isnan(delays)
        spectrum, step = np.zeros_like(firing), max(64, _CHUNK_PAIRS // times.shape[1])
        for part in (slice(start, start + step) for start in range(0, len(chosen), step)):
            cycles, strengths = times[part] * (fs / size), amplitudes[chosen[part]].astype(np.float32)
            green, turn = self._gains(places_m[chosen[part]]) * _phasor(cycles * low), _phasor(cycles)
            for fired, echo in zip(firing, spectrum, strict=True):
                echo += (fired @ green.T * strengths) @ green
                green *= turn
        return first, _traces(spectrum, bins, size)

    def _gains(self, places_m: np.ndarray) -> np.ndarray:
        """(scatterers, elements): spreading and directivity."""
        probe, wavelength = self._data.probe, self._data.wavelength_m
        offsets = places_m[:, None] - probe.positions_m
        ranges = np.maximum(np.linalg.norm(offsets, axis=2), wavelength)
        cosines = np.clip((offsets * probe.normals).sum(axis=2) / ranges, 0, 1)
        width = (probe.element_width_m or 0.9 * probe.pitch_m) / wavelength
        spreading = (wavelength / ranges) ** self._spreading
        return (cosines * np.sinc(width * np.sqrt(1 - cosines**2)) * spreading).astype(np.float32)


def _traces(spectrum: np.ndarray, bins: np.ndarray, size: int) -> np.ndarray:
    """(transmits, elements, time). Frequencies past the sampling rate fold back, as they do in a scanner."""
    from scipy.fft import ifft

    out = np.empty((*spectrum.shape[1:], size), np.float32)
    for transmit, traces in enumerate(out):
        folded = np.zeros((size, len(traces)), np.complex64)
        for part in (slice(start, start + size) for start in range(0, len(bins), size)):
            folded[bins[part] % size] += spectrum[part, transmit]
        traces[...] = ifft(folded, axis=0, overwrite_x=True).real.T
    return out


def _phasor(cycles: np.ndarray) -> np.ndarray:
    angles = (-2 * np.pi * (cycles % 1)).astype(np.float32)
    return np.cos(angles) + 1j * np.sin(angles)
