"""The UltraSound ToolBox's file format (UFF), timed as USTB's own beamformer times it."""

from __future__ import annotations

from typing import Any

import numpy as np

from sigvox.beamforming.aperture import Medium
from sigvox.core.arrayfile import ArrayFile
from sigvox.core.errors import SigvoxError, check_version
from sigvox.core.references import table, whole_numbers
from sigvox.us.data import ChannelData
from sigvox.us.formats.reading import Reading
from sigvox.us.formats.stacks import AXES, joined, stored
from sigvox.us.probe import MAX_ELEMENTS, Lens, Probe
from sigvox.us.transmits import Transmits

EXTRAS_VERSION = 1
"""Of the `sigvox_*` attributes, which hold what UFF has no field for."""
PLANE, SPHERICAL = 0, 1
_BEHIND_M = -1e-3
"""USTB takes a source to be behind the probe only when its z is less than this."""


def origin_times_s(transmits: Transmits, sound_speed_m_s: float) -> np.ndarray:
    """When each wave passes its own origin, on UFF's clock.

    That clock reads zero as a plane or diverging wave crosses (0, 0, 0). Any other wave, even from a single
    element, is at its source after the time that sound takes to get there from (0, 0, 0).
    """
    plane = np.isinf(transmits.focus_m)
    focus = np.where(plane, 0.0, transmits.focus_m)
    source = transmits.origin_m + focus[:, None] * transmits.direction
    spherical = np.linalg.norm(source, axis=1) * np.where(source[:, 2] < _BEHIND_M, -1, 1) - focus
    return np.where(plane, (transmits.origin_m * transmits.direction).sum(axis=1), spherical) / sound_speed_m_s


def folded_s(pulse_peak_s: float, lens: Lens | None, sound_speed_m_s: float) -> float:
    """How late echoes are for reasons that UFF has no field for. `save` takes it off the file's times."""
    if lens is None:
        return pulse_peak_s
    return pulse_peak_s + 2 * float(
        Medium(sound_speed_m_s, lens.thickness_m, lens.sound_speed_m_s).lens_delay_s(np.ones(()))
    )


def recognises(file: ArrayFile) -> bool:
    return bool(_objects(file))


def _objects(file: ArrayFile) -> dict[str, str]:
    """The class of each UFF object at the top of the file, or in a plain group there."""

    def classes(keys: list[str]) -> dict[str, str]:
        named = {key: str(file.attributes(key).get("class", "")) for key in keys}
        return {key: name for key, name in named.items() if name.startswith("uff.")}

    if file.kind != "hdf5":
        return {}
    top = file.children()[:100]
    return classes(top) or classes([f"{key}/{name}" for key in top for name in file.children(key)[:20]])


def read(file: ArrayFile, reading: Reading) -> ChannelData:
    objects = _objects(file)
    scans = [key for key, name in objects.items() if name == "uff.channel_data"]
    if not scans:
        raise SigvoxError(f"is a UFF file with no channel data, only {sorted(set(objects.values()))}")
    root = "channel_data" if "channel_data" in scans else scans[0]
    if len(scans) > 1:
        reading.note(f"{root!r} is read, of {len(scans)} sets of channel data")
    if f"{root}/data" not in file and (members := file.children(root)) and f"{root}/{members[0]}/data" in file:
        root = f"{root}/{members[0]}"
        reading.note(f"{root!r} is read, of {len(members)} sets of channel data")
    extras = file.attributes(root)
    check_version(extras.get("sigvox_version", 0), EXTRAS_VERSION)
    lens = Lens(*map(float, extras["sigvox_lens"])) if "sigvox_lens" in extras else None
    probe = _probe(file, f"{root}/probe", lens, exact="sigvox_version" in extras)
    sequence = f"{root}/sequence"
    members = [] if f"{sequence}/source" in file else file.children(sequence)
    waves = [f"{sequence}/{name}" for name in members] or [sequence]
    transmits, receiving = _transmits(file, waves, probe, reading)

    parts = [f"{root}/data/real", f"{root}/data/imag"] if f"{root}/data/real" in file else [f"{root}/data"]
    rank = len(file.entry(parts[0]).shape)
    axes = ("frame", "element", "time") if rank == 3 and len(waves) == 1 else AXES[-max(rank, 1) :]
    real, *imag = (stored(file, key, axes) for key in parts)

    speed = reading.firing_speed(file.optional(f"{root}/sound_speed"))
    start, peak = file.number(f"{root}/initial_time"), float(extras.get("sigvox_pulse_peak_s", 0.0))
    delays = np.array([file.optional(f"{wave}/delay") or 0.0 for wave in waves])
    return reading.scan(
        "USTB UFF",
        joined(real, *imag) if imag else real,
        probe,
        transmits,
        sound_speed_m_s=speed,
        sampling_hz=file.optional(f"{root}/sampling_frequency"),
        center_hz=file.optional(f"{root}/pulse/center_frequency"),
        first_sample_s=start + delays - origin_times_s(transmits, speed) + folded_s(peak, lens, speed),
        demodulation_hz=file.optional(f"{root}/modulation_frequency"),
        carrier_start_s=start,
        pulse_peak_s=peak,
        prf_hz=file.optional(f"{root}/PRF") or file.optional(f"{root}/prf"),
        receiving=receiving,
    )


def _probe(file: ArrayFile, key: str, lens: Lens | None, exact: bool) -> Probe:
    def count(name: str) -> int:
        return int(whole_numbers(file.number(f"{key}/{name}"), 1, MAX_ELEMENTS, repr(f"{key}/{name}")))

    if file.has(f"{key}/geometry"):
        geometry = table(file.numbers(f"{key}/geometry").T, 7, "the probe's geometry")
        # Some writers leave the angles at zero on a curved probe; its surface then tells which way it faces.
        normals = _heading(*geometry[:, 3:5].T) if exact or geometry[:, 3:5].any() else np.empty((0, 3))
        width = float(np.median(geometry[:, 5]))
        return Probe(geometry[:, :3], normals, width if width > 0 else None, lens)
    if file.has(f"{key}/N_x") and not file.has(f"{key}/radius_x"):
        positions = Probe.matrix(count("N_x"), count("N_y"), 1e-4).positions_m / 1e-4
        shape = Probe(positions * (file.number(f"{key}/pitch_x"), file.number(f"{key}/pitch_y"), 0))
    elif radius := file.optional(f"{key}/radius"):
        arc = 2 * radius * np.arcsin(file.number(f"{key}/pitch") / 2 / radius)  # USTB's pitch is the chord
        shape = Probe.curved(count("N"), arc, radius)
    else:
        shape = Probe.linear(count("N"), file.number(f"{key}/pitch"))
    return Probe(shape.positions_m, shape.normals, file.optional(f"{key}/element_width"), lens)


def _heading(azimuth: Any, elevation: Any) -> np.ndarray:
    across = np.cos(elevation)
    return np.stack([np.sin(azimuth) * across, np.sin(elevation), np.cos(azimuth) * across], axis=-1)


def _point(file: ArrayFile, key: str) -> tuple[float, np.ndarray]:
    """A point's distance and heading. UFF leaves out values that are zero."""
    distance, *angles = (file.optional(f"{key}/{name}") or 0.0 for name in ("distance", "azimuth", "elevation"))
    return distance, _heading(*angles)


def _transmits(file: ArrayFile, waves: list[str], probe: Probe, reading: Reading) -> tuple[Transmits, np.ndarray]:
    for wave in waves:
        if f"{wave}/source" not in file:
            raise SigvoxError(f"has no entry '{wave}/source', so its transmits are unknown")
    fronts = [file.optional(f"{wave}/wavefront") for wave in waves]
    if set(fronts) - {PLANE, SPHERICAL, None}:
        raise SigvoxError("holds a photoacoustic or unknown wavefront, not pulse-echo ultrasound")
    distances, headings = map(np.array, zip(*(_point(file, f"{wave}/source") for wave in waves), strict=True))
    origins = np.array([np.multiply(*_point(file, f"{wave}/origin")) for wave in waves])
    plane = np.isinf(distances) | [front == PLANE for front in fronts]
    sources = np.where(plane, 0.0, distances)[:, None] * headings
    extras = [file.attributes(wave) for wave in waves]

    depths = sources[:, 2]
    scanned = len(waves) > 2 and depths.min() > 0 and np.ptp(depths) < 1e-6 < np.ptp(sources[:, :2], axis=0).max()
    if scanned and probe.kind != "curved" and not origins.any() and "sigvox_direction" not in extras[0]:
        origins = sources * (1, 1, 0)  # files older than the `origin` field
        reading.note("the foci lie at one depth and the waves state no origin, so the beams are taken as parallel")

    rows = []
    for at, (wave, extra) in enumerate(zip(waves, extras, strict=True)):
        origin, direction, focus, aperture = origins[at], headings[at], np.inf, np.inf
        if not plane[at]:
            origin, direction, focus = _sphere(sources[at], origin, probe, extra.get("sigvox_direction"))
            f_number = f"{wave}/apodization/f_number"
            if focus == 0:
                aperture = 0.0
            elif focus > 0 and file.optional(f"{wave}/apodization/window") and file.has(f_number):
                aperture = focus / file.numbers(f_number).flat[0]
        rows.append((origin, direction, focus, extra.get("sigvox_aperture_m", aperture)))
    receiving = np.array([extra.get("sigvox_receiving", np.ones(len(probe))) for extra in extras])
    return Transmits(*map(np.array, zip(*rows, strict=True))), receiving


def _sphere(source: np.ndarray, origin: np.ndarray, probe: Probe, forward: Any) -> tuple[Any, Any, float]:
    """The origin, direction and focus of a spherical wave. `forward` is its rough direction, if known."""
    nearest = np.linalg.norm(probe.positions_m - source, axis=1).argmin()
    offset, normal = source - probe.positions_m[nearest], probe.normals[nearest]
    on_face = np.linalg.norm(offset) <= probe.pitch_m + 1e-6 and abs(offset @ normal) < 1e-5
    distance = float(np.linalg.norm(source - origin))
    if distance < 1e-9 or (forward is None and on_face):
        return source, normal if forward is None else forward, 0.0
    if forward is None:
        ahead = offset @ normal > 0
        if not ahead and source[2] > origin[2] - 1e-6:  # inside a curved probe, or beside a flat one
            return source, normal, 0.0
    else:
        ahead = (source - origin) @ forward > 0
    focus = distance if ahead else -distance
    return origin, (source - origin) / focus, focus
