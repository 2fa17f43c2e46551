"""From samples as recorded to the IQ traces that the beamformer reads."""

from __future__ import annotations

import math
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np

from sigvox.core.arrays import Array, is_tensor, like, namespace
from sigvox.core.errors import SigvoxError
from sigvox.core.parallel import lazy, thread_pool
from sigvox.us.data import ChannelData

_BATCH_BYTES = 2**25
_CHUNK_SAMPLES = 2**18
_GUARD_SAMPLES = 32
"""Zeros after a trace, so that ring-down at its start does not wrap around to its end."""


class Demodulator:
    """Keeps the band about the centre frequency, and moves it to zero. IQ passes through.

    The band is the Nyquist zone that holds fc, within 0 to 2 fc, so band-pass sampled RF needs no special case.
    Its outer 30% on each side is tapered. The new rate is twice the band's width, for linear interpolation's sake.
    """

    def __init__(self, data: ChannelData) -> None:
        self.data, fs, fc = data, data.sampling_hz, data.center_hz
        self.length, self.sampling_hz = data.samples.shape[-1], fs
        self.demodulation_hz = data.demodulation_hz or 0.0
        if data.is_iq:
            return
        self._zone = math.floor(2 * fc / fs)
        self._band = low, high = self._zone * fs / 2, min((self._zone + 1) * fs / 2, 2 * fc)
        if min(fc - low, high - fc) < 0.01 * fc:
            raise SigvoxError(
                f"RF at {fc / 1e6:g} MHz sampled at {fs / 1e6:g} MHz overlaps its own alias: check both "
                "frequencies, and give IQ as complex samples"
            )
        self._size = _fast_length(self.length + max(_GUARD_SAMPLES, math.ceil(8 * fs / fc)))
        self._new_size = _fast_length(math.ceil(self._size * 2 * (high - low) / fs - 1e-6))
        self._bins = np.arange(math.ceil(low / fs * self._size), math.floor(high / fs * self._size) + 1)
        self._centre = round(fc / fs * self._size)
        self.length = max(2, (self.length - 1) * self._new_size // self._size + 1)
        self.sampling_hz, self.demodulation_hz = (fs * n / self._size for n in (self._new_size, self._centre))

    @lazy
    def _gains(self) -> np.ndarray:
        (low, high), fc = self._band, self.data.center_hz
        f = self._bins * self.data.sampling_hz / self._size
        inset = np.minimum((f - low) / (fc - low), (high - f) / (high - fc)) / 0.3
        return 2 * self._new_size / self._size * np.sin(np.pi / 2 * np.clip(inset, 0, 1)) ** 2

    def __call__(self, samples: Array) -> Array:
        """IQ (..., length) from floating-point samples (..., time)."""
        if self.data.is_iq:
            return samples
        xp = namespace(samples)
        spectrum = xp.fft.rfft(samples - xp.mean(samples, axis=-1, keepdims=True), n=self._size, axis=-1)
        ends = self._bins[[0, -1]] - (self._zone + 1) // 2 * self._size
        band = spectrum[..., int(abs(ends).min()) : int(abs(ends).max()) + 1]
        if self._zone % 2:  # odd zones alias to negative frequencies
            band = xp.conj(xp.flip(band, axis=-1))
        band, below = band * like(self._gains, band), int(self._centre - self._bins[0])
        gap = xp.zeros((*band.shape[:-1], self._new_size - band.shape[-1]), dtype=band.dtype, device=band.device)
        return xp.fft.ifft(xp.concat([band[..., below:], gap, band[..., :below]], axis=-1), axis=-1)[..., : self.length]

    def batches(self, pixels: int) -> list[slice]:
        """Runs of frames that go through together, and share their delay tables."""
        frames, *rest = self.data.samples.shape
        step = max(1, _BATCH_BYTES // (8 * max(math.prod(rest), pixels)))
        return [slice(start, start + step) for start in range(0, frames, step)]

    def tensors(self, device: Any, pixels: int) -> Iterator[Array]:
        """Each batch's IQ as a tensor on a device, with its gradient. Only a tensor of doubles stays double."""
        import torch

        for frames in self.batches(pixels):
            given = self.data.samples[frames]
            double = is_tensor(given) and given.dtype in (torch.float64, torch.complex128)
            kind = (torch.complex64, torch.complex128) if self.data.is_iq else (torch.float32, torch.float64)
            if not is_tensor(given):
                given = torch.from_numpy(np.array(given, np.complex64 if self.data.is_iq else np.float32))
            samples = given.to(device, kind[double])
            if self.data.receiving is not None:
                samples = torch.where(torch.as_tensor(self.data.receiving, device=device)[..., None], samples, 0)
            if not (finite := samples.isfinite().flatten(1).all(1)).all():
                raise _not_finite(self.data, frames.start + int(finite.int().argmin()))
            yield self(samples)

    def traces(self, frames: slice, pool: Executor) -> tuple[np.ndarray, float]:
        """Some frames as contiguous complex64, and their largest part. IQ that is so already is not copied."""
        samples, receiving = self.data.samples[frames], self.data.receiving
        ready = samples.dtype == np.complex64 and samples.flags.carray and receiving is None
        out = samples if ready else np.empty((*samples.shape[:-1], self.length), np.complex64)
        waves = max(1, _CHUNK_SAMPLES // samples[0, 0].size)

        def work(place: tuple[int, slice]) -> float:
            if not ready:
                chunk = (
                    samples[place] if receiving is None else np.where(receiving[place[1], :, None], samples[place], 0)
                )
                with np.errstate(invalid="ignore", over="ignore"):
                    out[place] = self(chunk.astype(np.complex64 if self.data.is_iq else np.float32, order="C"))
            parts = out[place].view(np.float32)
            peak = float(np.maximum(parts.max(), -parts.min()))
            if not math.isfinite(peak):
                raise _not_finite(self.data, frames.start + place[0])
            return peak

        if self.data.is_iq and not frames.start:
            _check_baseband(self.data, samples[0, samples.shape[1] // 2])
        places = [(f, slice(t, t + waves)) for f in range(len(out)) for t in range(0, out.shape[1], waves)]
        return out, max(pool.map(work, places))


def _check_baseband(data: ChannelData, traces: np.ndarray) -> None:
    """A Hilbert transform makes RF complex, but leaves it at its carrier."""
    if not data.demodulation_hz or data.sampling_hz < 2.2 * data.center_hz:
        return
    some = np.nan_to_num(traces[:: len(traces) // 8 + 1].astype(complex), posinf=0, neginf=0)
    lag = np.vdot(some[:, :-1], some[:, 1:])
    mean_hz = np.angle(lag) * data.sampling_hz / (2 * np.pi)
    if abs(lag) > 0.7 * np.vdot(some, some).real and abs(mean_hz - data.center_hz) < 0.3 * data.demodulation_hz:
        raise SigvoxError(
            f"the complex samples lie about {mean_hz / 1e6:.3g} MHz, so they are not IQ: if they come from a Hilbert "
            "transform, give their real part, or demodulation_hz = 0"
        )


def _not_finite(data: ChannelData, frame: int) -> SigvoxError:
    source = f"{data.files[0]}: " if data.files else ""
    return SigvoxError(
        f"{source}frame {frame} has NaN or infinite samples: replace them, for example with zeros, or choose "
        "other frames"
    )


def demodulate(data: ChannelData, threads: int | None = None) -> ChannelData:
    """The scan as IQ in memory. `beamform` does this itself: call it to do the work only once for many images."""
    demodulator = Demodulator(data)
    pool = thread_pool(threads)
    traces, _ = demodulator.traces(slice(0, data.frame_count), pool)
    return replace(
        data, samples=traces, sampling_hz=demodulator.sampling_hz, demodulation_hz=demodulator.demodulation_hz
    )


def _fast_length(least: int) -> int:
    """The first even length from `least` up whose only prime factors are 2, 3 and 5."""
    odd_parts = (3**i * 5**j for i in range(6) for j in range(4))
    return min(odd << max(1, (-(-least // odd) - 1).bit_length()) for odd in odd_parts)
