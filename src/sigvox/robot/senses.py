"""What a policy is given: the states of the camera's picture, and for the default, force and ultrasound too."""

from __future__ import annotations

import numpy as np

from sigvox.core import runtime
from sigvox.robot.sighting import Tracker
from sigvox.robot.spaces import Observation
from sigvox.robot.task import HOME_M, SET_POINT_N

IMAGE_STATE, REWARD_STATE = 16, 5
SENSES = ("all", "camera", "autoencoder", "reward-encoder", "pixels")
"""The default; the paper's, which is both states; and its three ablations."""

_IMAGE_WEIGHT = 0.1


def squeezed(offset_m: np.ndarray) -> np.ndarray:
    """Lengths on a scale that is fine within a centimetre, and coarse beyond."""
    return np.arcsinh(offset_m / 0.015)


class Senses:
    """Turns each observation of one episode into the policy's input. Only "all" reads more than the camera."""

    def __init__(self, kind: str, graph: bytes) -> None:
        self._kind, self._session = kind, runtime.session(graph, 1)
        self.reset()

    def reset(self) -> None:
        self._tracker = Tracker()

    def __call__(self, observation: Observation) -> np.ndarray:
        camera = observation["camera"]
        if self._kind == "pixels":
            return camera.ravel() / np.float32(255) - np.float32(0.5)
        image, reward = self._session.run(None, {"camera": camera[None]})
        parts = [_IMAGE_WEIGHT * image[0]] * (self._kind != "reward-encoder") + [reward[0]] * (
            self._kind != "autoencoder"
        )
        if self._kind == "all":
            force, pose = observation["force"], observation["pose"]
            *offset, sure, likeness = self._tracker.update(
                observation["ultrasound"], observation["template"], pose, float(force[2])
            )
            # The camera's guess is also given faded by how sure the ultrasound is, so that one can take over.
            seen, unsure = squeezed(np.array(offset)), max(1 - 3 * sure, 0)
            parts += [force / SET_POINT_N, seen, unsure * reward[0, :2], [sure, likeness, (pose[2] - HOME_M[2]) / 0.05]]
        return np.concatenate(parts, dtype=np.float32)
