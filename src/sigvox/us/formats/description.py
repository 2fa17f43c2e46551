"""A short TOML file that says what the arrays in any other file mean."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from sigvox.core import descriptions
from sigvox.core.errors import SigvoxError
from sigvox.core.frames import Frames
from sigvox.core.references import Table, table, whole_numbers
from sigvox.us.data import ChannelData
from sigvox.us.formats.reading import Reading
from sigvox.us.formats.stacks import AXES, gathered, joined, tiled
from sigvox.us.probe import MAX_ELEMENTS, Lens, Probe
from sigvox.us.transmits import Transmits

VERSION = 1
_AXES = (*AXES, "iq", "pair")

_FACE = ("element_width_m", "lens_thickness_m", "lens_sound_speed_m_s")
_BEAM = ("origins_m", "aperture_m", "time_zero")
_FORMS: dict[str, dict[str, tuple[str, ...]]] = {
    "samples": {"entry": ("file", "axes"), "real": ("imag", "file", "axes")},
    "probe": {"pitch_m": ("elements", "radius_m", "rows", *_FACE), "positions_m": _FACE, "x_m": ("y_m", "z_m", *_FACE)},
    "transmits": {
        "angles_rad": ("elevations_rad", "focus_m", *_BEAM),
        "sources_m": _BEAM,
        "delays_s": ("apodization",),
        "elements": ("receivers", "first_index", "reciprocity"),
    },
}
_TOP = (
    *("version", "file", "sound_speed_m_s", "center_hz", "sampling_hz", "first_sample_s", "times_s"),
    *("pulse_peak_s", "demodulation_hz", "prf_hz", "frame_rate_hz"),
)


def recognises(path: Path) -> bool:
    small = path.stat().st_size <= descriptions.MAX_BYTES
    return small and (path.suffix.lower() == ".toml" or b"[samples]" in path.read_bytes())


def read(path: Path, reading: Reading) -> ChannelData:
    top, layout, face, waves = descriptions.tables(path, "us", VERSION, _TOP, _FORMS)

    samples, paired = _samples(layout)
    probe = _probe(face, None if paired else samples.shape[2])
    speed = reading.firing_speed(top.optional("sound_speed_m_s"))
    receiving = None
    if waves.one_of(_FORMS["transmits"]) == "elements" and "receivers" in waves and paired:
        transmits, traces = _pairs(waves, probe, samples.shape[1], reading)
        samples, receiving, starts = gathered(samples, traces), traces >= 0, np.zeros(1)
    elif paired or "receivers" in waves:
        raise SigvoxError('a "pair" axis, transmits.elements and transmits.receivers go together: give all three')
    else:
        transmits, starts = _transmits(waves, probe, speed)
    if samples.shape[1:3] != (len(transmits), len(probe)):
        raise SigvoxError(
            f"the samples have {samples.shape[1]} transmits and {samples.shape[2]} elements, but "
            f"[transmits] has {len(transmits)} and [probe] has {len(probe)}: check samples.axes"
        )
    sampling, first = _clock(top, samples.shape)
    if "prf_hz" in top and "frame_rate_hz" in top:
        raise SigvoxError("prf_hz does not go with frame_rate_hz: remove one")
    if "demodulation_hz" in top and samples.dtype.kind != "c" and top.number("demodulation_hz"):
        raise SigvoxError('demodulation_hz is given, but the samples are real: name an "iq" axis, or real and imag')
    return reading.scan(
        "TOML description",
        samples,
        probe,
        transmits,
        sound_speed_m_s=speed,
        sampling_hz=sampling,
        center_hz=top.optional("center_hz"),
        first_sample_s=first - starts,
        demodulation_hz=top.optional("demodulation_hz"),
        pulse_peak_s=_each(top, "pulse_peak_s", len(transmits), 0.0),
        prf_hz=top.optional("prf_hz") or (top.optional("frame_rate_hz") or 0) * len(transmits),
        receiving=receiving,
        files=tuple(file.path for file in top.files.opened.values()),
    )


def _each(values: Table, key: str, count: int, default: float | None = None) -> np.ndarray:
    """One value for all, or one each."""
    array = values.array(key, default)
    if array.ndim > 1 or array.size not in (1, count):
        raise SigvoxError(f"{values.name(key)} has {array.size} values, where 1 or {count} are expected")
    return np.broadcast_to(array, count)


def _clock(top: Table, shape: tuple[int, ...]) -> tuple[float | None, np.ndarray]:
    """The sampling frequency and the first sample's time."""
    if "times_s" not in top:
        return top.optional("sampling_hz"), _each(top, "first_sample_s", shape[1])
    if "sampling_hz" in top or "first_sample_s" in top:
        raise SigvoxError("times_s gives sampling_hz and first_sample_s: remove it, or both of them")
    sampling, first = descriptions.clock(top, "times_s", shape[3])
    return sampling, np.array([first])


def _samples(layout: Table) -> tuple[Frames, bool]:
    """The samples, and whether they are a list of pairs, which then lie along the transmit axis."""
    form = layout.one_of(_FORMS["samples"])
    axes = descriptions.axes(layout, _AXES, ("transmit", "element", "time"))
    paired = "pair" in axes
    if len(set(axes)) < len(axes) or "time" not in axes or (paired and {"transmit", "element"} & set(axes)):
        raise SigvoxError('samples.axes must name "time", no axis twice, and no "transmit" or "element" with "pair"')
    axes = ["transmit" if axis == "pair" else axis for axis in axes]

    def part(key: str) -> Frames:
        return tiled(*descriptions.sources(layout, key, axes), axes)

    return (part("entry") if form == "entry" else joined(part("real"), part("imag"))), paired


def _probe(face: Table, recorded: int | None) -> Probe:
    def count(key: str) -> int:
        return int(whole_numbers(face.number(key), 1, MAX_ELEMENTS, face.name(key)))

    form = face.one_of(_FORMS["probe"])
    if form == "positions_m":
        probe = Probe(table(face.array(form), 3, face.name(form)))
    elif form == "x_m":
        size = face.array(form).size
        probe = Probe(np.stack([_each(face, key, size, 0.0) for key in ("x_m", "y_m", "z_m")], axis=1))
    else:
        elements = count("elements") if "elements" in face or recorded is None else recorded
        pitch, rows = face.number("pitch_m"), count("rows") if "rows" in face else 1
        if elements % rows or (rows > 1 and "radius_m" in face):
            raise SigvoxError(f"probe.rows must divide the {elements} elements, and does not go with radius_m")
        radius = face.optional("radius_m") or np.inf
        flat = np.isinf(radius)
        probe = Probe.matrix(elements // rows, rows, pitch) if flat else Probe.curved(elements, pitch, radius)
    lens = None
    if "lens_thickness_m" in face or "lens_sound_speed_m_s" in face:
        lens = Lens(face.number("lens_thickness_m"), face.number("lens_sound_speed_m_s"))
    width = face.optional("element_width_m")
    if width is not None and not 0 < width < 0.1:
        raise SigvoxError(f"probe.element_width_m is {width:g}: give it in metres")
    return replace(probe, element_width_m=width, lens=lens)


def _transmits(waves: Table, probe: Probe, speed: float) -> tuple[Transmits, np.ndarray]:
    """The waves, and when each passes its origin on the description's clock."""
    form = waves.one_of(_FORMS["transmits"])
    if form == "delays_s":
        delays = table(waves.array(form), len(probe), waves.name(form))
        firing = table(waves.array("apodization", [1] * len(probe)), len(probe), waves.name("apodization"))
        if len(firing) not in (1, len(delays)):
            raise SigvoxError(f"transmits.apodization has {len(firing)} rows, but delays_s has {len(delays)}")
        return Transmits.from_delays(probe, delays, speed, firing)
    if form == "elements":
        chosen = slice(None) if waves.raw(form) == "all" else _indices(waves, form, len(probe))
        return Transmits.synthetic_aperture(probe, chosen), np.zeros(1)
    origins = table(waves.array("origins_m", [0, 0, 0]), 3, waves.name("origins_m"))
    aperture = waves.array("aperture_m", np.inf)
    for key in ("focus_m", "sources_m", "origins_m", "aperture_m"):
        lengths = np.abs(waves.array(key, 0))
        if ((lengths > 2) & np.isfinite(lengths)).any():
            raise SigvoxError(f"{waves.name(key)} is over 2 m: give metres, not millimetres")
    if form == "sources_m":
        sources = table(waves.array(form), 3, waves.name(form))
        if len(origins) not in (1, len(sources)):
            raise SigvoxError(f"transmits.origins_m has {len(origins)} points, but sources_m has {len(sources)}")
        transmits = Transmits.from_sources(sources, origins, aperture)
    else:
        angles = waves.array(form)
        tilts = (
            _each(waves, "elevations_rad", angles.size, 0.0) if angles.size > 1 else waves.array("elevations_rad", 0.0)
        )
        focus = waves.array("focus_m", np.inf)
        focus = np.where(focus == 0, np.inf, focus)  # scanners write zero for a plane wave
        transmits = Transmits.steered(
            angles, focus_m=focus, origin_m=origins, aperture_m=aperture, elevations_rad=tilts
        )
    zero = waves.values.get("time_zero", "origin")
    if zero not in ("origin", "first-firing"):
        raise SigvoxError(f'transmits.time_zero is {zero!r}, but must be "origin" or "first-firing"')
    if zero == "origin":
        return transmits, np.zeros(1)
    delays = transmits.delays_s(probe, speed)
    if np.isnan(delays).all(axis=1).any():
        raise SigvoxError("a transmit's aperture_m holds no element: check it and origins_m")
    return transmits, -np.nanmin(delays, axis=1)


def _indices(waves: Table, key: str, elements: int) -> np.ndarray:
    base = int(whole_numbers(waves.number("first_index"), 0, 1, waves.name("first_index")))
    what = f"{waves.name(key)}, with first_index = {base},"
    return whole_numbers(waves.array(key).ravel(), base, elements - 1 + base, what) - base


def _pairs(waves: Table, probe: Probe, count: int, reading: Reading) -> tuple[Transmits, np.ndarray]:
    """Single-element transmits, and the pair that holds each (transmit, element) trace, or -1."""
    senders, receivers = (_indices(waves, key, len(probe)) for key in ("elements", "receivers"))
    if not len(senders) == len(receivers) == count:
        raise SigvoxError(
            f"the samples have {count} pairs, but transmits.elements has {len(senders)} values and "
            f"transmits.receivers has {len(receivers)}"
        )
    traces = np.full((len(probe), len(probe)), -1, np.int32)
    traces[senders, receivers] = np.arange(count)
    if (traces >= 0).sum() < count:
        raise SigvoxError("transmits.elements and transmits.receivers list the same pair twice")
    reciprocity = waves.values.get("reciprocity", True)
    if not isinstance(reciprocity, bool):
        raise SigvoxError("transmits.reciprocity must be true or false, without quotes")
    fired = np.unique(senders)
    if reciprocity and (mirrored := ((traces < 0) & (traces.T >= 0))[fired].sum()):
        traces = np.where(traces < 0, traces.T, traces)
        reading.note(f"{mirrored} traces are filled in by reciprocity")
    return Transmits.synthetic_aperture(probe, fired), traces[fired]
