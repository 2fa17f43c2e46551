"""zea's HDF5 files, with tracks or in the legacy layout. Times are on the clock of the firing delays."""

from __future__ import annotations

from typing import Any

import numpy as np

from sigvox.core.arrayfile import ArrayFile
from sigvox.core.errors import SigvoxError
from sigvox.core.frames import Frames
from sigvox.core.references import table, whole_numbers
from sigvox.us.data import ChannelData
from sigvox.us.formats.reading import Reading
from sigvox.us.formats.stacks import gathered, stored
from sigvox.us.probe import Lens, Probe

_WAVEFORM_HZ = 250e6
"""zea stores no rate for its waveforms, and always takes this one, which is Verasonics's."""
_SHARED = ("sampling_frequency", "center_frequency", "demodulation_frequency", "sound_speed")


def recognises(file: ArrayFile) -> bool:
    legacy = "data/raw_data" in file and ("scan/probe_geometry" in file or "probe/probe_geometry" in file)
    return legacy or "tracks/track_0/scan" in file or "zea_version" in file.attributes()


def read(file: ArrayFile, reading: Reading) -> ChannelData:
    probe = _probe(file)
    every = [f"tracks/{name}/" for name in file.children("tracks")] or [""]
    recorded = {track: _samples(file, track, len(probe)) for track in every if f"{track}data/raw_data" in file}
    if not recorded:
        raise SigvoxError("is a zea file with no raw_data: images cannot be beamformed again")
    tracks = _compatible(file, {track: samples for track, (samples, _) in recorded.items()}, every, reading)
    parts = [recorded[track][0] for track in tracks]
    counts = [part.shape[1] for part in parts]

    def per_transmit(values: Any) -> np.ndarray:
        return np.concatenate([values(f"{t}scan/", n) for t, n in zip(tracks, counts, strict=True)])

    def rows(key: str, count: int, width: int) -> np.ndarray:
        values = file.numbers(key)
        if values.size != count * width:
            raise SigvoxError(f"{key!r} is {values.shape}, but the samples need {(count, width)}")
        return values.reshape(count, width)

    def firing(scan: str, count: int) -> np.ndarray:
        key = f"{scan}tx_apodizations"
        return rows(key, count, len(probe)) if file.has(key) else np.ones((count, len(probe)))

    sampling, center, demodulation, speed = _settings(file, tracks[0])
    if parts[0].dtype.kind == "c" and demodulation is not None:
        key = f"{tracks[0]}scan/demodulation_frequency"
        if np.ptp(file.numbers(key)) > 0:
            raise SigvoxError(f"{key!r} differs between transmits, which is not supported")
    if center and np.ptp(file.numbers(f"{tracks[0]}scan/center_frequency")) > 0.1 * center:
        reading.note("the transmits differ in centre frequency, and their median is used: see --center-frequency")
    speed = reading.firing_speed(speed)
    delays = per_transmit(lambda scan, count: rows(f"{scan}t0_delays", count, len(probe)))
    transmits, starts = reading.waves(probe, delays, speed, per_transmit(firing))
    first = per_transmit(lambda scan, count: rows(f"{scan}initial_times", count, 1))[:, 0] - starts
    if probe.lens is None and (wavelengths := file.optional("scan/lens_correction")):
        first -= 2 * wavelengths / (center or reading.needed("center_hz", None))
        reading.note(f"the lens's delay, {wavelengths:g} periods each way, is in the first samples' times")
    dtype, shape = np.result_type(*(part.dtype for part in parts)), parts[0].shape
    samples = Frames(
        lambda frame: np.concatenate([part.read(frame) for part in parts]), (shape[0], sum(counts), *shape[2:]), dtype
    )
    skipped = len(tracks) < len(recorded)
    return reading.scan(
        "zea" if every[0] else "zea (legacy layout)",
        samples if len(parts) > 1 else parts[0],
        probe,
        transmits,
        sound_speed_m_s=speed,
        sampling_hz=sampling,
        center_hz=reading.echo_hz(samples, sampling, center, demodulation),
        first_sample_s=first,
        demodulation_hz=demodulation,
        pulse_peak_s=per_transmit(lambda scan, count: _pulse_peaks(file, scan, count)),
        prf_hz=None if skipped else _prf(file, every, shape[0] * sum(counts)),
        receiving=np.concatenate([recorded[track][1] for track in tracks]),
    )


def _probe(file: ArrayFile) -> Probe:
    group = "probe" if "probe/probe_geometry" in file else "scan"
    thickness, speed = (file.optional(f"{group}/lens_{name}") for name in ("thickness", "sound_speed"))
    return Probe(
        table(file.numbers(f"{group}/probe_geometry"), 3, "probe_geometry"),
        element_width_m=file.optional(f"{group}/element_width") or None,
        lens=Lens(thickness, speed) if thickness and speed else None,
    )


def _samples(file: ArrayFile, track: str, elements: int) -> tuple[Frames, np.ndarray]:
    """A track's samples by element, and which elements received."""
    key, indices = f"{track}data/raw_data", f"{track}scan/rx_aperture_indices"
    axes = ("frame", "transmit", "time", "element", "iq")
    samples = stored(file, key, axes[: max(len(file.entry(key).shape), 4)])
    _, count, channels, _ = samples.shape
    if not file.has(indices):
        if channels != elements:
            raise SigvoxError(f"{key!r} has {channels} channels, but the probe has {elements} elements")
        return samples, np.broadcast_to(True, (count, elements))
    receivers = whole_numbers(file.read(indices), 0, elements - 1, repr(indices))
    if receivers.shape != (count, channels):
        raise SigvoxError(f"{indices!r} is {receivers.shape}, but the samples need {(count, channels)}")
    traces = np.full((count, elements), -1)
    np.put_along_axis(traces, receivers, np.arange(receivers.size).reshape(receivers.shape), axis=1)
    return gathered(samples, traces), traces >= 0


def _settings(file: ArrayFile, track: str) -> list[float | None]:
    keys = [f"{track}scan/{name}" for name in _SHARED]
    return [float(np.median(file.numbers(key))) if file.has(key) else None for key in keys]


def _compatible(file: ArrayFile, recorded: dict[str, Frames], every: list[str], reading: Reading) -> list[str]:
    """The first track that has samples, and those recorded in the same way, whose transmits follow its."""

    def recording(track: str) -> tuple[Any, ...]:
        samples = recorded[track]
        return (len(samples), samples.shape[3], samples.dtype.kind == "c", _settings(file, track))

    first, start = next(iter(recorded)), 0
    tracks = [track for track in recorded if track == first or recording(track) == recording(first)]
    for track in every if len(every) > 1 else ():
        name = track.split("/")[1]
        if track in tracks:
            end = start + recorded[track].shape[1]
            reading.note(f"{name} is transmits {start} to {end - 1}")
            start = end
        elif track in recorded:
            reading.note(f"{name} is left out, as it was recorded differently: a description can open it")
        else:
            reading.note(f"{name} is left out, as it has no channel data")
    return tracks


def _pulse_peaks(file: ArrayFile, scan: str, count: int) -> np.ndarray:
    """When the envelope of each transmit's pulse-echo waveform peaks; zero if the file has none."""
    key, chosen = f"{scan}waveforms_two_way", f"{scan}tx_waveform_indices"
    if names := file.children(key):
        waveforms = [file.numbers(f"{key}/{name}") for name in names]
    elif file.has(key):
        waveforms = list(np.atleast_2d(file.numbers(key)))
    else:
        return np.zeros(count)
    # The inverse transform of the positive frequencies alone is the analytic signal.
    envelopes = [np.abs(np.fft.ifft(np.fft.rfft(w, 2 * len(w)), 2 * len(w)))[: len(w)] for w in waveforms]
    peaks = np.array([envelope.argmax() for envelope in envelopes]) / _WAVEFORM_HZ
    if file.has(chosen):
        peaks = peaks[whole_numbers(file.numbers(chosen), 0, len(peaks) - 1, repr(chosen))]
    return np.broadcast_to(peaks, count)


def _prf(file: ArrayFile, tracks: list[str], transmits: int) -> float | None:
    """The transmits that are read, over the time that all tracks took."""
    duration = 0.0
    for track in tracks:
        key = f"{track}scan/time_to_next_transmit"
        intervals = np.atleast_1d(file.numbers(key)) if file.has(key) else np.zeros(1)
        if not (intervals > 0).any():
            return None
        usual = intervals[intervals > 0].mean()  # the last may be a zero that pads the table
        if len(tracks) == 1:
            return 1 / usual
        duration += usual * intervals.size
    return transmits / duration
