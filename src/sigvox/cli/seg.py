"""`sigvox seg`."""

import json
import math
import sys
import webbrowser
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sigvox.cli import seg_models
from sigvox.cli.common import MM, Device, Json, Threads, aligned, group, output, report
from sigvox.cli.seg_options import MASKS, MODEL, SCANS, Masks, PixelSize, Table, pixel_m, scores_in_words
from sigvox.core.errors import SigvoxError
from sigvox.core.progress import bar

app = group("Ultrasound segmentation: draft and review labels, train a small model, and measure.")
_SAM = "facebook/sam2.1-hiera-tiny"
Sam = Annotated[str, Option(help="A SAM or SAM 2, by its hub name or folder, or a SAMUS as .onnx.")]
Model = Annotated[str | None, Option(help=f"Draw the masks with this. {MODEL}")]
KeepSurround = Annotated[bool, Option("--keep-surround", help="Do not blank what is outside the scan, names included.")]


def _tally(labels: Any) -> dict[str, int]:
    statuses = [label.status for label in labels.current().values()]
    return {status: statuses.count(status) for status in ("open", "accepted", "rejected")}


@app.command("info")
def show(file: Annotated[Path, Argument(help="A picture, a video or a DICOM file.")], as_json: Json = False) -> None:
    """Show what a file holds and how it will be read."""
    from sigvox import seg

    clip = seg.load(file)
    facts = dict(zip(("frames", "rows", "columns"), clip.frames.shape, strict=True))
    words = {
        "Read as": "; ".join(clip.notes),
        "Frames": "{frames} x {rows} x {columns} (frames x rows x columns)".format(**facts),
        "Pixel size": " x ".join(f"{size / MM:.4g} mm" for size in clip.pixel_m or ()) or "not known",
        "Views": str(len(clip.panes) or 1),
    }
    report(as_json, {"file": file, **facts, "pixel_m": clip.pixel_m, "notes": clip.notes}, aligned(words))


@app.command()
def draft(
    source: Annotated[Path, Argument(help=SCANS)],
    folder: Annotated[Path, output("The folder for NAME.png and NAME_mask.png.")],
    model: Sam = _SAM,
    recipe: Annotated[str, Option(help="cavity, which looks for a dark organ, or published.")] = "cavity",
    every: Annotated[int, Option(min=1, help="Take each n-th frame of a clip.")] = 1,
    pixel_size: PixelSize = None,
    keep_surround: KeepSurround = False,
    device: Device = "cpu",
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Draft a mask for each frame. Run again, it adds only what is missing."""
    from sigvox import seg

    settings: dict[str, Any] = {"model": model, "recipe": recipe, "every": every, "pixel_m": pixel_m(pixel_size)}
    with bar("Drafting") as progress:
        labels = seg.draft(
            source, folder, blank=not keep_surround, device=device, threads=threads, progress=progress, **settings
        )
    tally = _tally(labels)
    report(as_json, {"output": folder, **tally}, f"Wrote {folder}: {tally['open']} drafts await `sigvox seg review`.")


@app.command()
def review(
    folder: Annotated[Path, Argument(help="A folder from `seg draft`.")],
    reviewer: Annotated[str | None, Option(help="Who or what decides. It is kept with each decision.")] = None,
    port: Annotated[int, Option(min=0, max=65535, help="On 127.0.0.1.  [default: any free one]")] = 0,
    model: Sam = _SAM,
    device: Device = "cpu",
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Grade and mend drafts in a browser on this machine, until Ctrl-C."""
    from sigvox import seg

    def ready(address: str) -> None:
        print(json.dumps({"url": address}) if as_json else f"Open {address} to review. Ctrl-C stops.", flush=True)
        if sys.stdout.isatty() and not as_json:
            webbrowser.open(address)

    with suppress(KeyboardInterrupt):
        seg.review(folder, port=port, reviewer=reviewer, model=model, device=device, threads=threads, ready=ready)
    if not as_json:
        print(", ".join(f"{count} {status}" for status, count in _tally(seg.Labels(folder)).items()) + ".")


@app.command()
def predict(
    source: Annotated[Path, Argument(help=SCANS)],
    folder: Annotated[Path, output("The folder for NAME_mask.png, NAME_overlay.jpg and measurements.csv.")],
    model: Annotated[str, Option(help=MODEL)],
    pixel_size: PixelSize = None,
    keep_surround: KeepSurround = False,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Outline and measure each frame."""
    from sigvox import seg

    with bar("Outlining") as progress:
        found = seg.predict(
            source,
            folder,
            model,
            pixel_m=pixel_m(pixel_size),
            blank=not keep_surround,
            threads=threads,
            progress=progress,
        )
    text = f"Wrote {folder}: something was found in {sum(one.shape.area > 0 for one in found)} of {len(found)} frames."
    text += " Where no pixel size is known, sizes are in pixels." * any(one.shape.unit == "px" for one in found)
    frames = [{"name": one.name, "presence": one.presence, **asdict(one.shape)} for one in found]
    report(as_json, {"output": folder, "outlined": sum(one.shape.area > 0 for one in found), "frames": frames}, text)


def _drawer(model: str | None, masks: Path | None, option: str) -> Any:
    from sigvox import seg

    if model and masks:
        raise SigvoxError(f"give --model or {option}, not both")
    return seg.Segmenter.load(model) if model else masks


@app.command()
def volume(
    scans: Annotated[list[Path], Argument(help="Two views at right angles, or one sweep as a clip or a folder.")],
    model: Model = None,
    masks: Masks = None,
    step: Annotated[float | None, Option(metavar="MM", help="Between a sweep's parallel frames.")] = None,
    angle: Annotated[float | None, Option(metavar="DEG", help="Between the frames of a probe that rocks.")] = None,
    pixel_size: PixelSize = None,
    as_json: Json = False,
) -> None:
    """Measure an organ's volume, from its masks or with a model."""
    from sigvox import seg

    steps = {"step_m": step and step * MM, "step_rad": angle and math.radians(angle)}
    found = seg.volume_of(scans, _drawer(model, masks, "--masks"), pixel_m=pixel_m(pixel_size), **steps)
    report(as_json, asdict(found), f"{found.volume_m3 * 1e6:.1f} mL, by {found.formula}.")


@app.command()
def evaluate(
    source: Annotated[Path, Argument(help=f"{SCANS} Each subfolder is a class.")],
    model: Model = None,
    predicted: Annotated[Path | None, Option(help="The masks to score: a folder, or a COCO file.")] = None,
    masks: Annotated[Path | None, Option(help=f"The true ones. {MASKS}")] = None,
    table: Table = None,
    pixel_size: PixelSize = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Score a model or masks: Dice by class with 95% intervals, surface distance, false alarms and misses."""
    from sigvox import seg

    if (drawer := _drawer(model, predicted, "--predicted")) is None:
        raise SigvoxError("there is nothing to score: give --model or --predicted")
    with bar("Scoring") as progress:
        scores = seg.evaluate(
            source, drawer, masks, table=table, pixel_m=pixel_m(pixel_size), threads=threads, progress=progress
        )
    classes = seg.summarise(scores)
    report(as_json, {"classes": classes, "frames": [asdict(score) for score in scores]}, scores_in_words(classes))


for command in seg_models.COMMANDS:
    app.command()(command)
