"""The state representation model: an autoencoder for the image state, and an encoder for the reward state."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from sigvox.robot.senses import IMAGE_STATE, REWARD_STATE

SIDE, _LANDMARKS = 64, 10


def _layer(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - stride + 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class _Landmarks(nn.Module):
    """The reward state's encoder. A pixel is 9 mm wide, so places must be found to a fraction of one.

    Each cell of an 8 x 8 map votes for where each of a few landmarks is, and an MLP reads the state from their places.
    """

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(_layer(3, 16, 4, 2), _layer(16, 32, 3, 2), _layer(32, 48, 3, 2), _layer(48, 48))
        self.wide = nn.Sequential(_layer(48, 64, 3, 2), _layer(64, 64), _layer(64, 48))
        self.joined, self.votes = _layer(48, 48), nn.Conv2d(48, 5 * _LANDMARKS, 1)
        down, across = (torch.cartesian_prod(*[torch.arange(8.0) - 3.5] * 2)).T
        self.places = nn.Buffer(torch.stack([across, down, 0 * down, 0 * down])[:, None], persistent=False)
        self.direct = nn.Conv2d(4 * _LANDMARKS, REWARD_STATE, 1)
        self.read = nn.Sequential(
            nn.Conv2d(4 * _LANDMARKS, 128, 1),
            nn.SiLU(),
            nn.Conv2d(128, 128, 1),
            nn.SiLU(),
            nn.Conv2d(128, REWARD_STATE, 1),
        )

    def forward(self, levels: Tensor) -> Tensor:
        centred = levels - levels.mean((2, 3), keepdim=True)
        fine = self.fine(centred / (centred.square().mean((1, 2, 3), keepdim=True) + 1e-3).sqrt())
        features = self.joined(fine + functional.interpolate(self.wide(fine), scale_factor=2.0))
        votes = self.votes(features).flatten(2).unflatten(1, (5, _LANDMARKS))
        marks = ((votes[:, 1:] + self.places) * votes[:, :1].softmax(-1)).sum(-1).flatten(1)[..., None, None]
        lengths, rest = (self.direct(marks) + self.read(marks)).flatten(1).split([3, REWARD_STATE - 3], 1)
        return torch.cat([torch.asinh(3 * lengths), rest], 1)


class StateModel(nn.Module):
    """From (batch, side, side, 3) bytes to the two states."""

    def __init__(self) -> None:
        super().__init__()
        self.image = nn.Sequential(
            _layer(3, 16, 4, 4), _layer(16, 16, 3, 2), _layer(16, 24, 3, 2), nn.Conv2d(24, 64, 4), nn.ReLU(),
            nn.Conv2d(64, IMAGE_STATE, 1, bias=False), nn.BatchNorm2d(IMAGE_STATE, affine=False), nn.Flatten(),
        )  # fmt: skip
        self.decoder = nn.Sequential(
            nn.Linear(IMAGE_STATE, 512), nn.ReLU(), nn.Unflatten(1, (32, 4, 4)), nn.Conv2d(32, 64, 3, padding=1),
            nn.PixelShuffle(2), nn.ReLU(), nn.Conv2d(16, 48, 3, padding=1), nn.PixelShuffle(4),
        )  # fmt: skip
        self.reward = _Landmarks()
        self.step_reward = nn.Sequential(nn.Linear(2 * REWARD_STATE, 32), nn.ReLU(), nn.Linear(32, 1))

    def prepared(self, camera: Tensor) -> Tensor:
        levels = camera.permute(0, 3, 1, 2).float() / 255 - 0.5
        return levels if levels.shape[-1] == SIDE else functional.avg_pool2d(levels, levels.shape[-1] // SIDE)

    def forward(self, camera: Tensor) -> tuple[Tensor, Tensor]:
        levels = self.prepared(camera)
        return self.image(levels), self.reward(levels)

    def loss(self, camera: Tensor, signals: Tensor, rewards: Tensor) -> Tensor:
        """The last 2 x len(rewards) pictures are frames and then their next frames, with a reward between."""
        levels = self.prepared(camera)
        states, some = self.reward(levels), levels[: len(levels) // 4]
        redrawn = functional.mse_loss(self.decoder(self.image(some)), functional.avg_pool2d(some, 2))
        errors = functional.smooth_l1_loss(states, signals, reduction="none", beta=0.05).mean(0)
        pairs = torch.cat(states[-2 * len(rewards) :].chunk(2), 1)
        foreseen = functional.smooth_l1_loss(self.step_reward(pairs)[:, 0], rewards)
        return errors[:2].sum() + 0.15 * errors[2:].sum() + 0.1 * foreseen + 10 * redrawn
