"""Training a policy: first its state model, and then its MLP."""

from __future__ import annotations

import hashlib
import shutil
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sigvox.core import presets, studies
from sigvox.core.devices import find_device
from sigvox.core.errors import SigvoxError, check_choice
from sigvox.core.files import PathLike
from sigvox.core.limits import check_range
from sigvox.core.progress import Advance, quiet
from sigvox.robot.policy import Policy
from sigvox.robot.senses import SENSES, Senses
from sigvox.robot.simulation.environment import ScanEnv
from sigvox.robot.task import CONDITIONS, ORGANS, Setup

if TYPE_CHECKING:
    import gymnasium

_ENVIRONMENTS, _EPISODE_S, _STATE_COST = 16, 8.0, 150


@dataclass(frozen=True)
class Plan:
    """steps: PPO's. state_steps: batches of 64 frames for the state model. Either may be 0 to keep the start's."""

    senses: str = "all"
    steps: int = 200_000
    state_steps: int = 8000
    organ: str | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("senses", self.senses, SENSES)
        check_choice("organ", self.organ or "spine", ORGANS)
        for name in ("steps", "state_steps", "seed"):
            check_range(name.replace("_", " "), getattr(self, name), 0, 10**9)


def train(
    folder: PathLike,
    plan: Plan | None = None,
    setup: Setup | None = None,
    *,
    start: Policy | PathLike | None = None,
    template: np.ndarray | None = None,
    env: gymnasium.Env[Any, Any] | None = None,
    device: str = "cpu",
    threads: int | None = None,
    progress: Advance = quiet,
) -> Policy:
    """Write a policy and `report.html` to a folder. After a kill, the same call carries on.

    start: its state model is the start, and so is its MLP if it has the same senses and controller.
    env: for PPO to learn in, such as the hardware's. By default, the simulator in every condition that the senses
        can solve. device: for the state model.
    """
    from sigvox.learn.loop import using_threads
    from sigvox.robot.learning.page import write_report
    from sigvox.robot.learning.ppo import Sensed, train_policy
    from sigvox.robot.learning.states import train_states

    plan, origin, place = plan or Plan(), Policy.load(start) if start else None, find_device(device, "training")
    setup, work, began = setup or (origin.setup if origin else Setup()), Path(folder, "checkpoint"), time.monotonic()
    presets.check_free(folder)
    if origin:
        origin.check_fits(Setup(origin.setup.controller, setup.camera_px))
    mlp = origin.part("ppo") if origin and (origin.card["senses"], origin.setup) == (plan.senses, setup) else {}
    if not (plan.steps or mlp) or not (plan.state_steps or origin):
        raise SigvoxError("a part that is given no steps must come from a --start with the same senses and set-up")
    training: dict[str, Any] = asdict(plan) | {
        "on": type(env).__name__ if env else "the simulator",
        "start": origin and origin.card["training"],
    }
    training["template"] = (
        "the organ's own" if template is None else f"the user's, {hashlib.sha256(template.tobytes()).hexdigest()[:12]}"
    )
    studies.register(work, training | asdict(setup), "training run")
    share = _STATE_COST * plan.state_steps / max(_STATE_COST * plan.state_steps + plan.steps, 1)

    def simulator(*conditions: str) -> ScanEnv:
        return ScanEnv(conditions, setup, organ=plan.organ, template=template, seconds=_EPISODE_S)

    states, graph, losses = (origin.part("states"), origin.graph, []) if origin else ({}, b"", [])
    with using_threads(threads):
        if (work / presets.CARD).exists():
            card, states = presets.load(work, "states")
            graph, losses = presets.load_graph(work, card), card["losses"]
            progress(share)
        elif plan.state_steps:
            options: dict[str, Any] = {
                "start": states,
                "seed": plan.seed,
                "device": place,
                "progress": lambda part: progress(part * share),
            }
            states, graph, losses = train_states(
                simulator("static"), plan.state_steps, work / "states.safetensors", **options
            )
            presets.save(work, "states", {"losses": losses}, states, graph)
    curve: list[dict[str, float]] = []
    if plan.steps:
        # A camera cannot find a hidden target, while the ultrasound is learnt from little else.
        conditions = (*CONDITIONS, "hidden") if plan.senses == "all" else CONDITIONS[:-1]
        envs = [env] if env else [simulator(*conditions) for _ in range(_ENVIRONMENTS)]
        options = {"start": mlp, "seed": plan.seed, "progress": lambda part: progress(part * (1 - share))}
        with using_threads(1):  # the MLP is too small to share out
            mlp, curve = train_policy(
                [Sensed(one, Senses(plan.senses, graph)) for one in envs],
                plan.steps,
                work / "ppo.safetensors",
                **options,
            )

    training["seconds"] = round(time.monotonic() - began)
    card = {
        "senses": plan.senses,
        "setup": asdict(setup),
        "training": training,
        "curve": curve[:: len(curve) // 100 + 1],
    }
    weights = {
        f"{name}.{key}": values for name, part in (("states", states), ("ppo", mlp)) for key, values in part.items()
    }
    policy = Policy(card, graph, weights)
    policy.save(folder)
    write_report(Path(folder, "report.html"), policy, losses)
    shutil.rmtree(work)
    return policy
