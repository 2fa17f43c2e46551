"""Ultrasound DICOM. Only the pixels and their calibration are taken from it."""

import hashlib
import math
import secrets
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sigvox.core.errors import SigvoxError, require
from sigvox.core.frames import Frames, spool
from sigvox.seg.data import Clip, PixelSize, check_size

_TWO_D, _CENTIMETRES, _BARS = 1, 3, (0x0D, 0x0E)
_SALT = secrets.token_bytes(16)
"""New in each process, so that a patient's key can never be traced back to their number."""


def recognises(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(132)[128:] == b"DICM" and path.name.upper() != "DICOMDIR"


def read(path: Path) -> tuple[Clip, np.ndarray | None]:
    """The clip as it is stored, and a mask of its calibrated 2-D regions if those can be trusted."""
    pydicom = require("pydicom", extra="formats", purpose="DICOM")
    with warnings.catch_warnings(action="ignore"):  # they quote the values of faulty tags, names among them
        file = pydicom.dcmread(path)
        if "PixelData" not in file:
            raise SigvoxError("is a DICOM file with no picture in it, or is cut short")
        check_size((file.Rows, file.Columns))
        pixel_m, allowed, note = _calibration(file)
        who = str(file.get("PatientID") or file.get("StudyInstanceUID") or "")
        patient = hashlib.blake2b(who.encode(), key=_SALT, digest_size=8).hexdigest() if who else None
        return Clip(
            _frames(pydicom, file), pixel_m, patient, ("DICOM", note), _panes(file) if allowed is not None else ()
        ), allowed


def _frames(pydicom: Any, file: Any) -> Frames:
    syntax, kind = file.file_meta.TransferSyntaxUID, file.PhotometricInterpretation
    if syntax.is_compressed and not pydicom.pixels.get_decoder(syntax).is_available:
        raise SigvoxError(f"is compressed as {syntax.name}, which needs a decoder: run pip install python-gdcm")

    def levels() -> Iterator[np.ndarray]:
        for values in pydicom.pixels.iter_pixels(file):  # YBR comes as RGB
            yield pydicom.pixels.apply_color_lut(values, file)[..., :3] if kind == "PALETTE COLOR" else values

    # Words often hold fewer bits than they say.
    deep = file.BitsStored > 8 or kind == "PALETTE COLOR"
    top = (
        2 ** max(max(int(values.max()) for values in levels()).bit_length(), 8) - 1 if deep else 2**file.BitsStored - 1
    )

    def grey(values: np.ndarray) -> np.ndarray:
        values = values @ np.array([0.299, 0.587, 0.114], np.float32) if values.ndim == 3 else values
        values = np.clip(values * (255 / top), 0, 255).round().astype(np.uint8)
        return (255 - values if kind == "MONOCHROME1" else values)[None]

    return spool(map(grey, levels()))


def _regions(file: Any) -> list[Any]:
    return [
        region
        for region in file.get("SequenceOfUltrasoundRegions") or ()
        if region.get("RegionSpatialFormat") == _TWO_D
        and region.get("RegionDataType") not in _BARS
        and region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == _CENTIMETRES
    ]


def _panes(file: Any) -> tuple[tuple[slice, slice], ...]:
    """Two regions that do not overlap are two views. A colour box lies within its view."""
    boxes = [
        (
            slice(r.RegionLocationMinY0, r.RegionLocationMaxY1 + 1),
            slice(r.RegionLocationMinX0, r.RegionLocationMaxX1 + 1),
        )
        for r in _regions(file)
    ]
    views: list[tuple[slice, slice]] = []
    for box in sorted(boxes, key=lambda box: -math.prod(side.stop - side.start for side in box)):
        if all(
            any(min(a.stop, b.stop) - max(a.start, b.start) <= 2 for a, b in zip(box, view, strict=True))
            for view in views
        ):
            views.append(box)
    return tuple(sorted(views, key=boxes.index)) if len(views) == 2 else ()


def _calibration(file: Any) -> tuple[PixelSize | None, np.ndarray | None, str]:
    """Programs that crop or shrink a picture often leave its regions as they were."""
    regions = _regions(file)
    if not regions:
        spacing = np.array(file.get("PixelSpacing") or [0, 0], float) * 1e-3
        if _plausible(spacing):
            return (spacing[0], spacing[1]), None, "the pixel size is its Pixel Spacing"
        return None, None, "it has no calibration"
    starts = np.array([(region.RegionLocationMinY0, region.RegionLocationMinX0) for region in regions])
    ends = np.array([(region.RegionLocationMaxY1, region.RegionLocationMaxX1) for region in regions])
    sizes = abs(np.array([(region.PhysicalDeltaY, region.PhysicalDeltaX) for region in regions], float)) * 1e-2
    beyond = ends.max(0) - (file.Rows, file.Columns)
    # A region that still ends at one edge shows a crop along the other axis, which keeps the pixel size.
    if (beyond > 0).any() and not np.isin(beyond, (-1, 0)).any():
        return None, None, "its regions do not fit the picture, which was resized after it was calibrated"
    allowed = None
    if (beyond <= 0).all():
        allowed = np.zeros((file.Rows, file.Columns), bool)
        for (top, left), (bottom, right) in zip(starts, ends, strict=True):
            allowed[top : bottom + 1, left : right + 1] = True
    if not _plausible(sizes) or not np.allclose(sizes, sizes[0], rtol=5e-3, atol=0):
        return None, allowed, "its regions do not agree on one plausible pixel size"
    return (sizes[0, 0], sizes[0, 1]), allowed, "the pixel size is that of its ultrasound regions"


def _plausible(sizes_m: np.ndarray) -> bool:
    """Converters write 1 mm where they know nothing, and no scanner's pixels are so coarse."""
    return bool(sizes_m.shape[-1:] == (2,) and ((sizes_m > 1e-6) & (sizes_m < 0.999e-3)).all())
