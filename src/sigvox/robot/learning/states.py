"""Training the state representation model on frames from the simulator."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sigvox.core.progress import Advance, quiet
from sigvox.learn.batches import Ahead
from sigvox.learn.export import to_onnx
from sigvox.learn.loop import Schedule, fit, seeded
from sigvox.robot import rewards, task
from sigvox.robot.learning.networks import StateModel
from sigvox.robot.senses import squeezed
from sigvox.robot.simulation.environment import ScanEnv
from sigvox.robot.simulation.scene import Scene, rise, turned

CONDITIONS = ("static", "static", "occluded", "breathing-deep")
_SCENES, _PAIRS = 56, 8


def _posed(env: ScanEnv, rng: np.random.Generator) -> Scene:
    """A scene with the probe anywhere that an episode may take it, and most often on the skin near the target."""
    scene = Scene.draw(rng, CONDITIONS[rng.integers(len(CONDITIONS))], env.organ)
    scene = replace(scene, position_m=scene.position_m + scene.push_m * rng.random() * (rng.random() < 0.3))
    target, kind = scene.position_m + turned(scene.target_m, scene.yaw_rad), rng.random()
    place = target + rng.normal(0, 0.012 if kind < 0.5 else 0.04, 2) if kind < 0.85 else rng.normal(0, 0.08, 2)
    place = place.clip(*task.WORKSPACE_M[:, :2])
    if kind > 0.65:
        return replace(scene, start_m=np.array([*place, rng.uniform(max(scene.skin_m(place), 0.06), 0.2)]))
    height = max(scene.skin_m(place) - rng.uniform(-1, 12) / scene.stiffness_n_m, 0.04)
    return replace(scene, start_m=np.array([*place, height + rise(scene.breath, 0.0)]))


def frames(env: ScanEnv, rng: np.random.Generator, scenes: int = _SCENES, pairs: int = _PAIRS) -> list[Tensor]:
    """Pictures, their signals and rewards, as `StateModel.loss` takes them.

    The signals are the reward's distance along each axis, the force, and the ultrasound's likeness to the template.
    """
    env.np_random, first, second, gains = rng, [], [], []

    def noted(observation: Any, info: Mapping[str, Any]) -> tuple[np.ndarray, list[float]]:
        force = float(observation["force"][2])
        likeness = 2 * rewards.terms(0, force, observation["ultrasound"], env.template, 0)["likeness"]
        return observation["camera"], [*squeezed(info["offset_m"]), min(force / task.SET_POINT_N, 2), likeness]

    for index in range(scenes):
        first.append(noted(*env.reset(options={"scene": _posed(env, rng)})))
        if index >= scenes - pairs:
            observation, *_, info = env.step(rng.uniform(-1, 1, 3))
            second.append(noted(observation, info))
            gains.append(sum(info["terms"].values()))
    cameras, signals = zip(*first, *second, strict=True)
    return [torch.from_numpy(np.array(cameras)), torch.tensor(np.array(signals)).float(), torch.tensor(gains).float()]


@dataclass(frozen=True, eq=False)
class _Lesson:
    model: StateModel
    batches: Ahead

    def loss(self, step: int) -> Tensor:
        return self.model.loss(*self.batches(step))

    def held_out_loss(self) -> None:
        """Every frame is new, so the training loss is a held-out one."""


def train_states(
    env: ScanEnv,
    steps: int,
    checkpoint: Path,
    *,
    start: Mapping[str, np.ndarray],
    seed: int,
    device: Any,
    progress: Advance = quiet,
) -> tuple[dict[str, np.ndarray], bytes, list[float]]:
    """The weights, the encoders as ONNX, and the losses. The autoencoder of a `start` is kept as it is."""
    with seeded(seed):
        model = StateModel()
    if start:
        model.load_state_dict({key: torch.tensor(start[key]).view_as(old) for key, old in model.state_dict().items()})
        model.image.eval().requires_grad_(False)
    model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    history = fit(
        [part for part in model.parameters() if part.requires_grad],
        _Lesson(model, Ahead(lambda step: frames(env, np.random.default_rng([seed, 1, step])), steps, device)),
        Schedule(steps, 2e-3 if start else 4e-3),
        buffers=list(model.buffers()),
        checkpoint=checkpoint,
        orthogonal=True,
        progress=progress,
    )
    model.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    graph = to_onnx(model, {"camera": torch.zeros(1, *(env.observation_space["camera"].shape), dtype=torch.uint8)}, {})  # type: ignore[index]
    return {key: values.numpy() for key, values in model.state_dict().items()}, graph, history.losses
