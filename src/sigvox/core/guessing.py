"""For drafting a description: finding a file's entries by their names, and writing lines of TOML about them."""

import re

import numpy as np

from sigvox.core.arrayfile import ArrayFile
from sigvox.core.errors import SigvoxError

Scalar = tuple[str, float, float, float]
"""An entry's name, in lower case without separators; its range in SI units; and the other usual unit."""

MEGAHERTZ = (1e5, 1e9, 1e6)
SOUND_SPEED: Scalar = (r"c0?|sos|.*soundspeed.*|.*speedofsound.*|.*velocity", 200, 2e4, 1e3)
SAMPLING: Scalar = (r"fs(m?hz)?|fsampl.*|.*sampl(e|ing)(freq.*|rate.*|m?hz)", *MEGAHERTZ)
FIRST_SAMPLE: Scalar = (r"t0|tstart|(start|initial)times?|firstsamples?", -1e-2, 1e-2, 1e-6)
PITCH: Scalar = (r"(x|el|element|probe)?pitch(mm?)?", 1e-5, 1e-2, 1e-3)
TIMES, GEOMETRY = r"t|times?(s|axis|vector)?", r".*geometry|.*positions?m?|(element|sensor|detector|det)?pos"
_LISTED = 40


class Guesser:
    def __init__(self, file: ArrayFile) -> None:
        every = file.entries()
        self.file, self.entries = file, {key: entry for key, entry in every.items() if entry.is_numeric and entry.size}
        if not any(entry.size > 1 for entry in self.entries.values()):
            pickled = any(entry.dtype.hasobject for entry in every.values())
            fix = ": pickled objects are never loaded, so save each array with numpy.savez" * pickled
            raise SigvoxError(f"holds no array that could be a scan{fix}")

    def named(self, pattern: str, size: int | None = None, depth: int = 1) -> str | None:
        """The first real entry whose name fits, or with a `depth` of 2, whose group's name does."""
        for key, entry in self.entries.items():
            names = [re.sub(r"[^a-z0-9]", "", name.lower()) for name in key.split("/")[-depth:]]
            fits = entry.dtype.kind in "iuf" and size in (None, entry.size) and entry.size < 2**24
            if fits and any(re.fullmatch(pattern, name) for name in names):
                return key
        return None

    def scalar(self, name: str, kind: Scalar) -> str | None:
        """The line for a number, if the file has a plausible one."""
        pattern, low, high, unit = kind
        if (key := self.named(pattern, 1)) is None:
            return None
        value = self.file.number(key)
        for scale in (1, unit):
            if low <= value * scale <= high:
                return f"{name} = {reference(key, scale)}  # {value * scale:g}"
        return None

    def lengths(self, name: str, key: str) -> str:
        return f"{name} = {reference(key, 1e-3 if np.abs(self.file.numbers(key)).max() > 0.5 else 1)}"

    def listing(self) -> str:
        lines = [f"#   {quoted(key)} {e.shape} {e.dtype.name}" for key, e in list(self.entries.items())[:_LISTED]]
        more = [f"#   and {len(self.entries) - _LISTED} more"] * (len(self.entries) > _LISTED)
        return "\n".join(["\n# The file's entries:", *lines, *more])


def quoted(text: str) -> str:
    """A TOML string on one line, whatever the name holds."""

    def escaped(character: str) -> str:
        code = 0xFFFD if 0xD800 <= ord(character) <= 0xDFFF else ord(character)
        return character if character.isprintable() and character not in '"\\' else f"\\U{code:08X}"

    return f'"{"".join(map(escaped, text))}"'


def reference(key: str, scale: float) -> str:
    return quoted(key) if scale == 1 else f"{{ entry = {quoted(key)}, scale = {scale:.12g} }}"


def blank(name: str, example: str, meaning: str) -> str:
    return f"# {name} = {example}  # FILL IN: {meaning}"
