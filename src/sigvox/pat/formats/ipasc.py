"""Reading the HDF5 format of the International Photoacoustic Standardisation Consortium (Groehl et al. 2022)."""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np

from sigvox.core.arrayfile import ArrayFile
from sigvox.core.errors import SigvoxError, check_version
from sigvox.core.frames import Frames
from sigvox.pat.formats import extras
from sigvox.pat.formats.geometry import in_image_axes
from sigvox.pat.formats.reading import Stated, pulse_table

SAMPLES, DETECTORS, OWN = "binary_time_series_data", "meta_data_device/detectors", "sigvox/"
_BLOCK_BYTES = 2**26
_RESPONSE_TAPS = 257


def recognises(file: ArrayFile) -> bool:
    return file.kind == "hdf5" and SAMPLES in file


def is_own(file: ArrayFile) -> bool:
    return recognises(file) and "sigvox_version" in file.attributes()


def read(file: ArrayFile) -> Stated:
    if own := is_own(file):
        check_version(file.attributes()["sigvox_version"], extras.VERSION)
    notes = ["IPASC, written by sigvox" if own else "IPASC"]
    names = file.children(DETECTORS)
    if not names or (positions_m := _each(file, names, "detector_position", 3)) is None:
        raise SigvoxError(f"states no sensor positions: each group in {DETECTORS} needs a detector_position (x, y, z)")
    if (sampling := _tag(file, "meta_data/ad_sampling_rate")) is None or sampling.size != 1:
        raise SigvoxError("states no sampling frequency: set meta_data/ad_sampling_rate, in Hz")
    if file.has("meta_data/dimensionality") and file.text("meta_data/dimensionality") == "space":
        raise SigvoxError('holds an image, not time series: its dimensionality is "space"')
    wavelengths_m = _wavelengths(file, notes)
    keep_axis = bool(file.number(f"{OWN}wavelength_axis")) if own else wavelengths_m is not None
    samples = _samples(file, len(names), wavelengths_m, keep_axis, notes)
    speeds = _tag(file, "meta_data/speed_of_sound")
    stated = Stated(
        samples=samples,
        sensors_m=positions_m,
        sampling_hz=sampling.item(),
        sound_speed_m_s=None if speeds is None or not speeds.max() > 0 else float(np.median(speeds)),
        speed_note="the sound speed is the median of the file's map" if speeds is not None and speeds.ndim else None,
        wavelengths_m=wavelengths_m,
        notes=tuple(notes),
    )
    if own:
        return extras.restored(stated, file, OWN)

    facing = _each(file, names, "detector_orientation", 3)
    if facing is not None:
        facing = np.nan_to_num(facing / np.linalg.norm(facing, axis=1, keepdims=True))
    sensors_m, placed = in_image_axes(positions_m, facing)
    notes += placed
    response, energy = _response(file, names, stated.sampling_hz, notes), _energy(file, samples.shape[:-2], notes)
    for key in ("time_gain_compensation", "element_dependent_gain"):
        if (gain := _tag(file, f"meta_data/{key}")) is not None and np.ptp(gain):
            notes.append(f"the file's {key} is left in the traces")
    if (poses := _tag(file, "meta_data/measurement_spatial_poses")) is not None and poses.any():
        notes.append("the file's measurement_spatial_poses are not applied: each frame is in the device's own axes")
    return replace(stated, sensors_m=sensors_m, impulse_response=response, energy=energy, notes=tuple(notes))


def _tag(file: ArrayFile, key: str) -> np.ndarray | None:
    """A tag's numbers. pacfish writes the text "None" for a tag that it has no value for."""
    return file.numbers(key) if file.has(key) and file.entry(key).is_numeric else None


def _each(file: ArrayFile, names: list[str], tag: str, size: int | None = None) -> np.ndarray | None:
    """A tag of every detector, if all have it, with one shape."""
    rows: list[np.ndarray] = []
    for name in names:
        values = _tag(file, f"{DETECTORS}/{name}/{tag}")
        if values is None or size not in (None, values.size) or (rows and values.shape != rows[0].shape):
            return None
        rows.append(values)
    return np.stack(rows)


def _wavelengths(file: ArrayFile, notes: list[str]) -> np.ndarray | None:
    values = _tag(file, "meta_data/acquisition_wavelengths")
    if values is not None and values.min() >= 100:  # as SIMPA and PATATO write them
        notes.append("the wavelengths are taken to be in nanometres")
        return values / 1e9
    return values


def _samples(
    file: ArrayFile, sensors: int, wavelengths_m: np.ndarray | None, keep_axis: bool, notes: list[str]
) -> Frames:
    """(sensors, time[, wavelengths[, frames]]) as frames. A lone wavelength has an axis only if `keep_axis`."""
    entry = file.entry(SAMPLES)
    if not 2 <= len(entry.shape) <= 4 or not entry.size or not entry.is_numeric:
        raise SigvoxError(
            f"{SAMPLES} is {entry.shape} of {entry.dtype.name}: IPASC has numbers as "
            "(detectors, samples, wavelengths, measurements)"
        )
    backwards = entry.shape[0] != sensors == entry.shape[-1]
    if backwards:
        notes.append("the samples' axes are read in reverse, as a column-major writer leaves them")
    shape = entry.shape[::-1] if backwards else entry.shape
    one_colour = wavelengths_m is not None and wavelengths_m.size == 1
    has_frames = len(shape) == 4 or (len(shape) == 3 and one_colour)
    count = shape[-1] if has_frames else 1
    colours = math.prod(shape[2:]) // count
    frame_shape = (colours, *shape[:2]) if colours > 1 or (keep_axis and len(shape) > 2) else shape[:2]
    # Frames are the fastest axis, so to read one is to pass over them all: take as many as memory allows.
    together = max(1, _BLOCK_BYTES * count // (entry.size * entry.dtype.itemsize))
    if entry.chunks:  # then it is to pass over a chunk's frames only
        together = min(together, entry.chunks[0 if backwards else -1])

    @lru_cache(maxsize=1)
    def block(number: int) -> np.ndarray:
        index = [slice(None)] * len(shape)
        if has_frames:
            index[0 if backwards else -1] = slice(number * together, (number + 1) * together)
        values = file.read(SAMPLES, tuple(index))
        return (values.T if backwards else values).reshape(*shape[:2], colours, -1)

    def read(frame: int) -> np.ndarray:
        return np.moveaxis(block(frame // together)[..., frame % together], -1, 0).reshape(frame_shape)

    return Frames(read, (count, *frame_shape), entry.dtype)


def _energy(file: ArrayFile, pulses: tuple[int, ...], notes: list[str]) -> np.ndarray | None:
    values = _tag(file, "meta_data/pulse_energy")
    if values is None or not values.any():  # zero says that the samples are corrected already
        return None
    frames, colours = (*pulses, 1)[:2]
    # A table is (wavelengths, measurements), as the samples are.
    if (energy := pulse_table(values.T, frames, colours)) is None:
        notes.append(f"pulse_energy is {values.shape}, which fits neither the wavelengths nor the frames: it is unused")
        return None
    if values.ndim == 1 and frames == colours == values.size:
        notes.append("pulse_energy fits both the wavelengths and the frames, and is taken as the wavelengths'")
    return energy.reshape(pulses)


def _response(file: ArrayFile, names: list[str], sampling_hz: float, notes: list[str]) -> np.ndarray | None:
    """A zero-phase impulse response with a peak gain of one, from a table of frequencies and gains."""
    tables = _each(file, names, "frequency_response")
    if tables is None:
        return None
    tables = tables.swapaxes(1, 2) if tables.ndim == 3 and tables.shape[1] != 2 else tables
    if tables.ndim == 3 and tables.shape[1] == 2 < tables.shape[2] and (tables[:, 0] == tables[0, 0]).all():
        hertz, gain = tables[0, 0], tables[:, 1].mean(axis=0)
        spectrum = np.interp(np.fft.rfftfreq(_RESPONSE_TAPS, 1 / sampling_hz), hertz, gain, left=0, right=0)
        if (np.diff(hertz) > 0).all() and (gain >= 0).all() and np.count_nonzero(spectrum) > 2:
            notes.append("the impulse response is the detectors' mean frequency response, with no phase")
            return np.fft.fftshift(np.fft.irfft(spectrum / spectrum.max(), _RESPONSE_TAPS))
    notes.append("frequency_response is not one table of rising frequencies in Hz and their gains: it is unused")
    return None
