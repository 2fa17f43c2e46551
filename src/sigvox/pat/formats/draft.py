"""A first description of a file that no reader knows, guessed from its entries' names and shapes."""

import json

import numpy as np

from sigvox.core import guessing
from sigvox.core.arrayfile import ArrayFile
from sigvox.core.guessing import Guesser, blank, quoted
from sigvox.pat.formats.description import VERSION

_STEP: guessing.Scalar = (r"dt|timestep", 1e-11, 1e-4, 1e-6)
_SPACING: guessing.Scalar = (r"dx", 1e-6, 1e-2, 1e-3)


def is_kwave(file: ArrayFile) -> bool:
    return "sensor_data" in file


def draft(file: ArrayFile) -> str:
    """TOML to save beside the file. It takes the largest array for the traces, or k-Wave's `sensor_data`."""
    guess = Guesser(file)
    own = [key for key in ("sensor_data/p", "sensor_data") if key in guess.entries]
    key = max(own or guess.entries, key=lambda key: guess.entries[key].size)
    lengths = [length for length in guess.entries[key].shape if length > 1] or [1]
    axes = [*("frame", "wavelength")[: max(len(lengths) - 2, 0)], "sensor"]
    axes.insert(len(axes) if own else int(np.argmax(lengths)), "time")
    mask = guess.named("(sensor)?mask")
    flat = mask and len(guess.entries[mask].shape) == 2
    lines = (
        f'version = {VERSION}\nfield = "pat"\nfile = {quoted(file.path.name)}',
        guess.scalar("sampling_hz", guessing.SAMPLING)
        or guess.scalar("time_step_s", _STEP)
        or blank("sampling_hz", "40e6", 'a number or "an entry"; or give time_step_s'),
        guess.scalar("sound_speed_m_s", guessing.SOUND_SPEED) or blank("sound_speed_m_s", "1500.0", "the medium's"),
        'propagation = "2d"' if own and flat else blank("propagation", '"3d"', 'or "2d", from a 2-D simulator'),
        guess.scalar("first_sample_s", guessing.FIRST_SAMPLE) or "first_sample_s = 0.0",
        f"\n[traces]\nentry = {quoted(key)}",
        f"axes = {json.dumps(axes)}  # check against {guess.entries[key].shape}",
        "\n[sensors]",
        _sensors(guess, mask if flat else None),
        guess.listing(),
    )
    return "\n".join(lines)


def _sensors(guess: Guesser, mask: str | None) -> str:
    if mask and np.isin(guess.file.numbers(mask), (0, 1)).all():
        spacing = guess.scalar("spacing_m", _SPACING) or blank("spacing_m", "1e-4", "the mask's pixels")
        return f"mask = {quoted(mask)}\n{spacing}"
    if key := guess.named(guessing.GEOMETRY):
        return guess.lengths("positions_m", key)
    meaning = "or give radius_m for a ring, or pitch_m for a line"
    return guess.scalar("pitch_m", guessing.PITCH) or blank("positions_m", '"an entry"', meaning)
