"""Ultrasound: from channel data to B-mode, Doppler and measurements."""

from sigvox.beamforming.aperture import Aperture
from sigvox.beamforming.methods import (
    CoherenceFactor,
    DelayAndSum,
    DelayMultiplyAndSum,
    GeneralizedCoherenceFactor,
    Method,
)
from sigvox.beamforming.networks import Compact, Published
from sigvox.beamforming.variance import EigenspaceMinimumVariance, MinimumVariance
from sigvox.core.metrics import closeness
from sigvox.us.able import Able
from sigvox.us.bmode import bmode
from sigvox.us.comparison import Comparison, compare
from sigvox.us.data import ChannelData
from sigvox.us.demodulation import demodulate
from sigvox.us.flow import Doppler, doppler
from sigvox.us.formats import load, save
from sigvox.us.grids import default_grid
from sigvox.us.imaging import beamform
from sigvox.us.measure import measure_cyst, measure_point
from sigvox.us.outputs import save_doppler, save_image
from sigvox.us.phantoms import Phantom
from sigvox.us.probe import Lens, Probe
from sigvox.us.setups import Setup, sequence
from sigvox.us.simulation import simulate
from sigvox.us.sound_speed import find_sound_speed
from sigvox.us.training import train
from sigvox.us.transmits import Transmits

__all__ = [
    "Able",
    "Aperture",
    "ChannelData",
    "CoherenceFactor",
    "Compact",
    "Comparison",
    "DelayAndSum",
    "DelayMultiplyAndSum",
    "Doppler",
    "EigenspaceMinimumVariance",
    "GeneralizedCoherenceFactor",
    "Lens",
    "Method",
    "MinimumVariance",
    "Phantom",
    "Probe",
    "Published",
    "Setup",
    "Transmits",
    "beamform",
    "bmode",
    "closeness",
    "compare",
    "default_grid",
    "demodulate",
    "doppler",
    "find_sound_speed",
    "load",
    "measure_cyst",
    "measure_point",
    "save",
    "save_doppler",
    "save_image",
    "sequence",
    "simulate",
    "train",
]
