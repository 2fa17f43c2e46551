"""A Universal Robots e-Series arm, through ur_rtde."""

from __future__ import annotations

import io
import json
import math
import subprocess
import sys
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Lock, Thread
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from sigvox.core.errors import SigvoxError, require
from sigvox.robot.control import SERVO_LAG_S
from sigvox.robot.hardware import rtde_relay
from sigvox.robot.hardware.guard import AGAIN, Reading
from sigvox.robot.task import HOME_M, TICK_S

_GAIN, _UPRIGHT_RAD, _CONNECT_S = 300.0, math.radians(10), 15.0


class UrArm:
    """The pose at connection is home, and the table's y axis points from there to the arm's base.

    The arm's own watchdog halts it if this process says nothing for `silence_s`, as when it hangs or is killed.
    """

    def __init__(self, address: str, silence_s: float) -> None:
        require("rtde_control", extra="hardware", purpose="a real arm")
        self._address, self._silence_s, self._lock = address, silence_s, Lock()
        self._waiting = False
        self._answers: SimpleQueue[bytes] = SimpleQueue()
        command = [sys.executable, "-P", rtde_relay.__file__, address, str(1 / TICK_S)]
        self._relay: Any = subprocess.Popen(
            command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
        )
        Thread(target=self._listen, daemon=True).start()
        try:
            self._call("listen", seconds=_CONNECT_S)
            self._take_home(np.array(self._call("read", seconds=_CONNECT_S)[1]))
            self._call("command", seconds=_CONNECT_S)
            self._call("setWatchdog", 1 / silence_s, seconds=_CONNECT_S)
        except BaseException:
            self.close()
            raise

    def _listen(self) -> None:
        with io.BufferedReader(self._relay.stdout) as lines:
            for line in lines:
                self._answers.put(line)

    def _send(self, *call: Any) -> None:
        with suppress(OSError, ValueError):  # a relay that has ended gives no answer, which is noticed
            self._relay.stdin.write(json.dumps(call).encode() + b"\n")

    def _call(self, name: str, *values: Any, seconds: float | None = None) -> Any:
        with self._lock:
            self._send(name, *values)
            try:
                if self._relay.stdin.closed:
                    raise Empty
                answer = json.loads(self._answers.get(timeout=seconds or self._silence_s))
            except Empty:
                self.stop()
                self._relay.stdin.close()  # its answers would be out of step from here on
                answer = {"error": "no answer in time"}
        if answer is False or isinstance(answer, dict):
            cause = (
                " ".join(answer["error"].split())[:120]
                if answer
                else "its program was stopped, by its watchdog or by hand"
            )
            advice = "Check that it is on, and in remote control" if name in ("listen", "command") else AGAIN
            raise SigvoxError(f"the arm at {self._address} did not take '{name}': {cause}. {advice}")
        return answer

    def _take_home(self, pose: np.ndarray) -> None:
        self._origin, self._upright = pose[:3], Rotation.from_rotvec(pose[3:])
        if not self._upright.apply([0, 0, 1])[2] < -math.cos(_UPRIGHT_RAD):
            raise SigvoxError("the probe must point straight down when the arm is armed: jog it there first")
        self._axes = Rotation.from_euler("z", math.atan2(pose[0], -pose[1])).as_matrix()

    def read(self) -> Reading:
        stamp, pose, speed, force, halted = self._call("read", seconds=_CONNECT_S if self._waiting else None)
        turn = tilt = math.nan
        if np.isfinite(pose).all():
            turned = Rotation.from_rotvec(pose[3:]) * self._upright.inv()
            turn, tilt = turned.as_rotvec()[2], math.acos(np.clip(turned.as_matrix()[2, 2], -1, 1))
        tip, velocity, pushed = np.array([pose[:3] - self._origin, speed[:3], force[:3]]) @ self._axes
        return Reading(stamp, tip + HOME_M, turn, velocity, pushed, halted, tilt)

    def servo(self, tip_m: np.ndarray, heading_rad: float) -> None:
        turned = Rotation.from_rotvec([0, 0, heading_rad]) * self._upright
        pose = [*(self._origin + self._axes @ (tip_m - HOME_M)), *turned.as_rotvec()]
        self._waiting = False
        self._call("servoL", pose, 0, 0, TICK_S, SERVO_LAG_S, _GAIN)

    def zero_force(self) -> None:
        self._call("zeroFtSensor")

    def wait(self) -> None:
        """Until the next command, the relay feeds the watchdog, which a busy Python could not be sure to do."""
        self._waiting = self._call("wait")

    def stop(self) -> None:
        """It waits for no answer, as the arm may have gone."""
        self._send("servoStop")

    def close(self) -> None:
        self._relay.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._relay.wait(1)
        self._relay.kill()
        self._relay.wait()
