"""The study's networks and their training. One network serves every sensor count."""

from __future__ import annotations

import math
import zlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from sigvox.core import presets
from sigvox.learn.loop import CHECKPOINT, Schedule, fit, seeded
from sigvox.pat import phantoms
from sigvox.pat.study.exact import Exact, exact
from sigvox.pat.study.protocol import Design
from sigvox.pat.training.networks import UNet

SHARP = ("discs", "ellipses", "rectangles")
CONDITIONS = ("unet", "blobs", "mixed40", "mixed", "intervention")
"""The U-Net, then the unrolled network by its training images: 40 blobs; 40 or 160 of four families; those 160 with
half of the sharp ones blurred."""

_FIELD, _ROUNDS = "pat study", 5


def generator(seed: int, *names: object) -> np.random.Generator:
    """A stream that depends only on the seed and on what it is for."""
    return np.random.default_rng([seed, zlib.crc32(repr(names).encode())])


@lru_cache
def training_images(design: Design, condition: str, seed: int) -> np.ndarray:
    families = ("blobs",) if condition in ("unet", "blobs") else ("blobs", *SHARP)
    count, images = 10 if condition == "mixed40" else 40, []
    for family in families:
        for index in range(count):
            rng = generator(seed, "training", family, index)
            image = phantoms.FAMILIES[family](rng, design.side)
            blur = condition == "intervention" and family in SHARP and index % 2
            low, high = design.intervention_blur_px[0], design.intervention_blur_px[-1]
            images.append(phantoms.blurred(image, rng.uniform(low, high)) if blur else image)
    return np.stack(images)


@lru_cache
def reversal_gain(design: Design, sensors: int, seed: int) -> float:
    """The least-squares gain of time reversal on the clean training blobs."""
    model, images = exact(sensors, design.side), training_images(design, "blobs", seed)
    reversed_ = model.image(model.measure(images)[0])
    return float(np.vdot(reversed_, images) / np.vdot(reversed_, reversed_))


@lru_cache(maxsize=4)
def _basis(model: Exact) -> tuple[Tensor, Tensor]:
    """The eigenvalues that count beside a learned weight, and their vectors as rows."""
    kept = model.values > 1e-6
    return torch.tensor(model.values[kept]).float(), torch.tensor(model.vectors[:, kept].T).float().contiguous()


class Refiner(nn.Module):
    """A U-Net of 3 levels and 16 base channels on the calibrated time reversal."""

    def __init__(self, design: Design, seed: int) -> None:
        super().__init__()
        self.design, self.seed, self.unet = design, seed, UNet(1, 1, (16, 32, 64))

    def forward(self, measured: Tensor, sensors: int) -> Tensor:
        side, (_, vectors) = self.design.side, _basis(exact(sensors, self.design.side))
        start = (measured[:, : len(vectors)] @ vectors).view(-1, 1, side, side)
        start = start * reversal_gain(self.design, sensors, self.seed)
        padded = nn.functional.pad(start, (0, -side % 4, 0, -side % 4))
        return (start + self.unet(padded, torch.tensor(0))[..., :side, :side])[:, 0]


class Unrolled(nn.Module):
    """A Tikhonov start, then five rounds of one CNN and an exact Tikhonov solve centred on its output.

    With a weight for each solve and each of two sensor counts, it has the published 28,365 parameters.
    """

    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design = design
        hidden = [part for _ in range(3) for part in (nn.Conv2d(32, 32, 3, padding=1), nn.ReLU(inplace=True))]
        first, last = nn.Conv2d(1, 32, 3, padding=1), nn.Conv2d(32, 1, 3, padding=1)
        self.cnn = nn.Sequential(first, nn.ReLU(inplace=True), *hidden, last)
        self.cnn.to(memory_format=torch.channels_last)
        self.log_weights = nn.Parameter(torch.full((len(design.sensors), _ROUNDS + 1), math.log(1e-2)))

    def forward(self, measured: Tensor, sensors: int) -> Tensor:
        side, (values, vectors) = self.design.side, _basis(exact(sensors, self.design.side))
        measured, weights = measured[:, : len(values)], self.log_weights[self.design.sensors.index(sensors)].exp()
        images = measured / (values + weights[0]) @ vectors
        for weight in weights[1:]:
            centre = images + self.cnn(images.view(-1, side, side, 1).permute(0, 3, 1, 2)).flatten(1)
            images = centre + (measured - values * (centre @ vectors.T)) / (values + weight) @ vectors
        return images.view(-1, side, side)


@dataclass
class _Lesson:
    """The sensor counts take turns. The unrolled network gets a random noise level for each image; the U-Net none."""

    network: nn.Module
    design: Design
    condition: str
    seed: int
    index: int

    def __post_init__(self) -> None:
        self.images = training_images(self.design, self.condition, self.seed)
        self.clean = {count: exact(count, self.design.side).measure(self.images) for count in self.design.sensors}

    def loss(self, step: int) -> Tensor:
        design, rng = self.design, generator(self.seed, "batch", self.index, step)
        sensors, chosen = design.sensors[step % len(design.sensors)], rng.integers(len(self.images), size=design.batch)
        clean, rms = (part[chosen] for part in self.clean[sensors])
        levels = rng.choice(design.noise_levels, design.batch) * (self.condition != "unet")
        measured = torch.tensor(clean + exact(sensors, design.side).noise(levels * rms, rng)).float()
        return nn.functional.mse_loss(self.network(measured, sensors), torch.tensor(self.images[chosen]))

    def held_out_loss(self) -> None:
        """The study holds nothing out: its test images come later."""


def _untrained(design: Design, condition: str, seed: int) -> nn.Module:
    return Refiner(design, seed) if condition == "unet" else Unrolled(design)


def train(design: Design, condition: str, index: int, seed: int, folder: Path) -> None:
    """Train one network into a folder, unless it is there. Networks of one index start from the same weights."""
    if (folder / presets.CARD).exists():
        return
    with seeded(int(generator(seed, "weights", index).integers(2**31))):
        network = _untrained(design, condition, seed)
    schedule = Schedule(design.unet_steps if condition == "unet" else design.steps, design.learning_rate, anneal=False)
    lesson = _Lesson(network, design, condition, seed, index)
    history = fit(list(network.parameters()), lesson, schedule, checkpoint=folder / CHECKPOINT)
    card = {"condition": condition, "seconds": history.seconds, "last_losses": np.mean(history.losses[-50:])}
    presets.save(folder, _FIELD, card, {name: values.numpy() for name, values in network.state_dict().items()})
    (folder / CHECKPOINT).unlink(missing_ok=True)


def load(design: Design, condition: str, seed: int, folder: Path) -> nn.Module:
    with seeded(0):
        network = _untrained(design, condition, seed)
    network.load_state_dict({name: torch.tensor(values) for name, values in presets.load(folder, _FIELD)[1].items()})
    return network
