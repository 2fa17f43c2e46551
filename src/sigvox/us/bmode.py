"""B-mode: envelope, depth gain and log compression."""

import numpy as np

from sigvox.core.arrays import Array, like, namespace
from sigvox.core.frames import Frames, framewise
from sigvox.core.image import Image
from sigvox.core.limits import check_range

DYNAMIC_RANGE_DB = 60.0


def bmode(image: Image, dynamic_range_db: float = DYNAMIC_RANGE_DB, gain_db_per_m: float = 0.0) -> Image:
    """20 log10 |values| after a gain that grows with depth, from -`dynamic_range_db` up to 0.

    Zero is the peak of all frames, so that a clip does not flicker.
    """
    floor = 10 ** (-check_range("the dynamic range", dynamic_range_db, 1, 300, "dB") / 20)
    depths = image.grid.axes[0].reshape(-1, *[1] * (len(image.grid.shape) - 1))
    gains_db = check_range("the depth gain", gain_db_per_m, -1e4, 1e4, "dB/m") * depths
    gains = 10 ** ((gains_db - gains_db.max()) / 20)
    envelope = framewise(lambda values: abs(values) * like(gains, values), image.values)
    peak = max(frame.max() for frame in envelope) if isinstance(envelope, Frames) else envelope.max()

    def compress(values: Array) -> Array:
        xp = namespace(values)
        return 20 * xp.log10(xp.clip(values / (peak if peak > 0 else 1), floor, None))

    return Image(framewise(compress, envelope), image.grid)


def grey_levels(decibels: np.ndarray, dynamic_range_db: float) -> np.ndarray:
    """B-mode as bytes."""
    return np.round(255 * np.clip(1 + decibels / dynamic_range_db, 0, 1)).astype(np.uint8)
