"""From one picture to a draft of its mask, with no help from a person."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special
from scipy.spatial import ConvexHull

from sigvox.seg.sam import SIDE, Prompt, Sam, resized

_SEEDS = 3
_BOXES = ((0, 0), (0.08, 0.08), (0, 0.25))
"""By what share of its width and height each box is grown. Reverberation most often cuts a cavity's height short."""


def cleaned(mask: np.ndarray) -> np.ndarray:
    """The biggest component, with its holes closed."""
    labels, count = ndimage.label(mask)
    return ndimage.binary_fill_holes(labels == 1 + np.bincount(labels.ravel())[1:].argmax()) if count else mask


def otsu(values: np.ndarray) -> float:
    """The threshold that parts values into the two most distinct classes."""
    counts, edges = np.histogram(values, 256)
    share, moment = np.cumsum(counts)[:-1] / counts.sum(), np.cumsum(counts * np.arange(256)) / counts.sum()
    return float(edges[1 + np.argmax((moment[-1] * share - moment[:-1]) ** 2 / (share * (1 - share) + 1e-12))])


def published(sam: Sam, picture: np.ndarray) -> np.ndarray:
    """At 256 x 256: one point at the centre, then Otsu's threshold on the smoothed probabilities, cleaned."""
    logits = sam.look(resized(picture, (SIDE, SIDE)))(Prompt([(0.5, 0.5, 1)]))[0]
    probabilities = ndimage.gaussian_filter(special.expit(logits), 1.5)
    return cleaned(resized(probabilities, picture.shape) > otsu(probabilities))


class View:
    """The part of a picture that is not blank, as SAM has taken it in."""

    def __init__(self, sam: Sam, picture: np.ndarray) -> None:
        self.shape, lit = picture.shape, ndimage.find_objects((picture > 0).astype(np.uint8))
        self.window = lit[0] if lit else tuple(slice(0, side) for side in picture.shape)
        part = picture[self.window].astype(np.float32)
        part = np.clip(part * 255 / max(float(np.quantile(part, 0.998)), 1), 0, 255)  # whatever the scanner's gain
        self.small, self.ask = resized(part, (SIDE, SIDE)), sam.look(part)

    def whole(self, logits: np.ndarray) -> np.ndarray:
        """A mask of the picture's size."""
        mask = np.zeros(self.shape, bool)
        mask[self.window] = resized(ndimage.gaussian_filter(logits, 1.5), mask[self.window].shape) > 0
        return cleaned(mask)

    def at_clicks(self, clicks: Sequence[tuple[float, float, int]]) -> np.ndarray:
        """The mask for (x, z, inside) clicks, in the picture's pixels. For one click, SAM's best cavity."""
        rows, columns = self.window
        points = [
            ((x - columns.start) / (columns.stop - columns.start), (z - rows.start) / (rows.stop - rows.start), inside)
            for x, z, inside in clicks
        ]
        answers, judge = self.ask(Prompt(points)), Judge(self.small)
        return self.whole(max(answers, key=judge) if len(points) == 1 else answers[0])


@dataclass
class Judge:
    """How much a mask looks like a cavity: darker than a wall all round, compact, large, and inside the scan."""

    picture: np.ndarray

    def __post_init__(self) -> None:
        self.smooth = ndimage.gaussian_filter(self.picture, 1.5)
        lit = self.picture > 0  # urine can be as black as the blank, but has tissue above and below
        scanned = np.maximum.accumulate(lit) & np.maximum.accumulate(lit[::-1])[::-1]
        self.near_edge = ~ndimage.minimum_filter(scanned, 17, mode="constant")

    def __call__(self, logits: np.ndarray) -> float:
        mask = cleaned(ndimage.gaussian_filter(logits, 1.5) > 0)
        if mask.sum() < 60:
            return 0.0
        depth, away = ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1], ndimage.distance_transform_edt(~mask)
        rim, wall = mask & (depth <= 1.5), (away > 1) & (away <= 8)
        if not wall.any():
            return 0.0
        z, x = np.nonzero(rim)
        hull = ConvexHull(np.concatenate([np.c_[x + dx, z + dz] for dx in (0, 1) for dz in (0, 1)]))
        # The wall is judged in sixteen directions, so that one bright side cannot carry a mask that leaks elsewhere.
        rows, columns = np.indices(mask.shape)
        angles = np.arctan2((rows - z.mean()) / z.std(), (columns - x.mean()) / x.std())
        sectors = (angles / np.pi * 8 + 8).astype(int) % 16
        inner = mask & (depth > 1) & (depth <= 8)
        outside, inside = (
            np.bincount(sectors[band], self.smooth[band], 16) / np.maximum(np.bincount(sectors[band], minlength=16), 1)
            for band in (wall, inner)
        )
        walls = np.clip((outside - inside) / (outside + inside + 20), -0.3, 0.45)
        strength = (walls.mean() + np.sort(walls)[:6].mean()) / 2 + 0.1
        enclosed, solidity = 1 - self.near_edge[rim].mean(), mask.sum() / hull.volume
        return float(max(strength, 0) * solidity**2 * mask.mean() * enclosed**3)

    def seeds(self) -> list[tuple[float, float, int]]:
        """The middles of the dark patches that have brighter tissue above and below, as points for a prompt."""
        level = ndimage.gaussian_filter(self.picture, 5)
        above, below = np.maximum.accumulate(level), np.maximum.accumulate(level[::-1])[::-1]
        basin = ndimage.gaussian_filter((np.minimum(above, below) - level) / (level + 30), 8)
        peaks = np.argwhere(basin == ndimage.maximum_filter(basin, 31))
        best = peaks[np.argsort(-basin[tuple(peaks.T)])[:_SEEDS]]
        return [((x + 0.5) / SIDE, (z + 0.5) / SIDE, 1) for z, x in best.tolist()]


def cavity(sam: Sam, picture: np.ndarray) -> np.ndarray:
    """Prompt in each dark patch, then again with boxes round the best answer. The answers that agree with the best
    then vote, each by how much it looks like a cavity."""
    if not picture.any():
        return np.zeros(picture.shape, bool)
    view = View(sam, picture)
    judge = Judge(view.small)
    tried = [(judge(logits), logits, seed) for seed in judge.seeds() for logits in view.ask(Prompt([seed]))]
    score, best, seed = max(tried, key=lambda entry: entry[0])
    if not score:
        return np.zeros(picture.shape, bool)
    best = cleaned(ndimage.gaussian_filter(best, 1.5) > 0)
    rows, columns = ndimage.find_objects(best.astype(np.uint8))[0]
    corners = np.array([[columns.start, rows.start], [columns.stop, rows.stop]]) / SIDE
    for grown in _BOXES:
        box = np.clip(corners + np.outer([-1, 1], np.ptp(corners, axis=0) * grown), 0, 1)
        tried += [(judge(logits), logits, seed) for logits in view.ask(Prompt([seed], tuple(box.ravel().tolist())))]
    voters = [(own**4, logits) for own, logits, _ in tried if (logits[best] > 0).mean() > 0.5]
    # SAM stops short of a soft wall, so two votes in five are enough.
    return view.whole(np.sum([weight * (np.tanh(logits) + 0.2) for weight, logits in voters], 0, float) / score**4)


RECIPES: dict[str, Callable[[Sam, np.ndarray], np.ndarray]] = {"cavity": cavity, "published": published}
