"""Running the study."""

from __future__ import annotations

import hashlib
import json
from concurrent.futures import Executor
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from typing import Any

from sigvox.core import presets, studies
from sigvox.core.files import PathLike
from sigvox.core.limits import check_range
from sigvox.core.progress import Advance, quiet
from sigvox.robot.evaluation import BASELINE, episode, evaluate
from sigvox.robot.learning.run import Plan, train
from sigvox.robot.policy import SHIPPED, Policy
from sigvox.robot.senses import SENSES
from sigvox.robot.simulation.environment import ScanEnv
from sigvox.robot.study import findings
from sigvox.robot.task import CONDITIONS, CONTROLLERS, Setup

FORMAT_VERSION = 1
_TRACED = ("moved", "shoved", "breathing-quiet", "breathing-deep")


@dataclass(frozen=True)
class Design:
    """steps: PPO's, for each pipeline and controller. state_steps: for the new spine. episodes: for each score."""

    steps: int = 1_000_000
    state_steps: int = 1000
    episodes: int = 200
    seed: int = 0

    def __post_init__(self) -> None:
        check_range("steps", self.steps, 64, 10**9)
        check_range("state steps", self.state_steps, 1, 10**9)
        check_range("the number of episodes", self.episodes, 1, 2**16)


@dataclass(frozen=True)
class Bench:
    """Each method is one job, which does nothing if its result is in the folder."""

    design: Design
    folder: Path
    threads: int | None

    def learn(self, name: str) -> list[dict[str, float]]:
        """The learning curve of a policy with these senses or this controller, on the shipped state model."""
        folder, design, shipped = self.folder / "policies" / name, self.design, Policy.load("camera")
        if not (folder / presets.CARD).exists():
            if name == "new-spine":
                plan, start = Plan("camera", 0, design.state_steps, name, design.seed), shipped
            else:
                plan = Plan(name if name in SENSES else "all", design.steps, 0, seed=design.seed)
                start = shipped.states_only()
            train(folder, plan, Setup(name) if name in CONTROLLERS else Setup(), start=start, threads=self.threads)
        return Policy.load(folder).card["curve"]

    def score(self, policy: str, condition: str, organ: str | None) -> dict[str, Any]:
        """policy: shipped, the baseline, or "own NAME" for one that `learn` made."""
        if not (path := self.folder / "scores" / f"{policy}, {condition}, {organ or 'either'}.json").exists():
            source = self.folder / "policies" / policy.removeprefix("own ") if policy.startswith("own ") else policy
            studies.write_json(
                path, evaluate(source, condition, self.design.episodes, seed=self.design.seed, organ=organ)
            )
        return json.loads(path.read_bytes())


def run_study(
    folder: PathLike,
    design: Design | None = None,
    *,
    executor: Executor | None = None,
    threads: int | None = None,
    progress: Advance = quiet,
) -> dict[str, Any]:
    """Write `report.html` and `results.json`, whose content is returned. After a kill, the same call carries on."""
    design = design or Design()
    bench = Bench(design, Path(folder).absolute(), threads)
    header = {"format_version": FORMAT_VERSION, "design": asdict(design)}
    shipped = hashlib.sha256(str([Policy.load(name).card["weights_sha256"] for name in SHIPPED]).encode()).hexdigest()
    studies.register(bench.folder, header | {"policies": shipped})
    learners = (*SENSES[1:], *CONTROLLERS)
    jobs: list[tuple[str, str, str | None]] = [
        (policy, condition, None) for policy in (*SHIPPED, BASELINE) for condition in CONDITIONS
    ]
    jobs += [(f"own {name}", "static", None) for name in learners]
    spines = [(policy, "static", "new-spine") for policy in ("camera", "own new-spine")]
    jobs, names = [*jobs, *spines], (*learners, "new-spine")
    curves = dict(zip(names, studies.each(bench.learn, list(product(names)), executor, progress, 0.8), strict=True))
    scores = dict(zip(jobs, studies.each(bench.score, jobs, executor, progress, 0.2), strict=True))
    results = header | {
        "learners": {name: scores[f"own {name}", "static", None] | {"curve": curves[name]} for name in learners},
        "conditions": {name: {one: scores[one, name, None] for one in (*SHIPPED, BASELINE)} for name in CONDITIONS},
        "new_spine": {"before": scores[spines[0]], "after": scores[spines[1]]},
    }
    results["verdicts"] = findings.verdicts(results)
    traces = {
        name: episode(ScanEnv(name, seconds=12), Policy.load(), design.seed, whole=True).forces_n for name in _TRACED
    }
    studies.write_json(bench.folder / "results.json", results)
    findings.write_report(bench.folder / "report.html", results, traces)
    return results
