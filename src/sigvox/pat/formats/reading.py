"""What every reader ends with: joining what the file states to what the user gives, and making pressures."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from sigvox.core.errors import SigvoxError, UnknownSpeed, blame
from sigvox.core.frames import Frames
from sigvox.core.limits import check_bytes
from sigvox.pat.data import Recording
from sigvox.pat.medium import Speed
from sigvox.pat.offsets import has_offset, without_drift

Offset = Literal["auto", "mean", "none"] | float


@dataclass(frozen=True, eq=False, kw_only=True)
class Stated:
    """What a file says, with None where it is silent.

    samples: (frames, [wavelengths,] sensors, time), as they are stored.
    sensors_m: in the image's axes.
    energy: of each pulse, in any unit; it broadcasts to the axes before (sensors, time).
    notes: the format's name, and then what the reader did or assumed.
    speed_note: where the sound speed comes from, which matters only if it is used.
    """

    samples: Frames
    sensors_m: np.ndarray
    sampling_hz: float
    notes: tuple[str, ...]
    first_sample_s: float | None = None
    sound_speed_m_s: Speed = None
    speed_note: str | None = None
    wavelengths_m: np.ndarray | None = None
    impulse_response: np.ndarray | None = None
    propagation: str | None = None
    band_hz: tuple[float, float] | None = None
    region_m: np.ndarray | None = None
    made_by: str | None = None
    polarity: float | None = None
    offset: Offset = "auto"
    energy: np.ndarray | None = None
    files: tuple[Path, ...] = ()


def recording_from(
    stated: Stated,
    path: Path,
    sound_speed_m_s: Speed,
    first_sample_s: float | None,
    polarity: float | None,
    propagation: str | None,
) -> Recording:
    """The recording, with its traces still in the file. Each argument that is not None overrides the file."""
    notes = list(stated.notes)
    if sound_speed_m_s is None:
        sound_speed_m_s = stated.sound_speed_m_s
        if sound_speed_m_s is None:
            raise UnknownSpeed("states no sound speed: give --sound-speed in m/s, or sound_speed_m_s= in Python")
        notes += [stated.speed_note] if stated.speed_note else []
    elif stated.sound_speed_m_s is not None:
        notes.append("the file's sound speed is overridden")
    if first_sample_s is None and (first_sample_s := stated.first_sample_s) is None:
        notes.append("the first sample is taken to be at the pulse")
    if propagation is None and (propagation := stated.propagation) is None:
        notes.append("waves are taken to spread in 3-D, as measured ones do")
    polarity = stated.polarity if polarity is None else polarity
    if polarity not in (None, 1, -1):
        raise SigvoxError(f"the polarity is {polarity!r}: give 1, or -1 if compression is stored as negative")

    # This checks shapes and units before any sample is read.
    recording = Recording(
        stated.samples,
        sensors_m=stated.sensors_m,
        sampling_hz=stated.sampling_hz,
        first_sample_s=first_sample_s or 0.0,
        sound_speed_m_s=sound_speed_m_s,
        wavelengths_m=stated.wavelengths_m,
        impulse_response=stated.impulse_response,
        propagation="3d" if propagation is None else propagation,
        band_hz=stated.band_hz,
        region_m=stated.region_m,
        made_by=stated.made_by,
        files=tuple(dict.fromkeys(file.absolute() for file in (path, *stated.files) if not file.is_dir())),
    )
    check_bytes(8 * np.prod(stated.samples.shape[1:], dtype=float), "one frame", "split the scan by wavelength")
    offset, gains = _offset(stated, notes), _gains(stated, notes)
    if offset is None and stated.band_hz is None:
        recording = without_drift(recording)
        notes.append("the band leaves out drift that is slower than the record is long")
    if polarity is None:
        from sigvox.pat.polarity import find_polarity

        polarity = find_polarity(replace(recording, traces=_pressures(stated.samples, offset, gains, path)))
        notes.append(f"no polarity is stated: the image shows compression {'positive' if polarity > 0 else 'negative'}")
    if polarity < 0:
        notes.append("the traces are inverted, to make compression positive")
    return replace(recording, traces=_pressures(stated.samples, offset, polarity * gains, path), notes=tuple(notes))


def _offset(stated: Stated, notes: list[str]) -> float | None:
    """The level to take off every sample, or None for each trace's own mean."""
    offset = stated.offset
    if offset == "auto":
        counts = stated.samples.dtype.kind in "iu"
        offset = "mean" if counts or has_offset(stated.samples.read(0).astype(float)) else "none"
    if offset == "mean":
        notes.append("each trace's mean is removed, as its offset")
        return None
    if offset == "none":
        return 0.0
    notes.append(f"an offset of {offset:g} is removed")
    return offset


def _gains(stated: Stated, notes: list[str]) -> np.ndarray:
    """What to multiply each pulse's traces by: (frames, [wavelengths])."""
    shape = stated.samples.shape[:-2]
    if stated.energy is None:
        return np.broadcast_to(1.0, shape)
    energy = np.array(np.broadcast_to(stated.energy, shape), float)
    known = np.isfinite(energy) & (energy > 0)
    if not known.any(axis=0).all():
        notes.append("the pulse energies are missing or zero, so the traces are not divided by them")
        return np.broadcast_to(1.0, shape)
    if not known.all():
        energy = np.where(known, energy, np.nanmedian(np.where(known, energy, np.nan), axis=0))
        notes.append(f"{(~known).sum()} of {known.size} pulses state no energy, and take their wavelength's median")
    notes.append("the traces are divided by the pulse energy")
    return 1 / energy


def _pressures(samples: Frames, offset: float | None, gains: np.ndarray, path: Path) -> Frames:
    def read(frame: int) -> np.ndarray:
        with blame(path, f"frame {frame} cannot be read"), np.errstate(all="ignore"):
            values = samples.read(frame).astype(float, order="C")
            values -= values.mean(axis=-1, keepdims=True) if offset is None else offset
            values *= gains[frame][..., None, None]
            pressures = values.astype(np.float32)
            if not (finite := np.isfinite(pressures)).all():
                place = f"frame {frame}, sensor {np.argwhere(~finite)[0, -2]},"
                raise SigvoxError(f"{place} holds values that are not finite, or too large for float32")
            return pressures

    return Frames(read, samples.shape, np.dtype(np.float32))


def pulse_table(values: np.ndarray, frames: int, wavelengths: int) -> np.ndarray | None:
    """Values for all pulses, each wavelength, each frame or each pulse, as (frames, wavelengths); None if none fits."""
    for shape in ((1, 1), (frames, wavelengths), (1, wavelengths), (frames, 1)):
        if values.shape == shape or (values.ndim < 2 and values.size == shape[0] * shape[1]):
            return np.broadcast_to(values.reshape(shape), (frames, wavelengths))
    return values.T if values.shape == (wavelengths, frames) else None
