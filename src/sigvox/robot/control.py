"""From a desired force to the motion of a position-controlled arm. The simulator and a real arm both run this.

A controller's state is a (4, 3) array: the reference position, its velocity, the surface's estimated velocity, and
the impedance controller's rest position. `force` is what the sensor feels, and `desired` what the probe should exert.
"""

import math

import numpy as np

from sigvox.core.jit import kernel
from sigvox.robot.task import TICK_S

SERVO_LAG_S = 0.03
POSITION, VELOCITY, SURFACE, REST = range(4)
TWIST_RAD, TWIST_S = math.radians(60), 2.4

_MASS_KG, _DAMPING = (8.0, 8.0, 0.3), (125.0, 125.0, 90.0)
_FOLLOW, _TOUCH_N, _SPRING_N_M = 0.17, 0.7, 400.0
_APPROACH_M_S, FASTEST_M_S = 0.05, 0.2


def at_rest(position_m: np.ndarray) -> np.ndarray:
    state = np.zeros((4, 3))
    state[[POSITION, REST]] = position_m
    return state


@kernel
def control(
    state: np.ndarray, desired: np.ndarray, force: np.ndarray, impedance: bool, fastest: float, command: np.ndarray
) -> None:
    """Advance by one tick, and write the position to send. `fastest` caps the speed along each axis.

    Admittance: M x'' + B (x' - u) = desired + force. u follows a breathing surface, and is the integral of the error
    in contact. Impedance, the baseline: the action moves a spring's rest position r, and M x'' + B x' = K (r - x) +
    force. Either way, the command leads by the servo's lag.
    """
    for axis in range(3):
        damping, push = _DAMPING[axis], desired[axis] + force[axis]
        slowest = -_APPROACH_M_S if axis == 2 else -FASTEST_M_S
        if impedance:
            state[REST, axis] += TICK_S * max(desired[axis] / damping, slowest)
            push = _SPRING_N_M * (state[REST, axis] - state[POSITION, axis]) + force[axis]
        elif axis == 2:
            touching = force[2] > _TOUCH_N
            change = _FOLLOW * min(max(push, -1.2), 3.0) if touching else -20 * state[SURFACE, 2]
            state[SURFACE, 2] = min(max(state[SURFACE, 2] + TICK_S * change, -0.08), 0.1)
        wanted = min(max(max(push / damping, slowest) + state[SURFACE, axis], -fastest), fastest)
        state[VELOCITY, axis] += (wanted - state[VELOCITY, axis]) * TICK_S / (TICK_S + _MASS_KG[axis] / damping)
        state[POSITION, axis] += TICK_S * state[VELOCITY, axis]
        command[axis] = state[POSITION, axis] + SERVO_LAG_S * state[VELOCITY, axis]


@kernel
def twist(time_s: float) -> float:
    """The probe's heading. One plane cannot tell which side of it a target is on, so the probe turns to and fro."""
    return TWIST_RAD * math.asin(0.97 * math.sin(2 * math.pi * time_s / TWIST_S)) / math.asin(0.97)
