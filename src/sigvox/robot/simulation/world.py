"""The arm and the phantom in MuJoCo, under the controller."""

from __future__ import annotations

import math
from importlib.resources import files
from typing import Any

import mujoco
import numpy as np

from sigvox.core.jit import inline, kernel
from sigvox.robot.control import FASTEST_M_S, POSITION, REST, SERVO_LAG_S, at_rest, control, twist
from sigvox.robot.simulation.scene import TOP_M, Scene, Shape, rise, turned
from sigvox.robot.task import TICK_S, TICKS

_BASE_Y_M, _SHOULDER_M, _UPPER_M, _FORE_M, _TOOL_M = 0.55, 0.3, 0.425, 0.392, 0.24
_NOISE_N, _SOFTNESS, _VISCOSITY = 0.1, 1e-4, 3.0
_SLIDE_S, _SHOVE_S = 1.0, 0.6
_SERVO = 1e5

# The slots of the array that the tick's kernel works in.
_TIME, _ONSET, _SLIDES, _SHOVES, _IMPEDANCE, _TWISTS, _HEADING, _PUSH, _BREATH = *range(8), 9
_DESIRED, _SENSED, _COMMAND, _END = 14, 17, 20, 23


def _compiled(shape: Shape) -> Any:
    sizes = {"base": _BASE_Y_M, "shoulder": _SHOULDER_M, "upper": _UPPER_M, "fore": _FORE_M, "tool": _TOOL_M}
    servo = {"tick": TICK_S, "kp": _SERVO, "kv": _SERVO * (SERVO_LAG_S - TICK_S / 2), "softness": _SOFTNESS}
    text = files(__package__).joinpath("world.xml").read_text("utf-8")
    return mujoco.MjModel.from_xml_string(
        text.format(
            geom=shape.geom,
            axis="1 0 0" if shape.geom == "capsule" else "0 0 1",
            size=" ".join(map(str, shape.size_m)),
            **sizes,
            **servo,
        )
    )


class World:
    """forces: the true (x, y, z) force on the probe at each tick of the last step."""

    def __init__(self, impedance: bool = False) -> None:
        self._impedance, self.forces = impedance, np.zeros((TICKS, 3))
        self._models: dict[Shape, tuple[Any, Any]] = {}

    def reset(self, scene: Scene, rng: np.random.Generator) -> None:
        if scene.shape not in self._models:
            self._models[scene.shape] = (model := _compiled(scene.shape)), mujoco.MjData(model)
        self.scene, self._rng, (model, data) = scene, rng, self._models[scene.shape]
        self.model, self.data = model, data
        mujoco.mj_resetData(model, data)
        phantom, probe = model.body("phantom"), model.body("tip")
        phantom.pos[:2] = scene.position_m
        phantom.quat = (math.cos(scene.yaw_rad / 2), 0, 0, math.sin(scene.yaw_rad / 2))
        # MuJoCo's stiffness is an acceleration for each metre, so it is scaled by the two bodies' inverse mass.
        mobility = probe.invweight0[0] + phantom.invweight0[0]
        model.pair_solref[0] = -scene.stiffness_n_m * mobility, -_VISCOSITY * mobility
        model.pair_friction[0, :2] = scene.friction
        self._place_props()

        self._state, self._work = at_rest(scene.start_m), np.zeros(_END)
        flags = scene.condition == "moved", scene.condition == "shoved", self._impedance, True
        self._work[:_DESIRED] = 0, np.inf, *flags, 0, *scene.push_m, *scene.breath
        self._arrays = data.qpos, data.qvel, data.ctrl, data.sensordata, data.site_xmat[0]
        self._yaw = np.array([math.cos(scene.yaw_rad), math.sin(scene.yaw_rad)])
        _settle(self._work, scene.start_m, self._yaw, data.qpos, data.ctrl)
        mujoco.mj_forward(model, data)
        self.forces[:] = -data.site_xmat[0].reshape(3, 3) @ data.sensordata
        self._work[_SENSED:_COMMAND] = self.forces[0] + rng.normal(0, _NOISE_N, 3)

    def _place_props(self) -> None:
        """Clutter on the table, and when occluded, a forearm over the third of the phantom far from its target."""
        scene, (length, _) = self.scene, self.scene.shape.half_m
        for index, (angle, far, size) in enumerate(scene.looks[:9].reshape(3, 3)):
            self.data.mocap_pos[index] = (
                *turned(np.array([0.26 + 0.1 * far, 0]), 2 * math.pi * angle),
                0.02 * size - 0.01,
            )
        along = -math.copysign(length * (0.4 + 0.12 * scene.looks[9]), scene.shape.place_m[0])
        place = scene.position_m + turned(np.array([along, -0.06 * scene.looks[10]]), scene.yaw_rad)
        self.data.mocap_pos[3] = *place, TOP_M + 0.03 if scene.condition == "occluded" else -1
        half = (scene.yaw_rad + 0.4 * scene.looks[11] - 0.2) / 2
        self.data.mocap_quat[3] = math.cos(half), 0, 0, math.sin(half)

    def step(self, desired_n: np.ndarray) -> None:
        """Run the controller and the physics for one step of the policy."""
        self._work[_DESIRED:_SENSED], noise = desired_n, self._rng.normal(0, _NOISE_N, (TICKS, 3))
        for tick in range(TICKS):
            _tick(self._work, self._state, self._yaw, *self._arrays, noise, self.forces, tick)
            mujoco.mj_step(self.model, self.data)
        if self._work[_ONSET] == np.inf and self.forces[-1, 2] > 2:
            self._work[_ONSET] = self._work[_TIME] + self.scene.delay_s

    def stop_turning(self) -> None:
        self._work[[_TWISTS, _HEADING]] = 0

    @property
    def undisturbed(self) -> bool:
        """Whether the episode's slide or shove, if it has one, is over."""
        work = self._work
        return bool(not (work[_SLIDES] or work[_SHOVES]) or work[_TIME] > work[_ONSET] + _SLIDE_S)

    @property
    def sensed_n(self) -> np.ndarray:
        return self._work[_SENSED:_COMMAND]

    @property
    def tip_m(self) -> np.ndarray:
        return self.data.site_xpos[0]

    @property
    def heading_rad(self) -> float:
        return float(self._arrays[0][0] + self._arrays[0][5])

    @property
    def phantom_m(self) -> np.ndarray:
        return self.data.xpos[self.model.nbody - 1]


@inline
def _aim(tip: np.ndarray, heading: float, joints: np.ndarray) -> None:
    """The joints that put the tip there with the probe upright, and the elbow up."""
    out, up = math.hypot(tip[0], tip[1] - _BASE_Y_M), tip[2] + _TOOL_M - _SHOULDER_M
    elbow = -math.acos(min((out**2 + up**2 - _UPPER_M**2 - _FORE_M**2) / (2 * _UPPER_M * _FORE_M), 1.0))
    joints[0] = math.atan2(tip[0], _BASE_Y_M - tip[1])
    joints[1] = math.atan2(up, out) - math.atan2(_FORE_M * math.sin(elbow), _UPPER_M + _FORE_M * math.cos(elbow))
    joints[2], joints[3], joints[4], joints[5] = elbow, -joints[1] - elbow, 0.0, heading - joints[0]


@inline
def _eased(share: float) -> float:
    share = min(max(share, 0.0), 1.0)
    return share**2 * (3 - 2 * share)


@inline
def _phantom(work: np.ndarray, yaw: np.ndarray, time: float) -> tuple[float, float, float]:
    """How far it has slid, in its own axes, and risen."""
    slid = work[_SLIDES] * _eased((time - work[_ONSET]) / _SLIDE_S)
    x, y = slid * work[_PUSH], slid * work[_PUSH + 1]
    return yaw[0] * x + yaw[1] * y, yaw[0] * y - yaw[1] * x, rise(work[_BREATH:_DESIRED], time)


@kernel
def _settle(work: np.ndarray, tip: np.ndarray, yaw: np.ndarray, qpos: np.ndarray, ctrl: np.ndarray) -> None:
    _aim(tip, work[_HEADING], ctrl)
    qpos[:6] = ctrl
    qpos[6], qpos[7], qpos[8] = _phantom(work, yaw, work[_TIME])


@kernel
def _tick(
    work: np.ndarray, state: np.ndarray, yaw: np.ndarray, qpos: np.ndarray, qvel: np.ndarray, ctrl: np.ndarray,
    sensor: np.ndarray, frame: np.ndarray, noise: np.ndarray, forces: np.ndarray, tick: int,
) -> None:  # fmt: skip
    time = work[_TIME]
    now, then = _phantom(work, yaw, time), _phantom(work, yaw, time + TICK_S)
    for axis in range(3):
        forces[tick, axis] = -(
            frame[3 * axis] * sensor[0] + frame[3 * axis + 1] * sensor[1] + frame[3 * axis + 2] * sensor[2]
        )
        work[_SENSED + axis] = forces[tick, axis] + noise[tick, axis]
        qpos[6 + axis], qvel[6 + axis] = now[axis], (then[axis] - now[axis]) / TICK_S
    # A hand moves the arm whatever the policy does: sideways, and a centimetre up.
    since = (time - work[_ONSET]) / _SHOVE_S
    shoved = work[_SHOVES] * (_eased(since + TICK_S / _SHOVE_S) - _eased(since))
    if shoved:
        for row in (POSITION, REST):
            state[row, :2] += shoved * work[_PUSH:_BREATH]
            state[row, 2] += shoved * 0.01
        work[_DESIRED : _DESIRED + 2] = -work[_SENSED : _SENSED + 2]
    control(state, work[_DESIRED:_SENSED], work[_SENSED:_COMMAND], work[_IMPEDANCE] > 0, FASTEST_M_S, work[_COMMAND:])
    work[_TIME] += TICK_S
    if work[_TWISTS]:
        work[_HEADING] = twist(work[_TIME])
    _aim(work[_COMMAND:], work[_HEADING], ctrl)
