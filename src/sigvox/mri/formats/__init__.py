"""Reading k-space from files, and writing it and its reconstructions."""

from sigvox.mri.formats.bare import kspace_from_array
from sigvox.mri.formats.loading import holds_kspace, load, recognises
from sigvox.mri.formats.saving import check_format, save_kspace, save_result, written_files

__all__ = [
    "check_format",
    "holds_kspace",
    "kspace_from_array",
    "load",
    "recognises",
    "save_kspace",
    "save_result",
    "written_files",
]
