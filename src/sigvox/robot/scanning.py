"""Finding a bladder, sweeping it and measuring its volume."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sigvox import seg
from sigvox.core.errors import SigvoxError
from sigvox.core.files import PathLike
from sigvox.robot import task
from sigvox.robot.control import TWIST_S
from sigvox.robot.policy import Policy
from sigvox.robot.rewards import obtained
from sigvox.robot.sighting import Tracker
from sigvox.seg.overlays import gallery, overlay

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SECONDS = 60.0
_SIDE, _STEP_M, _SPEED_M_S, _MARGIN = 256, 0.002, 0.016, 3


@dataclass
class Scan:
    """cuts: each (picture, mask) of the sweep. forces_n: at each tick. views: the camera beside the scanner."""

    cuts: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list, repr=False)
    forces_n: list[np.ndarray] = field(default_factory=list, repr=False)
    views: list[np.ndarray] = field(default_factory=list, repr=False)
    found_s: float = 0.0
    volume_m3: float = 0.0

    def save_trace(self, folder: PathLike) -> Figure:
        """Write `scan.mp4` and `force.png`, which a failed scan has too. Returns the forces' figure."""
        from sigvox.report import figures, video
        from sigvox.robot.plots import force_traces

        video.save(self.views, Path(folder, "scan.mp4"), task.POLICY_HZ / 2)
        forces = force_traces({"Finding, and then sweeping": np.concatenate(self.forces_n)})
        figures.save(forces, Path(folder, "force.png"))
        return forces

    def save(self, folder: PathLike, truth_m3: float | None = None) -> Path:
        """Write the trace and `report.html`, and return the report's path."""
        from sigvox.report import page

        forces = self.save_trace(folder)
        facts = {"Volume, mL": f"{self.volume_m3 * 1e6:.1f}", "Found after, s": self.found_s}
        facts |= {"True volume, mL": f"{truth_m3 * 1e6:.1f}"} if truth_m3 else {}
        sections = [
            page.Section("Result", "The volume is the step of 2 mm x the sum of the outlined areas.", table=[facts]),
            page.Section(
                "The sweep", figure=gallery([(*cut, None) for cut in self.cuts[2 :: -(-len(self.cuts) // 8)]])
            ),
            page.Section("Contact force", "An image is obtained within the grey band.", figure=forces),
        ]
        page.write(report := Path(folder, "report.html"), "A robot's scan of a bladder", sections)
        return report


def scan(
    env: Any,
    policy: Policy | PathLike = "default",
    *,
    model: seg.Segmenter | PathLike = "bladder",
    seed: int = 0,
    into: Scan | None = None,
) -> Scan:
    """The policy finds the bladder. The probe then stops turning, backs off past one end, and sweeps past the other.

    env: a `ScanEnv` or a `HardwareEnv`, with episodes of `SECONDS`.
    into: a new `Scan` to fill as it goes, for a caller who wants the trace of one that fails.
    """
    env = env.unwrapped
    policy, model, result = Policy.load(policy), seg.Segmenter.load(model), into or Scan()
    policy.check_fits(env.setup)
    if env.setup.controller != "admittance":
        raise SigvoxError("a sweep needs the admittance controller to hold the force")
    agent, tracker, mask = policy.agent(), Tracker(), model(np.zeros((_SIDE, _SIDE), np.uint8), 1)
    observation = env.reset(seed=seed)[0]

    def act(action: np.ndarray) -> None:
        nonlocal observation
        observation, _, failed, over, info = env.step(action)
        result.forces_n.append(info["forces_n"])
        if len(result.forces_n) % 2:
            result.views.append(np.hstack([env.photograph(_SIDE), overlay(env.ultrasound(_SIDE), mask)]))
        if failed or over:
            cause = (
                f"the {info['failure']} limit was passed"
                if failed
                else "the sweep did not end in time"
                if result.found_s
                else "no bladder was found"
            )
            raise SigvoxError(f"the scan failed, as {cause}: check the template and the phantom's place")

    # It must be held for as long as a disturbance could take, and the probe must be passing through its middle.
    held = 0
    while held < 3 * task.POLICY_HZ or len(result.forces_n) % round(TWIST_S / 2 * task.POLICY_HZ):
        act(agent(observation))
        *offset, sure, _ = tracker.update(
            observation["ultrasound"], env.template, observation["pose"], observation["force"][2]
        )
        held = (held + 1) * (sure > 0.3 and math.hypot(*offset) < task.REACH_M)
    env.stop_turning()
    result.found_s = len(result.forces_n) / task.POLICY_HZ
    goal, brightness = observation["pose"][:2].astype(float), observation["ultrasound"].mean()

    def cuts(sign: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """One at each step along y, until the bladder has been seen and then passed."""
        nonlocal mask
        mark, blank = float(observation["pose"][1]), 0 if sign < 0 else -math.inf
        while blank < _MARGIN:
            goal[1] += sign * _SPEED_M_S / task.POLICY_HZ
            act(task.steer(goal - observation["pose"][:2], observation["force"]))
            if sign * (observation["pose"][1] - mark) >= _STEP_M:
                mark, mask = mark + sign * _STEP_M, model(picture := env.ultrasound(_SIDE), 1)
                if not obtained(observation["force"][2]) or picture.mean() < 0.4 * brightness:
                    raise SigvoxError("the scan failed, as contact or the image was lost during the sweep: try again")
                blank = 0 if mask.any() else blank + 1
                yield picture, mask

    if not any([cut[1].any() for cut in cuts(-1)]):  # noqa: C419 (the probe must go all the way)
        raise SigvoxError("the segmenter sees no bladder where the policy stopped: check the template and the model")
    result.cuts = list(cuts(1))
    _check_is_bladder(result.cuts)
    result.volume_m3 = seg.sweep_volume([cut[1] for cut in result.cuts], task.IMAGE_WIDTH_M / _SIDE, step_m=_STEP_M)
    return result


def _check_is_bladder(cuts: list[tuple[np.ndarray, np.ndarray]]) -> None:
    """A bone's shadow is dark too, but only fluid has echoes behind it. And a bladder tapers at both ends."""
    areas = np.trim_zeros([np.count_nonzero(mask) for _, mask in cuts])
    picture, mask = max(cuts, key=lambda cut: np.count_nonzero(cut[1]))
    columns = mask.sum(0) > mask.sum(0).max() / 2
    behind = picture[np.flatnonzero(mask.any(1))[-1] + 4 :, columns][:30]
    if not behind.size or behind.mean() < 1.5 * picture[mask].mean() + 10:
        raise SigvoxError("no whole bladder was found: nothing echoes behind the dark region, as behind a bone")
    if max(areas[0], areas[-1]) > 0.8 * max(areas):
        raise SigvoxError("the segmenter lost the bladder during the sweep, so its volume would be too small")
