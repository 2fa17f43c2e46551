"""A photoacoustic recording: the traces, with all that is needed to place them."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sigvox.core.arrays import Array, is_tensor, to_numpy
from sigvox.core.errors import SigvoxError, check_choice
from sigvox.core.frames import Choice, Frames, framewise, indices
from sigvox.core.limits import check_range
from sigvox.pat import medium

MAX_SENSORS, MAX_SAMPLES, MAX_REACH_M = 16384, 65536, 0.5
PROPAGATIONS = ("2d", "3d")


@dataclass(frozen=True, eq=False)
class Recording:
    """Pressure at each sensor after a pulse of light, with no offset and with compression positive.

    traces: (frames, sensors, time) or (frames, wavelengths, sensors, time); (sensors, time) is one frame.
        An array, a tensor or `Frames`.
    sensors_m: (sensors, 2) as (x, z), or (sensors, 3) as (x, y, z) where the image lies in y = 0.
    first_sample_s: from the pulse to the first sample.
    impulse_response: the sensors', at the sampling rate, with no delay at index `len // 2`.
    propagation: "2d" for line sources, as 2-D simulators have; "3d" for sources in a plane, as measured.
    band_hz: the (low, high) band that reconstruction keeps. The traces themselves stay whole.
    region_m: the (x, z) spans in which the sources lie, if the file says. It shows which way a line looks.
    made_by: the `WaveModel.label` of the model that simulated the traces, if one did.
    notes: how the file was read, for `sigvox info`. files: what it was read from.
    """

    traces: Array
    _: KW_ONLY
    sensors_m: np.ndarray
    sampling_hz: float
    first_sample_s: float = 0.0
    sound_speed_m_s: medium.Speed = None
    wavelengths_m: np.ndarray | None = None
    impulse_response: np.ndarray | None = None
    propagation: str = "2d"
    band_hz: tuple[float, float] | None = None
    region_m: np.ndarray | None = None
    made_by: str | None = None
    notes: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        def put(name: str, value: Any) -> None:
            object.__setattr__(self, name, value)

        traces = self.traces if isinstance(self.traces, Frames) or is_tensor(self.traces) else np.asarray(self.traces)
        put("traces", traces[None] if traces.ndim == 2 else traces)
        put("sensors_m", checked_sensors(self.sensors_m, self.propagation))
        put("sampling_hz", check_range("sampling_hz", self.sampling_hz, 1e4, 1e11, "Hz"))
        put("first_sample_s", check_range("first_sample_s", self.first_sample_s, -1e-2, 1e-2, "s"))
        put("sound_speed_m_s", medium.checked(self.sound_speed_m_s))
        put("impulse_response", checked_response(self.impulse_response))
        put("band_hz", checked_band(self.band_hz))
        self._check_traces()
        if self.wavelengths_m is not None:
            put("wavelengths_m", np.asarray(self.wavelengths_m, float).reshape(-1))
            self._check_wavelengths(self.wavelengths_m)

    def _check_traces(self) -> None:
        shape, count = tuple(self.traces.shape), len(self.sensors_m)
        if len(shape) not in (3, 4) or not all(shape):
            raise SigvoxError(f"the traces have shape {shape}: give ([frames, [wavelengths,]] sensors, time)")
        if self.traces.is_complex() if is_tensor(self.traces) else self.traces.dtype.kind not in "fiu":
            raise SigvoxError(f"the traces are {self.traces.dtype}: give real pressures")
        if shape[-2] != count:
            hint = "swap the last two axes, to (sensors, time)" if shape[-1] == count else "give one for each trace"
            raise SigvoxError(f"there are {shape[-2]} traces but {count} sensor positions: {hint}")
        check_range("the number of samples in a trace", shape[-1], 8, MAX_SAMPLES)

    def _check_wavelengths(self, wavelengths_m: np.ndarray) -> None:
        count = self.traces.shape[1] if self.traces.ndim == 4 else 1
        if len(wavelengths_m) != count:
            raise SigvoxError(
                f"there are {len(wavelengths_m)} wavelengths but the traces have {count}: give them as "
                "(frames, wavelengths, sensors, time)"
            )
        for wavelength in wavelengths_m:
            check_range("a wavelength", wavelength, 1e-7, 2e-5, "m")

    @property
    def frame_count(self) -> int:
        return self.traces.shape[0]

    @property
    def times_s(self) -> np.ndarray:
        return self.first_sample_s + np.arange(self.traces.shape[-1]) / self.sampling_hz

    def select(
        self, *, frames: Choice | None = None, wavelengths: Choice | None = None, sensors: Choice | None = None
    ) -> Recording:
        """Some of the frames, wavelengths or sensors, each by index. No axis is dropped."""
        traces, sensors_m, wavelengths_m = self.traces, self.sensors_m, self.wavelengths_m
        if frames is not None:
            kept, whole = indices(frames, self.frame_count, "frame"), traces
            traces = (
                Frames(lambda index: whole[int(kept[index])], (len(kept), *whole.shape[1:]), whole.dtype)
                if isinstance(whole, Frames)
                else whole[kept]
            )
        if wavelengths is not None:
            colours = indices(wavelengths, traces.shape[1] if traces.ndim == 4 else 1, "wavelength")
            if traces.ndim == 4:
                traces = framewise(lambda values: values[..., colours, :, :], traces)
                wavelengths_m = None if wavelengths_m is None else wavelengths_m[colours]
        if sensors is not None:
            chosen = indices(sensors, len(sensors_m), "sensor")
            traces, sensors_m = framewise(lambda values: values[..., chosen, :], traces), sensors_m[chosen]
        return replace(self, traces=traces, sensors_m=sensors_m, wavelengths_m=wavelengths_m)


def checked_sensors(positions_m: Any, propagation: str) -> np.ndarray:
    """(sensors, 2) positions (x, z), or (sensors, 3) positions (x, y, z) if any lies off the image's plane."""
    check_choice("propagation", propagation, PROPAGATIONS)
    positions = np.array(to_numpy(positions_m), float)
    if positions.ndim != 2 or positions.shape[1] not in (2, 3):
        raise SigvoxError(f"the sensor positions have shape {positions.shape}: give (sensors, 2), as (x, z)")
    check_range("the number of sensors", len(positions), 1, MAX_SENSORS)
    if not np.isfinite(positions).all():
        raise SigvoxError("the sensor positions are not all finite")
    if (reach := np.abs(positions).max()) > MAX_REACH_M:
        raise SigvoxError(f"the sensor positions reach {reach:.4g} m: give them in metres, not in millimetres or cells")
    if len(positions) > 1 and (span := np.ptp(positions, axis=0).max()) < 1e-4:
        raise SigvoxError(f"the sensors all lie within {span:.2g} m: check their positions' unit, which is metres")
    if positions.shape[1] == 3 and not positions[:, 1].any():
        return positions[:, ::2].copy()
    if positions.shape[1] == 3 and propagation == "2d":
        raise SigvoxError('2-D waves need sensors in the plane y = 0: give (x, z) positions, or propagation="3d"')
    return positions


def checked_response(response: Any) -> np.ndarray | None:
    if response is None:
        return None
    values = np.array(to_numpy(response), float).squeeze()
    if values.ndim > 1 or values.size > MAX_SAMPLES or not np.isfinite(values).all() or not values.any():
        raise SigvoxError("the impulse response must be one trace of finite values, not all zero")
    return values.reshape(-1)


def checked_band(band_hz: Any) -> tuple[float, float] | None:
    if band_hz is None:
        return None
    edges = np.asarray(band_hz, float)
    if edges.shape != (2,) or not 0 <= edges[0] < edges[1] or edges[1] < 1e3:
        raise SigvoxError(
            f"the band is {edges.tolist()} Hz: give its low edge, then its high edge, and check their unit"
        )
    return edges[0].item(), edges[1].item()
