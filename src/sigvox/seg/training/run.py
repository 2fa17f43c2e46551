"""Training a segmenter."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from sigvox.core import presets
from sigvox.core.devices import find_device
from sigvox.core.errors import SigvoxError, require
from sigvox.core.files import PathLike
from sigvox.core.limits import check_bytes
from sigvox.core.progress import Advance, quiet
from sigvox.seg import graph
from sigvox.seg.evaluation import Score, score, summarise
from sigvox.seg.segmenter import Segmenter, fingerprint
from sigvox.seg.training.examples import Example, describe
from sigvox.seg.training.settings import ENCODERS, Settings

_GATE = 0.5


def train(
    examples: Sequence[Example],
    folder: PathLike,
    settings: Settings | None = None,
    *,
    held_out: Sequence[Example] = (),
    start: Segmenter | PathLike = "imagenet",
    device: str = "cpu",
    threads: int | None = None,
    progress: Advance = quiet,
) -> Segmenter:
    """Train on the examples, and write a preset and `report.html` to a folder. The last step's weights are kept.

    held_out: scored once, at the end. start: "imagenet", "random", or a trained model of the same architecture. The
    attention U-Net has no ImageNet weights. After a kill, the same call carries on from the checkpoint in `folder`.
    """
    settings, place = settings or Settings(), find_device(device, "training")
    require("segmentation_models_pytorch", extra="seg", purpose="training a segmenter")
    import torch

    from sigvox.learn.export import to_onnx
    from sigvox.learn.loop import CHECKPOINT, Schedule, fit, seeded, using_threads
    from sigvox.seg.training.lesson import Lesson
    from sigvox.seg.training.networks import Network
    from sigvox.seg.training.page import write_report

    if not any(example.mask.any() for example in examples):
        raise SigvoxError(f"none of the {len(examples)} pictures to train on has anything in its mask")
    presets.check_free(folder)
    weights, origin, seen = _starting_point(start, settings)
    known = {example.group for example in held_out if fingerprint(example.picture) in seen}
    if len(unseen := [example for example in held_out if example.group not in known]) < len(held_out):
        logging.getLogger("sigvox").warning(
            "%d held-out pictures are not scored, as the start was trained on their patients.",
            len(held_out) - len(unseen),
        )
    held_out, seen = unseen, {*seen, *(fingerprint(example.picture) for example in examples)}
    side = settings.side * 4 // 3
    check_bytes(2 * side**2 * len(examples), "the examples", "thin the clips, or train at a smaller side")
    squares = np.array([example.square(side) for example in examples])
    with seeded(settings.seed):
        network = Network(settings.architecture, imagenet=start == "imagenet")
    if weights:
        network.load_state_dict({k: torch.tensor(v).view_as(network.state_dict()[k]) for k, v in weights.items()})
    network.to(place, memory_format=torch.channels_last)  # type: ignore[call-overload]

    training: dict[str, Any] = {**describe(examples), **asdict(settings), "start": origin}
    checkpoint = Path(folder, CHECKPOINT)
    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    with using_threads(threads):
        history = fit(
            list(network.parameters()),
            Lesson(network, squares, settings),
            Schedule(settings.steps, settings.learning_rate),
            buffers=list(network.buffers()),
            checkpoint=checkpoint,
            identity=training | {"data": hashlib.sha256(squares.data).hexdigest()},
            orthogonal=True,
            progress=progress,
        )
        network.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
        inner = to_onnx(network, {"square": torch.zeros(2, 1, settings.side, settings.side)}, {"square": [0]})
    card: dict[str, Any] = {
        "architecture": settings.architecture,
        "training": training | {"seconds": round(history.seconds)},
    }
    card["fingerprints"] = " ".join(sorted(seen))
    state = {name: values.numpy() for name, values in network.state_dict().items()}
    model = Segmenter(card, graph.wrapped(inner, settings.side, _GATE), state)
    model = replace(model, card=card | {"scores": summarise(examine(model, held_out, threads)) if held_out else {}})
    model.save(folder)
    write_report(Path(folder, "report.html"), model, history.losses, held_out or examples)
    checkpoint.unlink(missing_ok=True)
    return model


def examine(model: Segmenter, examples: Sequence[Example], threads: int | None = None) -> list[Score]:
    return [
        score(one.name, one.kind, str(one.group), model(one.picture, threads), one.mask, one.pixel_m)
        for one in examples
    ]


def _starting_point(start: Segmenter | PathLike, settings: Settings) -> tuple[Any, Any, set[str]]:
    """The weights to start from, if any, what the card says of them, and the pictures that they have seen."""
    if start in ("imagenet", "random"):
        encoder = ENCODERS.get(settings.architecture) if start == "imagenet" else None
        return None, f"timm/{encoder}, from ImageNet" if encoder else "random", set()
    model = Segmenter.load(start)
    if not model.weights:
        raise SigvoxError("a quantised model cannot be trained on: start from one that `train` or `pretrain` wrote")
    if model.card["architecture"] != settings.architecture:
        theirs = model.card["architecture"]
        raise SigvoxError(f"the start is a '{theirs}' network, not '{settings.architecture}': give --network {theirs}")
    return model.weights, model.card["training"], model.seen
