"""Training the policy's MLP on the joined states, with Stable-Baselines3's PPO."""

from __future__ import annotations

import json
import logging
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from safetensors import safe_open
from safetensors.numpy import save_file
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv

from sigvox.core.errors import blame
from sigvox.core.files import atomic
from sigvox.core.progress import Advance, quiet
from sigvox.robot.senses import Senses

ROLLOUT, _REWARD_SCALE, _RATE, _SAVE_EVERY_S = 2048, 0.05, 1e-3, 20.0
Curve = list[dict[str, float]]


class Sensed(gymnasium.Wrapper[Any, Any, Any, Any]):
    """The environment as a policy has it."""

    def __init__(self, env: gymnasium.Env[Any, Any], senses: Senses) -> None:
        super().__init__(env)
        self._senses, size = senses, len(senses(env.observation_space.sample()))
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (size,), np.float32)

    def reset(self, **options: Any) -> tuple[np.ndarray, dict[str, Any]]:
        self._senses.reset()
        return self._senses(self.env.reset(**options)[0]), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        observation, reward, failed, over, info = self.env.step(action)
        kept = {"is_success": info["is_success"]} if failed or over else {}
        return self._senses(observation), _REWARD_SCALE * float(reward), failed, over, kept


class _Watch(BaseCallback):
    """Notes the learning curve, shows progress, and keeps a checkpoint."""

    def __init__(self, curve: Curve, steps: int, checkpoint: Path, progress: Advance) -> None:
        super().__init__()
        self._curve, self._steps, self._checkpoint, self._progress = curve, steps, checkpoint, progress
        self._saved = time.monotonic()

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        if self.training_env.has_attr("park"):  # a real arm must not press on while PPO works
            self.training_env.env_method("park")
        episodes, successes = self.model.ep_info_buffer or (), self.model.ep_success_buffer or ()
        if episodes:
            reward = float(np.mean([episode["r"] for episode in episodes])) / _REWARD_SCALE
            self._curve.append({"step": self.num_timesteps, "reward": reward, "success": float(np.mean(successes))})
        self._progress(min(self.locals["n_rollout_steps"] * self.training_env.num_envs / self._steps, 1))
        if time.monotonic() > self._saved + _SAVE_EVERY_S:
            self._saved = time.monotonic()
            notes = {"format_version": "1", "step": str(self.num_timesteps), "curve": json.dumps(self._curve)}
            with atomic(self._checkpoint) as scratch:
                save_file(_weights(self.model), scratch, notes)


def _weights(model: Any) -> dict[str, np.ndarray]:
    return {key: values.numpy() for key, values in model.policy.state_dict().items()}


def train_policy(
    envs: Sequence[Sensed],
    steps: int,
    checkpoint: Path,
    *,
    start: Mapping[str, np.ndarray],
    seed: int,
    progress: Advance = quiet,
) -> tuple[dict[str, np.ndarray], Curve]:
    """The last weights, and the mean reward and success of recent episodes as training went."""
    done, curve = 0, []
    if checkpoint.exists():
        with blame(checkpoint, "the checkpoint is damaged, and must be deleted"), safe_open(checkpoint, "np") as file:
            start, notes = {key: file.get_tensor(key) for key in list(file.keys())}, file.metadata()
            done, curve = int(notes["step"]), json.loads(notes["curve"])
        logging.getLogger("sigvox").info("Resuming at step %d of %d.", done, steps)
        progress(done / steps)
    # A real arm is alone, and a stop loses its rollout, so that is kept short.
    each = min(ROLLOUT if len(envs) > 1 else ROLLOUT // 4, max(steps, 64)) // len(envs)
    model = PPO(
        "MlpPolicy",
        DummyVecEnv([lambda env=env: Monitor(env) for env in envs]),  # type: ignore[misc]
        learning_rate=lambda left: _RATE * max(left, 0.05),
        n_steps=each,
        batch_size=min(256, each * len(envs)),
        n_epochs=6,
        gamma=0.95,
        gae_lambda=0.9,
        stats_window_size=50,
        policy_kwargs={"log_std_init": -0.8},
        seed=seed,
        device="cpu",
    )
    # Training's episodes have seeds from 2**40 up, which evaluation's never reach.
    model.get_env().seed(2**40 + (seed * 2**24 + done) * len(envs))  # type: ignore[union-attr]
    if start:
        model.policy.load_state_dict({key: torch.tensor(values) for key, values in start.items()})
    model.num_timesteps = done
    model.learn(steps - done, _Watch(curve, steps, checkpoint, progress), reset_num_timesteps=False)
    return _weights(model), curve
