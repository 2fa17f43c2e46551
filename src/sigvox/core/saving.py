"""Writing named arrays, for NumPy or for MATLAB."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sigvox.core.arrays import to_numpy
from sigvox.core.files import PathLike, atomic
from sigvox.core.frames import Frames
from sigvox.core.limits import check_bytes

ARRAYS = (".npz", ".mat")


def write_arrays(path: PathLike, arrays: Mapping[str, Any]) -> None:
    """As a MATLAB file if that is the extension, and else as `.npz`, where `Frames` are written one at a time."""
    with atomic(path) as scratch:
        if scratch.suffix.lower() == ".mat":
            size = sum(getattr(values, "nbytes", 0) for values in arrays.values())
            check_bytes(size, f"{path}", "write .npz")
            _write_mat(scratch, arrays)
        else:
            _write_npz(scratch, arrays)


def _write_mat(path: Path, arrays: Mapping[str, Any]) -> None:
    from scipy.io import savemat

    with path.open("wb") as stream:
        savemat(stream, {name: to_numpy(values) for name, values in arrays.items()})


def _write_npz(path: Path, arrays: Mapping[str, Any]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                if isinstance(values, Frames):
                    header = {"descr": np.dtype(values.dtype).str, "fortran_order": False, "shape": values.shape}
                    np.lib.format.write_array_header_1_0(member, header)
                    for frame in values:
                        member.write(frame.tobytes())
                else:
                    np.lib.format.write_array(member, to_numpy(values), allow_pickle=False)
