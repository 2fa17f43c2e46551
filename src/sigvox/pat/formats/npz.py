"""sigvox's own `.npz` recordings."""

from pathlib import Path
from typing import Any

from sigvox.core.arrayfile import ArrayFile
from sigvox.core.errors import check_version
from sigvox.core.saving import write_arrays
from sigvox.core.stacks import stacked
from sigvox.pat.data import Recording
from sigvox.pat.formats import extras
from sigvox.pat.formats.reading import Stated
from sigvox.pat.medium import nominal


def recognises(file: ArrayFile) -> bool:
    return file.kind == "npz" and all(key in file for key in ("format_version", "traces", "sensors_m"))


def read(file: ArrayFile) -> Stated:
    check_version(file.number("format_version"), extras.VERSION)
    axes = ("frame", *(["wavelength"] if len(file.entry("traces").shape) == 4 else []), "sensor", "time")
    stated = Stated(
        samples=stacked([(file, "traces")], (), axes, axes),
        sensors_m=file.read("sensors_m"),
        sampling_hz=file.number("sampling_hz"),
        sound_speed_m_s=file.optional("sound_speed_m_s"),
        wavelengths_m=file.numbers("wavelengths_m") if file.has("wavelengths_m") else None,
        notes=("sigvox recording",),
    )
    return extras.restored(stated, file, "")


def write(recording: Recording, path: Path, more: dict[str, Any]) -> None:
    arrays = {
        "format_version": extras.VERSION,
        "traces": recording.traces,
        "sensors_m": recording.sensors_m,
        "sampling_hz": recording.sampling_hz,
        "sound_speed_m_s": nominal(recording.sound_speed_m_s),
    }
    colours = {} if recording.wavelengths_m is None else {"wavelengths_m": recording.wavelengths_m}
    write_arrays(path, arrays | colours | more)
