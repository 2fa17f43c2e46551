"""The study's test sets, and each method's score on each of them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from sigvox.core.files import atomic
from sigvox.core.metrics import psnr
from sigvox.pat import phantoms
from sigvox.pat.study import networks
from sigvox.pat.study.exact import exact
from sigvox.pat.study.networks import CONDITIONS, generator, reversal_gain, training_images
from sigvox.pat.study.protocol import Design
from sigvox.pat.waves.published import SPEED_M_S

_AT_ONCE = 16


class Images(NamedTuple):
    """A family; a point of the `width` or `blur` sweep; or a `line` of the factorial, by core, edge and curvature."""

    kind: str
    settings: tuple[float, ...] = ()


class Cell(NamedTuple):
    images: Images
    sensors: int
    noise: float
    speed_m_s: float = SPEED_M_S


def lines(design: Design) -> list[Images]:
    shapes = product(design.cores_px, design.edges_px, (0, 1))
    return [Images("line", shape) for shape in shapes if any(shape[:2])]


def plan(design: Design) -> dict[Cell, set[str]]:
    """Every cell, with the methods that the experiments score on it."""
    blobs, main, shifted = Images("blobs"), design.main_noise, CONDITIONS[1:4]
    sweeps = [Images("width", (sigma,)) for sigma in design.vessel_sigmas_px]
    sweeps += [Images("blur", (sigma,)) for sigma in design.disc_blurs_px]
    families = [Images(name) for name in phantoms.FAMILIES]
    experiments = [
        ([blobs], design.noise_levels, [SPEED_M_S], ("time-reversal", "unet", "blobs")),
        ([blobs], (0, main), design.speeds_m_s, ("time-reversal", "unet")),
        (families, design.shift_noise_levels, [SPEED_M_S], shifted),
        (sweeps, (0, main), [SPEED_M_S], ("blobs", "mixed")),
        (families + sweeps + lines(design), [main], [SPEED_M_S], ("mixed", "intervention")),
    ]
    cells: dict[Cell, set[str]] = {}
    for sets, noises, speeds, methods in experiments:
        for images, sensors, noise, speed in product(sets, design.sensors, noises, speeds):
            cells.setdefault(Cell(images, sensors, noise, speed), {"tikhonov"}).update(methods)
    return cells


@dataclass(frozen=True)
class Bench:
    """One run of the study. All that it works out goes to its folder, and is not worked out again."""

    design: Design
    seed: int
    folder: Path

    def streams(self, kind: str) -> Iterator[np.random.Generator]:
        """One for each image of a kind. They ignore its settings, so that only what is being varied varies."""
        sizes = dict.fromkeys(("width", "blur"), self.design.sweep_images) | {"line": self.design.factorial_images}
        return (generator(self.seed, "test", kind, n) for n in range(sizes.get(kind, self.design.test_images)))

    @lru_cache(maxsize=6)  # noqa: B019 (a bench is a few numbers)
    def images(self, images: Images) -> np.ndarray:
        (kind, settings), side = images, self.design.side

        def draw(rng: np.random.Generator) -> np.ndarray:
            if kind == "blur":
                return phantoms.blurred(phantoms.discs(rng, side), *settings)
            if kind == "width":
                return phantoms.vessels(rng, side, 0, settings[0])
            return phantoms.FAMILIES["vessels" if kind == "line" else kind](rng, side, *settings)

        return np.stack([draw(rng) for rng in self.streams(kind)])

    def network_folder(self, condition: str, index: int) -> Path:
        return self.folder / "networks" / f"{condition}-{index}"

    def train(self, condition: str, index: int) -> None:
        networks.train(self.design, condition, index, self.seed, self.network_folder(condition, index))

    def _measured(self, images: np.ndarray, cell: Cell) -> np.ndarray:
        model = exact(cell.sensors, self.design.side)
        clean, rms = model.measure(images, cell.speed_m_s)
        return clean + model.noise(cell.noise * rms, generator(self.seed, "noise", cell.images.kind, cell.sensors))

    @lru_cache  # noqa: B019
    def weight(self, sensors: int, noise: float) -> float:
        """Tikhonov's: the decade that is best on the training blobs."""
        images, model = training_images(self.design, "blobs", self.seed), exact(sensors, self.design.side)
        measured = self._measured(images, Cell(Images("training"), sensors, noise))
        weights = 10.0 ** np.arange(self.design.decades[0], self.design.decades[-1] + 1)
        return float(max(weights, key=lambda weight: psnr(model.tikhonov(measured, weight), images).mean()))

    def _path(self, cell: Cell, method: str) -> Path:
        numbers = (*cell.images.settings, *cell[1:])
        return self.folder / "scores" / method / f"{'_'.join([cell.images.kind, *(f'{n:g}' for n in numbers)])}.npy"

    def score(self, cell: Cell, methods: set[str]) -> None:
        """Store each method's PSNR, as (networks, images). All of them see the same noisy data."""
        missing = [method for method in sorted(methods) if not self._path(cell, method).exists()]
        if missing:
            images = self.images(cell.images)
            measured = self._measured(images, cell)
        for method in missing:
            scores = [psnr(result, images) for result in self._reconstruct(method, measured, cell)]
            with atomic(self._path(cell, method)) as scratch:
                np.save(scratch, scores)

    def _reconstruct(self, method: str, measured: np.ndarray, cell: Cell) -> Iterator[np.ndarray]:
        model = exact(cell.sensors, self.design.side)
        if method == "tikhonov":
            yield model.tikhonov(measured, self.weight(cell.sensors, cell.noise))
        elif method == "time-reversal":
            yield model.image(measured) * reversal_gain(self.design, cell.sensors, self.seed)
        else:
            for index in range(self.design.networks):
                network = networks.load(self.design, method, self.seed, self.network_folder(method, index))
                with torch.no_grad():
                    parts = [network(part, cell.sensors) for part in torch.tensor(measured).float().split(_AT_ONCE)]
                yield torch.cat(parts).numpy()

    @lru_cache(maxsize=4096)  # noqa: B019
    def scores(self, cell: Cell, method: str) -> np.ndarray:
        return np.load(self._path(cell, method))
