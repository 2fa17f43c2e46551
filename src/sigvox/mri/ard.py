"""Automatic rank determination: two 10-layer ResNets that estimate a slice's best rank.

The first sees the zero-filled coil images aligned to the coil array, and the pose. The second sees them as they
are, and the first one's estimate. Unless the model is the published kind, both also see the pilot's spectrum.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from sigvox.core import presets
from sigvox.core.arrays import Array, namespace, to_numpy
from sigvox.core.files import PathLike
from sigvox.mri.data import Geometry
from sigvox.mri.fourier import centre, to_image
from sigvox.mri.problem import Problem

SIDE, CHANNELS, FACTS = 32, 6, 26
_WIDTHS = (8, 8, 16, 16, 32)
_HIDDEN = 48
_ARRAY_WIDTH_M = 0.32


class Evidence(NamedTuple):
    """What the networks see of a slice, or of a batch. `unit` is the rank that an output of zero stands for."""

    images: Array
    aligned: Array
    pose: Array
    facts: Array
    unit: Array

    @classmethod
    def of(cls, problem: Problem, geometry: Geometry | None, place: int, shape: tuple[int, ...]) -> Evidence:
        """`place` is the slice's index in the geometry, and `shape` that of its image."""
        kspace = np.roll(problem.kspace, np.subtract(np.array(problem.mask.shape) // 2, problem.centre), (1, 2))
        sizes = [min(size, SIDE) for size in problem.mask.shape]
        low = np.zeros((CHANNELS, SIDE, SIDE), np.complex64)
        low[: len(kspace), *(centre(SIDE, n) for n in sizes)] = kspace[
            :CHANNELS, *map(centre, problem.mask.shape, sizes)
        ]
        images = np.abs(to_image(low))
        images = np.sqrt(images / (images.max() or 1))
        aligned, pose = (
            _align(images, geometry, place, shape) if geometry and geometry.placed else (images, np.zeros(6))
        )
        parts = (
            np.moveaxis(images, 0, 2),
            np.moveaxis(aligned, 0, 2),
            pose,
            _facts(problem),
            problem.hankel.points * 1.5,
        )
        return cls(*(np.asarray(part, np.float32) for part in parts))


def _align(images: np.ndarray, geometry: Geometry, place: int, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The slice moved to where it lies in the coil array's nearest plane, and its three angles and three offsets."""
    from scipy.ndimage import affine_transform
    from scipy.spatial.transform import Rotation

    middle = (geometry.affine_m @ (place, shape[0] // 2, shape[1] // 2, 1))[:3]
    spans = geometry.affine_m[:3, 1:3] * shape
    down, across = (spans / np.linalg.norm(spans, axis=0)).T
    normal = np.cross(across, down)
    angles = Rotation.from_matrix(np.stack([across, down, normal], axis=1)).as_rotvec()
    kept = np.delete(np.arange(3), np.abs(normal).argmax())[::-1]
    matrix = np.linalg.inv(spans[kept]) * _ARRAY_WIDTH_M
    offset = SIDE // 2 - matrix @ (SIDE // 2 + middle[kept] / _ARRAY_WIDTH_M * SIDE)
    return np.stack([affine_transform(image, matrix, offset, order=1) for image in images]), np.r_[angles, middle * 10]


def _facts(problem: Problem) -> np.ndarray:
    """How many of the pilot's eigenvalues pass each of some levels, and what the sampling and the matrix are like."""
    completion, hankel = problem.completion, problem.hankel
    values = np.log(completion.spectrum[0])
    noise = values[len(values) * 3 // 4]
    levels = np.r_[noise + np.arange(1, 9) * 0.7, values[hankel.points // 2] - np.arange(1, 10) * 0.9]
    counts = np.interp(-levels, -values, np.arange(1, len(values) + 1))
    mask, middle = problem.mask, completion.middle
    lines = max((mask.all(axis=k) | ~mask.any(axis=k)).mean() for k in (0, 1))
    missing = (middle.power * ~middle.sampled).sum() / middle.power.sum()
    return np.r_[
        np.log(counts / (1.5 * hankel.points)),
        (values[hankel.points // 2] - noise) / 5 - 1,
        math.log(len(problem.kspace) / 8),
        2 * middle.sampled.mean() - 1,
        3 * mask.mean() - 1,
        missing,
        lines > 0.9,
        hankel.mirrored,
        hankel.points / 18 - 2,
        math.log(middle.power[min(12, len(middle.power) // 2), 0] / problem.completion.whole.power.min()) / 3 - 1,
    ]


def shapes(extras: int) -> dict[str, tuple[int, int]]:
    """One ResNet's layers: a stem, four blocks of two, and the output, with a side layer for the numbers."""
    sizes = {"stem": (9 * CHANNELS, _WIDTHS[0]), "side": (extras, _HIDDEN), "out": (_WIDTHS[-1] + _HIDDEN + extras, 1)}
    for block, (narrow, wide) in enumerate(pairwise(_WIDTHS)):
        sizes |= {f"down{block}": (9 * narrow, wide), f"same{block}": (9 * wide, wide)}
    return sizes


_LAYERS = {
    f"{stage}.{name}": shape for stage in (1, 2) for name, shape in shapes(FACTS + (6 if stage == 1 else 1)).items()
}


@dataclass(frozen=True, eq=False)
class RankModel:
    """Each weight is a layer's matrix, with its bias as the last row. `published` hides the spectrum from it."""

    weights: Mapping[str, Array] = field(repr=False)
    published: bool = False
    card: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def load(cls, folder: PathLike | None = None) -> RankModel:
        """A preset that `sigvox mri train` wrote, or the shipped one."""
        if folder is None:
            return _shipped()
        card, weights = presets.load(folder, "mri")
        try:
            if any(weights[name].shape != (rows + 1, columns) for name, (rows, columns) in _LAYERS.items()):
                raise ValueError("the weights do not fit the network's layers")
            return cls(weights, bool(card["architecture"]["published"]), card)
        except (ValueError, KeyError, TypeError) as error:
            raise presets.damaged(folder, error) from error

    @classmethod
    def untrained(cls, published: bool = False, seed: int = 0) -> RankModel:
        """He's weights, with each block and the output starting at zero."""
        rng, weights = np.random.default_rng(seed), {}
        for name, (rows, columns) in _LAYERS.items():
            spread = 0.0 if "same" in name or "out" in name else math.sqrt(2 / rows)
            weights[name] = np.vstack([rng.normal(0, spread, (rows, columns)), np.zeros(columns)]).astype(np.float32)
        return cls(weights, published)

    def save(self, folder: PathLike) -> None:
        card = {**self.card, "architecture": {"name": "two-stage ResNet-10", "published": self.published}}
        presets.save(folder, "mri", card, {name: to_numpy(values) for name, values in self.weights.items()})

    def stages(self, evidence: Evidence) -> tuple[Array, Array]:
        """Both stages' estimates, for a batch."""
        xp, facts = namespace(evidence.facts), evidence.facts * (not self.published)
        first = self._resnet(1, evidence.aligned, xp.concat([facts, evidence.pose], axis=-1))
        given = first.detach() if hasattr(first, "detach") else first  # each stage learns from its own loss
        second = given + self._resnet(2, evidence.images, xp.concat([facts, given], axis=-1))
        return xp.exp(first[:, 0]) * evidence.unit, xp.exp(second[:, 0]) * evidence.unit

    def __call__(self, evidence: Evidence) -> float:
        return float(self.stages(Evidence(*(part[None] for part in evidence)))[1][0])

    def _resnet(self, stage: int, images: Array, extras: Array) -> Array:
        xp = namespace(images)

        def dense(name: str, values: Array) -> Array:
            matrix = self.weights[f"{stage}.{name}"]
            return values @ matrix[:-1] + matrix[-1]

        def convolve(name: str, x: Array, stride: int) -> Array:
            for axis in (1, 2):  # three shifted copies along each axis, with zeros past the edges
                edge = xp.zeros_like(x[:, :1] if axis == 1 else x[:, :, :1])
                padded, size = xp.concat([edge, x, edge], axis=axis), x.shape[axis]
                x = xp.concat([padded[(slice(None),) * axis + (slice(k, k + size, stride),)] for k in range(3)], axis=3)
            return dense(name, x)

        def relu(values: Array) -> Array:
            return xp.clip(values, 0.0, None)

        x = relu(convolve("stem", images, 1))
        for block in range(len(_WIDTHS) - 1):
            change = convolve(f"same{block}", relu(convolve(f"down{block}", x, 2)), 1)
            skip = (x[:, ::2, ::2] + x[:, 1::2, ::2] + x[:, ::2, 1::2] + x[:, 1::2, 1::2]) / 4
            x = relu(change + xp.concat([skip] * (change.shape[3] // skip.shape[3]), axis=3))
        return dense("out", xp.concat([xp.mean(x, axis=(1, 2)), relu(dense("side", extras)), extras], axis=-1))


@cache
def _shipped() -> RankModel:
    return RankModel.load(presets.shipped("rank"))
