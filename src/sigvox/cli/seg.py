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

from sigvox.cli.common import MM, Device, Json, Threads, aligned, group, output, report
from sigvox.core.errors import SigvoxError
from sigvox.core.progress import bar

app = group("Ultrasound segmentation: draft labels, review them, and measure.")
_SCANS = "A picture, a video or a DICOM file, or a folder of them."
_MASKS = "A folder of masks, or a COCO file.  [default: those beside the scans]"
_SAM = "facebook/sam2.1-hiera-tiny"
Model = Annotated[str, Option(help="A SAM or SAM 2, by its hub name or folder, or a SAMUS as .onnx.")]
PixelSize = Annotated[
    str | None,
    Option(metavar="MM", help="One size, or 0.15x0.2 as z by x.  [default: a DICOM's own, if it can be trusted]"),
]


def _pixel_m(text: str | None) -> list[float] | None:
    try:
        sizes = None if text is None else [float(part) for part in text.lower().split("x")]
    except ValueError:
        raise SigvoxError(
            f"--pixel-size takes millimetres, with a decimal point: 0.2 or 0.15x0.2, not '{text}'"
        ) from None
    if sizes and not all(0.001 <= size <= 5 for size in sizes):
        raise SigvoxError(f"--pixel-size {text} is outside 0.001 to 5: it takes millimetres, with a decimal point")
    return sizes and [size * MM for size in sizes]


def _tally(labels: Any) -> dict[str, int]:
    statuses = [label.status for label in labels.current().values()]
    return {status: statuses.count(status) for status in ("open", "accepted", "rejected")}


@app.command()
def draft(
    source: Annotated[Path, Argument(help=_SCANS)],
    folder: Annotated[Path, output("The folder for NAME.png and NAME_mask.png.")],
    model: Model = _SAM,
    recipe: Annotated[str, Option(help="cavity, which looks for a dark organ, or published.")] = "cavity",
    every: Annotated[int, Option(min=1, help="Take each n-th frame of a clip.")] = 1,
    pixel_size: PixelSize = None,
    keep_surround: Annotated[
        bool, Option("--keep-surround", help="Do not blank what is outside the scan, names included.")
    ] = False,
    device: Device = "cpu",
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Draft a mask for each frame. Run again, it adds only what is missing."""
    from sigvox import seg

    settings: dict[str, Any] = {"model": model, "recipe": recipe, "every": every, "pixel_m": _pixel_m(pixel_size)}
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
    model: Model = _SAM,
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
def volume(
    scans: Annotated[list[Path], Argument(help="Two views at right angles, or one sweep as a clip or a folder.")],
    masks: Annotated[Path | None, Option(help=_MASKS)] = None,
    step: Annotated[float | None, Option(metavar="MM", help="Between a sweep's parallel frames.")] = None,
    angle: Annotated[float | None, Option(metavar="DEG", help="Between the frames of a probe that rocks.")] = None,
    pixel_size: PixelSize = None,
    as_json: Json = False,
) -> None:
    """Measure an organ's volume from its masks."""
    from sigvox import seg

    steps = {"step_m": step and step * MM, "step_rad": angle and math.radians(angle)}
    found = seg.volume_of(scans, masks, pixel_m=_pixel_m(pixel_size), **steps)
    report(as_json, asdict(found), f"{found.volume_m3 * 1e6:.1f} mL, by {found.formula}.")


@app.command()
def evaluate(
    source: Annotated[Path, Argument(help=f"{_SCANS} Each subfolder is a class.")],
    predicted: Annotated[Path, Option(help="The masks to score: a folder, or a COCO file.")],
    masks: Annotated[Path | None, Option(help=f"The true ones. {_MASKS}")] = None,
    pixel_size: PixelSize = None,
    as_json: Json = False,
) -> None:
    """Score masks: Dice by class with 95% intervals, surface distance, false alarms and misses."""
    from sigvox import seg

    with bar("Scoring") as progress:
        scores = seg.evaluate(source, predicted, masks, pixel_m=_pixel_m(pixel_size), progress=progress)
    classes, lines = seg.summarise(scores), {}
    for name, row in classes.items():
        scale, unit = (1 / MM, "mm") if row["distance_unit"] == "m" else (1, "px")
        parts = [f"{row['frames']} frames", f"Dice {row['dice']:.3f}"]
        parts[-1] += " [{:.3f}, {:.3f}]".format(*row["dice_interval"]) if row["dice_interval"] else ""
        if row["distance_unit"]:
            parts.append(f"distance {row['mean_distance'] * scale:.2f} {unit} (95%: {row['distance_95'] * scale:.2f})")
        parts += [
            f"{key.replace('_', ' ')} {row[key]:.0%}" for key in ("false_alarms", "misses") if row[key] is not None
        ]
        lines[name] = ", ".join(parts)
    report(as_json, {"classes": classes, "frames": [asdict(score) for score in scores]}, aligned(lines))
