"""What the segmentation commands share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from sigvox.cli.common import MM, aligned
from sigvox.core.errors import SigvoxError

SCANS = "A picture, a video or a DICOM file, or a folder of them."
MASKS = "A folder of masks, or a COCO file.  [default: those beside the scans]"
MODEL = "breast, bladder, or a folder from `seg train` or `seg quantize`."
TABLE = "A CSV file with each scan's name, and its group, split (train or test) or pixel_mm_x."
Masks = Annotated[Path | None, Option(help=MASKS)]
Table = Annotated[Path | None, Option(help=TABLE)]
PixelSize = Annotated[
    str | None,
    Option(metavar="MM", help="One size, or 0.15x0.2 as z by x.  [default: a DICOM's own, if it can be trusted]"),
]


def pixel_m(text: str | None) -> list[float] | None:
    try:
        sizes = None if text is None else [float(part) for part in text.lower().split("x")]
    except ValueError:
        raise SigvoxError(
            f"--pixel-size takes millimetres, with a decimal point: 0.2 or 0.15x0.2, not '{text}'"
        ) from None
    if sizes and not all(0.001 <= size <= 5 for size in sizes):
        raise SigvoxError(f"--pixel-size {text} is outside 0.001 to 5: it takes millimetres, with a decimal point")
    return sizes and [size * MM for size in sizes]


def scores_in_words(classes: Mapping[str, Any]) -> str:
    from sigvox.seg.evaluation import in_words

    return aligned({name: in_words(figures) for name, figures in classes.items()})
