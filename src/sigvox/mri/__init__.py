"""MRI: calibrationless reconstruction of undersampled multi-coil k-space."""

from sigvox.mri.ard import RankModel
from sigvox.mri.comparison import compare
from sigvox.mri.data import Geometry, KSpace, Result
from sigvox.mri.formats import kspace_from_array, load, save_kspace, save_result
from sigvox.mri.methods import Loraks, Sake
from sigvox.mri.reconstruction import reconstruct
from sigvox.mri.sampling import make_mask, undersample
from sigvox.mri.simulation import Anatomy, simulate
from sigvox.mri.training import train

__all__ = [
    "Anatomy",
    "Geometry",
    "KSpace",
    "Loraks",
    "RankModel",
    "Result",
    "Sake",
    "compare",
    "kspace_from_array",
    "load",
    "make_mask",
    "reconstruct",
    "save_kspace",
    "save_result",
    "simulate",
    "train",
    "undersample",
]
