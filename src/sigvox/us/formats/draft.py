"""A first description of a file that no reader knows, guessed from its entries' names and shapes."""

from __future__ import annotations

import json
import math
import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from sigvox.core.arrayfile import ArrayFile, Entry, blame
from sigvox.core.errors import SigvoxError
from sigvox.core.files import PathLike
from sigvox.us.formats.description import VERSION

_LISTED = 40
_USUAL_ELEMENTS = (128, 192, 256, 64, 96, 80, 32, 1024)
_MHZ = (1e5, 1e9, 1e6)
_SCALARS = {
    # The entry's name, in lower case without separators; the range in SI units; the other usual unit.
    "sound_speed_m_s": (r"c0?|sos|.*soundspeed.*|.*speedofsound.*|.*velocity", 200, 2e4, 1e3),
    "center_hz": (r"f[c0](m?hz)?|.*cent(er|re|ral)freq.*|fcent.*", *_MHZ),
    "sampling_hz": (r"fs(m?hz)?|fsampl.*|.*sampl(e|ing)(freq.*|rate.*|m?hz)", *_MHZ),
    "first_sample_s": (r"t0|tstart|(start|initial)times?|firstsamples?", -1e-2, 1e-2, 1e-6),
    "pulse_peak_s": (r"tpeak|pulsepeaks?", -1e-4, 1e-4, 1e-6),
    "demodulation_hz": (r"(de)?modulation(freq.*|hz)|f?demod.*", *_MHZ),
    "prf_hz": (r"prf(hz)?", 1, 1e6, 1),
    "frame_rate_hz": (r"fps|framerate(hz)?", 1e-2, 1e6, 1),
    "pitch_m": (r"(x|el|element|probe)?pitch(mm?)?", 1e-5, 1e-2, 1e-3),
    "radius_m": (r"radius(mm?)?", 1e-3, 0.5, 1e-3),
    "elements": (r"x?n(um)?(of)?el(em(ents)?)?", 2, 16384, 1),
}
_ELEMENT_X = r"x|xe|elxc?|(el|elem|element|probe)s?x(pos)?m?|xel.*|xm"
_GEOMETRY = r".*geometry|.*positions?m?|elementpos"


@dataclass(frozen=True)
class _Guesser:
    file: ArrayFile
    entries: dict[str, Entry]

    def named(self, pattern: str, size: int | None = None, depth: int = 1) -> str | None:
        """The first real entry whose name fits, or with a `depth` of 2, whose group's name does."""
        for key, entry in self.entries.items():
            names = [re.sub(r"[^a-z0-9]", "", name.lower()) for name in key.split("/")[-depth:]]
            fits = entry.dtype.kind in "iuf" and size in (None, entry.size) and entry.size < 2**24
            if fits and any(re.fullmatch(pattern, name) for name in names):
                return key
        return None

    def scalar(self, name: str) -> str | None:
        pattern, low, high, unit = _SCALARS[name]
        if (key := self.named(pattern, 1)) is None:
            return None
        value = self.file.number(key)
        for scale in (1, unit):
            if low <= value * scale <= high:
                return f"{name} = {_reference(key, scale)}  # {value * scale:g}"
        return None

    def lengths(self, name: str, key: str) -> str:
        return f"{name} = {_reference(key, 1e-3 if np.abs(self.file.numbers(key)).max() > 0.5 else 1)}"


def draft_description(path: PathLike) -> str:
    """TOML to save beside the file. Lines marked FILL IN are what the file does not tell."""
    file = ArrayFile(path)
    with blame(file.path), file.held():
        entries = {key: entry for key, entry in file.entries().items() if entry.is_numeric and entry.size}
        guess = _Guesser(file, entries)
        pattern, shape, stars = _samples(entries)
        imag = _imaginary(pattern, entries)
        times = next(filter(None, (guess.named(r"t|times?(s|axis|vector)?", n) for n in shape)), None)
        axes, counts = _axes(guess, shape, stars, times)
        iq = imag or "iq" in axes or any(entry.dtype.kind == "c" for entry in entries.values())

        def needed(name: str, example: str, meaning: str) -> str:
            return guess.scalar(name) or _blank(name, example, meaning)

        clock = [
            needed("sampling_hz", "20e6", "the sampling frequency"),
            needed("first_sample_s", "0.0", "the first sample's time, after the wave leaves the probe"),
        ]
        lines = [
            "# Guessed from names and shapes. Check each line; finish those marked FILL IN. Units are SI.",
            f"version = {VERSION}",
            f"file = {_quoted(file.path.name)}",
            needed("sound_speed_m_s", "1540.0", "the medium's sound speed"),
            needed("center_hz", "5e6", "the pulse's centre frequency"),
            *([f"times_s = {_quoted(times)}"] if times else clock),
            guess.scalar("pulse_peak_s"),
            guess.scalar("demodulation_hz") if iq else None,
            guess.scalar("prf_hz") or guess.scalar("frame_rate_hz"),
            "\n[samples]",
            f"real = {_quoted(pattern)}\nimag = {_quoted(imag)}" if imag else f"entry = {_quoted(pattern)}",
            f"axes = {json.dumps(axes)}  # {' x '.join(map(str, shape))}",
            "\n[probe]",
            *_probe(guess, counts.get("element")),
            "\n[transmits]",
            *_transmits(guess, counts),
            "\n# The file's entries:",
            *(f"#   {_quoted(key)} {e.shape} {e.dtype.name}" for key, e in list(entries.items())[:_LISTED]),
            f"#   and {len(entries) - _LISTED} more" if len(entries) > _LISTED else None,
        ]
    return "\n".join(filter(None, lines)) + "\n"


def _quoted(text: str) -> str:
    """A TOML string on one line, whatever the name holds."""

    def escaped(character: str) -> str:
        code = 0xFFFD if 0xD800 <= ord(character) <= 0xDFFF else ord(character)
        return character if character.isprintable() and character not in '"\\' else f"\\U{code:08X}"

    return f'"{"".join(map(escaped, text))}"'


def _reference(key: str, scale: float) -> str:
    return _quoted(key) if scale == 1 else f"{{ entry = {_quoted(key)}, scale = {scale:.12g} }}"


def _blank(name: str, example: str, meaning: str) -> str:
    return f"# {name} = {example}  # FILL IN: {meaning}"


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
    return (
        pattern,
        (*(len(column) for column in columns if len(column) > 1), *(n for n in shape if n > 1)),
        stars,
    )


def _imaginary(pattern: str, entries: dict[str, Entry]) -> str | None:
    """The entry that pairs with a real part, as `imag` does with `real`."""
    for real, imag in (("real", "imag"), ("Real", "Imag"), ("re", "im")):
        other = re.sub(rf"(?<![a-z]){real}$", imag, pattern)
        if other != pattern and other in entries and entries[other].shape == entries[pattern].shape:
            return other
    return None


def _axes(
    guess: _Guesser, shape: tuple[int, ...], stars: list[str], times: str | None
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
        name = "transmit" if re.search(r"shot|tx|angle|wave|transmit", word.lower()) else "frame"
        if name not in names.values():
            names[at] = name
    claim("pair", *(n for n in shape if guess.named("tx", n) and guess.named("rx", n)))
    claim("time", guess.entries[times].size if times else None)
    if len(shape) > 2 and shape[-1] == 2 and not guess.file.is_matlab:
        names.setdefault(len(shape) - 1, "iq")
    if "pair" not in names.values():
        stated = guess.named(_SCALARS["elements"][0], 1)
        listed = [n for n in shape if guess.named(_ELEMENT_X, n) or guess.named(_GEOMETRY, 3 * n)]
        claim("element", *(n for n in shape if stated and n == guess.file.number(stated)), *listed)
        claim("time", longest())
        claim("element", *_USUAL_ELEMENTS, longest())
        claim("transmit", *(n for n in shape if guess.named(r".*angles?.*|txmode", n, 2)))
    claim("time", longest())
    for name in ("frame", "transmit") if len(shape) - len(names) == 1 else ("transmit", "frame"):
        claim(name, longest())
    axes = [names.get(at, "FILL IN") for at in range(len(shape))]
    return axes, dict(zip(axes, shape, strict=True))


def _probe(guess: _Guesser, elements: int | None) -> list[str | None]:
    if key := guess.named(_GEOMETRY, elements and 3 * elements):
        return [guess.lengths("positions_m", key)]
    if key := guess.named(_ELEMENT_X, elements):
        others = {f"{axis}_m": guess.named(_ELEMENT_X.replace("x", axis), guess.entries[key].size) for axis in "yz"}
        return [guess.lengths(name, each) for name, each in {"x_m": key, **others}.items() if each]
    return [
        guess.scalar("pitch_m") or _blank("pitch_m", "0.3e-3", "the distance between element centres"),
        guess.scalar("radius_m"),
        None if elements else guess.scalar("elements") or _blank("elements", "128", "the number of elements"),
    ]


def _transmits(guess: _Guesser, counts: dict[str, int]) -> list[str]:
    if "pair" in counts:
        keys = [str(guess.named(name, counts["pair"])) for name in ("tx", "rx")]
        base = int(min(guess.file.numbers(key).min() for key in keys) > 0)
        return [f"elements = {_quoted(keys[0])}", f"receivers = {_quoted(keys[1])}", f"first_index = {base}"]
    count = counts.get("transmit", 1)
    if key := guess.named(r".*delays?s?", count * counts.get("element", 1)):
        return [f"delays_s = {_reference(key, 1e-6 if np.nanmax(guess.file.numbers(key)) > 1e-2 else 1)}"]
    if key := guess.named(r".*angles?.*|txmode", count, 2):
        degrees = "deg" in key.lower() or np.abs(guess.file.numbers(key)).max() > 1
        return [
            f"angles_rad = {_reference(key, math.pi / 180 if degrees else 1)}",
            'time_zero = "origin"  # the wave crosses the probe\'s centre; or "first-firing"',
        ]
    example = str([0.0] * count) if count < 4 else "[-0.1, ..., 0.1]"
    return [
        _blank("angles_rad", example, f"the angle of each plane wave, {count} in all"),
        '# Or give delays_s, sources_m, or elements = "all" for a synthetic aperture.',
    ]
