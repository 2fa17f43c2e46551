"""Writing channel data as UFF, for USTB and pyuff-ustb as well as for sigvox."""

from __future__ import annotations

from typing import Any

import numpy as np

from sigvox.core.arrays import to_numpy
from sigvox.core.files import PathLike, atomic, check_output
from sigvox.us.data import ChannelData
from sigvox.us.formats.uff import EXTRAS_VERSION, PLANE, SPHERICAL, folded_s, origin_times_s
from sigvox.us.probe import Probe


def save(data: ChannelData, path: PathLike) -> None:
    """Write a scan as UFF, a frame at a time.

    The pulse-peak offset and the lens's delay are taken off the standard times, so any UFF reader forms the
    right image. They are also kept in `sigvox_*` attributes, from which `load` separates them again.
    """
    import h5py

    check_output(path, data.files)
    speed, lens = to_numpy(data.sound_speed_m_s).item(), data.probe.lens
    starts = data.first_sample_s + origin_times_s(data.transmits, speed) - folded_s(data.pulse_peak_s, lens, speed)
    start = float(np.median(starts))
    if data.demodulation_hz:
        # UFF's carrier runs from time zero and ours from the first sample; whole periods apart, they agree.
        start = round(start * data.demodulation_hz) / data.demodulation_hz
    with atomic(path) as scratch, h5py.File(scratch, "w") as file:
        file.attrs["version"] = np.array(["v1.2.0"], h5py.string_dtype("ascii"))  # USTB opens nothing without it
        root = _object(file, "channel_data", "channel_data")
        root.attrs.update(sigvox_version=EXTRAS_VERSION, sigvox_pulse_peak_s=data.pulse_peak_s)
        if lens:
            root.attrs["sigvox_lens"] = (lens.thickness_m, lens.sound_speed_m_s)
        _numbers(root, sampling_frequency=data.sampling_hz, initial_time=start, sound_speed=speed)
        _numbers(root, modulation_frequency=data.demodulation_hz, PRF=data.prf_hz)
        _numbers(_object(root, "pulse", "pulse"), center_frequency=data.center_hz)
        _probe(root, data.probe)
        _sequence(root, data, starts - start, speed)
        _samples(root, data)


def _object(parent: Any, name: str, kind: str, count: int = 1) -> Any:
    group = parent.create_group(name)
    _label(group, f"uff.{kind}", array=[int(count > 1)], size=[1, count])
    return group


def _label(item: Any, kind: str, **attributes: Any) -> None:
    item.attrs.update({"class": kind, "name": item.name.rpartition("/")[2], **attributes})


def _numbers(group: Any, **values: Any) -> None:
    for name, value in values.items():
        if value is not None:
            _label(group.create_dataset(name, data=value, dtype=float), "double", complex=[0], imaginary=[0])


def _angles(vectors: np.ndarray) -> tuple[Any, Any]:
    x, y, z = vectors.T
    return np.arctan2(x, z), np.arctan2(y, np.hypot(x, z))


def _point(parent: Any, name: str, vector: np.ndarray, distance: float | None = None) -> None:
    azimuth, elevation = _angles(vector)
    length = np.linalg.norm(vector) if distance is None else distance
    _numbers(_object(parent, name, "point"), distance=length, azimuth=azimuth, elevation=elevation)


def _probe(root: Any, probe: Probe) -> None:
    group, zeros = _object(root, "probe", "probe"), np.zeros(len(probe))
    widths = zeros + (probe.element_width_m or 0.0)
    _numbers(group, geometry=np.stack([*probe.positions_m.T, *_angles(probe.normals), widths, zeros]))
    _point(group, "origin", np.zeros(3))


def _sequence(root: Any, data: ChannelData, delays_s: np.ndarray, speed: float) -> None:
    waves = data.transmits
    sequence = _object(root, "sequence", "wave", len(waves))
    digits = max(4, len(str(len(waves))))  # readers sort the names as text
    for at, (origin, direction, focus) in enumerate(zip(waves.origin_m, waves.direction, waves.focus_m, strict=True)):
        wave = _object(sequence, f"sequence_{at + 1:0{digits}}", "wave") if len(waves) > 1 else sequence
        plane = np.isinf(focus)
        _label(wave.create_dataset("wavefront", data=[[PLANE if plane else SPHERICAL]]), "uff.wavefront")
        _point(wave, "source", direction if plane else origin + focus * direction, np.inf if plane else None)
        _point(wave, "origin", origin)
        _numbers(wave, delay=delays_s[at], sound_speed=speed)
        wave["probe"] = root["probe"]
        wave.attrs.update(sigvox_direction=direction, sigvox_aperture_m=waves.aperture_m[at])
        if data.receiving is not None:
            wave.attrs["sigvox_receiving"] = data.receiving[at].astype(np.uint8)


def _samples(root: Any, data: ChannelData) -> None:
    parts: list[Any] = []
    for index in range(data.frame_count):
        frame = to_numpy(data.samples[index])
        if data.receiving is not None:
            frame = np.where(data.receiving[..., None], frame, frame.dtype.type(0))
        parts = parts or _datasets(root, tuple(data.samples.shape), frame.dtype)
        for part, component in zip(parts, (np.real, np.imag), strict=False):
            part[index] = component(frame)


def _datasets(root: Any, shape: tuple[int, ...], dtype: np.dtype) -> list[Any]:
    real = np.empty(0, dtype).real.dtype
    kind = "double" if real == np.float64 else "single"
    if dtype.kind != "c":
        _label(root.create_dataset("data", shape, real), kind, complex=[0], imaginary=[0])
        return [root["data"]]
    group = root.create_group("data")
    _label(group, kind, complex=[1], imaginary=[0])
    for imaginary, name in enumerate(("real", "imag")):
        _label(group.create_dataset(name, shape, real), kind, name="data", imaginary=[imaginary])
    return [group["real"], group["imag"]]
