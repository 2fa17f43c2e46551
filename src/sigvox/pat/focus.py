"""Finding the sound speed from the data."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sigvox.core.arrays import to_numpy
from sigvox.core.errors import SigvoxError
from sigvox.core.grid import Grid
from sigvox.core.limits import check_range
from sigvox.core.progress import Advance, quiet
from sigvox.pat import medium
from sigvox.pat.data import Recording
from sigvox.pat.grids import default_grid
from sigvox.pat.methods import Backprojection
from sigvox.pat.problem import Problem
from sigvox.pat.reconstruction import reconstruct, unit_model

_FIRST_TRIES, _MORE_TRIES, _PRECISION = 11, 7, 2e-4


@dataclass(frozen=True, eq=False)
class Focus:
    """The best medium, for `dataclasses.replace(recording, sound_speed_m_s=...)`, and each speed's score."""

    sound_speed_m_s: medium.Speed
    speeds_m_s: np.ndarray
    scores: np.ndarray


def find_sound_speed(
    recording: Recording,
    grid: Grid | None = None,
    *,
    span: float = 0.075,
    threads: int | None = None,
    progress: Advance = quiet,
) -> Focus:
    """Search within a share `span` of the recording's speed, on its middle frame. Of `TwoSpeeds`, only the tissue's.

    Where sensors face each other, a wrong speed makes them disagree, so the score is how much of the traces an image
    can explain. From one side any speed explains them, so the score is the sharpness of the back-projection.
    """
    from scipy.optimize import minimize_scalar

    given = recording.sound_speed_m_s
    if medium.is_map(given):
        raise SigvoxError("autofocus takes one sound speed or two, not a map")
    two, span = isinstance(given, medium.TwoSpeeds), check_range("span", span, 1e-3, 0.3)
    start = given.tissue_m_s if two else medium.nominal(given)
    one = recording.select(frames=recording.frame_count // 2, wavelengths=0)
    traces = to_numpy(one.traces[0]).reshape(1, *one.traces.shape[-2:])
    if not 0 < (peak := abs(traces).max()) < np.inf:
        raise SigvoxError("autofocus needs finite traces that hold a signal")
    one = replace(one, traces=(traces / peak).astype(np.float32), sound_speed_m_s=given if two else start)
    grid = grid or default_grid(one)
    angles = np.sort(np.angle((one.sensors_m[:, [-1, 0]] - np.mean(grid.spans, 1)) @ [1j, 1]))
    surrounded = np.diff(angles, append=angles[0] + 2 * np.pi).max() < 0.85 * np.pi
    score, scores = (_agreement if surrounded else _sharpness)(one, grid, threads), {}

    def medium_at(speed: float) -> medium.Speed:
        return replace(given, tissue_m_s=speed) if two else speed

    def loss(speed: float) -> float:
        scores[speed] = score(replace(one, sound_speed_m_s=medium_at(speed)))
        progress(1 / (_FIRST_TRIES + _MORE_TRIES))
        return -scores[speed]

    speeds = (start * np.linspace(1 - span, 1 + span, _FIRST_TRIES)).tolist()
    best = int(np.argmin([loss(speed) for speed in speeds]))
    bounds = speeds[max(best - 1, 0)], speeds[min(best + 1, _FIRST_TRIES - 1)]
    minimize_scalar(loss, bounds=bounds, options={"xatol": _PRECISION * start})
    found = max(scores, key=scores.__getitem__)
    if abs(found / start - 1) > 0.97 * span:
        raise SigvoxError(
            f"the focus has no peak between {speeds[0]:.0f} and {speeds[-1]:.0f} m/s: give a nearer sound speed to "
            "start from, and check the first sample's time"
        )
    tried, values = np.transpose(sorted(scores.items()))
    return Focus(medium_at(float(found)), tried, values)


def _thinned(grid: Grid, most: int) -> Grid:
    shape = np.maximum(np.array(grid.shape) * min(most / max(grid.shape), 1), 4).round().astype(int)
    return replace(grid, shape=tuple(shape))


def _agreement(recording: Recording, grid: Grid, threads: int | None) -> Callable[[Recording], float]:
    """|y|^2 less the least of |A x - y|^2 plus Wiener's penalty, which is the same at every speed."""
    grid = _thinned(grid, 160)
    first = Problem(unit_model(recording, grid, threads)[0], recording.traces)

    def score(trial: Recording) -> float:
        problem = Problem(unit_model(trial, grid, threads)[0], trial.traces)
        return float(np.vdot(problem.back.astype(float), problem.step(None, first.penalty(), 10)))

    return score


def _sharpness(recording: Recording, grid: Grid, threads: int | None) -> Callable[[Recording], float]:
    """The kurtosis of the image's gradient. The grid moves with the speed, so that the sources stay in place on it."""
    from scipy.fft import dctn, idctn

    grid, sensors = _thinned(grid, 384), recording.sensors_m[:, [-1, 0]]
    middle = np.mean(grid.spans, 1)
    away = middle - sensors[np.argmin(np.linalg.norm(sensors - middle, axis=1))]

    def score(trial: Recording) -> float:
        stretch = medium.nominal(trial.sound_speed_m_s) / medium.nominal(recording.sound_speed_m_s) - 1
        moved = replace(grid, spans=tuple(map(tuple, grid.spans + stretch * away[:, None])))
        spectrum = dctn(reconstruct(trial, moved, Backprojection(), threads=threads).values[0].astype(float))
        k = np.hypot(*np.ix_(*(np.arange(n) / n for n in grid.shape)))
        # At twice the resolution, a peak's fourth power does not depend on where it falls between the pixels.
        edges = idctn(spectrum * k * np.exp(-3 * k**2), s=[2 * n for n in grid.shape]) ** 2
        return float(np.mean(edges**2) / (np.mean(edges) ** 2 or 1))

    return score
