"""The learned methods. Arrays go through ONNX Runtime, and tensors through PyTorch."""

from __future__ import annotations

from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self, cast

import numpy as np

from sigvox.core import presets, runtime
from sigvox.core.arrays import Array, is_tensor
from sigvox.core.errors import SigvoxError
from sigvox.core.files import PathLike
from sigvox.pat import unrolling
from sigvox.pat.methods import Method, TimeReversal
from sigvox.pat.problem import Problem

FIELD, TUNING = "pat", "tuning"
Network = Callable[[Array, int], Array]
_PIXELS_AT_ONCE = 2**16


@dataclass(frozen=True, eq=False)
class Learned(Method):
    """A U-Net, and what surrounds it. Get one from `load` or from `pat.train`."""

    card: Mapping[str, Any] = field(repr=False)
    weights: Mapping[str, np.ndarray] = field(repr=False)
    graph: bytes = field(repr=False)
    channels: ClassVar[tuple[int, int]]

    @staticmethod
    @abstractmethod
    def rounds(problem: Problem, network: Network, tuning: Array) -> Iterator[Array]:
        """The images after each use of the network. Training and use share this."""

    @classmethod
    def load(cls, folder: PathLike | None = None) -> Self:
        """A preset that `pat.train` wrote, or else the shipped unrolled one."""
        if folder is None and cls is UNet:
            raise SigvoxError("no U-Net is shipped, as it fits one geometry only: train one, and give its folder")
        folder = presets.shipped("unrolled") if folder is None else folder
        card, weights = presets.load(folder, FIELD)
        graph = presets.load_graph(folder, card)
        try:
            name, tuning = card["architecture"]["name"], weights[TUNING]
            kind = {kind.name: kind for kind in (Unrolled, UNet)}[name]
            if tuning.shape != (card["architecture"]["rounds"], 3) or not card["architecture"]["widths"]:
                raise ValueError("its card does not fit its weights")
        except (KeyError, TypeError, ValueError) as error:
            raise presets.damaged(folder, error) from error
        if not issubclass(kind, cls):
            raise SigvoxError(f"{folder}: holds the network '{name}', not '{cls.name}'")
        return cast(Self, kind(card, weights, graph))

    def __call__(self, problem: Problem) -> Array:
        if is_tensor(problem.recorded):
            from sigvox.pat.training.learner import Learner

            learner = Learner(type(self), self.card["architecture"]).restore(self.weights).requires_grad_(False)
            return learner.to(problem.back)(problem)[-1].clip(0)
        session = runtime.session(self.graph, problem.model.threads)

        def network(images: np.ndarray, turn: int) -> np.ndarray:
            parts = np.array_split(images, min(images[:, 0].size // _PIXELS_AT_ONCE + 1, len(images)))
            return np.concatenate([session.run(None, {"images": part, "turn": np.array(turn)})[0] for part in parts])

        rounds = self.rounds(problem, any_size(network, self.card["architecture"]), self.weights[TUNING])
        return deque(rounds, maxlen=1).pop().clip(0)


class Unrolled(Learned):
    """Rounds of a few conjugate-gradient steps and a U-Net. The shipped preset serves any grid, layout and scale."""

    name, channels = "unrolled", (unrolling.INPUTS, unrolling.OUTPUTS)
    rounds = staticmethod(unrolling.rounds)


class UNet(Learned):
    """A U-Net that refines the time-reversal image, for the geometry that it was trained on."""

    name, channels = "unet", (1, 1)

    @staticmethod
    def rounds(problem: Problem, network: Network, tuning: Array) -> Iterator[Array]:
        start = TimeReversal()(problem)
        yield start + network(start[:, None], 0)[:, 0]


def any_size(network: Network, architecture: Mapping[str, Any]) -> Network:
    """A U-Net halves its input at each level, so the last rows and columns are repeated until the sides divide."""
    unit = 2 ** (len(architecture["widths"]) - 1)

    def padded(images: Array, turn: int) -> Array:
        rows, columns = images.shape[-2:]
        if rows % unit or columns % unit:
            z, x = (np.minimum(np.arange(n + -n % unit), n - 1) for n in (rows, columns))
            images = images[..., z[:, None], x]
        return network(images, turn)[..., :rows, :columns]

    return padded
