"""The quantity that each of the protocol's hypotheses is about, and the verdicts."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.stats import rankdata

from sigvox.core import bootstrap
from sigvox.pat import phantoms
from sigvox.pat.study.cells import Bench, Cell, Images, lines
from sigvox.pat.study.distance import distances
from sigvox.pat.study.networks import SHARP, training_images
from sigvox.pat.study.protocol import Design, Hypothesis
from sigvox.pat.waves.published import SPEED_M_S

BLOBS = Images("blobs")


@dataclass(frozen=True)
class View:
    """The scores for one sensor count. Each mean is an array with one value, or with one for each resample.

    network: one network of each condition, in place of their mean. long_only: leave out the very short lines.
    """

    bench: Bench
    sensors: int
    resampled: bool = False
    network: int | None = None
    long_only: bool = False

    @property
    def design(self) -> Design:
        return self.bench.design

    def drawn(self, values: np.ndarray, kind: str) -> np.ndarray:
        """Values for the images of a set, as (draws, images)."""
        values = values[_long_lines(self.bench)] if self.long_only and kind == "line" else values
        return values[bootstrap.resamples(len(values))] if self.resampled else values[None]

    def each(self, method: str, images: Images, noise: float | None = None, speed: float = SPEED_M_S) -> np.ndarray:
        scores = self.bench.scores(
            Cell(images, self.sensors, self.design.main_noise if noise is None else noise, speed), method
        )
        return self.drawn(scores.mean(0) if self.network is None else scores[self.network % len(scores)], images.kind)

    def psnr(
        self, method: str, images: Images = BLOBS, noise: float | None = None, speed: float = SPEED_M_S
    ) -> np.ndarray:
        return self.each(method, images, noise, speed).mean(1)

    def advantage(
        self, method: str, images: Images = BLOBS, noise: float | None = None, speed: float = SPEED_M_S
    ) -> np.ndarray:
        return self.psnr(method, images, noise, speed) - self.psnr("tikhonov", images, noise, speed)

    def gain(self, images: Images) -> np.ndarray:
        """From the intervention."""
        return self.psnr("intervention", images) - self.psnr("mixed", images)

    def line(self, core: float, edge: float, bends: Iterable[int] = (0, 1), method: str = "intervention") -> np.ndarray:
        return np.mean([self.advantage(method, Images("line", (core, edge, bend))) for bend in bends], 0)


@lru_cache
def _long_lines(bench: Bench) -> np.ndarray:
    """Which factorial images have no chord shorter than the protocol's limit. If none has, all are kept."""
    chords = (phantoms.chords(rng, bench.design.side, False) for rng in bench.streams("line"))
    long = np.array([min(abs(points[-1] - points[0]) for _, points, _ in some) for some in chords])
    return long >= min(bench.design.short_line_px, long.max())


@lru_cache(maxsize=8)
def family_distances(bench: Bench, family: str) -> np.ndarray:
    return distances(bench.images(Images(family)), training_images(bench.design, "mixed", bench.seed))


def _spearman(v: View, families: Iterable[str]) -> np.ndarray:
    pairs = [
        (
            v.drawn(family_distances(v.bench, name), name),
            v.each("mixed", Images(name)) - v.each("tikhonov", Images(name)),
        )
        for name in families
    ]
    far, ahead = (rankdata(np.hstack(part), axis=1) for part in zip(*pairs, strict=True))
    far, ahead = far - far.mean(1, keepdims=True), ahead - ahead.mean(1, keepdims=True)
    return (far * ahead).sum(1) / np.sqrt((far**2).sum(1) * (ahead**2).sum(1) + 1e-12)


def _least(values: Iterable[np.ndarray]) -> np.ndarray:
    return np.min(list(values), 0)


def _most(values: Iterable[np.ndarray]) -> np.ndarray:
    return np.max(list(values), 0)


def _width(v: View, index: int) -> Images:
    return Images("width", (v.design.vessel_sigmas_px[index],))


def _blurs(v: View, method: str) -> list[np.ndarray]:
    return [v.advantage(method, Images("blur", (sigma,))) for sigma in v.design.disc_blurs_px]


def _line_width(v: View, bends: tuple[int, ...] = (0, 1)) -> np.ndarray:
    return v.line(v.design.cores_px[-1], 1, bends) - v.line(0, 1, bends)


def _edge_effect(v: View, bends: tuple[int, ...] = (0, 1)) -> np.ndarray:
    """The range of A over the edges of the thinnest core."""
    return np.ptp([v.line(v.design.cores_px[1], edge, bends) for edge in v.design.edges_px], axis=0)


def _worst_soft_bar(v: View, method: str) -> np.ndarray:
    return _least(v.line(v.design.cores_px[-1], edge, method=method) for edge in v.design.edges_px[1:])


MEASURES: dict[str, Callable[[View], np.ndarray]] = {
    "unet_gain": lambda v: v.psnr("unet", noise=0) - v.psnr("time-reversal", noise=0),
    "tikhonov_lead": lambda v: _least(-v.advantage("unet", noise=noise) for noise in v.design.noise_levels),
    "blob_advantage": lambda v: _least(v.advantage("blobs", noise=noise) for noise in v.design.noise_levels[1:]),
    "noiseless_advantage": lambda v: v.advantage("blobs", noise=0),
    "mismatch_lead_change": lambda v: v.advantage("unet") - v.advantage("unet", speed=v.design.speeds_m_s[-1]),
    "mismatch_collapse": lambda v: (
        v.psnr("tikhonov", noise=0, speed=v.design.speeds_m_s[0]) - v.psnr("tikhonov", noise=0)
    ),
    "mismatch_steadiness": lambda v: _most(
        abs(v.psnr(method, speed=speed) - v.psnr(method))
        for method in ("time-reversal", "unet")
        for speed in v.design.speeds_m_s
    ),
    "blob_prior_on_discs": lambda v: v.advantage("blobs", Images("discs")),
    "mixed_on_sharp": lambda v: _least(
        v.advantage("mixed", Images(name), noise) for name in SHARP for noise in v.design.shift_noise_levels if noise
    ),
    "mixed_cost_on_blobs": lambda v: v.psnr("blobs") - v.psnr("mixed"),
    "mixed_on_vessels": lambda v: v.advantage("mixed", Images("vessels")),
    "width_gain": lambda v: v.advantage("mixed", _width(v, -1)) - v.advantage("mixed", _width(v, 0)),
    "blur_dip": lambda v: np.minimum(_blurs(v, "mixed")[0], _blurs(v, "mixed")[-1]) - _least(_blurs(v, "mixed")[1:-1]),
    "distance_pooled": lambda v: _spearman(v, phantoms.FAMILIES),
    "distance_within": lambda v: abs(np.mean([_spearman(v, [name]) for name in phantoms.FAMILIES], 0)),
    "dip_rise": lambda v: _least(_blurs(v, "intervention")[1:-1]) - _least(_blurs(v, "mixed")[1:-1]),
    "sharp_loss": lambda v: _most(-v.gain(Images(name)) for name in SHARP),
    "smooth_loss": lambda v: -v.gain(BLOBS),
    "thin_gain": lambda v: np.mean([v.gain(Images("width", (sigma,))) for sigma in v.design.vessel_sigmas_px[:2]], 0),
    "thin_vessels_behind": lambda v: v.advantage("intervention", _width(v, 0)),
    "thin_line": lambda v: v.line(0, 1, [1]),
    "line_width": _line_width,
    "curvature": lambda v: v.line(0, 1, [0]) - v.line(0, 1, [1]),
    "bar_width": lambda v: (
        np.mean([v.line(core, 0) for core in v.design.cores_px[-2:]], 0) - v.line(v.design.cores_px[1], 0)
    ),
    "edge_control": lambda v: _worst_soft_bar(v, "intervention") - _worst_soft_bar(v, "mixed"),
    "interaction": lambda v: _most(abs(effect(v, (0,)) - effect(v, (1,))) for effect in (_line_width, _edge_effect)),
    "worst_cell": lambda v: _least(
        v.advantage(group, line) for group in ("mixed", "intervention") for line in lines(v.design)
    ),
}


def estimate(view: View, measure: Callable[[View], np.ndarray]) -> dict[str, Any]:
    """The value, its 95% interval over images, and its range over the networks."""
    apart = [measure(replace(view, network=index)).item() for index in range(view.design.networks)]
    return {
        "value": measure(view).item(),
        "interval": bootstrap.interval(measure(replace(view, resampled=True))),
        "networks": (min(apart), max(apart)),
    }


def verdicts(bench: Bench, hypotheses: dict[str, Hypothesis]) -> list[dict[str, Any]]:
    """For each hypothesis and sensor count. `holds` is None for a count that the hypothesis does not speak of."""
    rows = []
    for name, hypothesis in hypotheses.items():
        for sensors in bench.design.sensors:
            found = estimate(View(bench, sensors), MEASURES[name])
            applies = sensors in (hypothesis.sensors or [sensors])
            holds = hypothesis.at_least <= found["value"] <= hypothesis.at_most if applies else None
            rows.append({"hypothesis": name, "sensors": sensors, **found, "holds": holds})
    return rows


def classification(view: View) -> str:
    """The factorial's rule: if the thinnest curved line trails Tikhonov, name each factor whose effect is material."""
    if MEASURES["thin_line"](view) >= 0:
        return "failure not reproduced: no classification"
    material, bend = view.design.material_db, abs(MEASURES["curvature"](view))
    effects = {"thinness": _line_width(view), "curvature": bend, "edge profile": _edge_effect(view)}
    factors = [name for name, effect in effects.items() if effect >= material]
    doubts = ["curvature is not negligible"] if view.design.negligible_db < bend < material else []
    doubts += ["the edge control failed"] if MEASURES["edge_control"](view) < material else []
    verdict = f"mixed: {', '.join(factors)}" if len(factors) > 1 else factors[0] if factors else "unexplained"
    return f"{verdict} ({'; '.join(doubts)})" if doubts else verdict
