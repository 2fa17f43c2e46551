"""Photoacoustics: wave models, reconstruction from few sensors, and haemoglobin."""

from sigvox.pat.comparison import compare
from sigvox.pat.data import Recording
from sigvox.pat.focus import find_sound_speed
from sigvox.pat.formats import load, load_truth, save_recording
from sigvox.pat.grids import default_grid
from sigvox.pat.holdout import prediction_error
from sigvox.pat.learned import UNet, Unrolled
from sigvox.pat.medium import TwoSpeeds
from sigvox.pat.methods import Backprojection, Tikhonov, TimeReversal, TotalVariation
from sigvox.pat.outputs import save_image, save_maps
from sigvox.pat.reconstruction import reconstruct
from sigvox.pat.simulation import arc, line, phantom, record_times, simulate, transducer
from sigvox.pat.study.protocol import Protocol
from sigvox.pat.study.run import run_study
from sigvox.pat.training.run import train
from sigvox.pat.unmixing import unmix
from sigvox.pat.waves.geometry import Solver
from sigvox.pat.waves.model import WaveModel

__all__ = [
    "Backprojection",
    "Protocol",
    "Recording",
    "Solver",
    "Tikhonov",
    "TimeReversal",
    "TotalVariation",
    "TwoSpeeds",
    "UNet",
    "Unrolled",
    "WaveModel",
    "arc",
    "compare",
    "default_grid",
    "find_sound_speed",
    "line",
    "load",
    "load_truth",
    "phantom",
    "prediction_error",
    "reconstruct",
    "record_times",
    "run_study",
    "save_image",
    "save_maps",
    "save_recording",
    "simulate",
    "train",
    "transducer",
    "unmix",
]
