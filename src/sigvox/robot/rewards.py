"""The reward of Ning et al. (2021), with our weights: distance, image obtained, likeness to a template, time kept."""

import numpy as np

from sigvox.robot.sighting import match
from sigvox.robot.task import HOLD_S, IMAGING_N

FAILURE = -60.0


def obtained(force_n: float) -> bool:
    return IMAGING_N[0] <= force_n <= IMAGING_N[1]


def terms(
    distance_m: float, force_n: float, picture: np.ndarray, template: np.ndarray, kept_s: float
) -> dict[str, float]:
    """distance_m: from the probe to the skin over the target. kept_s: how long an image has been obtained, on end."""
    return {
        "distance": -0.6 * float(np.log1p(distance_m / 0.01)),  # steepest where the last millimetres count
        "image": 0.3 * obtained(force_n),
        "likeness": 0.5 * float(match(picture, template)[0]) if obtained(force_n) else 0.0,
        "kept": 0.3 * min(kept_s / HOLD_S, 1),
    }
