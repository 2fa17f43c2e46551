"""Judging an image with no truth: by how well it predicts sensors that it was not made from."""

import numpy as np

from sigvox.core.arrays import to_numpy
from sigvox.core.grid import Grid
from sigvox.pat.data import Recording
from sigvox.pat.reconstruction import unit_model
from sigvox.pat.waves.spectra import band_passed


def prediction_error(images: np.ndarray, recording: Recording, grid: Grid, threads: int | None = None) -> float:
    """|g A x - y| / |y| for the gain g that fits best, over the samples that the grid can reach.

    Zero is a perfect prediction, and one is none. The gain is fitted so that no method is marked down for its scale.
    """
    model = unit_model(recording, grid, threads)[0]
    geometry = model.geometry
    traces = band_passed(to_numpy(recording.traces[:]).astype(float), geometry.band_hz, geometry.step_s)
    predicted, heard = (part[..., geometry.audible()] for part in (model(images).astype(float), traces))
    match = max(np.vdot(predicted, heard), 0) ** 2 / (np.vdot(predicted, predicted) * np.vdot(heard, heard) or 1)
    return float(np.sqrt(max(1 - match, 0)))
