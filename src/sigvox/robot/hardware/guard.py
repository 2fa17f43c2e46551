"""The guard, through which every reading and every command passes. It knows nothing of the policy."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from sigvox.core.errors import SigvoxError
from sigvox.core.limits import check_range
from sigvox.robot import task

AGAIN = "The probe may still be pressing: jog it clear, and arm it again"
_JUMP_M, _TURN_RAD, _TILT_DEGREES = 0.025, 0.5, 5


class Stopped(SigvoxError):
    """The guard has stopped the arm."""


@dataclass(frozen=True, eq=False)
class Reading:
    """In the table's axes. stamp_s: the arm's own clock. halted: it has stopped itself. tilt_rad: since arming."""

    stamp_s: float
    tip_m: np.ndarray
    heading_rad: float
    velocity_m_s: np.ndarray
    force_n: np.ndarray
    halted: bool = False
    tilt_rad: float = 0.0


class Arm(Protocol):
    def read(self) -> Reading: ...
    def servo(self, tip_m: np.ndarray, heading_rad: float) -> None: ...
    def zero_force(self) -> None: ...
    def wait(self) -> None: ...
    def stop(self) -> None: ...
    def close(self) -> None: ...


@dataclass(frozen=True)
class Limits:
    """reach_m, depth_m: how far the tip may go from where it was armed, sideways and down. stale_s: for any input."""

    force_n: float = task.MOST_N
    speed_m_s: float = 0.25
    reach_m: float = 0.26
    depth_m: float = 0.15
    stale_s: float = 0.09

    def __post_init__(self) -> None:
        check_range("the force limit", self.force_n, 1, task.MOST_N, "N")
        check_range("the speed limit", self.speed_m_s, 0.01, 0.25, "m/s")
        check_range("the reach", self.reach_m, 0.01, 0.5, "m")
        check_range("the depth", self.depth_m, 0.01, 0.3, "m")
        check_range("the age at which data is stale", self.stale_s, 0.01, 1, "s")


class Guard:
    """Once it has stopped the arm, it passes nothing more."""

    def __init__(self, arm: Arm, limits: Limits, now: Callable[[], float]) -> None:
        self._arm, self._limits, self._now = arm, limits, now
        self._stamp, self._changed = -math.inf, now()
        self.cause: str | None = None

    def stop(self, cause: str) -> None:
        if self.cause is None:
            self.cause = cause
            self._arm.stop()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Whatever goes wrong in the block, Ctrl-C included, stops the arm."""
        if self.cause is not None:
            raise Stopped(f"the arm was told to stop ({self.cause}). {AGAIN}")
        try:
            yield
        except BaseException as error:
            self.stop(str(error) or type(error).__name__)
            raise

    def require(self, sound: bool, fault: str) -> None:
        if not sound:
            self.stop(fault)
            raise Stopped(f"the guard told the arm to stop: {fault}. {AGAIN}")

    def read(self, arrivals: Mapping[str, float]) -> Reading:
        """arrivals: when each stream of images last gave a new one."""
        reading, limits, now = self._arm.read(), self._limits, self._now()
        numbers = [reading.stamp_s, reading.heading_rad, *reading.tip_m, *reading.velocity_m_s, *reading.force_n]
        self.require(all(map(math.isfinite, numbers)), "a reading is not a number")
        if reading.stamp_s > self._stamp:  # ur_rtde repeats its last values when the arm goes silent
            self._stamp, self._changed = reading.stamp_s, now
        for name, last in {"arm": self._changed, **arrivals}.items():
            self.require(now - last <= limits.stale_s, f"the {name}'s data is over {limits.stale_s * 1e3:.0f} ms old")
        self.require(not reading.halted, "the arm made a protective, safeguard or emergency stop")
        self.require(math.hypot(*reading.force_n) <= limits.force_n, f"the force is over {limits.force_n:g} N")
        self.require(
            math.hypot(*reading.velocity_m_s) <= limits.speed_m_s, f"the speed is over {limits.speed_m_s * 1e3:g} mm/s"
        )
        self.require(
            math.degrees(reading.tilt_rad) <= _TILT_DEGREES, f"the probe tilts by over {_TILT_DEGREES} degrees"
        )
        self.require(self._inside(reading.tip_m), "the probe has left the workspace")
        return reading

    def servo(self, reading: Reading, tip_m: np.ndarray, heading_rad: float) -> None:
        """ur_rtde sends any pose that it is given."""
        self.require(all(map(math.isfinite, [*tip_m, heading_rad])), "a command is not a number")
        self.require(self._inside(tip_m), "a command is outside the workspace")
        near = math.dist(tip_m, reading.tip_m) <= _JUMP_M and abs(heading_rad - reading.heading_rad) <= _TURN_RAD
        self.require(near, "a command is too far from the probe to be reached at a safe speed")
        self._arm.servo(tip_m, heading_rad)

    def _inside(self, tip_m: np.ndarray) -> bool:
        x, y, z = tip_m - task.HOME_M
        return bool(max(abs(x), abs(y)) <= self._limits.reach_m and -self._limits.depth_m <= z <= 0.1)
