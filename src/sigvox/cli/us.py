"""`sigvox us`."""

import logging
import math
import shlex
import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sigvox.cli.common import (
    MHZ,
    MM,
    Json,
    Pair,
    Seed,
    Threads,
    aligned,
    bundled,
    check_millimetres,
    command_line,
    group,
    output,
    report,
    scaled,
)
from sigvox.cli.us_options import DynamicRange, Scan, Tuning, View
from sigvox.core.errors import SigvoxError
from sigvox.core.files import check_output, check_suffix
from sigvox.core.progress import bar

app = group("Ultrasound. Lengths are in millimetres, frequencies in megahertz and angles in degrees.")
_METHODS = "das, cf, gcf, dmas, mv, emv or able"


@app.command()
@bundled
def beamform(
    *,
    path: Annotated[Path, output("The image: .png, .pdf, .svg, .npz, .dcm, .mp4 or .gif.")],
    method: Annotated[str, Option("-m", "--method", help=f"{_METHODS}.")] = "das",
    dynamic_range: DynamicRange = 60.0,
    gain: Annotated[float, Option(metavar="DB/CM", help="Gain with depth.")] = 0.0,
    view: View,
    scan: Scan,
    tuning: Tuning,
    as_json: Json = False,
) -> None:
    """Form a B-mode image. A picture shows the first chosen frame; other formats hold them all."""
    from sigvox import us
    from sigvox.us import outputs, summary

    suffix = outputs.check_format(path, outputs.IMAGE_SUFFIXES)
    ((name, chosen),) = tuning.methods([method]).items()
    data = scan.open(threads=view.threads)
    check_output(path, data.files)
    if suffix in outputs.PICTURES and data.frame_count > 1:
        logging.getLogger("sigvox").info(
            "Showing the first of %d frames: .mp4, .dcm and .npz hold all.", data.frame_count
        )
        data = data.select(frames=0)
    grid, start = view.grid(data), time.perf_counter()
    with bar("Beamforming") as progress:
        image = us.beamform(data, grid, chosen, summed=tuning.summed, lazy=True, progress=progress, **view.options)
    seconds = time.perf_counter() - start
    display = {"dynamic_range_db": dynamic_range, "gain_db_per_m": gain * 100}
    us.save_image(image, path, frame_rate_hz=data.frame_rate_hz, title=f"{scan.file.name}, {name.upper()}", **display)
    result = {
        "output": path,
        "method": name,
        "frames": data.frame_count,
        "grid": asdict(grid),
        "seconds": seconds,
    }
    text = f"Wrote {path}: {name.upper()}, {summary.describe_grid(grid)}, in {seconds:.2f} s."
    report(as_json, result | {"sound_speed_m_s": data.sound_speed_m_s}, text)


def _numbers(option: str, texts: list[str] | None, count: int, wavelength_m: float) -> list:
    """Each text's `count` millimetres, in metres."""
    rows = []
    for text in texts or []:
        try:
            row = tuple(float(part) for part in text.split(","))
        except ValueError:
            row = ()
        if len(row) != count:
            raise SigvoxError(f"{option} takes {count} numbers in millimetres joined by commas, not '{text}'")
        check_millimetres(option, row, wavelength_m)
        rows.append(scaled(row, MM))
    return rows


@app.command()
@bundled
def compare(
    *,
    path: Annotated[Path, output("The page: .html.")],
    methods: Annotated[
        str, Option("-m", "--methods", help=f"Any of {_METHODS}, joined by commas.")
    ] = "das,cf,gcf,dmas,mv,able",
    point: Annotated[
        list[str] | None,
        Option(metavar="X,Z", help="A point to measure, in mm; repeatable.  [default: the clearest]"),
    ] = None,
    cyst: Annotated[
        list[str] | None, Option(metavar="X,Z,RADIUS", help="A cyst to measure, in mm; repeatable.")
    ] = None,
    dynamic_range: DynamicRange = 50.0,
    view: View,
    scan: Scan,
    tuning: Tuning,
    as_json: Json = False,
) -> None:
    """Compare methods on one frame, in one offline HTML page."""
    from sigvox import us

    check_suffix(path, [".html"])
    chosen, data = tuning.methods(methods.split(",")), scan.open(threads=view.threads)
    check_output(path, data.files)
    points, cysts = (
        _numbers("--point", point, 2, data.wavelength_m),
        _numbers("--cyst", cyst, 3, data.wavelength_m),
    )
    options = {"points_m": points, "cysts_m": cysts, "summed": tuning.summed, **view.options}
    with bar("Beamforming") as progress:
        result = us.compare(data, view.grid(data), chosen, progress=progress, **options)
    result.save(path, f"Beamformers on {scan.file.name}", dynamic_range)
    lines = {
        name: f"{r.seconds:7.3f} s"
        + "".join(f"  width {p.lateral_width_m / MM:.2f} mm" for p in r.points)
        + "".join(f"  gCNR {c.gcnr:.2f}" for c in r.cysts)
        for name, r in result.results.items()
    }
    report(
        as_json,
        {"output": path, "methods": result.figures(), "closeness": result.closeness()},
        f"{aligned(lines)}\nWrote {path}.",
    )


@app.command()
@bundled
def doppler(
    *,
    path: Annotated[Path, output("The maps: .png, .pdf, .svg or .npz.")],
    clutter: Annotated[str, Option(help="The clutter filter: polynomial, svd or none.")] = "polynomial",
    clutter_rank: Annotated[int, Option(help="Polynomials or singular vectors to remove; 1 is the mean.")] = 1,
    smoothing: Annotated[float | None, Option(metavar="MM", help="Of the velocity.  [default: a wavelength]")] = None,
    power_range: Annotated[float, Option(metavar="DB", help="Flow weaker than this is not drawn.")] = 18.0,
    view: View,
    scan: Scan,
    as_json: Json = False,
) -> None:
    """Colour and power Doppler over the scan's frames."""
    from sigvox import us
    from sigvox.us import outputs

    outputs.check_format(path, outputs.DOPPLER_SUFFIXES)
    data = scan.open(threads=view.threads)
    check_output(path, data.files)
    options = {
        "clutter": clutter,
        "clutter_rank": clutter_rank,
        "smoothing_m": scaled(smoothing, MM),
        **view.options,
    }
    with bar("Beamforming") as progress:
        result = us.doppler(data, view.grid(data), progress=progress, **options)
    us.save_doppler(result, path, power_range_db=power_range)
    text = f"Wrote {path}: {data.frame_count} frames, aliasing beyond {result.nyquist_m_s * 100:.3g} cm/s."
    report(as_json, {"output": path, "frames": data.frame_count, "nyquist_m_s": result.nyquist_m_s}, text)


@app.command()
@bundled
def speed(
    *,
    span: Annotated[Pair, Option(metavar="M/S M/S", help="Speeds to search.  [default: the scan's +-12%]")] = None,
    scan: Scan,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Find the sound speed that focuses a scan best."""
    from sigvox import us

    data = scan.open(threads=threads)
    with bar("Finding the sound speed") as progress:
        sweep = us.find_sound_speed(data, span, threads=threads, progress=progress)
    text = f"The best focus is at {sweep.sound_speed_m_s:.0f} m/s. The scan says {data.sound_speed_m_s:.0f} m/s."
    report(as_json, asdict(sweep), text)


@app.command()
@bundled
def convert(*, path: Annotated[Path, output("The channel data: .uff.")], scan: Scan, as_json: Json = False) -> None:
    """Write a scan's channel data as UFF."""
    from sigvox import us

    check_suffix(path, [".uff"])
    us.save(scan.open(), path)
    report(as_json, {"output": path}, f"Wrote {path}.")


@app.command()
@bundled
def train(
    *,
    folder: Annotated[Path, output("The folder for the preset and its report.")],
    network: Annotated[str | None, Option(help="compact or published, from scratch.  [default: compact]")] = None,
    start: Annotated[
        str | None, Option("--from", metavar="PRESET", help="Carry on from a preset's folder, or from 'shipped'.")
    ] = None,
    teacher: Annotated[str, Option(help=f"The method to imitate, with its settings below: {_METHODS}.")] = "mv",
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


@app.command()
def simulate(
    path: Annotated[Path, output("The channel data: .uff.")],
    phantom: Annotated[str, Argument(help="points, cysts or speckle.")] = "points",
    probe: Annotated[str, Option(help="linear, curved, phased or matrix.")] = "linear",
    sequence: Annotated[
        str | None,
        Option(help="plane, diverging, focused, sector or synthetic-aperture.  [default: suits the probe]"),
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
            center_hz=scaled(center_frequency, MHZ),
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
