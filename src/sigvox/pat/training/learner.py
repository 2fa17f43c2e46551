"""A learned method as a PyTorch module, and its loss."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sigvox.core.arrays import to_numpy
from sigvox.learn.export import to_onnx
from sigvox.pat.learned import TUNING, Learned, Unrolled, any_size
from sigvox.pat.problem import Problem
from sigvox.pat.training.networks import UNet
from sigvox.pat.unrolling import first_tuning

_TUNING_RATE = 2
"""The penalties have far to go, so they move this many times as fast as the other parameters."""


class Learner(nn.Module):
    """From a problem to its images after each round."""

    def __init__(self, kind: type[Learned], architecture: Mapping[str, Any]) -> None:
        super().__init__()
        self.kind, self.architecture = kind, architecture
        self.unet = UNet(*kind.channels, architecture["widths"], architecture["rounds"])
        self.slow_tuning = nn.Parameter(torch.tensor(first_tuning(architecture["rounds"])) / _TUNING_RATE)
        self.slow_tuning.requires_grad_(kind is Unrolled)

    def forward(self, problem: Problem) -> list[Tensor]:
        network = any_size(
            lambda images, turn: self.unet(images, torch.tensor(turn, device=images.device)), self.architecture
        )
        return list(self.kind.rounds(problem, network, self.slow_tuning * _TUNING_RATE))

    def weights(self) -> dict[str, np.ndarray]:
        tensors = {**self.unet.state_dict(), TUNING: self.slow_tuning * _TUNING_RATE}
        return {name: to_numpy(values) for name, values in tensors.items()}

    def restore(self, weights: Mapping[str, np.ndarray]) -> Learner:
        self.unet.load_state_dict({name: torch.tensor(values) for name, values in weights.items() if name != TUNING})
        self.slow_tuning.data = torch.tensor(weights[TUNING]) / _TUNING_RATE
        return self

    def graph(self) -> bytes:
        examples = {"images": torch.zeros(2, self.kind.channels[0], 32, 48), "turn": torch.tensor(0)}
        return to_onnx(self.unet, examples, {"images": (0, 2, 3)})


def loss(outputs: Sequence[Tensor], truth: Tensor) -> Tensor:
    """The log of the error in the image and in its gradient, which is what traces show. Early rounds count little.

    Logs give a faint image the weight of a bright one, and their floor keeps the easiest from taking all of it.
    A perfect image scores zero.
    """
    total = truth.new_zeros(())
    for weight, images in zip([0.04] * (len(outputs) - 1) + [1], outputs, strict=True):
        error = torch.where(truth > 0, images - truth, images.relu())
        edges = error.diff(dim=1).square().mean((1, 2)) + error.diff(dim=2).square().mean((1, 2))
        total = total + weight * ((error.square().mean((1, 2)) / 1e-5).log1p() + (edges / 2e-5).log1p()).mean() / 2
    return total
