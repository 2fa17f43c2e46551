"""What sigvox's own files hold beyond IPASC's tags. The entries are the same in HDF5 and in `.npz`."""

import json
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from sigvox.core.arrayfile import ArrayFile
from sigvox.core.arrays import to_numpy
from sigvox.core.grid import Grid
from sigvox.core.image import Image
from sigvox.pat.data import Recording
from sigvox.pat.formats.reading import Stated
from sigvox.pat.medium import TwoSpeeds, is_map

VERSION = 1


def entries(recording: Recording, truth: Image | None) -> dict[str, Any]:
    """Each is an array, a number or a string."""
    speed = recording.sound_speed_m_s
    found = {
        "first_sample_s": recording.first_sample_s,
        "propagation": recording.propagation,
        "impulse_response": recording.impulse_response,
        "band_hz": None if recording.band_hz is None else np.array(recording.band_hz, float),
        "sound_speed_map_m_s": to_numpy(speed) if is_map(speed) else None,
        "two_speeds": json.dumps(asdict(speed)) if isinstance(speed, TwoSpeeds) else None,
        "notes": json.dumps(recording.notes),
        "region_m": recording.region_m,
        "made_by": recording.made_by,
    }
    if truth is not None:
        found |= {"truth": to_numpy(truth.values), "truth_grid": truth.grid.to_json()}
    return {name: value for name, value in found.items() if value is not None}


def restored(stated: Stated, file: ArrayFile, prefix: str) -> Stated:
    """`stated` with the entries under `prefix`. The samples of such a file are pressures already."""

    def optional(name: str) -> Any:
        return file.read(prefix + name) if prefix + name in file else None

    speed, band = optional("sound_speed_map_m_s"), optional("band_hz")
    if f"{prefix}two_speeds" in file:
        speed = TwoSpeeds(**json.loads(file.text(f"{prefix}two_speeds")))
    return replace(
        stated,
        first_sample_s=file.number(f"{prefix}first_sample_s"),
        sound_speed_m_s=stated.sound_speed_m_s if speed is None else speed,
        propagation=file.text(f"{prefix}propagation"),
        impulse_response=optional("impulse_response"),
        band_hz=None if band is None else (float(band[0]), float(band[1])),
        region_m=optional("region_m"),
        made_by=file.text(f"{prefix}made_by") if f"{prefix}made_by" in file else None,
        polarity=1,
        offset="none",
        notes=tuple(dict.fromkeys((*stated.notes, *map(str, json.loads(file.text(f"{prefix}notes")))))),
    )


def read_truth(file: ArrayFile, prefix: str) -> Image | None:
    if f"{prefix}truth" not in file:
        return None
    return Image(file.read(f"{prefix}truth"), Grid.from_json(file.text(f"{prefix}truth_grid")))
