"""iThera MSOT scans: a folder with an XML header (.msot), the samples (.bin) and the impulse response (.irf)."""

from __future__ import annotations

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from sigvox.core.errors import SigvoxError
from sigvox.core.files import natural
from sigvox.core.frames import Frames
from sigvox.pat.data import MAX_SAMPLES
from sigvox.pat.formats.geometry import in_image_axes
from sigvox.pat.formats.reading import Stated

POLARITY = 1
"""The scanner stores compression as rising counts: the wave from the skin arrives as a rise."""

_MAX_HEADER_BYTES = 2**28
_COUNTS = np.dtype("<u2")
_RESPONSE_MARK = 1000.0
"""The scanner adds this to the first value of an impulse response."""
_MARCZAK = (1.402385e3, 5.038813, -5.799136e-2, 3.287156e-4, -1.398845e-6, 2.787860e-9)
_UNAPPLIED = ("DAQTriggerDelay", "AXIAL-OFFSET", "COUPLANT-SPEED-OF-SOUND")


@dataclass(frozen=True)
class _Pulse:
    place: int
    wavelength_nm: float | None
    energy: float
    celsius: float
    repetition: tuple[float | None, float | None]


class _NoDoctype(ElementTree.TreeBuilder):
    """Entities can only be declared in a DOCTYPE, and the scanner writes none."""

    def doctype(self, name: str, pubid: str, system: str) -> None:
        raise SigvoxError("has a DOCTYPE, which an iThera header never has: export the scan again")


def recognises(path: Path) -> bool:
    if path.is_dir():
        return bool(_with_suffix(path, ".msot"))
    suffix = path.suffix.lower()
    return path.is_file() and (suffix == ".msot" or (suffix == ".bin" and _beside(path, ".msot") is not None))


def read(path: Path) -> Stated:
    header = _header(path)
    root, notes = _parsed(header), ["iThera MSOT"]
    binary = path if path.is_file() and path.suffix.lower() == ".bin" else _beside(header, ".bin")
    if binary is None:
        raise SigvoxError(f"has no samples: put {header.stem}.bin beside {header.name}")
    hardware, measurement = _part(root, "HARDWARE-DESC"), _part(root, "MEASUREMENT-DESC")
    positions = [[_value(v) for v in each.iterfind("{*}VALUE")] for each in _part(hardware, "FRAME-DESC")]
    if {len(position) for position in positions} != {3}:
        raise SigvoxError("FRAME-DESC does not give three coordinates for each sensor: export the scan again")
    sensors_m, placed = in_image_axes(np.array(positions))
    wavelengths_nm = [_value(each) for each in _part(measurement, "WAVELENGTHS")]
    shape = (len(positions), int(_value(_part(measurement, "RECORDED-LENGTH"))))
    if shape[1] < 1 or not wavelengths_nm:
        raise SigvoxError("the header lists no samples or no wavelengths: export the scan again")

    fired = _part(root, "ScanFrames")
    energy = "POWER" if any(_number(each, "POWER") for each in fired) else "OverallCorrectionFactor"
    listed = [_pulse(each, place, energy) for place, each in enumerate(fired)]
    stored = binary.stat().st_size // (math.prod(shape) * _COUNTS.itemsize)
    frames = _frames([pulse for pulse in listed if 0 <= pulse.place < stored], wavelengths_nm)
    if not frames:
        raise SigvoxError(
            f"holds no whole sweep of its {len(wavelengths_nm)} wavelengths: the header lists {len(listed)} pulses "
            f"and {binary.name} holds {stored}. Copy the scan again"
        )
    if lost := len(listed) - len(frames) * len(wavelengths_nm):
        notes.append(f"the scan was interrupted: {lost} of {len(listed)} pulses are in no whole sweep, and left out")
    notes += [f"{tag} is {value:g}, and is not applied" for tag in _UNAPPLIED if (value := _number(hardware, tag))]
    speed, speed_note = _sound_speed(root, np.array([pulse.celsius for frame in frames for pulse in frame]))
    response_file = _beside(header, ".irf")
    response = _response(root, response_file)
    return Stated(
        samples=_samples(binary.absolute(), [[pulse.place for pulse in frame] for frame in frames], shape),
        sensors_m=sensors_m,
        sampling_hz=_value(_part(hardware, "SAMPLING-FREQUENCY")) * 1e6,
        sound_speed_m_s=speed,
        speed_note=speed_note,
        wavelengths_m=np.array(wavelengths_nm) / 1e9,
        impulse_response=response,
        propagation="3d",
        polarity=POLARITY,
        offset="mean",
        energy=np.array([[pulse.energy for pulse in frame] for frame in frames]),
        notes=(*notes, *placed, *(["there is no impulse response"] if response is None else [])),
        files=(header, binary, *filter(None, [response_file])),
    )


def water_speed_m_s(celsius: float) -> float:
    """In pure water from 0 to 95 C (Marczak 1997, J. Acoust. Soc. Am. 102, 2776)."""
    return sum(coefficient * celsius**power for power, coefficient in enumerate(_MARCZAK))


def _with_suffix(folder: Path, suffix: str) -> list[Path]:
    # A copy made on a Mac has a hidden twin of each file.
    found = (path for path in folder.iterdir() if path.suffix.lower() == suffix and not path.name.startswith("."))
    return sorted(filter(Path.is_file, found), key=lambda path: natural(path.name))


def _beside(path: Path, suffix: str) -> Path | None:
    """The file of the same scan with another extension: of the same name, or the only one in a scan's own folder."""
    found = _with_suffix(path.parent, suffix)
    alone = len(found) == 1 and len(_with_suffix(path.parent, path.suffix.lower())) == 1
    return next((each for each in found if alone or each.stem == path.stem), None)


def _header(path: Path) -> Path:
    if not path.is_dir():
        return path if path.suffix.lower() == ".msot" else _beside(path, ".msot") or path
    headers = _with_suffix(path, ".msot")
    if len(headers) == 1:
        return headers[0]
    scans = headers or sorted((each for each in path.iterdir() if recognises(each)), key=lambda p: natural(p.name))
    if scans:
        raise SigvoxError(f"is a folder of scans: name one of them, such as {scans[0]}")
    raise SigvoxError("is a folder with no iThera scan (.msot) in it: name a scan's folder, or a file")


def _parsed(header: Path) -> Element:
    if header.stat().st_size > _MAX_HEADER_BYTES:
        raise SigvoxError(f"{header.name} is over {_MAX_HEADER_BYTES >> 20} MB, too large for an iThera header")
    try:
        return ElementTree.parse(header, ElementTree.XMLParser(target=_NoDoctype())).getroot()
    except ElementTree.ParseError as error:
        raise SigvoxError(f"the XML header is cut short or damaged ({error}): copy the scan again") from error


def _part(parent: Element, tag: str) -> Element:
    if (found := parent.find(f".//{{*}}{tag}")) is None:
        raise SigvoxError(f"the header has no {tag}: it is damaged, or not that of an iThera scan")
    return found


def _value(element: Element) -> float:
    try:
        return float(element.text or "")
    except ValueError as error:
        tag = element.tag.rpartition("}")[2]
        raise SigvoxError(f"the header's {tag} is {(element.text or '')[:40]!r}, not a number") from error


def _number(parent: Element, tag: str) -> float | None:
    found = parent.find(f".//{{*}}{tag}")
    return None if found is None or not found.text else _value(found)


def _pulse(frame: Element, listed_at: int, energy: str) -> _Pulse:
    place = _number(frame, "IDOffset")
    return _Pulse(
        listed_at if place is None else int(place),
        _number(frame, "WAVELENGTH"),
        _number(frame, energy) or math.nan,
        _number(frame, "TEMPERATURE") or math.nan,
        (_number(frame, "RUN"), _number(frame, "REPETITION")),
    )


def _frames(pulses: Sequence[_Pulse], wavelengths_nm: Sequence[float]) -> list[tuple[_Pulse, ...]]:
    """One pulse of each wavelength for each frame, in the order of recording.

    A sweep goes once through the wavelengths. If it fires several pulses at each, it makes that many frames,
    and if it misses a wavelength it makes none, so a lost pulse never shifts the others.
    """
    count = len(wavelengths_nm)
    sweeps: list[list[list[_Pulse]]] = []
    slot, repetition = count - 1, None
    for pulse in pulses:
        steps = [1, 0, *range(2, count)]  # to the next wavelength, the same one again, or past lost pulses
        if pulse.repetition != repetition:
            slot, repetition, steps = count - 1, pulse.repetition, list(range(1, count + 1))
        step = next((s for s in steps if pulse.wavelength_nm in (None, wavelengths_nm[(slot + s) % count])), None)
        if step is None:
            raise SigvoxError(f"has a pulse at {pulse.wavelength_nm:g} nm, which is not among its WAVELENGTHS")
        if slot + step >= count:
            sweeps.append([[] for _ in wavelengths_nm])
        slot = (slot + step) % count
        sweeps[-1][slot].append(pulse)
    return [frame for sweep in sweeps for frame in zip(*sweep, strict=False)]


def _samples(binary: Path, places: list[list[int]], shape: tuple[int, int]) -> Frames:
    size = math.prod(shape)

    def read(frame: int) -> np.ndarray:
        pulses = [np.fromfile(binary, _COUNTS, size, offset=at * size * _COUNTS.itemsize) for at in places[frame]]
        return np.stack([pulse.reshape(shape) for pulse in pulses])

    return Frames(read, (len(places), len(places[0]), *shape), _COUNTS)


def _sound_speed(root: Element, celsius: np.ndarray) -> tuple[float | None, str | None]:
    """That of water, plus the scanner's offset for its coupling liquid, plus the operator's trim."""
    celsius = celsius[(celsius > 0) & (celsius < 95)]
    if not celsius.size:
        return None, None
    mean = float(celsius.mean())
    water = water_speed_m_s(mean)
    base, trim = (_number(root, tag) or 0.0 for tag in ("SPEED-OF-SOUND-BASE", "TrimSpeedOfSound"))
    return water + base + trim, (
        f"the sound speed is derived: water at {mean:.1f} C ({water:.1f} m/s, by Marczak's formula), with the "
        f"scanner's offset of {base:+g} and the operator's trim of {trim:+g}"
    )


def _response(root: Element, file: Path | None) -> np.ndarray | None:
    """From the .irf file, or from the header, where later scanners put it. Presets use the same tag as a switch."""
    if file is None:
        texts = ((each.text or "").strip() for each in root.iterfind(".//{*}ImpulseResponse"))
        if not (text := next((text for text in texts if text not in ("", "true", "false")), None)):
            return None
        content = base64.b64decode(text)
    else:
        with file.open("rb") as stream:
            content = stream.read(8 * MAX_SAMPLES + 1)
    values = np.frombuffer(content[: len(content) // 8 * 8], "<f8").copy()
    if values.size and values[0] > _RESPONSE_MARK / 2:
        values[0] -= _RESPONSE_MARK
    # No delay is at the middle, so a file that has lost its end would shift every trace.
    if not values.size or len(content) % 8 or abs(np.abs(values).argmax() / len(values) - 0.5) > 0.02:
        raise SigvoxError(f"{file.name if file else 'its impulse response'} is cut short or damaged: copy it again")
    return values
