"""The options that photoacoustic commands share, and their translation to SI units."""

import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from sigvox.cli.common import (
    CHOICE,
    MM,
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
from sigvox.core.errors import SigvoxError, UnknownSpeed, check_choice
from sigvox.core.files import check_output
from sigvox.core.progress import bar

if TYPE_CHECKING:
    from sigvox.core.grid import Grid
    from sigvox.pat.data import Recording
    from sigvox.pat.methods import Method
    from sigvox.pat.waves.model import WaveModel

METHODS = "backprojection, time-reversal, tikhonov, tv, unrolled or unet"
FILES = "IPASC, PATATO, an iThera folder, or a TOML description."
Spacing = Annotated[float | None, Option(metavar="MM", help="Pixel size.  [default: from the signal's band]")]
_WATER_M_S = 1500.0


@dataclass(frozen=True)
class View:
    x: Annotated[Pair, Option(metavar="MM MM", help="Span across.  [default: from the scan]")] = None
    z: Annotated[Pair, Option(metavar="MM MM", help="Span down.  [default: from the scan]")] = None
    spacing: Spacing = None
    threads: Threads = None

    def grid(self, data: "Recording", file: Path) -> "Grid":
        """A simulation's own grid, unless any part of another is given."""
        from sigvox import pat

        if not (self.x or self.z or self.spacing is not None) and data.made_by and (truth := pat.load_truth(file)):
            return truth.grid
        sample_m = _WATER_M_S / data.sampling_hz
        x_m, z_m = span_m("--x", self.x, sample_m), span_m("--z", self.z, sample_m)
        if self.spacing is not None and not self.spacing * MM > sample_m / 20:
            raise SigvoxError(
                f"--spacing {self.spacing:g} must be at least {sample_m / 20 / MM:.2g}: it takes millimetres"
            )
        return pat.default_grid(data, x_m=x_m, z_m=z_m, spacing_m=scaled(self.spacing, MM))


@dataclass(frozen=True)
class Scan:
    file: Annotated[Path, Argument(help=FILES)]
    frames: Annotated[str | None, Option(metavar="CHOICE", help=f"Frames, {CHOICE}.")] = None
    wavelengths: Annotated[str | None, Option(metavar="CHOICE", help="As --frames, or in nm: 700,850.")] = None
    sensors: Annotated[
        str | None, Option(metavar="CHOICE", help="How many to use, evenly spread; or a list or span, as --frames.")
    ] = None
    sound_speed: Annotated[
        str | None, Option(metavar="M/S", help="Supply or override it; 'auto' finds the best focus.")
    ] = None
    tissue_speed: Annotated[
        str | None, Option(metavar="M/S", help="A second speed, or 'auto', within --tissue or under --skin.")
    ] = None
    tissue: Annotated[
        tuple[float, float, float, float] | None,
        Option(metavar="X Z RX RZ", help="The tissue as an ellipse: its centre and radii, in mm."),
    ] = None
    skin: Annotated[float | None, Option(metavar="MM", help="The z at which flat tissue starts.")] = None
    band: Annotated[Pair, Option(metavar="MHZ MHZ", help="The band to keep.  [default: all but drift]")] = None
    sampling_frequency: Annotated[float | None, Option(metavar="MHZ", help="Override it.")] = None
    first_sample: Annotated[float | None, Option(metavar="US", help="Microseconds after the pulse.")] = None
    polarity: Annotated[int | None, Option(help="-1 if the file stores compression as negative, or 1.")] = None
    propagation: Annotated[str | None, Option(help="3d as measured, or 2d as from a 2-D simulator.")] = None

    def open(self, outputs: Iterable[Path] = (), view: View | None = None, all_sensors: bool = False) -> "Recording":
        from sigvox import pat
        from sigvox.pat.medium import nominal

        view, speed = view or View(), sound_speed("--sound-speed", self.sound_speed)
        given: dict[str, Any] = {
            "sampling_hz": hertz("--sampling-frequency", self.sampling_frequency),
            "first_sample_s": seconds("--first-sample", self.first_sample),
            "polarity": self.polarity,
            "propagation": self.propagation,
        }
        try:
            data = pat.load(self.file, sound_speed_m_s=speed, lazy=True, **given)
        except UnknownSpeed:
            if self.sound_speed != "auto":
                raise
            data = pat.load(self.file, sound_speed_m_s=_WATER_M_S, lazy=True, **given)
        for path in outputs:
            check_output(path, data.files)
        data = data.select(frames=choice(self.frames, "--frames"), wavelengths=self.chosen_wavelengths(data))
        if self.band:
            if not 0 <= self.band[0] < self.band[1]:
                raise SigvoxError("--band takes its low edge, then its high edge")
            data = replace(data, band_hz=hertz("--band", self.band))
        if self.tissue_speed or self.tissue or self.skin is not None:
            data = replace(data, sound_speed_m_s=self._two_speeds(nominal(data.sound_speed_m_s)))
        if "auto" in (self.sound_speed, self.tissue_speed):
            with bar("Finding the sound speed") as progress:
                focus = pat.find_sound_speed(data, view.grid(data, self.file), threads=view.threads, progress=progress)
            found = focus.sound_speed_m_s
            logging.getLogger("sigvox").info("The best focus is at %.1f m/s.", getattr(found, "tissue_m_s", found))
            data = replace(data, sound_speed_m_s=focus.sound_speed_m_s)
        return data if all_sensors else data.select(sensors=self.chosen_sensors(data))

    def chosen_sensors(self, data: "Recording") -> Any:
        if not (self.sensors and self.sensors.strip().removeprefix("-").isdecimal()):
            return self.sensors and choice(self.sensors, "--sensors")
        count, total = int(self.sensors), len(data.sensors_m)
        if not 0 < count <= total:
            raise SigvoxError(f"--sensors {count}: the scan has {total}")
        return [index * total // count for index in range(count)]

    def chosen_wavelengths(self, data: "Recording") -> Any:
        chosen = choice(self.wavelengths, "--wavelengths")
        if isinstance(chosen, slice) or min(chosen) < max(data.traces.shape[1] * (data.traces.ndim == 4), 100):
            return chosen
        if data.wavelengths_m is None:
            raise SigvoxError(f"{self.file}: states no wavelengths: choose them by index, {CHOICE}")
        known = [round(value * 1e9) for value in data.wavelengths_m]
        if missing := set(chosen) - set(known):
            raise SigvoxError(f"{self.file}: has no {min(missing)} nm, only {', '.join(map(str, known))}")
        return [known.index(value) for value in chosen]

    def _two_speeds(self, water_m_s: float) -> Any:
        from sigvox.pat.medium import TwoSpeeds

        if not self.tissue_speed or (self.tissue is None) == (self.skin is None):
            raise SigvoxError("two speeds need --tissue-speed, with either --tissue or --skin")
        if self.sound_speed == "auto":
            raise SigvoxError("with two speeds, give the water's as a number, and use --tissue-speed auto")
        tissue_m_s = sound_speed("--tissue-speed", self.tissue_speed) or water_m_s
        if self.skin is not None:
            return TwoSpeeds.layer(water_m_s, tissue_m_s, self.skin * MM)
        check_millimetres("--tissue", self.tissue, 2.5e-5)
        x, z, *radii = scaled(self.tissue, MM)
        return TwoSpeeds(water_m_s, tissue_m_s, radii, (x, z))


@dataclass(frozen=True)
class Tuning:
    weight: Annotated[
        float | None, Option(help="tikhonov: of |A'A|; tv: of max |A'y|. Try 0.01.  [default: from the noise]")
    ] = None
    iterations: Annotated[int | None, Option(help="tikhonov, tv: at most this many.  [default: 100]")] = None
    preset: Annotated[Path | None, Option(help="unrolled, unet: a folder from `pat train`.")] = None

    def methods(self, names: list[str]) -> "list[Method]":
        """A preset's own method is added, if it is not named. Settings that no method takes are refused."""
        from sigvox import pat
        from sigvox.pat.learned import Learned

        settings: dict[str, Any] = {
            key: value for key in ("weight", "iterations") if (value := getattr(self, key)) is not None
        }
        if settings and not {"tikhonov", "tv"} & set(names):
            raise SigvoxError(f"--{min(settings)} is for tikhonov and tv: name one of them with -m")
        own = {method.name: method for method in ([Learned.load(self.preset)] if self.preset else [])}
        makers = {
            "backprojection": pat.Backprojection,
            "time-reversal": pat.TimeReversal,
            "tikhonov": lambda: pat.Tikhonov(**settings),
            "tv": lambda: pat.TotalVariation(**settings),
            "unrolled": pat.Unrolled.load,
            "unet": pat.UNet.load,
        }
        for name in names:
            check_choice("method", name, makers)
        return [own.get(name) or makers[name]() for name in dict.fromkeys([*names, *own])]

    def method(self, name: str | None) -> "Method | None":
        chosen = self.methods([name] if name else [])
        if len(chosen) > 1:
            raise SigvoxError(f"{self.preset}: holds the network '{chosen[1].name}', not '{name}'")
        return chosen[0] if chosen else None


@dataclass(frozen=True)
class Scanner:
    """The scanner that `pat simulate` builds around its phantom."""

    array: Annotated[str, Option(help="ring, arc (270 degrees), linear, or published: the study's set-up.")] = "ring"
    sensors: Annotated[int, Option(help="How many.")] = 64
    radius: Annotated[
        float | None, Option(metavar="MM", help="Of a ring or an arc.  [default: just past the grid's corners]")
    ] = None
    spacing: Annotated[float, Option(metavar="MM", help="Pixel size.")] = 0.1
    sound_speed: Annotated[float, Option(metavar="M/S")] = _WATER_M_S
    sampling_frequency: Annotated[float | None, Option(metavar="MHZ", help="[default: 40 for 0.1 mm pixels]")] = None
    center_frequency: Annotated[float | None, Option(metavar="MHZ", help="Of the sensors.  [default: ideal ones]")] = (
        None
    )
    bandwidth: Annotated[float, Option(help="Of the sensors, as a share of their centre frequency.")] = 0.8
    propagation: Annotated[str, Option(help="2d, as simulators have, or 3d, as measured.")] = "2d"
    solver: Annotated[bool, Option("--solver", help="Use the k-space solver, not the fast route.")] = False

    def model(self, shape: tuple[int, ...], threads: int | None) -> "WaveModel":
        from sigvox import Grid, pat
        from sigvox.core.limits import SOUND_SPEEDS_M_S, check_range
        from sigvox.pat import simulation
        from sigvox.pat.waves import published

        speed = check_range("--sound-speed", self.sound_speed, *SOUND_SPEEDS_M_S, "m/s")
        check_choice("array", self.array, ("ring", "arc", "linear", "published"))
        if self.array == "published":
            if self != Scanner("published", self.sensors, sound_speed=speed):
                raise SigvoxError("the published set-up is fixed, but for --sensors and --sound-speed")
            return pat.WaveModel.on(published.geometry(self.sensors, speed), threads)
        pitch = check_range("--spacing", self.spacing, 1e-3, 10, "mm") * MM
        down, across = ((count - 1) * pitch / 2 for count in shape)
        grid, radius = Grid.cartesian((-across, across), (-down, down), shape), scaled(self.radius, MM)
        check_millimetres("--radius", (self.radius or 0,), pitch)
        if radius is not None and (self.array == "linear" or not radius > 0):
            raise SigvoxError("--radius is for a ring or an arc, and must be above zero")
        if self.array == "linear":
            sensors = simulation.line(self.sensors, 2 * across, -down - 10 * pitch)
        else:
            span = math.tau * (1 if self.array == "ring" else 0.75)
            sensors = simulation.arc(self.sensors, radius or 1.05 * math.hypot(down, across), span)
        rate = hertz("--sampling-frequency", self.sampling_frequency) or 4e3 / pitch
        centre = hertz("--center-frequency", self.center_frequency)
        return pat.WaveModel(
            grid,
            sensors_m=sensors,
            times_s=simulation.record_times(grid, sensors, speed, rate),
            sound_speed_m_s=speed,
            propagation=self.propagation,
            impulse_response=centre and simulation.transducer(centre, self.bandwidth, rate),
            solver=pat.Solver() if self.solver else None,
            threads=threads,
        )
