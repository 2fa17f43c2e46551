"""Running episodes, and scoring them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sigvox.core import bootstrap
from sigvox.core.errors import SigvoxError
from sigvox.core.files import PathLike
from sigvox.core.limits import check_range
from sigvox.core.progress import Advance, quiet
from sigvox.robot.baseline import Planner
from sigvox.robot.policy import Policy
from sigvox.robot.simulation.environment import ScanEnv
from sigvox.robot.task import SET_POINT_N, Setup

BASELINE = "baseline"


@dataclass(frozen=True, eq=False)
class Episode:
    """forces_n: the true (x, y, z) force on the probe at each tick of the controller."""

    success: bool
    failure: str | None
    forces_n: np.ndarray = field(repr=False)

    @property
    def errors_n(self) -> np.ndarray:
        """From the set-point, once in contact: from when the force first reaches it, or failing that, 1 N."""
        pressed = self.forces_n[:, 2]
        reached = [at for level in (SET_POINT_N, 1.0) for at in np.flatnonzero(pressed >= level)[:1]]
        return pressed[reached[0] :] - SET_POINT_N if reached else pressed[:0]


def episode(env: Any, policy: Policy | None, seed: int, *, whole: bool = False) -> Episode:
    """Under a policy, or with None, the baseline. Success ends it, unless it is to be `whole`."""
    agent = policy.agent() if policy else None  # before a real arm wakes, as this takes a while
    observation, forces, ended = env.reset(seed=seed)[0], [], False
    agent = agent or Planner(env)
    while not ended:
        observation, _, failed, over, info = env.step(agent(observation))
        forces.append(info["forces_n"])
        ended = failed or over or (info["is_success"] and not whole)
    return Episode(info["is_success"], info["failure"], np.concatenate(forces))


def summarise(episodes: Sequence[Episode]) -> dict[str, Any]:
    errors, wins = np.concatenate([one.errors_n for one in episodes]), sum(one.success for one in episodes)
    return {
        "episodes": len(episodes),
        "success_rate": wins / len(episodes),
        "success_interval": bootstrap.of_share(wins, len(episodes)),
        "force_rms_n": math.sqrt(np.mean(errors**2)) if len(errors) else None,
        "peak_force_n": max(float(np.linalg.norm(one.forces_n, axis=1).max()) for one in episodes),
        "failures": {kind: sum(one.failure == kind for one in episodes) for kind in ("force", "workspace")},
    }


def evaluate(
    policy: Policy | PathLike = "default",
    condition: str = "static",
    episodes: int = 200,
    *,
    seed: int = 0,
    setup: Setup | None = None,
    organ: str | None = None,
    template: np.ndarray | None = None,
    progress: Advance = quiet,
) -> dict[str, Any]:
    """Score a policy, or the "baseline". Under breathing, episodes run their whole 20 seconds for the force error."""
    check_range("the number of episodes", episodes, 1, 2**16)
    check_range("the seed", seed, 0, 2**24 - 1)
    loaded = None if policy == BASELINE else Policy.load(policy)
    setup = setup or (loaded.setup if loaded else Setup())
    if loaded:
        loaded.check_fits(setup)
    elif setup.controller != "admittance":
        raise SigvoxError("the baseline is made for the admittance controller")
    env, done = ScanEnv(condition, setup, organ=organ, template=template), []
    for index in range(episodes):
        done.append(episode(env, loaded, seed * 2**16 + index, whole=condition.startswith("breathing")))
        progress(1 / episodes)
    return {"condition": condition, **summarise(done)}
