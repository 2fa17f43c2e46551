"""B-mode as a calibrated DICOM ultrasound image."""

import numpy as np

from sigvox.core.dicom import decimals, new_image
from sigvox.core.errors import SigvoxError, require
from sigvox.core.files import PathLike, atomic
from sigvox.core.image import Image
from sigvox.core.limits import check_bytes
from sigvox.us.bmode import grey_levels

_CENTIMETRES = 3


def save(decibels: Image, path: PathLike, dynamic_range_db: float, frame_rate_hz: float | None) -> None:
    """One region holds the pixel size and, as its reference pixel, the place of x = z = 0."""
    if len(decibels.grid.shape) == 3:
        raise SigvoxError(f"{path}: DICOM ultrasound images are flat: write a volume as .npz")
    pydicom = require("pydicom", extra="formats", purpose="DICOM")
    raster = decibels.raster(outside=-dynamic_range_db)
    frames, rows, columns = raster.values.shape
    check_bytes(2 * frames * rows * columns, "the DICOM file", "write fewer frames")
    step_m = max(raster.grid.spacing) or 1e-4

    region = pydicom.Dataset()
    region.RegionSpatialFormat = region.RegionDataType = 1  # 2-D tissue
    region.RegionFlags = 2  # its scale is not changed by hand
    region.RegionLocationMinX0 = region.RegionLocationMinY0 = 0
    region.RegionLocationMaxX1, region.RegionLocationMaxY1 = columns - 1, rows - 1
    region.PhysicalUnitsXDirection = region.PhysicalUnitsYDirection = _CENTIMETRES
    region.PhysicalDeltaX = region.PhysicalDeltaY = step_m * 100
    for letter, (start_m, _) in zip("YX", raster.grid.spans, strict=True):
        pixel = round(-start_m / step_m)
        setattr(region, f"ReferencePixel{letter}0", pixel)
        setattr(region, f"ReferencePixelPhysicalValue{letter}", (start_m + pixel * step_m) * 100)

    storage = "UltrasoundMultiFrameImageStorage" if frames > 1 else "UltrasoundImageStorage"
    file = new_image("US", storage, empty=["PatientOrientation"])
    file.SequenceOfUltrasoundRegions = [region]
    file.PixelSpacing = decimals([step_m * 1e3] * 2)  # many viewers ignore regions
    pixels = np.stack([grey_levels(frame, dynamic_range_db) for frame in raster.values])
    file.set_pixel_data(pixels if frames > 1 else pixels[0], "MONOCHROME2", 8)
    if frames > 1:
        file.FrameIncrementPointer = pydicom.tag.Tag("FrameTime")
        file.FrameTime = f"{1e3 / frame_rate_hz:.8g}" if frame_rate_hz else "0"
    with atomic(path) as scratch:
        file.save_as(scratch, enforce_file_format=True)
