"""Telling from the image which way round a scanner stores pressure."""

from dataclasses import replace

import numpy as np

from sigvox.core.errors import SigvoxError
from sigvox.pat import medium
from sigvox.pat.data import Recording
from sigvox.pat.grids import default_grid
from sigvox.pat.reconstruction import reconstruct


def find_polarity(recording: Recording) -> int:
    """-1 if the middle frame's image clearly falls below its border, as light can only raise pressure; else 1."""
    one = recording.select(frames=recording.frame_count // 2, wavelengths=0)
    one = replace(one, sound_speed_m_s=medium.nominal(one.sound_speed_m_s))
    try:
        grid = default_grid(one, most=192)
        image = reconstruct(one, grid).values.reshape(grid.shape)
    except SigvoxError:  # a scan that gives no image must still open, so that `info` can show what is wrong with it
        return 1
    low, high = np.quantile(image, [0.001, 0.999]) - np.median(np.r_[image[0], image[-1], image[:, 0], image[:, -1]])
    return -1 if -low > 1.2 * high else 1
