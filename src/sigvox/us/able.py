"""ABLE: adaptive beamforming by deep learning."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from sigvox.beamforming.aperture import Aperture
from sigvox.beamforming.methods import Kernel, Method
from sigvox.beamforming.networks import Compact, Layers, Published
from sigvox.core import presets
from sigvox.core.arrays import Array, to_numpy
from sigvox.core.errors import SigvoxError, require
from sigvox.core.files import PathLike

_NETWORKS: dict[str, Any] = {network.name: network for network in (Compact, Published)}


@dataclass(frozen=True, eq=False)
class Able(Method):
    """A network that weights each pixel's aperture: `Able.load()` is the shipped one.

    weights maps `matrix_0`, `bias_0` and so on to arrays or tensors. card says how they were trained.
    """

    network: Compact | Published
    weights: Mapping[str, Array] = field(repr=False)
    card: Mapping[str, Any] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        expected: dict[str, tuple[int, ...]] = {}
        for index, shape in enumerate(self.network.shapes):
            expected |= {f"matrix_{index}": shape, f"bias_{index}": shape[1:]}
        if {name: tuple(values.shape) for name, values in self.weights.items()} != expected:
            raise SigvoxError(f"the weights do not fit the {self.network.name} network's layers, {self.network.shapes}")

    @classmethod
    def load(cls, folder: PathLike | None = None) -> Able:
        """A preset that `sigvox us train` wrote, or the shipped one."""
        folder = presets.shipped("able") if folder is None else folder
        card, weights = presets.load(folder, "us")
        try:
            settings = dict(card["architecture"])
            return cls(_NETWORKS[settings.pop("name")](**settings), weights, card)
        except (ValueError, KeyError, TypeError) as error:
            raise presets.damaged(folder, error) from error

    @classmethod
    def untrained(cls, network: Compact | Published | None = None, seed: int = 0) -> Able:
        """Glorot's uniform weights. The compact network's last layer is zero, so it starts as its own MV layer."""
        network, rng, weights = network or Compact(), np.random.default_rng(seed), {}
        for index, shape in enumerate(network.shapes):
            silent = isinstance(network, Compact) and index == len(network.shapes) - 1
            reach = 0.0 if silent else np.sqrt(6 / sum(shape))
            weights[f"matrix_{index}"] = rng.uniform(-reach, reach, shape).astype(np.float32)
            weights[f"bias_{index}"] = np.zeros(shape[1], np.float32)
        return cls(network, weights)

    def save(self, folder: PathLike) -> None:
        card = {**self.card, "architecture": {"name": self.network.name, **asdict(self.network)}}
        presets.save(folder, "us", card, self.detached().weights)

    def trainable(self, device: str = "cpu") -> Able:
        """A copy whose weights are tensors that take gradients. Give `parameters()` to an optimiser."""
        torch = require("torch", extra="train", purpose="training")
        weights = self.detached().weights.items()
        return replace(self, weights={name: torch.tensor(w, device=device, requires_grad=True) for name, w in weights})

    def detached(self) -> Able:
        """A copy whose weights are NumPy arrays."""
        return replace(self, weights={name: to_numpy(w).astype(np.float32) for name, w in self.weights.items()})

    def parameters(self) -> list[Array]:
        return [part for layer in self.layers for part in layer]

    @property
    def layers(self) -> Layers:
        return [(self.weights[f"matrix_{k}"], self.weights[f"bias_{k}"]) for k in range(len(self.weights) // 2)]

    @property
    def homogeneous(self) -> bool:  # type: ignore[override]
        return self.network.homogeneous

    def halo(self, rows_per_wavelength: float) -> int:
        return self.network.halo(rows_per_wavelength)

    def __call__(self, aperture: Aperture) -> Array:
        return self.finish(*self.network.prepare(aperture))

    def finish(self, *prepared: Array) -> Array:
        """The values, from what the network's `prepare` gave."""
        return self.network.apply(self.layers, *prepared)

    def kernel(self, elements: int, halo: int) -> Kernel:
        return self.network.kernel(self.layers, elements, halo)

    def footprint(self, elements: int, halo: int, fused: bool = False) -> int:
        return 8 * elements + 256 if fused else 64 * elements + 2048
