"""A saved Verasonics Vantage workspace. Its times are in periods of `Trans.frequency`."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sigvox.core.arrayfile import ArrayFile
from sigvox.core.errors import SigvoxError
from sigvox.core.frames import Frames
from sigvox.core.references import whole_numbers
from sigvox.us.data import ChannelData
from sigvox.us.formats.reading import Reading
from sigvox.us.probe import Probe

_STRUCTS = ("RcvData", "Trans", "TX", "Receive", "Event", "Resource")
_RF_MODES = ("NS200BW", "BS67BW", "custom")
_IQ_MODES = ("BS100BW", "BS50BW")
_MAX_INDEX = 2**31 - 1


@dataclass
class _Shot:
    """An event that transmits and receives: its structs' keys, its rows in the buffer, and the time to the next."""

    tx: str
    receive: str
    first_row: int
    rows: int
    interval_s: float


def recognises(file: ArrayFile) -> bool:
    return file.is_matlab and "Trans" in file and "Receive" in file


def read(file: ArrayFile, reading: Reading) -> ChannelData:
    if absent := [name for name in _STRUCTS if name not in file]:
        raise SigvoxError(f"is a Verasonics workspace without {', '.join(absent)}: save all of it after VSX has run")
    speed = reading.firing_speed(file.optional("Resource/Parameters/speedOfSound"))
    frequency = file.number("Trans/frequency") * 1e6
    if not 1e4 <= frequency <= 1e9:
        raise SigvoxError(f"Trans.frequency is {frequency / 1e6:g}, but must be in MHz")
    units = file.text("Trans/units") if file.has("Trans/units") else None
    if units not in ("mm", "wavelengths"):
        raise SigvoxError(f"Trans.units is {units!r}, but must be 'mm' or 'wavelengths'")
    metres = 1e-3 if units == "mm" else speed / frequency
    probe = _probe(file, metres)

    buffer, every = _shots(file, reading)
    channels = np.array([_receivers(file, shot.receive, len(probe)) for shot in every])
    depths = [file.number(f"{shot.receive}/startDepth") for shot in every]
    period = _period([(s.tx, c.tobytes(), d) for s, c, d in zip(every, channels, depths, strict=True)])
    shots, channels = every[:period], channels[:period]
    if period < len(every):
        reading.note(f"each buffer frame repeats its transmits {len(every) // period} times, read as frames")

    def per_element(name: str) -> np.ndarray:
        return np.array([_spread(file, shot.tx, name, len(probe)) for shot in shots])

    transmits, starts = reading.waves(probe, per_element("Delay") / frequency, speed, per_element("Apod"))
    lens_s = (file.optional("Trans/lensCorrection") or 0.0) * metres / speed
    if lens_s:
        reading.note(f"the lens's delay, {lens_s * 1e6:.3f} us each way, is in the first samples' times")
    pulses = [_member(file, "TW", file.number(f"{shot.tx}/waveform")) for shot in shots if "TW" in file]
    sampling, demodulation = _rates(file, shots[0].receive, frequency)
    samples = _samples(file, buffer, every, channels, demodulation and sampling / demodulation, reading)
    tuned = (file.optional(f"{shots[0].receive}/demodFrequency") or 0) * 1e6
    return reading.scan(
        "Verasonics workspace",
        samples,
        probe,
        transmits,
        sound_speed_m_s=speed,
        sampling_hz=sampling,
        center_hz=reading.echo_hz(samples, sampling, _center_hz(file, pulses) or frequency, tuned),
        first_sample_s=2 * np.array(depths[:period]) / frequency - 2 * lens_s - starts,
        demodulation_hz=demodulation,
        pulse_peak_s=[_first(file, f"{pulse}/peak") / frequency for pulse in pulses] or 0.0,
        prf_hz=float(1 / np.mean([shot.interval_s for shot in shots])),
        receiving=channels > 0,
    )


def _first(file: ArrayFile, key: str) -> float:
    return file.numbers(key).flat[0] if file.has(key) else 0.0


def _member(file: ArrayFile, struct: str, number: float) -> str:
    """The key of `struct(number)`."""
    if f"{struct}/{number:.0f}" in file:
        return f"{struct}/{number:.0f}"
    if number != 1:
        raise SigvoxError(f"refers to {struct}({number:g}), which it does not hold")
    return struct


def _center_hz(file: ArrayFile, pulses: list[str]) -> float | None:
    key = f"{pulses[0]}/Parameters" if pulses else ""
    return file.read(key).flat[0].item() * 1e6 if file.has(key) else None


def _probe(file: ArrayFile, metres: float) -> Probe:
    elements = np.atleast_2d(file.numbers("Trans/ElementPos"))
    if elements.ndim != 2 or not 3 <= elements.shape[1] <= 5:
        raise SigvoxError(f"Trans.ElementPos is {elements.shape}, but must have a row for each element")
    width = file.optional("Trans/elementWidth")
    return Probe(elements[:, :3] * metres, element_width_m=width and width * metres)


def _shots(file: ArrayFile, reading: Reading) -> tuple[int, list[_Shot]]:
    """The first buffer that the events fill, and the acquisitions of its first frame, in event order."""
    shots: dict[int, _Shot] = {}
    target, sampling, skipped, last = None, None, 0, None
    for event in file.records("Event"):
        tx, rcv = (file.optional(f"{event}/{name}") for name in ("tx", "rcv"))
        fires = tx and file.numbers(f"{_member(file, 'TX', tx)}/Apod").any()
        receive = _member(file, "Receive", rcv) if rcv else ""
        place = (file.number(f"{receive}/bufnum"), file.number(f"{receive}/framenum")) if rcv else None
        target = target or (place if fires else None)
        if target and place and place[0] == target[0] and place != target:
            last = None  # the next frame has begun
        skipped += bool(place and not (fires and target and place[0] == target[0]))
        if not (tx and fires and place) or place != target or file.optional(f"{receive}/mode"):  # 1 adds to its rows
            if last and (tx or rcv):  # what is left out still takes its time
                last.interval_s += _interval(file, event)
            continue
        if not file.has(f"{receive}/startSample"):
            raise SigvoxError("has no Receive.startSample: save the workspace after VSX has run")
        ends = [file.number(f"{receive}/{name}") for name in ("startSample", "endSample")]
        start, end = whole_numbers(ends, 1, _MAX_INDEX, "Receive.startSample or endSample").tolist()
        recording = (end - start, _rates(file, receive, 1.0))
        sampling = sampling or recording
        if recording != sampling:
            skipped += 1
            if last:
                last.interval_s += _interval(file, event)
            continue
        shots[start] = last = _Shot(
            _member(file, "TX", tx), receive, start - 1, end - start + 1, _interval(file, event)
        )
    if target is None or not shots:
        raise SigvoxError("has no Event that both transmits and receives")
    if skipped:
        reading.note(
            f"{skipped} acquisitions are left out: they are silent, fill another buffer, or are sampled differently"
        )
    return int(target[0]), list(shots.values())


def _interval(file: ArrayFile, event: str) -> float:
    numbers = file.numbers(f"{event}/seqControl").ravel() if file.has(f"{event}/seqControl") else np.empty(0)
    controls = [_member(file, "SeqControl", n) for n in numbers if n and "SeqControl" in file]
    waits = [control for control in controls if file.text(f"{control}/command") == "timeToNextAcq"]
    return (waits and file.number(f"{waits[-1]}/argument") * 1e-6) or np.nan


def _period(signatures: list[object]) -> int:
    count = len(signatures)
    return next(n for n in range(1, count + 1) if signatures[:n] * (count // n) == signatures)


def _rates(file: ArrayFile, receive: str, frequency: float) -> tuple[float, float | None]:
    """The rate of real samples or of IQ pairs, and for IQ its demodulation frequency."""
    mode = file.text(f"{receive}/sampleMode") if file.has(f"{receive}/sampleMode") else None
    mode = mode or {2: "BS100BW", 1: "BS50BW"}.get(int(file.optional(f"{receive}/samplesPerWave") or 0), "custom")
    if mode not in _RF_MODES + _IQ_MODES:
        raise SigvoxError(f"Receive.sampleMode is {mode!r}: only {', '.join(_RF_MODES + _IQ_MODES)} are read")
    if decimated := file.optional(f"{receive}/decimSampleRate"):
        rate = decimated * 1e6 / (file.optional(f"{receive}/quadDecim") or 1)
    else:
        rate = (file.optional(f"{receive}/samplesPerWave") or 0.0) * frequency
    demodulation = (file.optional(f"{receive}/demodFrequency") or 0) * 1e6 or frequency
    return (rate / 2, demodulation) if mode in _IQ_MODES else (rate, None)


def _wiring(file: ArrayFile, record: str, elements: int) -> np.ndarray:
    """Each element's channel during a TX or Receive, counted from 1; zero where it is not connected."""
    # The names that end in ES stop at the probe's connector; VSX derives the others, through the adapter.
    for key in ("Trans/HVMux/Aperture", "Trans/HVMux/ApertureES", "Trans/Connector", "Trans/ConnectorES"):
        if file.has(key):
            columns = file.entry(key).shape[1]
            if "HVMux" in key:
                aperture = whole_numbers(file.number(f"{record}/aperture"), 1, columns, f"{record}/aperture")
                wiring = file.read(key, (slice(None), int(aperture) - 1))
            else:
                wiring = np.atleast_1d(file.numbers(key))
            if wiring.shape != (elements,):
                raise SigvoxError(f"{key} is {wiring.shape}, but must give {elements} elements a channel each")
            return whole_numbers(wiring, 0, _MAX_INDEX, key)
    return np.arange(1, elements + 1)


def _spread(file: ArrayFile, record: str, name: str, elements: int) -> np.ndarray:
    """A value for every element, from a list that may cover only the connected ones."""
    values, connected = file.numbers(f"{record}/{name}").ravel(), _wiring(file, record, elements) > 0
    if len(values) == elements:
        return values * connected
    if len(values) != connected.sum():
        raise SigvoxError(f"{record}/{name} has {len(values)} values for {connected.sum()} connected elements")
    spread = np.zeros(elements)
    spread[connected] = values
    return spread


def _receivers(file: ArrayFile, receive: str, elements: int) -> np.ndarray:
    listening = _spread(file, receive, "Apod", elements) != 0 if file.has(f"{receive}/Apod") else True
    return _wiring(file, receive, elements) * listening


def _samples(
    file: ArrayFile,
    buffer: int,
    shots: list[_Shot],
    channels: np.ndarray,
    pairs_a_period: float | None,
    reading: Reading,
) -> Frames:
    key = _member(file, "RcvData", buffer)
    entry, rows, count = file.entry(key), shots[0].rows, len(channels)
    needed = (max(shot.first_row for shot in shots) + rows, int(channels.max()))
    if entry.dtype.kind not in "iuf" or len(entry.shape) not in (2, 3) or np.less(entry.shape[:2], needed).any():
        raise SigvoxError(f"RcvData is {entry.shape}, but Receive needs real values in {needed} rows and channels")

    def block(frame: int, first_row: int, end_row: int) -> np.ndarray:
        return file.read(key, (slice(first_row, end_row), slice(None), frame)[: len(entry.shape)])

    order = np.arange(entry.shape[2] if len(entry.shape) == 3 else 1)
    last = file.optional(f"{_member(file, 'Resource/RcvBuffer', buffer)}/lastFrame") or 0
    if 0 < last < len(order):
        if block(int(last), shots[0].first_row, shots[0].first_row + rows).any():
            order = np.roll(order, -int(last))
            reading.note(f"the ring buffer is put in time order, from its frame {order[0] + 1}")
        else:
            order = order[: int(last)]
            reading.note(f"the buffer was filled only to its frame {len(order)}")
    repeats = len(shots) // count

    def read(frame: int) -> np.ndarray:
        firsts = np.array([shot.first_row for shot in shots[frame % repeats * count :][:count]])
        recorded = block(int(order[frame // repeats]), firsts.min(), firsts.max() + rows).T
        offsets = firsts - firsts.min()
        traces = np.stack([recorded[c - 1, at : at + rows] for c, at in zip(channels, offsets, strict=True)])
        traces[channels == 0] = 0
        return _baseband(traces, pairs_a_period) if pairs_a_period else traces

    shape = (len(order) * repeats, *channels.shape, rows // 2 if pairs_a_period else rows)
    return Frames(read, shape, np.dtype(np.complex64) if pairs_a_period else entry.dtype.newbyteorder("="))


def _baseband(traces: np.ndarray, pairs_a_period: float) -> np.ndarray:
    """IQ from pairs of RF samples a quarter period apart: the first is I, and the second is -Q, but late."""
    count = traces.shape[-1] // 2
    first, second = (traces[..., offset : 2 * count : 2].astype(np.float32) for offset in (0, 1))
    padded = 1 << (count + 32).bit_length()
    delay = np.exp(-2j * np.pi * np.fft.rfftfreq(padded) * pairs_a_period / 4).astype(np.complex64)
    return first - 1j * np.fft.irfft(np.fft.rfft(second, padded) * delay, padded)[..., :count]
