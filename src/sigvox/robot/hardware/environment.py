"""The Gymnasium environment of a real arm."""

from __future__ import annotations

import math
import time
from contextlib import ExitStack, suppress
from threading import Event, Thread
from typing import Any

import gymnasium
import numpy as np

from sigvox.core.errors import SigvoxError
from sigvox.robot import rewards, spaces, task
from sigvox.robot.control import at_rest, control, twist
from sigvox.robot.hardware.guard import Arm, Guard, Limits, Reading
from sigvox.robot.sighting import Tracker
from sigvox.robot.spaces import Observation
from sigvox.robot.task import Setup

_HOMING_M_S, _HOMING_RAD_S, _UNSEEN_M = 0.04, 1.0, 0.05
_PROBING_M, _TOUCH_N, _DRIFT_N = 0.02, 1.0, 4.0


class HardwareEnv(gymnasium.Env[Observation, np.ndarray]):
    """As `ScanEnv`, with the same controller, behind a `Guard`. A `with` block stops the arm at its end.

    The target's place is unknown, so the reward's distance and success go by where the ultrasound shows it.
    images: an `ImageLink`. clock: has `monotonic` and `sleep`, as `time` does.
    """

    def __init__(
        self,
        arm: Arm,
        images: Any,
        template: np.ndarray,
        setup: Setup,
        limits: Limits,
        *,
        seconds: float = task.EPISODE_S,
        clock: Any = time,
    ) -> None:
        self.observation_space, self.action_space = spaces.observations(setup), spaces.actions()
        self.setup, self.template, self.guard = setup, template, Guard(arm, limits, clock.monotonic)
        self._arm, self._images, self._clock, self._length = arm, images, clock, round(seconds * task.POLICY_HZ)
        self._due, self._awake = clock.monotonic(), Event()
        self._keeper: Thread | None = None
        self._fastest_m_s, self._zeroed = limits.speed_m_s / 2, False
        self._wait()

    @classmethod
    def connect(
        cls,
        robot: str,
        images: str,
        template: np.ndarray,
        *,
        armed: bool = False,
        setup: Setup | None = None,
        limits: Limits | None = None,
        devices: tuple[str, str] = ("Camera", "Image"),
        seconds: float = task.EPISODE_S,
    ) -> HardwareEnv:
        """robot: the arm's address. images: the OpenIGTLink server's HOST[:PORT]. devices: its camera and scanner.

        armed: the caller's word that the probe hangs over a phantom, and that the emergency stop is at hand.
        """
        from sigvox.robot.hardware.images import ImageLink
        from sigvox.robot.hardware.ur import UrArm

        if not (robot and robot.strip() and images and images.strip()):
            raise SigvoxError("hardware needs both the arm's address and the image server's: give --robot and --images")
        if armed is not True:
            raise SigvoxError(
                "nothing was contacted, as the arm is not armed. Put the probe 7 cm over a phantom, never a person, "
                "pointing down, keep the emergency stop at hand, and then add --arm"
            )
        if devices[0] == devices[1]:
            raise SigvoxError("the camera and the scanner need two different device names")
        setup, limits, template = setup or Setup(), limits or Limits(), np.array(template, order="C")
        # A kernel's first call is slow, and must not come while the arm moves.
        control(at_rest(np.zeros(3)), np.zeros(3), np.zeros(3), False, 0.1, np.zeros(3)), twist(0.0)
        Tracker().update(template, template, np.zeros(4), 0)
        with ExitStack() as stack:
            stack.callback((link := ImageLink(images, *devices)).close)
            env = cls(UrArm(robot, limits.stale_s), link, template, setup, limits, seconds=seconds)
            stack.pop_all()
        return env

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Lift the probe and take it home. The force is zeroed there, as the sensor drifts by newtons in minutes."""
        super().reset(seed=seed)
        with self.guard.watching():
            self._go_home()
            self._check_clear()
            self._arm.zero_force()
            self._zeroed = True
            self._state, self._tracker, self._turning = at_rest(np.array(task.HOME_M)), Tracker(), True
            self._steps = self._kept = self._held = 0
            return self._observe(self._tick()), {}

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        with self.guard.watching():
            if self._keeper:  # the episode was broken off by `park`
                self._wake()
                return self._observe(self._tick()), 0.0, False, True, {"is_success": False}
            self.guard.require(np.shape(action) == (3,) and np.isfinite(action).all(), "an action is not three numbers")
            desired, command, forces = task.desired_force(np.asarray(action)), np.zeros(3), []
            for tick in range(task.TICKS):
                forces.append((reading := self._tick()).force_n)
                control(
                    self._state,
                    desired,
                    reading.force_n,
                    self.setup.controller == "impedance",
                    self._fastest_m_s,
                    command,
                )
                self.guard.servo(
                    reading, command, twist((self._steps * task.TICKS + tick + 1) * task.TICK_S) * self._turning
                )
            observation, pressed = self._observe(reading), float(reading.force_n[2])
            *offset, sure, _ = self._tracker.update(
                observation["ultrasound"], self.template, observation["pose"], pressed
            )
            distance = math.hypot(*offset) if sure > 0.3 else _UNSEEN_M
            self._steps, self._kept = self._steps + 1, (self._kept + 1) * rewards.obtained(pressed)
            self._held = (self._held + 1) * (self._kept > 0 and distance <= task.REACH_M)
            terms = rewards.terms(
                distance, pressed, observation["ultrasound"], self.template, self._kept / task.POLICY_HZ
            )
            info = {
                "is_success": self._held >= task.HOLD_S * task.POLICY_HZ,
                "failure": None,
                "terms": terms,
                "forces_n": np.array(forces),
            }
            if over := self._steps >= self._length:
                self.park()
            return observation, sum(terms.values()), False, over, info

    def park(self) -> None:
        """Take the probe home, and let it wait there for as long as the caller is busy."""
        with self.guard.watching():
            self._go_home()
            self._wait()

    def stop_turning(self) -> None:
        self._turning = False

    def ultrasound(self, side: int = task.IMAGE_SIDE) -> np.ndarray:
        return self._images.ultrasound(side)

    def photograph(self, side: int) -> np.ndarray:
        return self._images.camera(side)

    def close(self) -> None:
        with ExitStack() as stack:
            for step in (self._images.close, self._arm.close, self._wake):
                stack.callback(step)
            self.guard.stop("it was closed")

    def __exit__(self, *raised: Any) -> Any:
        try:
            if raised[0] is None and self.guard.cause is None and not self._keeper:
                self._go_home()
        finally:
            self.close()

    def _tick(self) -> Reading:
        now = self._clock.monotonic()
        self._due = max(self._due + task.TICK_S, now)  # lost time is never made up for by moving faster
        self._clock.sleep(self._due - now)
        return self.guard.read(self._images.arrivals)

    def _observe(self, reading: Reading) -> Observation:
        pose = [*reading.tip_m, reading.heading_rad]
        return spaces.observed(
            self.photograph(self.setup.camera_px), self.ultrasound(), self.template, reading.force_n, pose
        )

    def _go_home(self) -> None:
        """Straight up, and then across."""
        self._wake()
        x, y, z = self._tick().tip_m
        self._move(np.array([x, y, max(z, task.HOME_M[2])]))
        self._move(np.array(task.HOME_M))

    def _move(self, goal: np.ndarray) -> np.ndarray:
        """Go there in a straight line, and return the force on arrival."""
        start = self._tick()
        seconds = math.dist(start.tip_m, goal) / min(_HOMING_M_S, self._fastest_m_s)
        shares = np.linspace(0, 1, round(max(seconds, abs(start.heading_rad) / _HOMING_RAD_S) / task.TICK_S) + 2)
        for share in (*shares, *[1] * 20):
            reading = self._tick()
            self.guard.servo(reading, start.tip_m + share * (goal - start.tip_m), start.heading_rad * (1 - share))
        return reading.force_n

    def _check_clear(self) -> None:
        """A sensor that is zeroed in contact hides that much force from the guard. In air, a lift changes nothing."""
        felt, home = self._tick().force_n, np.array(task.HOME_M)
        if not self._zeroed:
            felt = felt - self._move(home + np.array([0, 0, _PROBING_M]))
        touching = math.hypot(*felt) > (_DRIFT_N if self._zeroed else _TOUCH_N)
        self.guard.require(not touching, "the probe touches something at its home, which must be 7 cm over the phantom")
        self._move(home)

    def _wait(self) -> None:
        """At home, where a hung caller can do no harm, the arm feeds its own watchdog. A thread keeps the guard's."""

        def keep() -> None:
            with suppress(SigvoxError), self.guard.watching():  # the caller hears of it at its next call
                while not self._awake.wait(2 * task.TICK_S):
                    self.guard.read({})

        self._arm.wait()
        self._awake.clear()
        self._keeper = Thread(target=keep, daemon=True)
        self._keeper.start()

    def _wake(self) -> None:
        self._awake.set()
        if self._keeper:
            self._keeper.join(0.5)
        self._keeper = None
