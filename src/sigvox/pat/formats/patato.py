"""The HDF5 files of PATATO (Else et al.), which keep an iThera scanner's samples as they were recorded."""

from dataclasses import replace

import numpy as np

from sigvox.core.arrayfile import ArrayFile
from sigvox.core.errors import SigvoxError
from sigvox.core.references import table
from sigvox.core.stacks import stacked
from sigvox.pat.formats import ithera
from sigvox.pat.formats.geometry import in_image_axes
from sigvox.pat.formats.reading import Stated, pulse_table

_AXES = ("frame", "wavelength", "sensor", "time")


def recognises(file: ArrayFile) -> bool:
    return file.kind == "hdf5" and "raw_data" in file and "GEOMETRY" in file


def read(file: ArrayFile) -> Stated:
    attributes = file.attributes() | file.attributes("raw_data")
    if "fs" not in attributes:
        raise SigvoxError("states no sampling frequency: set the attribute fs of raw_data, in Hz")
    samples = stacked([(file, "raw_data")], (), _AXES, _AXES)
    sensors_m, placed = in_image_axes(table(file.numbers("GEOMETRY"), 3, "GEOMETRY"))
    speed = float(attributes.get("speedofsound", 0))
    # Where PATATO has no impulse response, it stores an empty or constant one.
    response = file.numbers("irf") if file.has("irf") else np.zeros(1)
    stated = Stated(
        samples=samples,
        sensors_m=sensors_m,
        sampling_hz=float(attributes["fs"]),
        sound_speed_m_s=speed if speed > 0 else None,
        wavelengths_m=file.numbers("wavelengths") / 1e9 if file.has("wavelengths") else None,
        impulse_response=response if np.ptp(response) > 0 else None,
        propagation="3d",
        polarity=ithera.POLARITY,
        notes=("PATATO", *placed),
    )
    # Older files have NaN in the first.
    known = {
        key: np.isfinite(file.numbers(key)).mean() for key in ("OverallCorrectionFactor", "POWER") if file.has(key)
    }
    if not any(known.values()):
        return stated
    values = file.numbers(key := max(known, key=known.__getitem__))
    if (energy := pulse_table(values, *samples.shape[:2])) is None:
        raise SigvoxError(f"{key} is {values.shape}, but the pulses of raw_data are {samples.shape[:2]}")
    return replace(stated, energy=energy)
