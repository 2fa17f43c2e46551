"""A trained segmenter. It runs in ONNX Runtime, with no PyTorch."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sigvox.core import presets, runtime
from sigvox.core.errors import SigvoxError
from sigvox.core.files import PathLike
from sigvox.core.parallel import thread_count
from sigvox.seg.data import Clip, check_size, reduced

FIELD, SHIPPED = "seg", {"breast": "breast", "bladder": "bladder"}


def fingerprint(picture: np.ndarray) -> str:
    """Enough to know a picture again, and too little to learn anything of it."""
    return hashlib.sha256(reduced(picture).tobytes()).hexdigest()[:10]


@dataclass(frozen=True, eq=False)
class Segmenter:
    """graph: the ONNX model. weights: PyTorch's, to train on from; a quantised model has none."""

    card: Mapping[str, Any]
    graph: bytes = field(repr=False)
    weights: Mapping[str, np.ndarray] = field(default_factory=dict, repr=False)

    @classmethod
    def load(cls, model: Segmenter | PathLike) -> Segmenter:
        """ "breast", "bladder", or a folder that training or quantising wrote."""
        if isinstance(model, Segmenter):
            return model
        model = presets.locate(model, SHIPPED, "model")
        card, weights = presets.load(model, FIELD)
        return cls(card, presets.load_graph(model, card), weights)

    @property
    def seen(self) -> set[str]:
        """The fingerprints of the pictures that it was trained on."""
        return set(self.card.get("fingerprints", "").split())

    def save(self, folder: PathLike) -> None:
        presets.save(folder, FIELD, self.card, self.weights, self.graph)

    def outline(
        self, picture: np.ndarray, threads: int | None = None, panes: Sequence[tuple[slice, slice]] = ()
    ) -> tuple[np.ndarray, float]:
        """A uint8 (z, x) picture's mask, and the belief from 0 to 1 that it holds anything. Panes are seen apart."""
        if panes:
            whole, beliefs = np.zeros(picture.shape, bool), []
            for pane in panes:
                whole[pane], belief = self.outline(picture[pane], threads)
                beliefs.append(belief)
            return whole, max(beliefs)
        picture = np.asarray(picture)
        if picture.dtype != np.uint8 or picture.ndim != 2:
            raise SigvoxError(
                f"the picture is {picture.dtype} of shape {picture.shape}: give uint8 (z, x), as `load` does"
            )
        check_size(picture.shape)
        mask, presence = runtime.session(self.graph, thread_count(threads)).run(None, {"image": picture})
        return mask.view(bool), float(presence)

    def __call__(self, picture: np.ndarray, threads: int | None = None) -> np.ndarray:
        return self.outline(picture, threads)[0]

    def of_clip(self, clip: Clip, name: str, path: Path, threads: int | None = None) -> Iterator[np.ndarray]:
        """Each frame's mask, as `Masks` gives them."""
        return (self.outline(clip.frames[index], threads, clip.panes)[0] for index in range(len(clip.frames)))
