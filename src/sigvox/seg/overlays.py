"""Outlines drawn on their pictures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ORANGE, _BLUE = (255, 160, 0), (60, 170, 255)


def overlay(picture: np.ndarray, mask: np.ndarray, truth: np.ndarray | None = None) -> np.ndarray:
    """RGB bytes, with the mask's outline in orange over the truth's in blue."""
    colours, reach = np.repeat(picture[..., None], 3, -1), max(picture.shape) // 400 + 1
    for region, colour in ((truth, _BLUE), (mask, _ORANGE)):
        if region is not None and region.any():
            wide, inner, outer = np.pad(region, reach), slice(reach, -reach), 2 * reach
            core = wide[:-outer, inner] & wide[outer:, inner] & wide[inner, :-outer] & wide[inner, outer:]
            colours[region & ~core] = colour
    return colours


def gallery(cases: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray | None]]) -> Figure:
    """Each (picture, mask, truth) as an overlay."""
    from sigvox.report import figures

    figure, panels = figures.panels(len(cases), 1.0, height=2.8, columns=4)
    for axes, case in zip(panels, cases, strict=True):
        axes.imshow(overlay(*case))
        axes.set_axis_off()
    return figure
