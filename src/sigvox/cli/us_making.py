"""`sigvox us`: the commands that make a network or a scan."""

import math
import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sigvox.cli.common import (
    MM,
    Json,
    Seed,
    Threads,
    bundled,
    check_millimetres,
    command_line,
    hertz,
    output,
    report,
    scaled,
)
from sigvox.cli.us_options import METHODS, Scan, Tuning, View
from sigvox.core.errors import SigvoxError
from sigvox.core.files import check_output, check_suffix
from sigvox.core.progress import bar


@bundled
def train(
    *,
    folder: Annotated[Path, output("The folder for the preset and its report.")],
    network: Annotated[str | None, Option(help="compact or published, from scratch.  [default: compact]")] = None,
    start: Annotated[
        str | None, Option("--from", metavar="PRESET", help="Carry on from a preset's folder, or from 'shipped'.")
    ] = None,
    teacher: Annotated[str, Option(help=f"The method to imitate, with its settings below: {METHODS}.")] = "mv",
    steps: Annotated[int | None, Option(help="[default: 6000; 1200 for the published network]")] = None,
    learning_rate: Annotated[float | None, Option(help="[default: 0.003; 0.01 for the published network]")] = None,
    view: View,
    scan: Scan,
    tuning: Tuning,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Train ABLE on a scan, or on a folder of scans. After a kill, the same command resumes."""
    from sigvox import us

    if start and network:
        raise SigvoxError("--from takes its network from the preset: leave out --network")
    for preset in (start, tuning.preset):
        if preset and Path(preset).resolve() == folder.resolve():
            raise SigvoxError(f"{folder}: is an input, and is never overwritten: choose another output")
    first = us.Able.load(None if start == "shipped" else start) if start else network or "compact"
    (method,) = tuning.methods([teacher]).values()
    options = {"steps": steps, "learning_rate": learning_rate, "seed": seed, "summed": tuning.summed or None}
    with bar("Training") as progress:
        settings: dict[str, Any] = {"command": command_line(), "progress": progress, **options, **view.options}
        model = us.train(scan.openers(), folder, start=first, teacher=method, grid=view.grid, **settings)
    scores = model.card["scores"]
    text = (
        f"Wrote {folder}: use it with --method able --preset {shlex.quote(str(folder))}, and see its report.html.\n"
        f"On held-out pixels it is {scores['held_out_closeness']:.3g} times closer to {teacher.upper()} than DAS is."
    )
    report(as_json, {"output": folder, **scores, "seconds": model.card["training"]["seconds"]}, text)


def simulate(
    path: Annotated[Path, output("The channel data: .uff.")],
    phantom: Annotated[str, Argument(help="points, cysts or speckle.")] = "points",
    probe: Annotated[str, Option(help="linear, curved, phased or matrix.")] = "linear",
    sequence: Annotated[
        str | None, Option(help="plane, diverging, focused, sector or synthetic-aperture.  [default: suits the probe]")
    ] = None,
    transmits: Annotated[int | None, Option(help="How many.  [default: suits the sequence]")] = None,
    angle: Annotated[float | None, Option(metavar="DEG", help="The steepest steering.")] = None,
    focus: Annotated[float | None, Option(metavar="MM", help="To the focus or the virtual source.")] = None,
    elements: Annotated[int | None, Option(help="How many; for a matrix, along each side.")] = None,
    pitch: Annotated[float | None, Option(metavar="MM", help="Between elements.")] = None,
    radius: Annotated[float | None, Option(metavar="MM", help="Of a curved probe.")] = None,
    center_frequency: Annotated[float | None, Option(metavar="MHZ", help="Of the pulse.")] = None,
    like: Annotated[Path | None, Option(metavar="FILE", help="Take the probe and sequence from a scan.")] = None,
    depth: Annotated[float | None, Option(metavar="MM", help="Of the phantom.  [default: 150 wavelengths]")] = None,
    sound_speed: Annotated[float | None, Option(metavar="M/S", help="[default: 1540]")] = None,
    snr: Annotated[float, Option(metavar="DB", help="Signal over noise, in the channels.")] = 60.0,
    frames: Annotated[int, Option(help="How many, each with its own noise.")] = 1,
    seed: Seed = 0,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Simulate channel data from a phantom."""
    from sigvox import us
    from sigvox.us.setups import Setup

    check_suffix(path, [".uff"])
    if like:
        check_output(path, (model := us.load(like, lazy=True)).files)
        setup = Setup.like(model, depth_m=scaled(depth, MM), sound_speed_m_s=sound_speed)
    else:
        setup = Setup.named(
            probe,
            sequence,
            elements=elements,
            pitch_m=scaled(pitch, MM),
            radius_m=scaled(radius, MM),
            center_hz=hertz("--center-frequency", center_frequency),
            transmits=transmits,
            angle_rad=scaled(angle, math.pi / 180),
            focus_m=scaled(focus, MM),
            depth_m=scaled(depth, MM),
            sound_speed_m_s=sound_speed,
        )
    for option, value in (("--depth", depth), ("--focus", focus), ("--radius", radius)):
        check_millimetres(option, (value or 0,), setup.wavelength_m)
    target = setup.phantom(phantom, seed)
    with bar("Simulating") as progress:
        data = setup.simulate(target, snr_db=snr, frames=frames, seed=seed, threads=threads, progress=progress)
    us.save(data, path)
    places = "".join(
        f" --{name} {','.join(f'{value / MM:.1f}' for value in place)}"
        for name, listed in (("point", target.points_m), ("cyst", target.cysts_m))
        for place in listed
    )
    text = f"Wrote {path}." + (f" Its targets, for `us compare`:{places}" if places else "")
    report(as_json, {"output": path, "points_m": target.points_m, "cysts_m": target.cysts_m}, text)


COMMANDS = (train, simulate)
