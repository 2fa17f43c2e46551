"""A first description of a file that no reader knows, guessed from its entries' names and shapes."""

from __future__ import annotations

import json
import math
import re
from collections import defaultdict

import numpy as np

from sigvox.core.arrayfile import ArrayFile, Entry
from sigvox.core.errors import SigvoxError, blame
from sigvox.core.files import PathLike
from sigvox.core.guessing import (
    FIRST_SAMPLE,
    GEOMETRY,
    MEGAHERTZ,
    PITCH,
    SAMPLING,
    SOUND_SPEED,
    TIMES,
    Guesser,
    blank,
    quoted,
    reference,
)
from sigvox.us.formats.description import VERSION

_USUAL_ELEMENTS = (128, 192, 256, 64, 96, 80, 32, 1024)
_SCALARS = {
    "sound_speed_m_s": SOUND_SPEED,
    "center_hz": (r"f[c0](m?hz)?|.*cent(er|re|ral)freq.*|fcent.*", *MEGAHERTZ),
    "sampling_hz": SAMPLING,
    "first_sample_s": FIRST_SAMPLE,
    "pulse_peak_s": (r"tpeak|pulsepeaks?", -1e-4, 1e-4, 1e-6),
    "demodulation_hz": (r"(de)?modulation(freq.*|hz)|f?demod.*", *MEGAHERTZ),
    "prf_hz": (r"prf(hz)?", 1, 1e6, 1),
    "frame_rate_hz": (r"fps|framerate(hz)?", 1e-2, 1e6, 1),
    "pitch_m": PITCH,
    "radius_m": (r"radius(mm?)?", 1e-3, 0.5, 1e-3),
    "elements": (r"x?n(um)?(of)?el(em(ents)?)?", 2, 16384, 1),
}
_ANGLES = r".*angles?.*|txmode"
_ELEMENT_X = r"x|xe|elxc?|(el|elem|element|probe)s?x(pos)?m?|xel.*|xm"


def draft_description(path: PathLike) -> str:
    """TOML to save beside the file. Lines marked FILL IN are what the file does not tell."""
    file = ArrayFile(path)
    with blame(file.path), file.held():
        guess = Guesser(file)
        pattern, shape, stars = _samples(entries := guess.entries)
        pattern, imag = _parts(pattern, entries)
        times = next(filter(None, (guess.named(TIMES, n) for n in shape)), None)
        axes, counts = _axes(guess, shape, stars, times)
        iq = imag or "iq" in axes or any(entry.dtype.kind == "c" for entry in entries.values())

        def needed(name: str, example: str, meaning: str) -> str:
            return _scalar(guess, name) or blank(name, example, meaning)

        clock = [
            needed("sampling_hz", "20e6", "the sampling frequency"),
            needed("first_sample_s", "0.0", "the first sample's time, after the wave leaves the probe"),
        ]
        lines = [
            "# Guessed from names and shapes. Check each line; finish those marked FILL IN. Units are SI.",
            f"version = {VERSION}",
            f"file = {quoted(file.path.name)}",
            needed("sound_speed_m_s", "1540.0", "the medium's sound speed"),
            needed("center_hz", "5e6", "the pulse's centre frequency"),
            *([f"times_s = {quoted(times)}"] if times else clock),
            _scalar(guess, "pulse_peak_s") or "# pulse_peak_s = 0.0  # if echoes peak late, as after a long pulse",
            _scalar(guess, "demodulation_hz") if iq else None,
            _scalar(guess, "prf_hz") or _scalar(guess, "frame_rate_hz"),
            "\n[samples]",
            f"real = {quoted(pattern)}\nimag = {quoted(imag)}" if imag else f"entry = {quoted(pattern)}",
            f"axes = {json.dumps(axes)}  # {' x '.join(map(str, shape))}",
            "\n[probe]",
            *_probe(guess, counts.get("element")),
            "\n[transmits]",
            *_transmits(guess, counts),
            guess.listing(),
        ]
    return "\n".join(filter(None, lines)) + "\n"


def _samples(entries: dict[str, Entry]) -> tuple[str, tuple[int, ...], list[str]]:
    """The largest array or numbered family of arrays: pattern, shape, and the word before each `*`."""
    families = defaultdict(list)
    for key, entry in entries.items():
        if entry.dtype.kind != "b" and max(entry.shape, default=0) > 1:
            families[(tuple(re.split(r"[0-9]+", key)), entry.shape)].append(key)
    if not families:
        raise SigvoxError("holds no array that could be channel data")
    (words, shape), keys = max(families.items(), key=lambda item: (len(item[1]) * math.prod(item[0][1]), item[0][0]))
    columns = [sorted(set(column)) for column in zip(*(re.findall(r"[0-9]+", key) for key in keys), strict=True)]
    parts = ["*" if len(column) > 1 else column[0] for column in columns]
    pattern = "".join(word + part for word, part in zip(words, [*parts, ""], strict=True))
    stars = [word.rpartition("/")[2] or word for word, part in zip(words, parts, strict=False) if part == "*"]
    return (pattern, (*(len(column) for column in columns if len(column) > 1), *(n for n in shape if n > 1)), stars)


def _parts(pattern: str, entries: dict[str, Entry]) -> tuple[str, str | None]:
    """The real part and the imaginary one, if the entry is either: `real` and `imag`, or `IData` and `QData`."""
    for key, entry in entries.items():
        for real, imag in (
            ("real$", "imag"),
            ("Real$", "Imag"),
            ("re$", "im"),
            ("I(?![a-z])", "Q"),
            ("i(?=data|_|$)", "q"),
        ):
            other = re.sub(rf"(?<![a-z]){real}", imag, key, count=1)
            if pattern in (key, other) and other != key and other in entries and entries[other].shape == entry.shape:
                return key, other
    return pattern, None


def _scalar(guess: Guesser, name: str) -> str | None:
    return guess.scalar(name, _SCALARS[name])


def _axes(
    guess: Guesser, shape: tuple[int, ...], stars: list[str], times: str | None
) -> tuple[list[str], dict[str, int]]:
    """A name for each axis, and the length of each name."""
    names: dict[int, str] = {}

    def claim(name: str, *lengths: int | None) -> None:
        for length in lengths:
            free = [at for at, n in enumerate(shape) if at not in names and n == length]
            if free and name not in names.values():
                names[free[0] if guess.file.is_matlab else free[-1]] = name

    def longest() -> int | None:
        return max((n for at, n in enumerate(shape) if at not in names), default=None)

    for at, word in enumerate(stars):
        name = (
            "transmit"
            if re.search(r"shot|tx|angle|wave|transmit", word.lower()) or guess.named(_ANGLES, shape[at], 2)
            else "frame"
        )
        if name not in names.values():
            names[at] = name
    claim("pair", *(n for n in shape if guess.named("tx", n) and guess.named("rx", n)))
    claim("time", guess.entries[times].size if times else None)
    if len(shape) > 2 and shape[-1] == 2 and not guess.file.is_matlab:
        names.setdefault(len(shape) - 1, "iq")
    if "pair" not in names.values():
        stated = guess.named(_SCALARS["elements"][0], 1)
        listed = [n for n in shape if guess.named(_ELEMENT_X, n) or guess.named(GEOMETRY, 3 * n)]
        claim("element", *(n for n in shape if stated and n == guess.file.number(stated)), *listed)
        claim("time", longest())
        claim("element", *_USUAL_ELEMENTS, longest())
        claim("transmit", *(n for n in shape if guess.named(_ANGLES, n, 2)))
    claim("time", longest())
    for name in ("frame", "transmit") if len(shape) - len(names) == 1 else ("transmit", "frame"):
        claim(name, longest())
    axes = [names.get(at, "FILL IN") for at in range(len(shape))]
    return axes, dict(zip(axes, shape, strict=True))


def _probe(guess: Guesser, elements: int | None) -> list[str | None]:
    if key := guess.named(GEOMETRY, elements and 3 * elements):
        return [guess.lengths("positions_m", key)]
    if key := guess.named(_ELEMENT_X, elements):
        others = {f"{axis}_m": guess.named(_ELEMENT_X.replace("x", axis), guess.entries[key].size) for axis in "yz"}
        return [guess.lengths(name, each) for name, each in {"x_m": key, **others}.items() if each]
    return [
        _scalar(guess, "pitch_m") or blank("pitch_m", "0.3e-3", "the distance between element centres"),
        _scalar(guess, "radius_m"),
        None if elements else _scalar(guess, "elements") or blank("elements", "128", "the number of elements"),
    ]


def _transmits(guess: Guesser, counts: dict[str, int]) -> list[str]:
    if "pair" in counts:
        keys = [str(guess.named(name, counts["pair"])) for name in ("tx", "rx")]
        base = int(min(guess.file.numbers(key).min() for key in keys) > 0)
        return [f"elements = {quoted(keys[0])}", f"receivers = {quoted(keys[1])}", f"first_index = {base}"]
    count = counts.get("transmit", 1)
    if key := guess.named(r".*delays?s?", count * counts.get("element", 1)):
        return [f"delays_s = {reference(key, 1e-6 if np.nanmax(guess.file.numbers(key)) > 1e-2 else 1)}"]
    if key := guess.named(_ANGLES, count, 2):
        degrees = "deg" in key.lower() or np.abs(guess.file.numbers(key)).max() > 1
        steepest = np.abs(guess.file.numbers(key)).max() * (1 if degrees else 180 / math.pi)
        return [
            f"angles_rad = {reference(key, math.pi / 180 if degrees else 1)}  # up to {steepest:.3g} degrees",
            'time_zero = "origin"  # the wave crosses the probe\'s centre; or "first-firing"',
        ]
    example = str([0.0] * count) if count < 4 else "[-0.1, ..., 0.1]"
    return [
        blank("angles_rad", example, f"the angle of each plane wave, {count} in all"),
        '# Or give delays_s, sources_m, or elements = "all" for a synthetic aperture.',
    ]
