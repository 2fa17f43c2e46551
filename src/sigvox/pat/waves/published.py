"""The published study's set-up: j-Wave's defaults, with the sensors inside the absorbing layer."""

import numpy as np

from sigvox.core.grid import Grid
from sigvox.pat.waves.geometry import Geometry, Solver

SIDE, PITCH_M, STEP_S, SPEED_M_S = 64, 1e-4, 2e-8, 1500.0


def geometry(
    sensors: int = 64, sound_speed_m_s: float = SPEED_M_S, *, side: int = SIDE, faithful: bool = True
) -> Geometry:
    """64 x 64 cells of 0.1 mm, 297 samples of 20 ns, and a ring of radius 24 cells whose sensors are cut to cells.

    faithful: keep the study's 20-cell layer inside the grid and its smoothing. Without, the physics is free space.
    side: another number of cells, to which the ring, the layer and the record are scaled.
    """
    angles, half = 2 * np.pi * np.arange(sensors) / sensors, side // 2
    cells = (half + 24 * side / SIDE * np.stack([np.cos(angles), np.sin(angles)], 1)).astype(int)
    span = (-half * PITCH_M, (side - 1 - half) * PITCH_M)
    return Geometry(
        Grid.cartesian(span, span, (side, side)),
        (cells - half) * PITCH_M,
        STEP_S * np.arange(1, 297 * side // SIDE + 1),
        sound_speed_m_s,
        solver=Solver(20 * side // SIDE, inside=True, smooth=True) if faithful else None,
    )
