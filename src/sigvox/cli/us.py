"""`sigvox us`."""

import logging
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from sigvox.cli import us_making
from sigvox.cli.common import (
    MM,
    Json,
    Pair,
    Threads,
    aligned,
    bundled,
    check_millimetres,
    group,
    output,
    report,
    scaled,
)
from sigvox.cli.us_options import METHODS, TISSUE_M_S, DynamicRange, Scan, Tuning, View
from sigvox.core.errors import SigvoxError
from sigvox.core.files import atomic, check_suffix
from sigvox.core.progress import bar

app = group("Ultrasound. Lengths are in millimetres, frequencies in megahertz and angles in degrees.")


Draft = Annotated[Path | None, output("Save the draft description here, beside the file.")]


def show(scan: Scan, draft: Draft = None, as_json: Json = False) -> None:
    """Show what a file holds and how it will be read. For an unknown layout, draft a TOML description."""
    from sigvox.us import formats, summary

    with suppress(formats.UnknownLayout):
        data = scan.open()
        if draft is not None:
            raise SigvoxError(f"{scan.file}: opens as it is, and needs no description: leave out -o")
        return report(as_json, {"file": scan.file, **summary.facts(data)}, aligned(summary.describe(data)))
    text = formats.draft_description(scan.file)
    if draft is None:
        report(as_json, {"file": scan.file, "draft": text}, text)
        return logging.getLogger("sigvox").info(
            "The layout is not a known one. Save this draft as a .toml file beside %s, finish it, and open that. "
            "For the other fields: pat info, mri info.",
            scan.file.name,
        )
    if draft.exists():
        raise SigvoxError(f"{draft}: exists already, and may hold your edits: choose another name")
    with atomic(draft) as scratch:
        scratch.write_text(text, "utf-8")
    return report(as_json, {"file": scan.file, "output": draft}, f"Wrote {draft}: finish it, then open it as the scan.")


app.command("info")(bundled(show))


@app.command()
@bundled
def beamform(
    *,
    path: Annotated[Path, output("The image: .png, .pdf, .svg, .npz, .mat, .dcm, .mp4 or .gif.")],
    method: Annotated[str, Option("-m", "--method", help=f"{METHODS}.")] = "das",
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

    suffix = check_suffix(path, outputs.IMAGE_SUFFIXES)
    ((name, chosen),) = tuning.methods([method]).items()
    data = scan.open([path], view.threads)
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
    result = {"output": path, "method": name, "frames": data.frame_count, "grid": asdict(grid), "seconds": seconds}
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
        str, Option("-m", "--methods", help=f"Any of {METHODS}, joined by commas.")
    ] = "das,cf,gcf,dmas,mv,able",
    point: Annotated[
        list[str] | None, Option(metavar="X,Z", help="A point to measure, in mm; repeatable.  [default: the clearest]")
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
    chosen, data = tuning.methods(methods.split(",")), scan.open([path], view.threads)
    points, cysts = (_numbers("--point", point, 2, data.wavelength_m), _numbers("--cyst", cyst, 3, data.wavelength_m))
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
    path: Annotated[Path, output("The maps: .png, .pdf, .svg, .npz or .mat.")],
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

    check_suffix(path, outputs.DOPPLER_SUFFIXES)
    data = scan.open([path], view.threads)
    options = {"clutter": clutter, "clutter_rank": clutter_rank, "smoothing_m": scaled(smoothing, MM), **view.options}
    with bar("Beamforming") as progress:
        result = us.doppler(data, view.grid(data), lazy=True, progress=progress, **options)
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

    data = scan.open(threads=threads, start_m_s=sum(span) / 2 if span else TISSUE_M_S)
    with bar("Finding the sound speed") as progress:
        sweep = us.find_sound_speed(data, span, threads=threads, progress=progress)
    text = (
        f"The best focus is at {sweep.sound_speed_m_s:.0f} m/s. The search started from {data.sound_speed_m_s:.0f} m/s."
    )
    report(as_json, asdict(sweep), text)


@app.command()
@bundled
def convert(*, path: Annotated[Path, output("The channel data: .uff.")], scan: Scan, as_json: Json = False) -> None:
    """Write a scan's channel data as UFF."""
    from sigvox import us

    check_suffix(path, [".uff"])
    us.save(scan.open(), path)
    report(as_json, {"output": path}, f"Wrote {path}.")


for command in us_making.COMMANDS:
    app.command()(command)
