"""What a training run is asked for. Reading it needs no PyTorch."""

from __future__ import annotations

from dataclasses import dataclass

from sigvox.core.errors import SigvoxError, check_choice
from sigvox.core.limits import check_range

ENCODERS = {
    "small": "mobilenetv3_large_100.ra_in1k",
    "resnet34": "resnet34.a1_in1k",
    "resnet18": "resnet18.a1_in1k",
    "mobilenetv2": "mobilenetv2_100.ra_in1k",
    "efficientnet-b0": "efficientnet_b0.ra_in1k",
}
ARCHITECTURES = (*ENCODERS, "attention")


@dataclass(frozen=True)
class Settings:
    """side: of the square that the network sees, in pixels. variation: how far examples are varied, from 0 to 1."""

    architecture: str = "small"
    side: int = 192
    steps: int = 2500
    batch: int = 16
    learning_rate: float = 1.5e-3
    variation: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("network", self.architecture, ARCHITECTURES)
        if check_range("the network's side, in pixels,", self.side, 64, 1024) % 32:
            raise SigvoxError(f"the network's side is {self.side} pixels: give a multiple of 32")
        check_range("the number of steps", self.steps, 1, 10**7)
        check_range("the batch", self.batch, 2, 1024)
        check_range("the learning rate", self.learning_rate, 1e-7, 1)
        check_range("the variation", self.variation, 0, 1)
        check_range("the seed", self.seed, 0, 2**32)
