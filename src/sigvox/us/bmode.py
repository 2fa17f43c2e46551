"""B-mode: envelope, depth gain and log compression."""

import numpy as np

from sigvox.core.arrays import like, to_numpy
from sigvox.core.errors import SigvoxError, check_kind
from sigvox.core.frames import Frames, framewise
from sigvox.core.image import Image
from sigvox.core.limits import check_range
from sigvox.core.metrics import decibels

DYNAMIC_RANGE_DB = 60.0


def check_linear(image: Image) -> None:
    """Decibels would pass for amplitudes, and turn the picture and its measures inside out."""
    check_kind(image, Image, "an image, as us.beamform gives")
    if "complex" not in str(image.values.dtype) and (first := to_numpy(image.values[0])).max() <= 0 and first.any():
        raise SigvoxError("the image is in decibels already: give the one that us.beamform returned")


def bmode(image: Image, dynamic_range_db: float = DYNAMIC_RANGE_DB, gain_db_per_m: float = 0.0) -> Image:
    """20 log10 |values| after a gain that grows with depth, from -`dynamic_range_db` up to 0.

    Zero is the peak of all frames, so that a clip does not flicker.
    """
    check_linear(image)
    check_range("the dynamic range", dynamic_range_db, 1, 300, "dB")
    depths = image.grid.axes[0].reshape(-1, *[1] * (len(image.grid.shape) - 1))
    gains_db = check_range("the depth gain", gain_db_per_m, -1e4, 1e4, "dB/m") * depths
    gains = 10 ** ((gains_db - gains_db.max()) / 20)
    envelope = framewise(lambda values: abs(values) * like(gains, values), image.values)
    peak = max(frame.max() for frame in envelope) if isinstance(envelope, Frames) else envelope.max()
    return Image(framewise(lambda values: decibels(values, dynamic_range_db, peak), envelope), image.grid)


def grey_levels(levels_db: np.ndarray, dynamic_range_db: float) -> np.ndarray:
    """B-mode as bytes."""
    return np.round(255 * np.clip(1 + levels_db / dynamic_range_db, 0, 1)).astype(np.uint8)
