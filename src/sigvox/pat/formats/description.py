"""A short TOML file that says what the arrays in any other file mean."""

import json
import math
import re
from pathlib import Path

import numpy as np

from sigvox.core import descriptions
from sigvox.core.errors import SigvoxError
from sigvox.core.frames import Frames
from sigvox.core.references import Table, table, whole_numbers
from sigvox.core.stacks import stacked
from sigvox.pat.data import MAX_REACH_M, MAX_SENSORS
from sigvox.pat.formats.geometry import in_image_axes
from sigvox.pat.formats.reading import Offset, Stated, pulse_table

VERSION = 1
_AXES = ("frame", "wavelength", "sensor", "time")
_CLOCKS = ("sampling_hz", "time_step_s", "times_s")
_TOP = (
    *("version", "file", "sound_speed_m_s", *_CLOCKS, "first_sample_s", "propagation", "wavelengths_m"),
    *("impulse_response", "impulse_zero_index", "pulse_energy_j", "polarity", "offset"),
)
_FORMS: dict[str, descriptions.Forms] = {
    "traces": {"entry": ("file", "axes")},
    "sensors": {
        "positions_m": ("coordinates", "origin_m"),
        "radius_m": ("start_rad", "span_rad", "count", "centre_m"),
        "pitch_m": ("count", "centre_m"),
        "mask": ("spacing_m",),
    },
}
_MARK = re.compile(rb"""(^|[\r\n]|\xef\xbb\xbf)[ \t]*field[ \t]*=[ \t]*["']pat["']""")


def is_marked(path: Path) -> bool:
    """Whether a file says `field = "pat"`. It need not be valid, so that `read` is the one to name its mistakes."""
    return path.stat().st_size <= descriptions.MAX_BYTES and _MARK.search(path.read_bytes()) is not None


def recognises(path: Path) -> bool:
    return is_marked(path) or (path.suffix.lower() == ".toml" and path.stat().st_size <= descriptions.MAX_BYTES)


def read(path: Path) -> Stated:
    top, layout, face = descriptions.tables(path, "pat", VERSION, _TOP, _FORMS)
    samples = _samples(layout)
    sensors_m = _positions(face, samples.shape[-2])
    sensors_m, placed = in_image_axes(sensors_m) if sensors_m[:, 1].any() else (sensors_m, [])
    if len(sensors_m) != samples.shape[-2]:
        raise SigvoxError(
            f"there are {samples.shape[-2]} traces of {samples.shape[-1]} samples, but [sensors] has {len(sensors_m)}: "
            "check traces.axes, and give one position for each trace"
        )
    sampling_hz, first_sample_s = _clock(top, samples.shape[-1])
    return Stated(
        samples=samples,
        sensors_m=sensors_m,
        sampling_hz=sampling_hz,
        first_sample_s=first_sample_s,
        sound_speed_m_s=top.array("sound_speed_m_s") if "sound_speed_m_s" in top else None,
        wavelengths_m=top.array("wavelengths_m") if "wavelengths_m" in top else None,
        impulse_response=_response(top),
        propagation=top.text("propagation") if "propagation" in top else None,
        region_m=_domain(face) if "mask" in face else None,
        polarity=top.optional("polarity"),
        offset=_offset(top),
        energy=_energy(top, samples.shape[:-2]),
        notes=("TOML description", *placed),
        files=tuple(file.path for file in top.files.opened.values()),
    )


def _samples(layout: Table) -> Frames:
    axes = descriptions.axes(layout, _AXES, ("sensor", "time"))
    if len(set(axes)) < len(axes) or "time" not in axes:
        raise SigvoxError('traces.axes must name "time", and no axis twice')
    order = [axis for axis in _AXES if axis != "wavelength" or axis in axes]
    return stacked(*descriptions.sources(layout, "entry", axes), axes, order)


def _clock(top: Table, count: int) -> tuple[float, float | None]:
    """The sampling frequency and the first sample's time."""
    given = [key for key in _CLOCKS if key in top]
    if len(given) != 1:
        trouble = f"{given[0]} does not go with {given[1]}" if given else "sampling_hz is missing"
        raise SigvoxError(f"{trouble}: give one of {', '.join(_CLOCKS)}")
    if given == ["times_s"]:
        if "first_sample_s" in top:
            raise SigvoxError("times_s gives first_sample_s: remove one")
        return descriptions.clock(top, "times_s", count)
    if not (value := top.number(given[0])) > 0:
        raise SigvoxError(f"{given[0]} is {value:g}, but must be positive")
    return value if given == ["sampling_hz"] else 1 / value, top.optional("first_sample_s")


def _positions(face: Table, recorded: int) -> np.ndarray:
    """(sensors, 3), as (x, y, z)."""
    form = face.one_of(_FORMS["sensors"])
    if form in ("positions_m", "mask"):
        positions = _listed(face, recorded) if form == "positions_m" else _masked(face)
    else:
        count = int(whole_numbers(face.array("count", recorded), 1, MAX_SENSORS, face.name("count")))
        if not (size := face.number(form)) > 0:
            raise SigvoxError(f"{face.name(form)} is {size:g}, but must be positive")
        if form == "pitch_m":
            positions = np.outer(np.arange(count) - (count - 1) / 2, [size, 0])
        else:
            angles = _angles(face, count)
            positions = size * np.stack([np.cos(angles), np.sin(angles)], axis=1)
        positions = positions + _point(face, "centre_m", 2)
    if (reach := np.abs(positions).max()) > MAX_REACH_M:
        fix = '{ entry = "...", scale = 1e-3 } converts millimetres' if form == "positions_m" else "not millimetres"
        raise SigvoxError(f"{face.name(form)} puts sensors {reach:.4g} m from the origin: give metres; {fix}")
    return np.insert(positions, 1, 0, axis=1) if positions.shape[1] == 2 else positions


def _listed(face: Table, recorded: int) -> np.ndarray:
    values = np.atleast_2d(face.array("positions_m"))
    widths = [width for width in values.shape[::-1] if width in (2, 3)]
    if values.ndim != 2 or not widths:
        raise SigvoxError(f"sensors.positions_m is {values.shape}, but must be a table with 2 or 3 columns or rows")
    width = next((width for width in widths if values.size == width * recorded), widths[0])
    wanted = ["x", "z"] if width == 2 else ["x", "y", "z"]
    names = face.values.get("coordinates", wanted)
    if not isinstance(names, list) or sorted(map(str, names)) != wanted:
        raise SigvoxError(f"sensors.coordinates must be {json.dumps(wanted)}, in the order of the stored positions")
    positions = table(values, width, face.name("positions_m")) - _point(face, "origin_m", width)
    return positions[:, [names.index(name) for name in wanted]]


def _masked(face: Table) -> np.ndarray:
    """As k-Wave does, it numbers a mask's points down each column, and puts the origin at index n // 2."""
    mask = face.array("mask")
    if mask.ndim != 2 or not np.isin(mask, (0, 1)).all() or not mask.any():
        raise SigvoxError("sensors.mask must be a 2-D array of zeros and ones: give coordinates as positions_m")
    return (np.argwhere(mask.T) - np.array(mask.T.shape) // 2) * face.number("spacing_m")


def _domain(face: Table) -> np.ndarray:
    """The (x, z) spans of a mask's whole grid."""
    shape = np.array(face.array("mask").T.shape)
    return np.stack([-(shape // 2), (shape - 1) // 2], axis=1) * face.number("spacing_m")


def _angles(face: Table, count: int) -> np.ndarray:
    """From +x toward +z. An arc has a sensor at each end, and a whole turn does not repeat its first."""
    start, span = (
        face.number(key) if key in face else value for key, value in (("start_rad", 0), ("span_rad", math.tau))
    )
    if not 0 < abs(span) < math.tau + 0.01 or not abs(start) < math.tau + 0.01:
        raise SigvoxError("sensors.start_rad and span_rad must be within one turn: give radians, not degrees")
    whole = abs(span) > math.tau - 0.004
    return start + np.linspace(0, math.copysign(math.tau, span) if whole else span, count, endpoint=not whole)


def _point(face: Table, key: str, width: int) -> np.ndarray:
    if (point := face.array(key, [0] * width)).shape != (width,):
        raise SigvoxError(f"{face.name(key)} has {point.size} values, where {width} are expected")
    return point


def _response(top: Table) -> np.ndarray | None:
    if "impulse_response" not in top and "impulse_zero_index" not in top:
        return None
    response = np.atleast_1d(top.array("impulse_response"))
    if "impulse_zero_index" not in top or response.ndim > 1:
        return response
    zero = int(whole_numbers(top.number("impulse_zero_index"), 0, len(response) - 1, "impulse_zero_index"))
    after = len(response) - 1 - zero
    return np.pad(response, (max(after - zero, 0), max(zero - after, 0)))


def _offset(top: Table) -> Offset:
    value = top.values.get("offset", "auto")
    if value in ("auto", "mean", "none"):
        return value
    try:
        return top.number("offset")
    except SigvoxError as error:
        raise SigvoxError(f'{error}; offset also takes "auto", "mean" and "none"') from error


def _energy(top: Table, pulses: tuple[int, ...]) -> np.ndarray | None:
    if "pulse_energy_j" not in top:
        return None
    values, (frames, colours) = top.array("pulse_energy_j"), (*pulses, 1)[:2]
    if (energy := pulse_table(values, frames, colours)) is None:
        raise SigvoxError(
            f"pulse_energy_j is {values.shape}, but there are {frames} frames and {colours} wavelengths: "
            "give one value for each wavelength, each frame or each pulse"
        )
    return energy.reshape(pulses)
