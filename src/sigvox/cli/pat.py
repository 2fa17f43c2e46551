"""`sigvox pat`."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sigvox.cli.common import (
    MM,
    Device,
    Fanning,
    Json,
    Seed,
    Threads,
    aligned,
    bundled,
    choice,
    command_line,
    compared,
    group,
    output,
    read_as,
    report,
)
from sigvox.cli.pat_options import FILES, METHODS, Scan, Scanner, Tuning, View
from sigvox.core.errors import SigvoxError
from sigvox.core.files import check_output, check_suffix
from sigvox.core.progress import bar

app = group("Photoacoustics, from many sensors or few.")
MethodName = Annotated[str | None, Option("-m", "--method", help=f"{METHODS}.  [default: backprojection]")]


def show(scan: Scan, as_json: Json = False) -> None:
    """Show what a file holds and how it will be read."""
    from sigvox.pat import summary

    data = scan.open()
    report(as_json, {"file": scan.file, **summary.facts(data)}, aligned(summary.describe(data)))


app.command("info")(bundled(show))


def _reconstruct(data: Any, grid: Any, method: Any, view: View, device: str) -> tuple[Any, dict[str, Any], str]:
    """The image, and how it was made: in figures and in words."""
    from sigvox import pat
    from sigvox.pat import medium, reconstruction

    method, start = method or reconstruction.usual_method(data), time.perf_counter()
    with bar("Reconstructing") as progress:
        image = pat.reconstruct(data, grid, method, lazy=True, device=device, threads=view.threads, progress=progress)
    seconds, speed = time.perf_counter() - start, data.sound_speed_m_s
    figures = {
        "method": method.name,
        "shape": image.values.shape,
        "x_m": grid.spans[1],
        "z_m": grid.spans[0],
        "sensors": len(data.sensors_m),
        "sound_speed_m_s": medium.nominal(speed),
        "tissue_sound_speed_m_s": getattr(speed, "tissue_m_s", None),
        "seconds": seconds,
        "notes": data.notes,
    }
    size = f"{' x '.join(map(str, image.values.shape))}, pixels of {max(grid.spacing) / MM:.3g} mm"
    return image, figures, f"{size}, by {method.name} from {len(data.sensors_m)} sensors in {seconds:.2f} s"


@app.command()
@bundled
def recon(
    *,
    path: Annotated[Path, output("The image: .png, .pdf, .svg, .npz, .mat, .mp4 or .gif.")],
    method: MethodName = None,
    tuning: Tuning,
    view: View,
    scan: Scan,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Reconstruct the initial pressure. A picture shows the first frame; .npz and video hold them all."""
    from sigvox import pat
    from sigvox.pat.outputs import IMAGE_SUFFIXES
    from sigvox.report import PICTURES

    still, chosen = check_suffix(path, IMAGE_SUFFIXES) in PICTURES, tuning.method(method)
    data = scan.open([path], view)
    grid = view.grid(data, scan.file)
    image, figures, words = _reconstruct(data.select(frames=0) if still else data, grid, chosen, view, device)
    pat.save_image(image, path, wavelengths_m=data.wavelengths_m, title=scan.file.name)
    report(as_json, {"output": path, **figures}, f"Wrote {path}: {words}.{read_as(data.notes)}")


@app.command()
@bundled
def unmix(
    *,
    path: Annotated[Path, output("The maps: .png, .pdf, .svg, .npz or .mat.")],
    smooth: Annotated[float, Option(metavar="MM", min=0, max=10, help="Blur by this sigma first.")] = 0.0,
    binning: Annotated[int, Option(min=1, help="Average blocks of this many pixels a side first.")] = 1,
    linear: Annotated[bool, Option("--linear", help="Let haemoglobin be negative, as PATATO does.")] = False,
    method: MethodName = None,
    tuning: Tuning,
    view: View,
    scan: Scan,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Reconstruct each wavelength, and give haemoglobin and its oxygen saturation."""
    from sigvox import pat
    from sigvox.pat import outputs, unmixing
    from sigvox.report import PICTURES

    still, chosen = check_suffix(path, outputs.MAP_SUFFIXES) in PICTURES, tuning.method(method)
    data = scan.open([path], view)
    unmixing.spectra_at(data.wavelengths_m)
    grid = view.grid(data, scan.file)
    image, figures, _ = _reconstruct(data.select(frames=0) if still else data, grid, chosen, view, device)
    maps = pat.unmix(
        image, data.wavelengths_m, non_negative=not linear, smooth_m=smooth * MM, binning=binning, lazy=True
    )
    outputs.save_maps(maps, path)
    first = " in the first frame" * (data.frame_count > 1)
    words = f"mean sO2 in tissue is {maps.mean_so2[0]:.3f}" if maps.tissue[0].any() else "no tissue stands out"
    report(
        as_json,
        {"output": path, "mean_so2": maps.mean_so2, **figures},
        f"Wrote {path}: {words}{first}.{read_as(data.notes)}",
    )


@app.command()
@bundled
def compare(
    *,
    path: Annotated[Path, output("The page: .html.")],
    names: Annotated[
        str | None, Option("-m", "--methods", help=f"Any of {METHODS}, joined by commas.  [default: all but unet]")
    ] = None,
    tuning: Tuning,
    view: View,
    scan: Scan,
    as_json: Json = False,
) -> None:
    """Compare methods on the first frame: against a simulation's truth, and on the sensors that --sensors omits."""
    from sigvox import pat
    from sigvox.pat.comparison import usual_methods

    check_suffix(path, [".html"])
    data = scan.open([path], view, all_sensors=True)
    methods = tuning.methods(
        [name.strip() for name in names.split(",")] if names else [m.name for m in usual_methods(data)]
    )
    truth = pat.load_truth(scan.file) if data.made_by else None
    if truth:
        frames = truth.values[choice(scan.frames, "--frames")]
        colours = scan.chosen_wavelengths(pat.load(scan.file, lazy=True))
        truth = replace(truth, values=frames[:, colours] if frames.ndim == 4 else frames)
    settings = {"sensors": scan.chosen_sensors(data), "truth": truth, "threads": view.threads}
    with bar("Reconstructing") as progress:
        result = pat.compare(data, view.grid(data, scan.file), methods, progress=progress, **settings)
    result.save(path, f"Reconstructions of {scan.file.name}")
    rows, hint = result.figures, "" if result.reference else " For scores, leave some sensors out with --sensors."
    report(
        as_json,
        {"output": path, "methods": rows, "warning": result.warning or None},
        f"{compared(rows)}\nWrote {path}.{hint}",
    )


@app.command()
@bundled
def simulate(
    *,
    path: Annotated[Path, output("The recording, with its truth: IPASC as .hdf5 or .h5, or .npz.")],
    phantom: Annotated[
        str,
        Option(
            help="trees, lines, shapes, spots, mixture or tissue; the study's blobs, discs, ellipses, rectangles or "
            "vessels; or your own pictures or arrays, as a file or a folder."
        ),
    ] = "trees",
    size: Annotated[int, Option(help="Pixels on a side of a named phantom.")] = 128,
    frames: Annotated[int, Option(min=1, max=10_000, help="Of a named phantom, each with a new scene.")] = 1,
    snr: Annotated[float, Option(metavar="DB", help="The traces' RMS over the noise's; inf for none.")] = 26.0,
    scanner: Scanner,
    seed: Seed = 0,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Simulate a recording."""
    import numpy as np

    from sigvox import Image, pat
    from sigvox.core.limits import check_bytes
    from sigvox.pat import formats, simulation
    from sigvox.pat.formats.pictures import load_images

    check_suffix(path, formats.RECORDING_SUFFIXES)
    if phantom not in simulation.PHANTOMS and (Path(phantom).suffix or Path(phantom).exists()):
        check_output(path, [phantom])
        images = load_images(phantom)
        if len({image.shape for image in images}) > 1:
            raise SigvoxError(f"{phantom}: its images differ in size, and frames share one grid")
    else:
        side = 64 if scanner.array == "published" else size
        check_bytes(4 * frames * side**2, "the phantoms", "use fewer frames")
        images = [simulation.phantom(phantom, side, seed * frames + index) for index in range(frames)]
    model, truth = scanner.model(images[0].shape, threads), np.stack(images)
    recording = pat.simulate(model, truth, snr_db=None if snr == np.inf else snr, seed=seed, lazy=True)
    pat.save_recording(recording, path, Image(truth, model.grid))
    shape = recording.traces.shape
    text = f"Wrote {path}: {' x '.join(map(str, shape))} (frames x sensors x time)."
    report(as_json, {"output": path, "shape": shape, "model": model.label}, text)


@app.command()
@bundled
def train(
    *,
    file: Annotated[Path | None, Argument(help=f"A scan, for its geometry: {FILES}  [default: any scanner]")] = None,
    folder: Annotated[Path, output("The folder for the preset and its report.")],
    network: Annotated[str, Option("-m", "--network", help="unrolled or unet.")] = "unrolled",
    images: Annotated[
        Path | None, Option(help="True images like yours, as pictures or arrays.  [default: procedural scenes]")
    ] = None,
    sensors: Annotated[str | None, Option(metavar="CHOICE", help="As in recon.")] = None,
    sound_speed: Annotated[str | None, Option(metavar="M/S", help="As in recon.")] = None,
    scratch: Annotated[bool, Option("--scratch", help="Do not start from the shipped preset.")] = False,
    steps: Annotated[int, Option(help="Of the optimiser.")] = 300,
    view: View,
    seed: Seed = 0,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Fit a network to your scanner and images. After a kill, the same command resumes."""
    from sigvox import pat
    from sigvox.pat.formats.pictures import load_images

    if file is None and (sensors or sound_speed or view != View(threads=view.threads)):
        raise SigvoxError("a grid, sensors and a sound speed belong to a scan: name one")
    data = None if file is None else Scan(file, sensors=sensors, sound_speed=sound_speed).open(view=view)
    settings: dict[str, Any] = {"network": network, "images": images and load_images(images), "scratch": scratch}
    settings |= {"steps": steps, "seed": seed, "device": device, "threads": view.threads, "command": command_line()}
    with bar("Training") as progress:
        model = pat.train(folder, data, view.grid(data, file) if data and file else None, progress=progress, **settings)
    scores = model.card["scores"]
    table = aligned({name.removesuffix(" psnr_db"): f"{value:.1f} dB" for name, value in scores.items()})
    report(as_json, {"output": folder, **scores}, f"{table}\nWrote {folder}: use it with --preset.")


@app.command()
@bundled
def study(
    *,
    folder: Annotated[Path, output("The folder for report.html, results.json and the work so far.")],
    protocol: Annotated[Path | None, Option(help="Sizes, hypotheses and thresholds.  [default: the published]")] = None,
    networks: Annotated[int | None, Option(help="For each training condition.  [default: 5]")] = None,
    steps: Annotated[int | None, Option(help="For each unrolled network.  [default: 1000]")] = None,
    images: Annotated[int | None, Option(help="Test images of each family.  [default: 400]")] = None,
    seed: Seed = 0,
    fanning: Fanning,
    as_json: Json = False,
) -> None:
    """Repeat the published sparse-view study. It takes hours, and after a kill the same command resumes."""
    from sigvox import pat

    sizes = {"networks": networks, "steps": steps, "test_images": images}
    fixed = pat.Protocol.load(protocol, **{key: value for key, value in sizes.items() if value is not None})
    with bar("Studying") as progress, fanning.options() as options:
        results = pat.run_study(folder, fixed, seed=seed, progress=progress, **options)
    verdicts = [row["holds"] for row in results["verdicts"] if row["holds"] is not None]
    text = f"Wrote {folder / 'report.html'}: {sum(verdicts)} of {len(verdicts)} verdicts hold."
    report(as_json, {"output": folder, **results}, text)
