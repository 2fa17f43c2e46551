"""The Gymnasium environment."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import gymnasium
import numpy as np

from sigvox.core.errors import SigvoxError, check_choice
from sigvox.robot import rewards, spaces, task
from sigvox.robot.simulation.camera import photograph
from sigvox.robot.simulation.scene import TARGET_DEPTH_M, TOP_M, Scene, standard_template, turned
from sigvox.robot.simulation.world import World
from sigvox.robot.spaces import Observation
from sigvox.robot.task import Setup


class ScanEnv(gymnasium.Env[Observation, np.ndarray]):
    """Bring the probe over a target inside a phantom, and hold it there. `task.desired_force` reads the action.

    condition: one, or several to draw from. organ: a spine or a bladder by chance, if not named.
    template: a (32, 32) uint8 picture of the target, in place of the organ's standard one.
    `info` has `is_success`, the `failure` if any, the reward's `terms`, `forces_n` at each tick of the controller,
    and the true `offset_m` to the target.
    """

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"], "render_fps": task.POLICY_HZ}  # type: ignore[misc]

    def __init__(
        self,
        condition: str | Sequence[str] = "static",
        setup: Setup | None = None,
        *,
        organ: str | None = None,
        template: np.ndarray | None = None,
        seconds: float = task.EPISODE_S,
        render_mode: str | None = None,
    ) -> None:
        self.conditions = (condition,) if isinstance(condition, str) else tuple(condition)
        for name in self.conditions or ("",):
            check_choice("condition", name, task.CONDITIONS)
        check_choice("organ", organ or "spine", task.ORGANS)
        self.setup, self.organ, self.render_mode = setup or Setup(), organ, render_mode
        self.observation_space, self.action_space = spaces.observations(self.setup), spaces.actions()
        if template is not None and not self.observation_space["template"].contains(template):
            raise SigvoxError("the template must be (32, 32) uint8, as `robot.load_template` gives")
        self.world = World(self.setup.controller == "impedance")
        self._template = template
        self._length = round(seconds * task.POLICY_HZ)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """`options` may hold a ready `scene`."""
        super().reset(seed=seed)
        rng = self.np_random
        scene = (options or {}).get("scene") or Scene.draw(
            rng, self.conditions[rng.integers(len(self.conditions))], self.organ
        )
        self.world.reset(scene, rng)
        self.template = standard_template(scene.organ_name) if self._template is None else self._template
        self._place, self._skin = turned(scene.target_m, scene.yaw_rad), scene.shape.height(*scene.target_m)
        self._steps = self._kept = self._held = 0
        self._succeeded = False
        return self._observe(), {"offset_m": self._offset()}

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        action = np.asarray(action)
        if action.shape != (3,) or not np.isfinite(action).all():
            raise SigvoxError(f"an action is three finite numbers, not {action}")
        if not hasattr(world := self.world, "scene"):
            raise gymnasium.error.ResetNeeded("call reset before step")
        world.step(task.desired_force(action))
        observation, offset, pressed = self._observe(), self._offset(), world.forces[:, 2].tolist()
        imaging, aside = rewards.obtained(min(pressed)) and rewards.obtained(max(pressed)), math.hypot(*offset[:2])
        self._steps, self._kept = self._steps + 1, (self._kept + 1) * imaging
        self._held = (self._held + 1) * (imaging and aside <= task.REACH_M and world.undisturbed)
        self._succeeded |= self._held >= task.HOLD_S * task.POLICY_HZ

        peak, failure = math.sqrt((world.forces**2).sum(1).max()), None
        if peak > task.MOST_N:
            failure = "force"
        elif ((world.tip_m < task.WORKSPACE_M[0]) | (world.tip_m > task.WORKSPACE_M[1])).any():
            failure = "workspace"
        distance = math.hypot(aside, min(offset[2], 0))  # pressing into the skin is no farther away
        terms = rewards.terms(
            distance, pressed[-1], observation["ultrasound"], self.template, self._kept / task.POLICY_HZ
        )
        info = {
            "is_success": self._succeeded and not failure,
            "failure": failure,
            "terms": terms,
            "offset_m": offset,
            "forces_n": world.forces.copy(),
        }
        reward = rewards.FAILURE if failure else sum(terms.values())
        return observation, reward, failure is not None, self._steps >= self._length, info

    def render(self) -> Any:
        return self.photograph(256) if self.render_mode else None

    def photograph(self, side: int) -> np.ndarray:
        return photograph(self.world, side)[0]

    def stop_turning(self) -> None:
        self.world.stop_turning()

    def ultrasound(self, side: int = task.IMAGE_SIDE) -> np.ndarray:
        """The live B-mode image. It is dark in air, and whole from about 6 N."""
        world, scene = self.world, self.world.scene
        probe = turned(world.tip_m[:2] - world.phantom_m[:2], -scene.yaw_rad) - scene.target_m
        depth = world.phantom_m[2] + TOP_M - TARGET_DEPTH_M - world.tip_m[2]
        coupling, heading = max(world.forces[-1, 2], 0) / 6, world.heading_rad - scene.yaw_rad
        seed = int(self.np_random.integers(2**31))
        return scene.organ.picture((*probe, depth), heading, (side, side), task.IMAGE_WIDTH_M / side, coupling, seed)[0]

    def _offset(self) -> np.ndarray:
        return self.world.phantom_m + np.array([*self._place, self._skin]) - self.world.tip_m

    def _observe(self) -> Observation:
        world, camera = self.world, self.photograph(self.setup.camera_px)
        return spaces.observed(
            camera, self.ultrasound(), self.template, world.sensed_n, [*world.tip_m, world.heading_rad]
        )
