"""Channel data: the samples of a scan, with all that is needed to place them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sigvox.core.arrays import Array, is_tensor, to_numpy
from sigvox.core.errors import SigvoxError
from sigvox.core.frames import Choice, Frames, indices
from sigvox.core.limits import SOUND_SPEEDS_M_S, check_bytes, check_range
from sigvox.us.probe import Probe
from sigvox.us.transmits import Transmits


@dataclass(frozen=True, eq=False)
class ChannelData:
    """A scan. Each transmit has its own clock, which reads zero when the wave passes its origin.

    samples: (frames, transmits, elements, time); real is RF, complex is IQ. An array, a tensor or `Frames`.
    first_sample_s: the clock's reading at the first sample; a scalar or one per transmit.
    demodulation_hz: IQ is the analytic signal times exp(-j 2 pi f t), t counted from the first sample.
        It is `center_hz` if absent, and zero for RF.
    prf_hz: transmits a second, on average; frames come at this rate over the number of transmits.
    pulse_peak_s: how long after its geometric arrival an echo peaks.
    receiving: (transmits, elements), false where an element did not record; None if all did.
    notes: how the file was read, for `sigvox info`. files: what it was read from.
    """

    samples: Array
    probe: Probe
    transmits: Transmits
    sampling_hz: float
    center_hz: float
    sound_speed_m_s: float | Array
    first_sample_s: Any = 0.0
    demodulation_hz: float | None = None
    prf_hz: float | None = None
    pulse_peak_s: float = 0.0
    receiving: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        def put(name: str, value: Any) -> None:
            object.__setattr__(self, name, value)

        if not (isinstance(self.samples, Frames) or is_tensor(self.samples)):
            put("samples", np.asarray(self.samples))
        self._check_samples()
        put("sampling_hz", check_range("sampling_hz", self.sampling_hz, 1e4, 1e10, "Hz"))
        put("center_hz", check_range("center_hz", self.center_hz, 1e4, 1e9, "Hz"))
        speed: Any = self.sound_speed_m_s
        tensor = is_tensor(speed)
        number = check_range("sound_speed_m_s", speed.item() if tensor else speed, *SOUND_SPEEDS_M_S, "m/s")
        put("sound_speed_m_s", speed if tensor else number)
        put("pulse_peak_s", check_range("pulse_peak_s", self.pulse_peak_s, -1e-3, 1e-3, "s"))
        if self.prf_hz is not None:
            put("prf_hz", check_range("prf_hz", self.prf_hz, 1e-3, 1e7, "Hz"))
        demodulation = self.center_hz if self.demodulation_hz is None else self.demodulation_hz
        if self.is_iq and demodulation:
            check_range("demodulation_hz", demodulation, 1e4, 1e9, "Hz")
        put("demodulation_hz", float(demodulation) if self.is_iq else 0.0)

        first = to_numpy(self.first_sample_s).astype(float).ravel()
        if len(first) not in (1, len(self.transmits)):
            raise SigvoxError(f"first_sample_s has {len(first)} values for {len(self.transmits)} transmits")
        check_range("first_sample_s", first[np.abs(first).argmax()], -0.05, 0.05, "s")
        put("first_sample_s", np.broadcast_to(first, len(self.transmits)).copy())
        if self.receiving is not None:
            receiving = np.asarray(self.receiving, bool)
            if receiving.shape != tuple(self.samples.shape[1:3]):
                raise SigvoxError(f"receiving is {receiving.shape}: it must be (transmits, elements)")
            put("receiving", None if receiving.all() else receiving)

    def _check_samples(self) -> None:
        shape, expected = tuple(self.samples.shape), (len(self.transmits), len(self.probe))
        if not is_tensor(self.samples) and np.dtype(self.samples.dtype).kind not in "iufc":
            raise SigvoxError(f"the samples are {self.samples.dtype}, not numbers")
        if len(shape) != 4 or shape[1:3] != expected:
            raise SigvoxError(
                f"the samples are {shape}, but must be (frames, transmits, elements, time) with "
                f"{expected[0]} transmits and {expected[1]} elements"
            )
        if shape[0] < 1 or shape[3] < 2:
            raise SigvoxError(f"the samples are {shape}: there is no recording in them")
        check_bytes(8 * shape[1] * shape[2] * shape[3], "one frame", "split the scan by transmit")

    @classmethod
    def plane_waves(
        cls,
        samples: Array,
        *,
        element_x_m: ArrayLike,
        angles_rad: ArrayLike,
        sampling_hz: float,
        center_hz: float,
        sound_speed_m_s: float | Array,
        first_sample_s: ArrayLike = 0.0,
        demodulation_hz: float | None = None,
        prf_hz: float | None = None,
        pulse_peak_s: float = 0.0,
    ) -> ChannelData:
        """Plane waves from a straight array. Time zero is the wave crossing x = z = 0."""
        return cls(
            samples,
            Probe.at(to_numpy(element_x_m)),
            Transmits.steered(to_numpy(angles_rad)),
            sampling_hz=sampling_hz,
            center_hz=center_hz,
            sound_speed_m_s=sound_speed_m_s,
            first_sample_s=first_sample_s,
            demodulation_hz=demodulation_hz,
            prf_hz=prf_hz,
            pulse_peak_s=pulse_peak_s,
        )

    @property
    def is_iq(self) -> bool:
        return self.samples.is_complex() if is_tensor(self.samples) else np.iscomplexobj(self.samples)

    @property
    def frame_count(self) -> int:
        return self.samples.shape[0]

    @property
    def frame_rate_hz(self) -> float | None:
        return None if self.prf_hz is None else self.prf_hz / len(self.transmits)

    @property
    def wavelength_m(self) -> float:
        return to_numpy(self.sound_speed_m_s).item() / self.center_hz

    def select(self, *, frames: Choice = slice(None), transmits: Choice = slice(None)) -> ChannelData:
        """Some of the frames and transmits, counted from zero. Frames still in a file stay there."""
        times = indices(frames, self.frame_count, "frame")
        waves = indices(transmits, len(self.transmits), "transmit")
        source, shape = self.samples, (len(times), len(waves), *self.samples.shape[2:])
        if isinstance(source, Frames):
            samples = Frames(lambda i: source.read(int(times[i]))[waves], shape, source.dtype)
        else:
            samples = source[times[:, None], waves]
        steps = set(np.diff(times).tolist()) or {1}
        rate = self.frame_rate_hz if len(steps) == 1 and min(steps) > 0 else None
        return replace(
            self,
            samples=samples,
            transmits=self.transmits[waves],
            first_sample_s=self.first_sample_s[waves],
            prf_hz=rate and rate / min(steps) * len(waves),
            receiving=None if self.receiving is None else self.receiving[waves],
        )

    def in_memory(self) -> ChannelData:
        """The scan with all its frames read from their file."""
        return replace(self, samples=self.samples[:]) if isinstance(self.samples, Frames) else self

    def with_sound_speed(self, sound_speed_m_s: float) -> ChannelData:
        """The same firing delays in a medium of another speed, where steered waves refract and foci move."""
        speed = check_range("sound_speed_m_s", sound_speed_m_s, *SOUND_SPEEDS_M_S, "m/s")
        if speed == self.sound_speed_m_s:
            return self
        delays = self.transmits.delays_s(self.probe, self.sound_speed_m_s)
        transmits, starts = Transmits.from_delays(self.probe, delays, speed)
        return replace(self, transmits=transmits, first_sample_s=self.first_sample_s - starts, sound_speed_m_s=speed)
