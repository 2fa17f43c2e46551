"""What every reader ends with: joining what the file states to what the user gives."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from sigvox.core.errors import SigvoxError, UnknownSpeed
from sigvox.core.frames import Frames
from sigvox.core.limits import SOUND_SPEEDS_M_S, check_range
from sigvox.us.data import ChannelData
from sigvox.us.formats.stacks import finished
from sigvox.us.probe import Probe
from sigvox.us.transmits import Transmits

_QUANTITIES = {
    "sound_speed_m_s": ("sound speed", "--sound-speed", "m/s"),
    "center_hz": ("centre frequency", "--center-frequency", "MHz"),
    "sampling_hz": ("sampling frequency", "--sampling-frequency", "MHz"),
}


@dataclass(frozen=True)
class Reading:
    """One call of `load`: the user's values, and the notes that the reader gathers."""

    path: Path
    sound_speed_m_s: float | None = None
    center_hz: float | None = None
    sampling_hz: float | None = None
    pulse_peak_s: float | None = None
    notes: list[str] = field(default_factory=list)

    def note(self, line: str) -> None:
        self.notes.append(line)

    def needed(self, name: str, stated: float | None) -> float:
        """The user's value, else the file's. Writers leave zero or NaN where they have none."""
        given = getattr(self, name)
        if given is not None:
            return check_range(name, given, -math.inf, math.inf)
        if not stated or math.isnan(stated):
            noun, option, unit = _QUANTITIES[name]
            kind = UnknownSpeed if name == "sound_speed_m_s" else SigvoxError
            raise kind(f"states no {noun}: give {option} in {unit}, or set {name}")
        return stated

    def firing_speed(self, stated: float | None) -> float:
        """The sound speed that the transmits were designed for: the file's, if it has a usable one."""
        low, high = SOUND_SPEEDS_M_S
        usable = stated is not None and low <= stated <= high
        speed = stated if usable else self.needed("sound_speed_m_s", stated)
        return check_range("sound_speed_m_s", speed, low, high, "m/s")

    def waves(self, probe: Probe, delays_s: Any, speed_m_s: float, firing: Any) -> tuple[Transmits, np.ndarray]:
        """As `Transmits.from_delays`."""
        if firing is not None and 0 < (inverted := (np.nansum(firing, axis=-1) < 0).sum()) < len(firing):
            self.note(f"{inverted} transmits are inverted, and cancel the others' fundamental: see --transmits")
        return Transmits.from_delays(probe, delays_s, speed_m_s, firing)

    def echo_hz(self, samples: Frames, sampling_hz: Any, sent_hz: Any, tuned_hz: Any) -> float | None:
        """The RF's centre: the pulse's, or the receiver's if that is a harmonic and the echoes lie there."""
        harmonic = sent_hz and tuned_hz and sampling_hz and 1.5 * sent_hz < tuned_hz < sampling_hz / 2
        if not harmonic or samples.dtype.kind == "c" or self.center_hz:
            return sent_hz
        if (spectral_centre(samples) * sampling_hz) ** 2 < sent_hz * tuned_hz:
            self.note(f"the echoes lie about the pulse's frequency, not the receiver's {tuned_hz / 1e6:.4g} MHz")
            return sent_hz
        self.note(f"the echoes are a harmonic of the {sent_hz / 1e6:.4g} MHz pulse")
        return tuned_hz

    def scan(
        self,
        format_name: str,
        samples: Frames,
        probe: Probe,
        transmits: Transmits,
        *,
        sound_speed_m_s: float,
        sampling_hz: float | None,
        center_hz: float | None,
        first_sample_s: Any,
        demodulation_hz: float | None = None,
        carrier_start_s: float = 0.0,
        pulse_peak_s: Any = 0.0,
        prf_hz: float | None = None,
        receiving: np.ndarray | None = None,
        files: tuple[Path, ...] = (),
    ) -> ChannelData:
        """The scan, from the file's values and `firing_speed`. `pulse_peak_s` may be one per transmit.

        `carrier_start_s` is the demodulating carrier's time at the first sample, where that is not zero.
        """
        iq = samples.dtype.kind == "c"
        if iq and demodulation_hz and not (center_hz or self.center_hz):
            center_hz = demodulation_hz
            self.note("the centre frequency is taken to be the demodulation frequency")
        if iq and demodulation_hz is None:
            demodulation_hz = center_hz or self.needed("center_hz", None)
            self.note("the demodulation frequency is taken to be the centre frequency")
        peaks = np.atleast_1d(pulse_peak_s)
        if self.pulse_peak_s is None and np.ptp(peaks) > 0:
            first_sample_s = first_sample_s - (peaks - peaks[0])
            self.note("the pulses peak at different times: the differences are in the first samples' times")
        data = ChannelData(
            finished(samples, self.path, (demodulation_hz or 0.0) * carrier_start_s),
            probe,
            transmits,
            sampling_hz=self.needed("sampling_hz", sampling_hz),
            center_hz=self.needed("center_hz", center_hz),
            sound_speed_m_s=sound_speed_m_s,
            first_sample_s=first_sample_s,
            demodulation_hz=demodulation_hz,
            prf_hz=prf_hz if prf_hz and math.isfinite(prf_hz) else None,
            pulse_peak_s=peaks[0] if self.pulse_peak_s is None else self.pulse_peak_s,
            receiving=receiving,
            notes=(format_name, *self.notes),
            files=tuple(dict.fromkeys(path.absolute() for path in (self.path, *files))),
        )
        if self.sound_speed_m_s in (None, sound_speed_m_s):
            return data
        changed = f"the file's sound speed, {sound_speed_m_s:g} m/s, is overridden; firing delays are kept"
        return replace(data.with_sound_speed(self.sound_speed_m_s), notes=(*data.notes, changed))


def spectral_centre(samples: Frames) -> float:
    """The centroid of the band within 10 dB of the spectrum's peak, in cycles a sample."""
    traces = samples[0][samples.shape[1] // 2]
    traces = traces - traces.mean(axis=-1, keepdims=True, dtype=float)
    # The taper keeps the transmit pulse, which rings in the first samples, from setting the answer.
    power = (np.abs(np.fft.rfft(traces * np.hanning(traces.shape[-1]))) ** 2).sum(axis=0)
    power = np.convolve(power, np.ones(1 + len(power) // 32), "same")
    if not 0 < power.max() < np.inf:
        raise SigvoxError("has no echo from which to measure the centre frequency: give --center-frequency")
    return float(np.average(np.fft.rfftfreq(traces.shape[-1]), weights=power * (power > power.max() / 10)))
