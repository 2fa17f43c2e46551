"""What the simulator and the hardware both give and take."""

from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

from sigvox.robot.task import IMAGE_SIDE, Setup

Observation: TypeAlias = dict[str, np.ndarray]
"""camera: RGB. ultrasound, template: B-mode. force: (x, y, z) newtons on the probe. pose: the tip's (x, y, z) in
metres, and the image plane's heading in radians."""


def observations(setup: Setup) -> Any:
    return spaces.Dict(
        camera=spaces.Box(0, 255, (setup.camera_px, setup.camera_px, 3), np.uint8),
        ultrasound=spaces.Box(0, 255, (IMAGE_SIDE, IMAGE_SIDE), np.uint8),
        template=spaces.Box(0, 255, (IMAGE_SIDE, IMAGE_SIDE), np.uint8),
        force=spaces.Box(-500, 500, (3,), np.float32),
        pose=spaces.Box(-4, 4, (4,), np.float32),
    )


def actions() -> spaces.Box:
    return spaces.Box(-1, 1, (3,), np.float32)


def observed(
    camera: np.ndarray, ultrasound: np.ndarray, template: np.ndarray, force_n: np.ndarray, pose: list[float]
) -> Observation:
    pictures = {"camera": camera, "ultrasound": ultrasound, "template": template.copy()}
    return pictures | {"force": force_n.clip(-500, 500).astype(np.float32), "pose": np.array(pose, np.float32)}
