"""The U-Net that both learned methods use."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn


class UNet(nn.Module):
    """A residual U-Net on (images, channels, z, x), whose sides must divide by 2 for each level after the first.

    It has no bias, so scaling its input by any positive factor scales its output by the same (Mohan et al., 2020).
    Its weights serve every round of an unrolled network, and only its channels' gains depend on the round.
    """

    def __init__(self, inputs: int, outputs: int, widths: Sequence[int], rounds: int = 1) -> None:
        super().__init__()
        self.head = _conv(inputs, widths[0])
        self.neck = _conv(widths[0], widths[0])
        self.tail = _conv(widths[0], outputs)
        steps = list(pairwise(widths))
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 2, 2, bias=False) for fine, coarse in steps)
        self.up = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, 2, bias=False) for fine, coarse in steps)
        self.blocks = nn.ModuleList(_Block(width, rounds) for width in widths[1:])
        self.gains = nn.Parameter(torch.ones(rounds, inputs, 1, 1))
        self.tail.weight.data *= 0.1  # so that training starts near the exact method

    def forward(self, images: Tensor, turn: Tensor) -> Tensor:
        """`turn` is the round, as a scalar integer tensor."""
        features = self.head(
            (images * self.gains.index_select(0, turn[None])).contiguous(memory_format=torch.channels_last)
        ).relu()
        skips = []
        for down, block in zip(self.down, self.blocks, strict=True):
            skips.append(features)
            features = block(down(features), turn)
        for up in reversed(self.up):
            features = (up(features) + skips.pop()).relu()
        return self.tail(self.neck(features).relu())


class _Block(nn.Module):
    def __init__(self, width: int, rounds: int) -> None:
        super().__init__()
        self.first, self.second = _conv(width, width), _conv(width, width)
        self.gains = nn.Parameter(torch.ones(rounds, width, 1, 1))
        self.second.weight.data *= 0.3

    def forward(self, features: Tensor, turn: Tensor) -> Tensor:
        return features + self.second(self.first(features).relu() * self.gains.index_select(0, turn[None]))


def _conv(inputs: int, outputs: int) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return layer
