"""Ultrasound DICOM. Only the pixels and their calibration are taken from it."""

import hashlib
import secrets
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from sigvox.core.errors import SigvoxError, require
from sigvox.core.frames import Frames, spool
from sigvox.seg.data import Clip, PixelSize, check_size

_TWO_D, _CENTIMETRES = 1, 3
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
    def grey(values: np.ndarray) -> np.ndarray:
        top, kind = 2**file.BitsStored - 1, file.PhotometricInterpretation
        if kind == "PALETTE COLOR":
            values = pydicom.pixels.apply_color_lut(values, file)[..., :3]
            top = 255 if values.dtype == np.uint8 else 65535
        levels = (
            values @ np.array([0.299, 0.587, 0.114], np.float32) if values.ndim == 3 else values
        )  # YBR comes as RGB
        levels = np.clip(levels * (255 / top), 0, 255).round().astype(np.uint8)
        return (255 - levels if kind == "MONOCHROME1" else levels)[None]

    return spool(map(grey, pydicom.pixels.iter_pixels(file)))


def _regions(file: Any) -> list[Any]:
    return [
        region
        for region in file.get("SequenceOfUltrasoundRegions") or ()
        if region.get("RegionSpatialFormat") == _TWO_D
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
    apart = len(boxes) == 2 and any(
        min(a.stop, b.stop) - max(a.start, b.start) <= 2 for a, b in zip(*boxes, strict=True)
    )
    return tuple(boxes) if apart else ()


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
