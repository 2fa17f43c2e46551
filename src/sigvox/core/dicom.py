"""What every DICOM image that sigvox writes has in common."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from sigvox.core.errors import require

_EMPTY = "PatientName PatientID PatientBirthDate PatientSex ReferringPhysicianName StudyID AccessionNumber Laterality"
"""The standard wants these present. Who was scanned is never copied from a raw scan."""


def new_image(modality: str, storage: str, *, empty: Iterable[str] = ()) -> Any:
    """A pydicom data set in a study of its own. `storage` names its SOP class, and `empty` more tags to leave blank."""
    pydicom = require("pydicom", extra="formats", purpose="DICOM")
    file, uid, now = pydicom.Dataset(), pydicom.uid, datetime.now()
    file.file_meta = pydicom.dataset.FileMetaDataset()
    file.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    file.SOPClassUID = getattr(uid, storage)
    file.StudyInstanceUID, file.SeriesInstanceUID = uid.generate_uid(None), uid.generate_uid(None)
    for keyword in (*_EMPTY.split(), *empty):
        setattr(file, keyword, "")
    file.StudyDate = file.ContentDate = now.strftime("%Y%m%d")
    file.StudyTime = file.ContentTime = now.strftime("%H%M%S")
    file.Modality, file.Manufacturer, file.ImageType = modality, "sigvox", ["DERIVED", "SECONDARY"]
    file.SeriesNumber = file.InstanceNumber = 1
    file.BurnedInAnnotation = "NO"
    return file


def decimals(values: Iterable[float]) -> list[str]:
    """Numbers that fit the 16 characters of a decimal string."""
    return [f"{value:.8g}" for value in values]
