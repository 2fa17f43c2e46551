"""Photoacoustic files: `load` any of them, and `save_recording` as IPASC or `.npz`."""

from sigvox.pat.formats.loading import UnknownLayout, load, load_truth, recognises
from sigvox.pat.formats.saving import RECORDING_SUFFIXES, save_recording

__all__ = ["RECORDING_SUFFIXES", "UnknownLayout", "load", "load_truth", "recognises", "save_recording"]
