"""Images as a DICOM series of classic MR files, one an image, which every viewer opens."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np

from sigvox.core.dicom import decimals, new_image
from sigvox.core.files import atomic
from sigvox.mri.data import Geometry

_LEVELS = 2**16 - 1
_UNKNOWN = (
    "PatientPosition PositionReferenceIndicator ScanOptions MRAcquisitionType RepetitionTime EchoTime "
    "EchoTrainLength SliceThickness"
)
"""The standard wants these present, and lets them be empty."""


def names(path: Path, count: int) -> list[Path]:
    if count == 1:
        return [path]
    return [path.with_stem(f"{path.stem}_{number:04d}") for number in range(1, count + 1)]


def write(volumes: np.ndarray, geometry: Geometry, path: Path, *, phase: bool) -> None:
    """`volumes` is (volumes, slices, rows, columns). No file is replaced until all are written."""
    volumes = np.nan_to_num(volumes, posinf=0, neginf=0)
    low, high = (-np.pi, np.pi) if phase else (0.0, float(volumes.max()) or 1.0)
    slope = (high - low) / _LEVELS
    affine_mm, spacing_mm = geometry.affine_m[:3] * 1e3, geometry.spacing_m * 1e3
    along_row, down_column = (affine_mm[:, axis] / spacing_mm[axis] for axis in (2, 1))

    file = new_image("MR", "MRImageStorage", empty=_UNKNOWN.split())
    from pydicom.uid import generate_uid

    file.ImageType = [*file.ImageType, "OTHER", "P" if phase else "M"]
    file.SeriesDescription = f"sigvox {'phase (rad)' if phase else 'magnitude'}"
    if not geometry.placed:
        file.ImageComments = "The scan gave no position or orientation: those stored here are arbitrary."
    file.ScanningSequence, file.SequenceVariant = "RM", "NONE"  # research mode
    file.FrameOfReferenceUID = generate_uid(None)
    file.PixelSpacing = decimals(spacing_mm[1:])
    file.ImageOrientationPatient = decimals([*along_row, *down_column])
    (file.SpacingBetweenSlices,) = decimals([abs(affine_mm[:, 0] @ np.cross(along_row, down_column))])
    file.RescaleSlope, file.RescaleIntercept = decimals([slope, low])
    file.RescaleType = "US"  # unspecified
    file.WindowCenter, file.WindowWidth = decimals([(low + high) / 2, high - low])
    file.VOILUTFunction = "LINEAR_EXACT"  # the default function allows no window narrower than 1

    with ExitStack() as pending:
        for number, name in enumerate(names(path, volumes.shape[0] * volumes.shape[1])):
            volume, position = divmod(number, volumes.shape[1])
            file.InstanceNumber, file.AcquisitionNumber = number + 1, volume + 1
            file.ImagePositionPatient = decimals(affine_mm @ [position, 0, 0, 1])
            levels = np.rint((volumes[volume, position].astype(float) - low) / slope).clip(0, _LEVELS)
            file.set_pixel_data(levels.astype(np.uint16), "MONOCHROME2", 16)  # with a new instance UID
            file.save_as(pending.enter_context(atomic(name)), enforce_file_format=True)
