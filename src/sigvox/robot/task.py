"""The task: its rates, limits and conditions, and what an action means. Axes are the table's, with z up."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sigvox.core.errors import SigvoxError, check_choice
from sigvox.core.limits import check_range

POLICY_HZ, TICKS = 20, 10
TICK_S = 1 / POLICY_HZ / TICKS
EPISODE_S, HOLD_S = 20.0, 2.0
SET_POINT_N, IMAGING_N, MOST_N = 8.0, (4.0, 12.0), 25.0
REACH_M = 0.01
"""Success needs the target this near to the probe's axis."""

WORKSPACE_M = np.array([[-0.26, -0.26, 0.03], [0.26, 0.26, 0.28]])
HOME_M = (0.0, 0.0, 0.18)
IMAGE_SIDE, IMAGE_WIDTH_M = 32, 0.128

CONDITIONS = ("static", "moved", "shoved", "occluded", "breathing-quiet", "breathing-deep", "hidden")
CONTROLLERS, ORGANS = ("admittance", "impedance"), ("spine", "bladder", "new-spine")
_SIDEWAYS_N, _LIFT_N = 10.0, 4.0


def desired_force(action: np.ndarray) -> np.ndarray:
    """The (x, y, z) force that the probe should exert, from an action within -1 to 1.

    The third part presses with the set-point from 0 upward, and lifts at -1.
    """
    x, y, z = (min(max(part, -1.0), 1.0) for part in action.tolist())
    return np.array([x * _SIDEWAYS_N, y * _SIDEWAYS_N, -SET_POINT_N - min(z, 0) * (SET_POINT_N + _LIFT_N)])


def steer(offset_m: np.ndarray, force_n: np.ndarray, press: bool = True) -> np.ndarray:
    """The action that closes an (x, y) offset. It makes up for most of the friction and slope that the probe feels."""
    sideways = (800 * offset_m - 0.7 * force_n[:2]) / _SIDEWAYS_N
    return np.array([*sideways.clip(-1, 1), 0 if press else -SET_POINT_N / (SET_POINT_N + _LIFT_N)], np.float32)


@dataclass(frozen=True)
class Setup:
    """What a policy is trained for, and must be run with. camera_px: the side of the camera's picture."""

    controller: str = "admittance"
    camera_px: int = 64

    def __post_init__(self) -> None:
        check_choice("controller", self.controller, CONTROLLERS)
        if check_range("the camera's side, in pixels,", self.camera_px, 64, 256) % 64:
            raise SigvoxError(f"the camera's side is {self.camera_px} pixels: give 64, 128, 192 or 256")
