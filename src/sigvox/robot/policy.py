"""A trained policy. It runs in NumPy and ONNX Runtime."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from sigvox.core import presets
from sigvox.core.errors import SigvoxError
from sigvox.core.files import PathLike
from sigvox.robot.senses import Senses
from sigvox.robot.spaces import Observation
from sigvox.robot.task import Setup

FIELD, SHIPPED = "robot", {"default": "robot", "camera": "robot-camera"}
_HIDDEN, _OUTPUT = ("mlp_extractor.policy_net.0", "mlp_extractor.policy_net.2"), "action_net"


class Agent(Protocol):
    def __call__(self, observation: Observation) -> np.ndarray:
        """The next action of one episode."""


@dataclass(frozen=True, eq=False)
class Policy:
    """graph: the state model's encoders as ONNX. weights: the state model's under "states.", and PPO's under "ppo."."""

    card: Mapping[str, Any]
    graph: bytes = field(repr=False)
    weights: Mapping[str, np.ndarray] = field(repr=False)

    @classmethod
    def load(cls, policy: Policy | PathLike = "default") -> Policy:
        """The shipped "default" or "camera", or a folder that training wrote."""
        if isinstance(policy, Policy):
            return policy
        policy = presets.locate(policy, SHIPPED, "policy")
        card, weights = presets.load(policy, FIELD)
        loaded = cls(card, presets.load_graph(policy, card), weights)
        try:
            loaded.setup, loaded.agent()
        except (KeyError, TypeError) as error:
            raise presets.damaged(policy, error) from error
        return loaded

    def save(self, folder: PathLike) -> None:
        presets.save(folder, FIELD, self.card, self.weights, self.graph)

    @property
    def setup(self) -> Setup:
        return Setup(**self.card["setup"])

    def part(self, name: str) -> dict[str, np.ndarray]:
        return {
            key.removeprefix(f"{name}."): values for key, values in self.weights.items() if key.startswith(f"{name}.")
        }

    def states_only(self) -> Policy:
        """As a start for training: the state model, with no MLP."""
        return replace(self, weights={key: values for key, values in self.weights.items() if key.startswith("states.")})

    def check_fits(self, setup: Setup) -> None:
        if setup != self.setup:
            ours, theirs = (
                f"{one.controller} control and a {one.camera_px}-pixel camera" for one in (self.setup, setup)
            )
            raise SigvoxError(f"the policy was trained for {ours}, not {theirs}: train one for this set-up")

    def agent(self) -> Agent:
        """For one episode, as it remembers where the ultrasound has shown the target."""
        senses, weights = Senses(self.card["senses"], self.graph), self.part("ppo")
        *hidden, (last, offset) = ((weights[f"{name}.weight"], weights[f"{name}.bias"]) for name in (*_HIDDEN, _OUTPUT))

        def act(observation: Observation) -> np.ndarray:
            if observation["camera"].shape[0] != self.card["setup"]["camera_px"]:
                self.check_fits(Setup(self.setup.controller, observation["camera"].shape[0]))
            values = senses(observation)
            for matrix, bias in hidden:
                values = np.tanh(matrix @ values + bias)
            return (last @ values + offset).clip(-1, 1)

        return act
