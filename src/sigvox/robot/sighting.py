"""Finding a template in the live ultrasound image, and the target on the table from many such sightings."""

from __future__ import annotations

import math

import numpy as np
from PIL import Image

from sigvox import seg
from sigvox.core.errors import SigvoxError
from sigvox.core.files import PathLike
from sigvox.core.jit import kernel
from sigvox.robot.task import IMAGE_SIDE, IMAGE_WIDTH_M

_ASIDE, _DEEPER = 12, 4
_CHANCE, _MEMORY = 0.35, 0.95


def reduced(picture: np.ndarray, side: int = IMAGE_SIDE) -> np.ndarray:
    return np.array(Image.fromarray(picture).resize((side, side), Image.Resampling.BOX))


def load_template(path: PathLike) -> np.ndarray:
    """A picture of the target, centred from side to side, as wide and deep as the live image."""
    template = reduced(seg.load(path, blank=False).frames[0])
    if template.std(1).mean() < 2:
        raise SigvoxError(f"{path}: shows nothing to match: give a picture of the target as the template")
    return template


@kernel
def _contrast(picture: np.ndarray) -> np.ndarray:
    """Without each row's mean, which is the gain and the layers of tissue, and scaled to a norm of one."""
    values = picture.astype(np.float32)
    for row in values:
        row -= row.mean()
    return values / np.float32(np.sqrt((values**2).sum()) + 1e-3)


@kernel
def match(picture: np.ndarray, template: np.ndarray) -> tuple[float, float, float]:
    """The correlation with the template in the middle and at its best, and that place's offset in widths."""
    ours, theirs, side = _contrast(picture), _contrast(template), len(picture)
    profile = np.zeros(2 * _ASIDE + 1, np.float32)
    for deeper in range(-_DEEPER, _DEEPER + 1, 2):
        first, last = max(deeper, 0), side + min(deeper, 0)
        products = ours[first:last].T @ theirs[first - deeper : last - deeper]
        for aside in range(-_ASIDE, _ASIDE + 1):
            total = np.float32(0)
            for column in range(max(aside, 0), side + min(aside, 0)):
                total += products[column, column - aside]
            profile[aside + _ASIDE] = max(profile[aside + _ASIDE], total)
    # A target wider than the template gives a flat top, whose middle is wanted.
    weights = np.maximum(profile - 0.7 * profile.max(), 0) + 1e-9
    middle = (weights * np.arange(-_ASIDE, _ASIDE + 1)).sum() / weights.sum()
    return profile[_ASIDE], profile.max(), middle / side


class Tracker:
    """Least squares with fading memory. A sighting fixes the target's place along the image's plane, and no more."""

    def __init__(self) -> None:
        self._sums = np.zeros(5)

    def update(self, picture: np.ndarray, template: np.ndarray, pose: np.ndarray, force_n: float) -> list[float]:
        """The target's (x, y) offset from the probe in metres, how sure that is from 0 to 1, and the likeness now."""
        likeness, best, aside = match(picture, template)
        x, y, _, heading = pose.tolist()
        cos, sin = math.cos(heading), math.sin(heading)
        along, weight = cos * x + sin * y + aside * IMAGE_WIDTH_M, min(max(best - _CHANCE, 0) * 4, 1) * (force_n > 3)
        self._sums = _MEMORY * self._sums + weight * (1 - _MEMORY) * np.array(
            [cos**2, cos * sin, sin**2, cos * along, sin * along]
        )
        xx, xy, yy, bx, by = self._sums.tolist()
        bx, by, sure = bx - xx * x - xy * y, by - xy * x - yy * y, xx + yy
        xx, yy = xx + 0.02, yy + 0.02  # with no evidence along a direction, the target is where the probe is
        determinant = xx * yy - xy**2
        return [(yy * bx - xy * by) / determinant, (xx * by - xy * bx) / determinant, sure, likeness]
