"""The two networks' losses, as tasks for the shared loop."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from sigvox.beamforming.aperture import Aperture
from sigvox.beamforming.methods import Method
from sigvox.core.arrays import power
from sigvox.core.metrics import CLOSENESS_RANGE_DB, decibels
from sigvox.learn.loop import Schedule
from sigvox.us.able import Able
from sigvox.us.training.lessons import Lesson, Syllabus

_BRIGHTEST = 8


class _Task(ABC):
    """Batches come from a pool of examples, which is drawn afresh every `steps_a_pool` steps."""

    schedule: ClassVar[Schedule]
    steps_a_pool: ClassVar[int]

    def __init__(self, model: Able, syllabus: Syllabus, device: Any, apertures: int) -> None:
        self.model, self.syllabus, self.device, self._apertures = model, syllabus, device, apertures
        self._turn, self._pool = -1, None
        self._held_out = self._arrange(syllabus.draw(0, apertures // 4, held_out=True))

    def _tensors(self, arrays: Any) -> list[Tensor]:
        return [torch.from_numpy(array).to(self.device) for array in arrays]

    def loss(self, step: int) -> Tensor:
        if (turn := step // self.steps_a_pool) != self._turn:
            self._turn, self._pool = turn, None  # the old pool goes before the new one comes
            self._pool = self._arrange(self.syllabus.draw(turn, self._apertures))
        return self._loss(self._pool, np.random.default_rng([self.syllabus.seed, step]))

    def held_out_loss(self) -> float:
        return float(np.mean([self._loss(self._held_out, np.random.default_rng(k)).item() for k in range(8)]))

    @abstractmethod
    def _arrange(self, lessons: list[Lesson]) -> Any: ...

    @abstractmethod
    def _loss(self, pool: Any, rng: np.random.Generator) -> Tensor: ...


class PixelTask(_Task):
    """For the compact network: each aperture against the teacher's value for it, in dB squared.

    The loss is the error in log magnitude, plus the relative complex error, without which transmits would not add
    coherently. The second is left out for a teacher such as DMAS, whose phase does not follow the signal's.
    """

    schedule, steps_a_pool = Schedule(6000, 3e-3), 1500

    def __init__(self, model: Able, syllabus: Syllabus, device: Any) -> None:
        self._coherent = _follows_phase(syllabus.teacher)
        super().__init__(model, syllabus, device, 2**17)

    def _arrange(self, lessons: list[Lesson]) -> list[Tensor]:
        # In units of the display's floor.
        rows = [(x.inputs[0][:, 0], x.inputs[1][:, 0] * x.strengths / x.floor, x.targets / x.floor) for x in lessons]
        return self._tensors(map(np.concatenate, zip(*rows, strict=True)))

    def _loss(self, pool: list[Tensor], rng: np.random.Generator) -> Tensor:
        (chosen,) = self._tensors([rng.integers(len(pool[0]), size=1024)])
        *inputs, targets = (part[chosen] for part in pool)
        values = self.model.finish(*inputs)
        ours, theirs = power(values) + 1, power(targets) + 1
        errors = torch.log(ours / theirs) ** 2 / 4
        if self._coherent:
            errors = errors + 2 * power(values - targets) / (ours.detach() + theirs)
        return errors.mean() * (20 / np.log(10)) ** 2


class ImageTask(_Task):
    """As published: the MSE of the compounded, normalised and log-compressed image, with a fixed rate.

    A step takes random pixels and the frame's brightest, which set the normalisation, in place of the whole image.
    """

    schedule, steps_a_pool = Schedule(1200, 1e-2, anneal=False), 200

    def __init__(self, model: Able, syllabus: Syllabus, device: Any) -> None:
        super().__init__(model, syllabus, device, 2**26 // model.network.shapes[0][0])

    def _arrange(self, lessons: list[Lesson]) -> list[list[Tensor]]:
        return [
            self._tensors((x.inputs[0], x.strengths, x.targets, np.argsort(np.abs(x.targets))[-_BRIGHTEST:]))
            for x in lessons
        ]

    def _loss(self, pool: list[list[Tensor]], rng: np.random.Generator) -> Tensor:
        samples, strengths, targets, brightest = pool[rng.integers(len(pool))]
        (others,) = self._tensors([rng.integers(len(targets), size=max(256, 6144 // samples.shape[1]))])
        chosen = torch.cat([brightest, others])
        values = (self.model.finish(samples[chosen]) * strengths[chosen]).sum(1)
        ours, theirs = (decibels(image.abs(), CLOSENESS_RANGE_DB) for image in (values, targets[chosen]))
        return ((ours - theirs) ** 2).mean()


def _follows_phase(method: Method) -> bool:
    elements = getattr(getattr(method, "network", None), "elements", getattr(method, "subarray", None) or 16)
    x = np.random.default_rng(0).normal(1, 1, (1, 1, 4, elements, 2)) @ (1, 1j)
    straight, turned = (method(Aperture(x * phase, np.ones(x.shape[1:]))) for phase in (1, 1j))
    return bool(np.allclose(turned, 1j * straight))
