"""Finding the sound speed from the data."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from sigvox.core.arrays import to_numpy
from sigvox.core.errors import SigvoxError
from sigvox.core.grid import Grid
from sigvox.core.limits import check_range
from sigvox.core.progress import Advance, quiet
from sigvox.pat import medium
from sigvox.pat.data import Recording
from sigvox.pat.grids import default_grid
from sigvox.pat.problem import Problem
from sigvox.pat.reconstruction import unit_model
from sigvox.pat.waves.model import WaveModel

_PRECISION, _SHARP, _PEAKS = 2e-4, 0.7, 5


@dataclass(frozen=True, eq=False)
class Focus:
    """The best medium, for `dataclasses.replace(recording, sound_speed_m_s=...)`, and the sweep's scores."""

    sound_speed_m_s: medium.Speed
    speeds_m_s: np.ndarray
    scores: np.ndarray


def find_sound_speed(
    recording: Recording,
    grid: Grid | None = None,
    *,
    span: float | None = None,
    threads: int | None = None,
    progress: Advance = quiet,
) -> Focus:
    """Search within a share `span` of the recording's speed, on its middle frame. Of `TwoSpeeds`, only the tissue's.

    A sweep finds the speed at which the sensors' waves add up best. Where sensors face each other, it is then refined
    to the speed at which an image explains most of the traces. From one side any speed explains them, and only small
    sources come into focus, so a scan with no sharp peak is refused. The span is 20% in the first case, and 7.5% in
    the second, unless it is given.
    """
    from scipy.optimize import minimize_scalar

    given = recording.sound_speed_m_s
    if medium.is_map(given):
        raise SigvoxError("autofocus takes one sound speed or two, not a map")
    two = isinstance(given, medium.TwoSpeeds)
    start = given.tissue_m_s if two else medium.nominal(given)
    one = recording.select(frames=recording.frame_count // 2, wavelengths=0)
    traces = to_numpy(one.traces[0]).reshape(1, *one.traces.shape[-2:])
    if not 0 < (peak := abs(traces).max()) < np.inf:
        raise SigvoxError("autofocus needs finite traces that hold a signal")
    one = replace(one, traces=(traces / peak).astype(np.float32), sound_speed_m_s=given if two else start)
    grid = grid or default_grid(one)
    angles = np.sort(np.angle((one.sensors_m[:, [-1, 0]] - np.mean(grid.spans, 1)) @ [1j, 1]))
    surrounded = np.diff(angles, append=angles[0] + 2 * np.pi).max() < 0.85 * np.pi
    span = check_range("span", (0.2 if surrounded else 0.075) if span is None else span, 1e-3, 0.3)
    grid = _search_grid(grid, 152, 4) if surrounded else _search_grid(grid, 384, 0)
    # The grid's band grows with the speed, and a speed must not win by hearing more.
    low, high = one.band_hz or (0, np.inf)
    one = replace(one, band_hz=(low, min(high, 0.35 * start / max(grid.spacing))))
    problem = Problem(unit_model(one, grid, threads)[0], one.traces)
    geometry = problem.model.geometry

    def medium_at(speed: float) -> medium.Speed:
        return replace(given, tissue_m_s=speed) if two else speed

    # Between two tries, no wave front moves by more than half of the finest wave.
    path_m = min(geometry.ranges_m.mean(), 2 * min(given.radii_m) if two else np.inf)
    count = int(np.clip(2 * span * path_m / geometry.pitch_m, 15, 400))
    speeds, focus = start * np.linspace(1 - span, 1 + span, count), _sweep(problem, span, surrounded)
    scores = np.empty(count)
    for index, speed in enumerate(speeds):
        scores[index] = focus(speed)
        progress(0.7 / count)

    @cache
    def loss(speed: float) -> float:
        """Where surrounded, the least of |A x - y|^2 and Wiener's penalty, less |y|^2."""
        if not surrounded:
            return -focus(speed)
        trial = Problem(WaveModel.on(replace(geometry, speed=medium_at(speed)), threads), one.traces)
        return -float(np.vdot(trial.back.astype(float), trial.step(None, problem.penalty(), 10)))

    # A round outline collapses to a bright point at some wrong speed, so the highest peak need not be the right one.
    edged = np.pad(scores, 1)
    peaks = np.flatnonzero((scores >= edged[:-2]) & (scores >= edged[2:]))
    best = int(min(peaks[np.argsort(-scores[peaks])[:_PEAKS]], key=lambda n: loss(speeds.item(n))))
    while (better := min(range(max(best - 1, 0), min(best + 2, count)), key=lambda n: loss(speeds.item(n)))) != best:
        best = better
    found = float(speeds[best])
    if 0 < best < count - 1:
        options = {"xatol": _PRECISION * start}
        found = float(minimize_scalar(loss, bounds=speeds[[best - 1, best + 1]], options=options).x)
    if best in (0, count - 1) or (surrounded and not _stands_out(problem, loss, found, path_m)):
        raise SigvoxError(
            f"the focus has no peak between {speeds[0]:.0f} and {speeds[-1]:.0f} m/s: give a nearer sound speed to "
            "start from, and check the first sample's time"
        )
    if not surrounded and max(focus(0.96 * found), focus(1.04 * found)) > _SHARP * focus(found):
        raise SigvoxError(
            "the focus has no sharp peak: from one side, only small sources show the sound speed. Choose a grid "
            "around a wire or a thin vessel in cross-section, or give the speed"
        )
    progress(0.3)
    return Focus(medium_at(found), speeds, scores)


def _stands_out(problem: Problem, loss: Callable[[float], float], speed: float, path_m: float) -> bool:
    """Whether the loss rises to each side by more than a ripple on the misfit, and than fitting noise could make it."""
    geometry = problem.model.geometry
    aside, heard = max(0.02, 2 * geometry.pitch_m / path_m), problem.traces[..., geometry.audible(margin_px=8)]
    rise = min(loss(speed * (1 - aside)), loss(speed * (1 + aside))) - loss(speed)
    return rise > max(0.03 * (np.vdot(heard, heard) + loss(speed)), 25 * problem.noise.item() ** 2)


def _search_grid(grid: Grid, most: int, margin: int) -> Grid:
    """No more than `most` pixels a side, and then a margin of pixels, for sources that reach the grid's edge."""
    shape = np.maximum(np.array(grid.shape) * min(most / max(grid.shape), 1), 4).round().astype(int)
    spans = grid.spans + np.outer(replace(grid, shape=tuple(shape)).spacing, [-margin, margin])
    return replace(grid, spans=tuple(spans), shape=tuple(shape + 2 * margin))


def _sweep(problem: Problem, span: float, surrounded: bool) -> Callable[[float], float]:
    """From a speed to the power of its image's gradient or, from one side, that gradient's kurtosis."""
    from scipy.fft import dctn, idctn

    from sigvox.pat.waves.rings import Rings

    geometry, threads = problem.model.geometry, problem.model.threads
    engine, grid, given = Rings(geometry, 2 * span), geometry.grid, geometry.speed
    profiles = engine.profiles(problem.recorded, "reversal", threads)
    k = np.hypot(*np.ix_(*(np.arange(n) / n for n in grid.shape)))
    gradient, middle = (k * np.exp(-3 * k**2)).astype(np.float32), np.mean(grid.spans, 1)
    nearest = geometry.plane_m[np.argmin(np.linalg.norm(geometry.plane_m - middle, axis=1))]
    depth = np.eye(2)[np.argmax(abs(middle - nearest))][:, None]

    def score(speed: float) -> float:
        if isinstance(given, medium.TwoSpeeds):
            trial = replace(geometry, speed=replace(given, tissue_m_s=speed))
        else:  # Seen from one side, sources move away as the speed grows, so the grid moves with them.
            spans = grid.spans + (not surrounded) * depth * (grid.spans - nearest[:, None]) * (speed / given - 1)
            trial = replace(geometry, grid=replace(grid, spans=spans), speed=medium.TwoSpeeds(given, speed, np.inf))
        spectrum = dctn(engine.retimed(trial).delay_and_sum(profiles, threads)[0]) * gradient
        if surrounded:
            return float(np.mean(np.square(spectrum, dtype=float)))
        # At twice the resolution, a peak's fourth power does not depend on where it falls between the pixels.
        power = np.square(idctn(spectrum, s=[2 * n for n in grid.shape]), dtype=float)
        return float(np.mean(power**2) / (np.mean(power) ** 2 or 1))

    return score
