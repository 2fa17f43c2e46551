"""Photoacoustics: wave models, reconstruction from few sensors, and haemoglobin."""

from sigvox.pat.data import Recording
from sigvox.pat.formats import load, save_recording
from sigvox.pat.grids import default_grid
from sigvox.pat.learned import UNet, Unrolled
from sigvox.pat.medium import TwoSpeeds
from sigvox.pat.methods import Backprojection, Tikhonov, TimeReversal, TotalVariation
from sigvox.pat.reconstruction import reconstruct
from sigvox.pat.training.run import train
from sigvox.pat.unmixing import unmix
from sigvox.pat.waves.geometry import Solver
from sigvox.pat.waves.model import WaveModel
