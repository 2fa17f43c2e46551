"""The conventional way: reconstruct the surface from depth, and follow a planned path to the target's expected place.

It is given more than a policy is: a depth camera of 96 pixels whose pose is calibrated exactly, and a model of each
phantom. It looks again twice a second, and holds the force by the same controller.
"""

from __future__ import annotations

import math

import numpy as np

from sigvox.robot import task
from sigvox.robot.simulation.camera import photograph, rays
from sigvox.robot.simulation.environment import ScanEnv
from sigvox.robot.simulation.scene import SHAPES, TOP_M, Shape, expected_place, turned
from sigvox.robot.spaces import Observation

_SIDE, _NOISE_M, _POINTS, _EVERY = 96, 0.002, 400, task.POLICY_HZ // 2
_LANDING_M = 0.04


def register(points: np.ndarray, shape: Shape, guess: np.ndarray, rounds: int = 12) -> tuple[float, np.ndarray]:
    """The misfit and the (x, y, z, yaw) of a phantom among (n, 3) points, by Gauss-Newton steps that shun outliers."""
    nudges = np.vstack([np.zeros(4), 1e-4 * np.eye(4)])
    for tolerance in np.geomspace(0.02 if rounds > 6 else 0.008, 0.004, rounds):
        x, y, z, yaw = (guess + nudges).T[..., None]
        east, north, cos, sin = points[:, 0] - x, points[:, 1] - y, np.cos(yaw), np.sin(yaw)
        gaps = shape.distance(cos * east + sin * north, cos * north - sin * east, points[:, 2] - z)
        slopes, weights = (gaps[1:] - gaps[0]) / 1e-4, 1 / (1 + (gaps[0] / tolerance) ** 2) ** 2
        guess = guess - np.linalg.solve(
            (slopes * weights) @ slopes.T + np.diag([0.1, 0.1, 0.1, 1e-3]), slopes @ (weights * gaps[0])
        )
        guess[2:] = guess[2:].clip((-0.02, -0.7), (0.02, 0.7))
    return float(np.minimum(abs(gaps[0]), 0.006).mean()), guess


class Planner:
    """An agent for one episode."""

    def __init__(self, env: ScanEnv) -> None:
        self._world, self._rng, self._steps = env.world, np.random.default_rng(0), 0
        self._rays, self._fit = rays(env.world.scene.camera, _SIDE), (math.inf, np.zeros(4), SHAPES[0])

    def _surface(self, tip: np.ndarray) -> np.ndarray:
        """Points that are neither the table nor the probe."""
        depth = photograph(self._world, _SIDE)[1] + self._rng.normal(0, _NOISE_M, (_SIDE, _SIDE))
        points = (self._world.scene.camera[0] + depth[..., None] * self._rays).reshape(-1, 3)
        kept = (points[:, 2] > 0.035) & (points[:, 2] < TOP_M + 0.025) & (np.hypot(*(points - tip)[:, :2].T) > 0.03)
        return self._rng.permutation(points[kept])[:_POINTS]

    def _look(self, tip: np.ndarray) -> None:
        points, (misfit, pose, shape) = self._surface(tip), self._fit
        fits = [(*register(points, shape, pose, 6), shape)]
        if fits[0][0] > 1.15 * misfit or self._steps <= _EVERY:
            middle = np.median(points, 0)
            fits += [
                (*register(points, one, np.array([middle[0], middle[1] + 0.015, 0, yaw])), one)
                for one in SHAPES
                for yaw in (-0.3, 0.3)
            ]
        self._fit = min(fits, key=lambda fit: fit[0])

    def __call__(self, observation: Observation) -> np.ndarray:
        tip, force = observation["pose"][:3], observation["force"]
        if self._steps % _EVERY == 0:
            self._look(tip)
        self._steps += 1
        _, pose, shape = self._fit
        offset = pose[:2] + turned(expected_place(shape, self._world.scene.organ_name), pose[3]) - tip[:2]
        # The path runs level until it is over the target, and then down.
        landing = math.hypot(*offset) < _LANDING_M or force[2] > 1 or tip[2] > TOP_M + 0.04
        return task.steer(offset, force, landing)
