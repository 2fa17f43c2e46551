"""A Universal Robots e-Series arm, through ur_rtde."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import ExitStack, suppress
from threading import Thread

import numpy as np
from scipy.spatial.transform import Rotation

from sigvox.core.errors import SigvoxError, require
from sigvox.robot.control import SERVO_LAG_S
from sigvox.robot.hardware.guard import Reading
from sigvox.robot.task import HOME_M, TICK_S

_GAIN, _UPRIGHT_RAD = 300.0, math.radians(10)


class UrArm:
    """The pose at connection is home, and the table's y axis points from there to the arm's base.

    The arm's own watchdog halts it if this process says nothing for `silence_s`, as when it hangs or is killed.
    """

    def __init__(self, address: str, silence_s: float) -> None:
        receive, control = (
            require(f"rtde_{name}", extra="hardware", purpose="a real arm") for name in ("receive", "control")
        )
        with ExitStack() as stack:
            try:
                self._receive = receive.RTDEReceiveInterface(address, 1 / TICK_S)
                stack.callback(self._receive.disconnect)
                self._take_home(np.array(self._receive.getActualTCPPose()))
                self._control = control.RTDEControlInterface(address, 1 / TICK_S)
            except RuntimeError as error:
                cause = " ".join(str(error).split())[:120]
                raise SigvoxError(f"no arm in remote control answers at {address} ({cause})") from error
            stack.callback(self._control.disconnect)
            stack.callback(self._control.stopScript)
            if not self._control.setWatchdog(1 / silence_s):
                raise SigvoxError(f"the arm at {address} did not set its watchdog")
            self._open = stack.pop_all()

    def _take_home(self, pose: np.ndarray) -> None:
        self._origin, self._upright = pose[:3], Rotation.from_rotvec(pose[3:])
        if not self._upright.apply([0, 0, 1])[2] < -math.cos(_UPRIGHT_RAD):
            raise SigvoxError("the probe must point straight down when the arm is armed: jog it there first")
        self._axes = Rotation.from_euler("z", math.atan2(pose[0], -pose[1])).as_matrix()

    def read(self) -> Reading:
        arm = self._receive
        stamp, pose, speed, force = (
            arm.getTimestamp(),
            arm.getActualTCPPose(),
            arm.getActualTCPSpeed(),
            arm.getActualTCPForce(),
        )
        turn = (
            (Rotation.from_rotvec(pose[3:]) * self._upright.inv()).as_rotvec()[2]
            if np.isfinite(pose).all()
            else math.nan
        )
        tip, velocity, pushed = np.array([pose[:3] - self._origin, speed[:3], force[:3]]) @ self._axes
        return Reading(
            stamp, tip + HOME_M, turn, velocity, pushed, arm.isProtectiveStopped() or arm.isEmergencyStopped()
        )

    def servo(self, tip_m: np.ndarray, heading_rad: float) -> None:
        turned = Rotation.from_rotvec([0, 0, heading_rad]) * self._upright
        pose = [*(self._origin + self._axes @ (tip_m - HOME_M)), *turned.as_rotvec()]
        if not self._control.servoL(pose, 0, 0, TICK_S, SERVO_LAG_S, _GAIN):
            raise SigvoxError("the arm took no command, as its program has stopped: arm it again")

    def zero_force(self) -> None:
        if not self._control.zeroFtSensor():
            raise SigvoxError("the arm did not zero its force sensor: arm it again")

    def keep_alive(self) -> None:
        self._control.kickWatchdog()

    def stop(self) -> None:
        _briefly(self._control.servoStop)

    def close(self) -> None:
        _briefly(self._open.close, 3.0)


def _briefly(call: Callable[[], object], seconds: float = 0.5) -> None:
    """ur_rtde sends a command at once, but may then wait minutes for the answer of an arm that has gone."""

    def attempt() -> None:
        with suppress(RuntimeError):
            call()

    (thread := Thread(target=attempt, daemon=True)).start()
    thread.join(seconds)
