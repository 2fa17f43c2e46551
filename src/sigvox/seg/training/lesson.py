"""The loss that a segmenter learns by."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sigvox.core.parallel import lazy
from sigvox.learn.batches import Ahead
from sigvox.seg.training.networks import Network
from sigvox.seg.training.settings import Settings
from sigvox.seg.training.variation import varied


@dataclass(frozen=True, eq=False)
class Lesson:
    """Cross-entropy on every pixel and on presence, plus soft Dice on the pictures that hold something.

    Dice alone is silent on an empty picture, and so never trains a false alarm away.
    """

    network: Network
    squares: np.ndarray
    settings: Settings

    @lazy
    def _batches(self) -> Ahead:
        squares, settings = self.squares, self.settings

        def batch(step: int) -> Sequence[Tensor]:
            rng = np.random.default_rng([settings.seed, step])
            return varied(squares, settings.side, settings.batch, settings.variation, rng).split(1, 1)

        return Ahead(batch, settings.steps, self.network.presence.weight.device)

    def loss(self, step: int) -> Tensor:
        settings, (pictures, masks) = self.settings, self._batches(step)
        logits, presence = self.network.train()(pictures.contiguous(memory_format=torch.channels_last))
        masks = functional.avg_pool2d(masks, settings.side // logits.shape[-1])
        drawn, present = logits.sigmoid(), (masks.mean((1, 2, 3)) > 5e-4).float()
        dice = 2 * (drawn * masks).sum((1, 2, 3)) / ((drawn + masks).sum((1, 2, 3)) + 1e-3)
        entropy = functional.binary_cross_entropy_with_logits
        missed = ((1 - dice) * present).sum() / present.sum().clamp(min=1)
        return entropy(logits, masks) + missed + 0.3 * entropy(presence.flatten(), present)

    def held_out_loss(self) -> None:
        """Held-out examples are scored once, by the finished model."""
