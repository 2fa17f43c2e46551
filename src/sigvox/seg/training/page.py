"""The report of a training run."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from sigvox.report import page
from sigvox.report.training import training_sections
from sigvox.seg.evaluation import in_words
from sigvox.seg.overlays import gallery
from sigvox.seg.segmenter import Segmenter
from sigvox.seg.training.examples import Example


def write_report(path: Path, model: Segmenter, losses: Sequence[float], shown: Sequence[Example]) -> None:
    scores = {name: in_words(row) for name, row in model.card["scores"].items()}
    meaning = "On held-out patients or clips." if scores else "Nothing was held out, so the model is unscored."
    sections = training_sections({**model.card, "scores": scores}, losses, (), "cross-entropy and Dice", meaning)
    some = shown[:: -(-len(shown) // 8)]
    figure = gallery([(example.picture, model(example.picture), example.mask) for example in some])
    text = "The model's outline is orange, and the label's is blue."
    sections.insert(1, page.Section("Held-out pictures" if scores else "Training pictures", text, figure))
    page.write(path, "Segmentation training", sections)
