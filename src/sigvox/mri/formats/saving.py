"""Writing k-space and reconstructions, in the format that the extension names."""

import math
from pathlib import Path

import numpy as np

from sigvox.core.files import PathLike, check_suffix
from sigvox.core.frames import Frames
from sigvox.core.saving import ARRAYS
from sigvox.mri.data import KSpace, Result
from sigvox.mri.formats import cfl, dicom, nifti, npz
from sigvox.mri.formats.encoding import spacing_only

_RESULT_SUFFIXES = (".png", *ARRAYS, ".cfl", ".nii", ".nii.gz", ".dcm")
_KSPACE_SUFFIXES = (".npz", ".cfl")


def check_format(path: PathLike, *, kspace: bool = False) -> str:
    """The extension, if a result can be written with it here. With `kspace`, the same for `save_kspace`."""
    if kspace:
        return check_suffix(path, _KSPACE_SUFFIXES)
    return ".nii.gz" if Path(path).name.lower().endswith(".nii.gz") else check_suffix(path, _RESULT_SUFFIXES)


def written_files(path: PathLike, *, stack: tuple[int, ...] | None = ()) -> list[Path]:
    """Every file that saving to `path` makes. DICOM has one for each image of the stack."""
    path = Path(path)
    if path.suffix.lower() == ".dcm":
        return dicom.names(path, math.prod(stack or ()))
    return list(cfl.pair(path)) if path.suffix.lower() == ".cfl" else [path]


def save_kspace(data: KSpace, path: PathLike) -> None:
    """Samples outside the mask are written as zeros. Only `.npz` keeps the mask, extent and geometry."""
    suffix = check_format(path, kspace=True)

    def problem(index: int) -> np.ndarray:
        return data.samples[index] if data.mask is None else np.where(data.mask[index], data.samples[index], 0)

    if suffix == ".cfl":
        cfl.write(Path(path), problem, data.stack or ())
    else:
        npz.write_kspace(data, Frames(problem, data.samples.shape, data.samples.dtype), Path(path))


def save_result(result: Result, path: PathLike, *, phase: bool = False, title: str = "") -> None:
    """PNG, NIfTI and DICOM hold the magnitude, or the phase if `phase`. The other formats hold both."""
    suffix, path = check_format(path), Path(path)
    values = np.asarray(result.phase if phase else result.image)
    stack, shape = values.shape[:-2], values.shape[-2:]
    volumes = values.reshape(-1, stack[-1] if stack else 1, *shape)
    geometry = result.geometry or spacing_only(np.full(3, 1e-3), volumes.shape[1:])
    if suffix in ARRAYS:
        npz.write_result(result, path)
    elif suffix == ".cfl":
        combined = (result.image * np.exp(1j * result.phase)).reshape(-1, 1, *shape)
        cfl.write(path, combined.__getitem__, stack)
    elif suffix == ".png":
        from sigvox.mri.formats import png  # matplotlib is slow to import

        png.write(values, result.geometry, path, phase=phase, title=title)
    elif suffix == ".dcm":
        dicom.write(volumes, geometry, path, phase=phase)
    else:
        nifti.write(volumes, geometry, path, phase=phase)
