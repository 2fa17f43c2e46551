"""The options that ultrasound commands share, and their translation to SI units."""

import logging
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from sigvox.cli.common import (
    CHOICE,
    MM,
    Device,
    Pair,
    Threads,
    check_millimetres,
    choice,
    hertz,
    scaled,
    seconds,
    sound_speed,
    span_m,
)
from sigvox.core.errors import SigvoxError, UnknownSpeed
from sigvox.core.files import check_output
from sigvox.core.progress import bar

if TYPE_CHECKING:
    from sigvox.beamforming.methods import Method
    from sigvox.core.grid import Grid
    from sigvox.us.data import ChannelData

TISSUE_M_S = 1540.0
METHODS = "das, cf, gcf, dmas, mv, emv or able"
DynamicRange = Annotated[float, Option(metavar="DB", min=1, max=300, help="The range of levels shown.")]


@dataclass(frozen=True)
class Scan:
    file: Annotated[Path, Argument(help="A zea, UFF, PICMUS, MUST or Verasonics file, or a TOML description.")]
    frames: Annotated[str | None, Option(metavar="CHOICE", help=f"Frames, {CHOICE}.")] = None
    transmits: Annotated[
        str | None, Option(metavar="CHOICE", help="Transmits, as --frames, or a kind such as plane or focused.")
    ] = None
    sound_speed: Annotated[
        str | None, Option(metavar="M/S", help="Supply or override it; 'auto' finds the best focus.")
    ] = None
    center_frequency: Annotated[float | None, Option(metavar="MHZ", help="Supply or override it.")] = None
    sampling_frequency: Annotated[float | None, Option(metavar="MHZ", help="Supply or override it.")] = None
    pulse_peak: Annotated[
        float | None, Option(metavar="US", help="Microseconds from an echo's arrival to its peak.")
    ] = None
    lens: Annotated[Pair, Option(metavar="MM M/S", help="The lens's thickness and sound speed.")] = None
    prf: Annotated[float | None, Option(metavar="HZ", help="Transmits a second.")] = None

    def openers(self) -> "list[Callable[[], ChannelData]]":
        """For the file, or for each scan in the folder."""
        from sigvox.us.formats import scans_in

        files = scans_in(self.file) if self.file.is_dir() else [self.file]
        return [replace(self, file=file).open for file in files]

    def open(self, outputs: Iterable[Path] = (), threads: int | None = None, start_m_s: float = 0) -> "ChannelData":
        """start_m_s: where a search for the sound speed starts, if the file states none."""
        from sigvox import us

        given: dict[str, Any] = {
            "center_hz": hertz("--center-frequency", self.center_frequency),
            "sampling_hz": hertz("--sampling-frequency", self.sampling_frequency),
            "pulse_peak_s": seconds("--pulse-peak", self.pulse_peak),
        }
        try:
            data = us.load(
                self.file, sound_speed_m_s=sound_speed("--sound-speed", self.sound_speed), lazy=True, **given
            )
        except UnknownSpeed:
            if not (start_m_s or self.sound_speed == "auto"):
                raise
            data = us.load(self.file, sound_speed_m_s=start_m_s or TISSUE_M_S, lazy=True, **given)
        for path in outputs:
            check_output(path, data.files)
        if self.lens:
            if 0 < self.lens[0] < 0.01:
                check_millimetres("--lens", self.lens[:1], math.inf)
            data = replace(data, probe=replace(data.probe, lens=us.Lens(self.lens[0] * MM, self.lens[1])))
        if self.prf is not None:
            data = replace(data, prf_hz=self.prf)
        kinds = data.transmits.kinds
        if self.transmits and self.transmits[0].isalpha():
            if self.transmits not in kinds:
                raise SigvoxError(
                    f"{self.file}: has no '{self.transmits}' transmits, only {', '.join(sorted(set(kinds)))}"
                )
            transmits = kinds == self.transmits
        else:
            transmits = choice(self.transmits, "--transmits")
        data = data.select(frames=choice(self.frames, "--frames"), transmits=transmits)
        if self.sound_speed == "auto":
            with bar("Finding the sound speed") as progress:
                data = data.with_sound_speed(
                    us.find_sound_speed(data, threads=threads, progress=progress).sound_speed_m_s
                )
            logging.getLogger("sigvox").info("The best focus is at %.0f m/s.", data.sound_speed_m_s)
        return data


@dataclass(frozen=True)
class View:
    x: Annotated[Pair, Option(metavar="MM MM", help="Lateral span.  [default: from the scan]")] = None
    z: Annotated[Pair, Option(metavar="MM MM", help="Depth span.  [default: the whole record]")] = None
    y: Annotated[Pair, Option(metavar="MM MM", help="Elevation span, for a volume.")] = None
    angle: Annotated[Pair, Option(metavar="DEG DEG", help="Angle span, for a polar grid.")] = None
    spacing: Annotated[float | None, Option(metavar="MM", help="Pixel size.  [default: half a wavelength]")] = None
    f_number: Annotated[float | None, Option(help="Depth over aperture; 0 uses all elements.  [default: 1.5]")] = None
    window: Annotated[
        str | None, Option(help="tukey, hann, hamming or rectangular.  [default: tukey; rectangular at f-number 0]")
    ] = None
    threads: Threads = None
    device: Device = "cpu"

    def grid(self, data: "ChannelData") -> "Grid":
        from sigvox import us

        if self.spacing is not None and self.spacing * MM < data.wavelength_m / 200:
            raise SigvoxError(
                f"--spacing {self.spacing:g} is under 1/200 of a wavelength, and makes a grid too large for memory: "
                "it takes millimetres, not metres"
            )
        return us.default_grid(
            data,
            x_m=span_m("--x", self.x, data.wavelength_m),
            y_m=span_m("--y", self.y, data.wavelength_m),
            z_m=span_m("--z", self.z, data.wavelength_m),
            angle_rad=scaled(self.angle, math.pi / 180),
            spacing_m=scaled(self.spacing, MM),
        )

    @property
    def options(self) -> dict[str, Any]:
        """For `us.beamform`."""
        given = {"f_number": self.f_number, "window": self.window, "threads": self.threads, "device": self.device}
        return {key: value for key, value in given.items() if value is not None}


@dataclass(frozen=True)
class Tuning:
    summed: Annotated[bool, Option("--summed", help="Add the transmits first, and run the method once.")] = False
    subarray: Annotated[int | None, Option(help="mv, emv: sub-aperture length.  [default: half]")] = None
    loading: Annotated[float | None, Option(help="mv, emv: diagonal loading.  [default: 0.01]")] = None
    axial_window: Annotated[
        float | None, Option(help="mv, emv: wavelengths averaged above and below.  [default: 1]")
    ] = None
    threshold: Annotated[float | None, Option(help="emv: least eigenvalue kept, of the largest.  [default: 0.1]")] = (
        None
    )
    bins: Annotated[int | None, Option(help="gcf: low-frequency bins on each side.  [default: 4]")] = None
    preset: Annotated[Path | None, Option(help="able: a folder from `us train`.  [default: the shipped one]")] = None

    def methods(self, names: list[str]) -> "dict[str, Method]":
        from sigvox.us.methods import named_methods

        return named_methods(names, **{key: value for key, value in vars(self).items() if key != "summed"})
