"""Images as NIfTI-1, whose frame is RAS in millimetres."""

import gzip
from pathlib import Path

import numpy as np

from sigvox.core.files import atomic
from sigvox.mri.data import Geometry

_LPS_M_TO_RAS_MM = np.diag([-1e3, -1e3, 1e3, 1])


def write(volumes: np.ndarray, geometry: Geometry, path: Path, *, phase: bool) -> None:
    """(volumes, slices, rows, columns) is stored in reverse, as NIfTI's first axis is its fastest."""
    import nibabel

    affine = _LPS_M_TO_RAS_MM @ geometry.affine_m[:, [2, 1, 0, 3]]
    image = nibabel.Nifti1Image((volumes if len(volumes) > 1 else volumes[0]).T.astype(np.float32), affine)
    code = "scanner" if geometry.placed else "aligned"
    image.set_qform(affine, code)
    image.set_sform(affine, code)
    image.header.set_xyzt_units("mm")
    content = "phase (rad)" if phase else "magnitude"
    image.header["descrip"] = f"sigvox {content}{'' if geometry.placed else '; orientation unknown'}"
    stored = image.to_bytes()
    with atomic(path) as scratch:
        scratch.write_bytes(gzip.compress(stored, 1, mtime=0) if path.suffix.lower() == ".gz" else stored)
