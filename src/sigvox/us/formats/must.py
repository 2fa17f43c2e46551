"""A MATLAB file in the style of the MUST toolbox (Garcia): signals beside a `param` struct, in SI units."""

from __future__ import annotations

import numpy as np

from sigvox.core.arrayfile import ArrayFile
from sigvox.core.errors import SigvoxError
from sigvox.core.references import table
from sigvox.us.data import ChannelData
from sigvox.us.formats.reading import Reading
from sigvox.us.formats.stacks import tiled
from sigvox.us.probe import Probe

_SIGNALS = ("rf", "iq", "sig")
_DELAYS = ("txdel", "txdelay", "txdelays", "delays")


def _keys(file: ArrayFile, group: str = "") -> dict[str, str]:
    """Keys by lower-case name, since MUST ignores the case of its fields."""
    return {name.lower(): f"{group}/{name}".lstrip("/") for name in file.children(group)}


def recognises(file: ArrayFile) -> bool:
    variables = _keys(file) if file.is_matlab else {}
    if "param" not in variables or not variables.keys() & _SIGNALS:
        return False
    return bool(_keys(file, variables["param"]).keys() & {"pitch", "kerf", "elements"})


def read(file: ArrayFile, reading: Reading) -> ChannelData:
    variables = _keys(file)
    fields = {name: key for name, key in _keys(file, variables["param"]).items() if file.has(key)}

    def value(name: str) -> float | None:
        return file.number(fields[name]) if name in fields else None

    if value("passive"):
        raise SigvoxError("is a passive recording (param.passive), with no transmit to time echoes from")
    signals = [variables[name] for name in _SIGNALS if name in variables]
    if len(signals) > 1:
        reading.note(f"{signals[0]} is read, and {' and '.join(signals[1:])} left out")
    cells = file.records(signals[0])
    shape = file.entry(cells[0]).shape
    probe = _probe(file, fields, shape[1], reading)

    named = [variables[name] for name in _DELAYS if name in variables]
    if not named and "txdelay" not in fields:
        raise SigvoxError("has no transmit delays: save them as param.TXdelay, or write a description")
    keys = file.records(named[0]) if named else [fields["txdelay"]]
    if len(probe) not in (sizes := file.entry(keys[0]).shape) and shape[0] in sizes:
        raise SigvoxError(f"{signals[0]} is {shape}, but MUST has time first and the {shape[0]} elements second")
    delays = np.concatenate([table(file.numbers(key), len(probe), repr(key)) for key in keys])
    # MUST gives no meaning to a third axis or a cell: they are transmits if each has its delays.
    extra = ("transmit", "frame") if len(delays) > 1 or len(shape) > 3 else ("frame", "transmit")
    if cells == signals[:1]:
        samples = tiled([(file, cells[0])], (), ("time", "element", *extra))
    else:
        samples = tiled([(file, key) for key in cells], (len(cells),), (extra[0], "time", "element", extra[1]))
    if samples.shape[1] != len(delays):
        raise SigvoxError(
            f"{signals[0]} holds {samples.shape[1]} transmits, but there are delays for {len(delays)} "
            "(multi-line transmits are not supported)"
        )

    speed = reading.firing_speed(value("c"))
    firing = (
        table(file.numbers(fields["txapodization"]), len(probe), "TXapodization") if "txapodization" in fields else None
    )
    transmits, starts = reading.waves(probe, delays, speed, firing)
    start = value("t0") or 0.0
    if "t0" not in fields:
        reading.note("param.t0 is absent, which in MUST means that sampling starts at time zero")
    return reading.scan(
        "MUST",
        samples,
        probe,
        transmits,
        sound_speed_m_s=speed,
        sampling_hz=value("fs"),
        center_hz=value("fc") or value("f0"),
        first_sample_s=start - starts,
        carrier_start_s=start,
        prf_hz=value("prf") or (1 / period if (period := value("prp")) else None),
    )


def _probe(file: ArrayFile, fields: dict[str, str], count: int, reading: Reading) -> Probe:
    width, pitch, kerf, radius = (
        file.number(fields[name]) if name in fields else None for name in ("width", "pitch", "kerf", "radius")
    )
    if width is None and pitch and kerf is not None:
        width = pitch - kerf
    if "elements" in fields:
        rows = table(file.numbers(fields["elements"]), count, "param.elements")
        if len(rows) > 3:
            raise SigvoxError(f"param.elements is {rows.shape}, but must have one to three coordinates")
        positions = np.zeros((count, 3))
        # Two rows are (x, z) to MUST's 2-D functions and (x, y) to its 3-D ones; only a line runs one way.
        line = len(rows) == 2 and abs(np.sign(np.diff(rows[0])).sum()) == count - 1
        positions[:, [0, 2] if line else slice(len(rows))] = rows.T
        return Probe(positions, element_width_m=width)
    if pitch is None:
        if width is None or kerf is None:
            raise SigvoxError("states no element spacing: save it as param.pitch, in metres")
        pitch = width + kerf
    if radius is None or np.isinf(radius):
        return Probe(Probe.linear(count, pitch).positions_m, element_width_m=width)
    arc = Probe.curved(count, 2 * radius * np.arcsin(pitch / 2 / radius), radius)  # the pitch is the chord
    rise = -arc.positions_m[0, 2]
    reading.note(f"as in MUST, z = 0 passes through the end elements: the crown is at {rise * 1e3:.2f} mm")
    return Probe(np.add(arc.positions_m, (0, 0, rise)), arc.normals, width)
