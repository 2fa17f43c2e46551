"""Clouds of point scatterers to simulate."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from sigvox.core.errors import SigvoxError, check_choice
from sigvox.core.grid import Span
from sigvox.core.limits import MAX_EXTENT_M, check_range

MAX_SCATTERERS = 5_000_000
PHANTOMS = ("points", "cysts", "speckle")


@dataclass(frozen=True, eq=False)
class Phantom:
    """Scatterers at `positions_m`, (n, 2) as (x, z) or (n, 3), with `amplitudes` and `velocities_m_s`.

    `points_m` as (x, z) and `cysts_m` as (x, z, radius) list the targets that are worth measuring.
    """

    positions_m: np.ndarray
    amplitudes: np.ndarray
    velocities_m_s: np.ndarray
    points_m: tuple[tuple[float, float], ...] = ()
    cysts_m: tuple[tuple[float, float, float], ...] = ()

    @classmethod
    def points(cls, positions_m: ArrayLike, amplitudes: ArrayLike = 1.0, velocities_m_s: ArrayLike = (0, 0)) -> Phantom:
        positions, velocities = _in_space(positions_m), _in_space(velocities_m_s)
        check_range("the number of scatterers", len(positions), 1, MAX_SCATTERERS)
        check_range("the farthest scatterer", np.abs(positions).max(), 0, MAX_EXTENT_M / 5, "m")
        listed = tuple((float(x), float(z)) for x, _, z in positions) if len(positions) <= 64 else ()
        return cls(positions, np.ones(len(positions)) * np.asarray(amplitudes), velocities + 0 * positions, listed)

    @classmethod
    def speckle(cls, x_m: Span, z_m: Span, spacing_m: float, *, y_m: Span | None = None, seed: int = 0) -> Phantom:
        """Uniformly random scatterers, `spacing_m` apart on average, with Gaussian amplitudes of unit variance."""
        spans = np.array([x_m, z_m] if y_m is None else [x_m, y_m, z_m])
        count = np.prod(np.ptp(spans, axis=1) / check_range("the scatterers' spacing", spacing_m, 1e-7, 0.1, "m"))
        count = round(check_range("the number of scatterers", count, 1, MAX_SCATTERERS))
        rng = np.random.default_rng(seed)
        cloud = cls.points(rng.uniform(spans[:, 0], spans[:, 1], (count, len(spans))), rng.standard_normal(count))
        return replace(cloud, points_m=())

    def with_cyst(self, x_m: float, z_m: float, radius_m: float, contrast_db: float = -np.inf) -> Phantom:
        """Scale the scatterers in a ball about (x, 0, z)."""
        inside = np.linalg.norm(self.positions_m - (x_m, 0, z_m), axis=1) < radius_m
        amplitudes = self.amplitudes * np.where(inside, 10 ** (contrast_db / 20), 1)
        return replace(self, amplitudes=amplitudes, cysts_m=(*self.cysts_m, (x_m, z_m, radius_m)))

    def __add__(self, other: Phantom) -> Phantom:
        return Phantom(
            np.concatenate([self.positions_m, other.positions_m]),
            np.concatenate([self.amplitudes, other.amplitudes]),
            np.concatenate([self.velocities_m_s, other.velocities_m_s]),
            self.points_m + other.points_m,
            self.cysts_m + other.cysts_m,
        )

    @classmethod
    def named(
        cls, name: str, x_m: Span, z_m: Span, wavelength_m: float, *, y_m: Span | None = None, seed: int = 0
    ) -> Phantom:
        """Fill a region with `points`, with `speckle`, or with `cysts`: speckle, two empty cysts and two wires."""
        check_choice("phantom", name, PHANTOMS)

        def places(shares: Sequence[tuple[float, float]]) -> np.ndarray:
            return np.array([x_m[0], z_m[0]]) + np.array(shares) * np.ptp([x_m, z_m], axis=1)

        if name == "points":
            return cls.points(places([(x, z) for z in (0.15, 0.4, 0.65, 0.9) for x in (0.25, 0.5, 0.75)]))
        phantom = cls.speckle(x_m, z_m, wavelength_m * (0.7 if y_m is None else 2), y_m=y_m, seed=seed)
        if name == "cysts":
            for x, z in places([(0.35, 0.3), (0.62, 0.72)]).tolist():
                phantom = phantom.with_cyst(x, z, float(0.11 * np.ptp([x_m, z_m], axis=1).min()))
            phantom += cls.points(places([(0.68, 0.3), (0.32, 0.72)]), 30.0)
        return phantom


def _in_space(vectors: ArrayLike) -> np.ndarray:
    values = np.atleast_2d(np.asarray(vectors, float))
    if values.ndim != 2 or values.shape[1] not in (2, 3) or not np.isfinite(values).all():
        raise SigvoxError(f"positions and velocities must be finite rows of (x, z) or (x, y, z), not {values.shape}")
    return np.insert(values, 1, 0.0, axis=1) if values.shape[1] == 2 else values
