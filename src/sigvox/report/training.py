"""The sections that every training report opens with."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sigvox.report import figures
from sigvox.report.page import Section, listing


def training_sections(
    card: Mapping[str, Any], losses: Sequence[float], held_out: Sequence[tuple[int, float]], unit: str, meaning: str
) -> list[Section]:
    """A preset's scores, with what they mean, then its loss curve and settings."""
    figure, (axes,) = figures.panels(1, 2.0, height=3.6)
    axes.semilogy(np.arange(len(losses)) + 1, losses, linewidth=0.6, label="training batch")
    if held_out:
        axes.semilogy(*np.transpose(held_out), "o-", markersize=3, label="held out")
    axes.set(xlabel="step", ylabel=f"loss ({unit})")
    axes.legend()
    scores = Section("Scores", meaning, table=listing(card["scores"]))
    return [scores, Section("Training", "", figure, listing(card["training"]))]
