"""The waves that a probe sends, each as a plane or a sphere."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sigvox.core.errors import SigvoxError
from sigvox.us.probe import Probe

_PLANE_BEYOND_M = 10.0
_FIT_TOLERANCE = 0.02
"""How far firing delays may lie from a wave (RMS), as a share of their span plus a few pitches."""


@dataclass(frozen=True, eq=False)
class Transmits:
    """Each wave passes `origin_m` at time zero, heading along the unit vector `direction`; both are (n, 3).

    `focus_m` (n,) is the distance along that axis to the wave's centre: infinite for a plane wave, positive
    for a focused one, negative for a diverging one, and zero for a single element (synthetic aperture).
    `aperture_m` (n,) is the beam's width at its origin; infinite means that every element fires.
    Arguments broadcast against each other.
    """

    origin_m: np.ndarray
    direction: np.ndarray
    focus_m: np.ndarray
    aperture_m: np.ndarray

    def __post_init__(self) -> None:
        try:
            origin, direction, focus, aperture = np.broadcast_arrays(
                np.asarray(self.origin_m, float).reshape(-1, 3),
                np.asarray(self.direction, float).reshape(-1, 3),
                np.asarray(self.focus_m, float).reshape(-1, 1),
                np.asarray(self.aperture_m, float).reshape(-1, 1),
            )
        except ValueError as error:
            raise SigvoxError("the transmits' origins, directions and foci differ in number") from error
        length = np.linalg.norm(direction, axis=1, keepdims=True)
        sound = np.isfinite(origin + direction) & (length > 0) & ~np.isnan(focus) & (aperture >= 0)
        if not (len(origin) and sound.all()):
            raise SigvoxError("every transmit needs a finite origin and angle, a focus and an aperture")
        focus = np.where(np.abs(focus[:, 0]) > _PLANE_BEYOND_M, np.inf, focus[:, 0])
        values = (origin.copy(), direction / length, focus, aperture[:, 0].copy())
        for slot, value in zip(fields(self), values, strict=True):
            object.__setattr__(self, slot.name, value)

    @classmethod
    def steered(
        cls,
        angles_rad: ArrayLike = 0.0,
        *,
        focus_m: ArrayLike = np.inf,
        origin_m: ArrayLike = (0.0, 0.0, 0.0),
        aperture_m: ArrayLike = np.inf,
        elevations_rad: ArrayLike = 0.0,
    ) -> Transmits:
        """Waves turned from +z toward +x, then tilted toward +y. They are plane unless given a focus."""
        angles, tilts = np.broadcast_arrays(np.ravel(angles_rad), np.ravel(elevations_rad))
        if (np.abs([angles, tilts]) > np.pi / 2 + 1e-6).any():
            raise SigvoxError(
                f"a transmit angle of {np.abs([angles, tilts]).max():g} rad points backward: give radians, not degrees"
            )
        direction = np.stack([np.sin(angles) * np.cos(tilts), np.sin(tilts), np.cos(angles) * np.cos(tilts)], 1)
        return cls(np.asarray(origin_m), direction, np.asarray(focus_m), np.asarray(aperture_m))

    @classmethod
    def from_sources(
        cls, sources_m: ArrayLike, origin_m: ArrayLike = (0.0, 0.0, 0.0), aperture_m: ArrayLike = np.inf
    ) -> Transmits:
        """Spherical waves centred on (n, 3) points: diverging if shallower than the origin, else focused."""
        offset = np.asarray(sources_m, float).reshape(-1, 3) - np.asarray(origin_m)
        focus = np.linalg.norm(offset, axis=1) * np.where(offset[:, 2] > 0, 1, -1)
        direction = np.where(focus[:, None] == 0, (0, 0, 1), offset * np.sign(focus)[:, None])
        return cls(np.asarray(origin_m), direction, focus, np.asarray(aperture_m))

    @classmethod
    def synthetic_aperture(cls, probe: Probe, elements: Any = slice(None)) -> Transmits:
        """One wave from each element, or from those at the given indices."""
        return cls(probe.positions_m[elements], probe.normals[elements], np.zeros(1), np.zeros(1))

    @classmethod
    def from_delays(
        cls, probe: Probe, delays_s: ArrayLike, sound_speed_m_s: float, firing: ArrayLike | None = None
    ) -> tuple[Transmits, np.ndarray]:
        """The waves that (n, elements) firing delays make, and when each passes its origin on their clock.

        An element is silent where `firing` is zero or its delay is NaN.
        """
        paths = np.atleast_2d(np.asarray(delays_s, float)) * sound_speed_m_s
        if paths.ndim != 2 or paths.shape[1] != len(probe):
            raise SigvoxError(f"the transmit delays are {paths.shape}, but the probe has {len(probe)} elements")
        active = np.isfinite(paths) & (True if firing is None else np.atleast_2d(np.asarray(firing)) != 0)
        if firing is not None and (abs(np.nansum(firing, -1)) < np.nansum(np.abs(firing), -1) / 2).any():
            raise SigvoxError("a transmit fires its elements with both signs: decode a coded sequence first")
        waves = [_fit_wave(probe, *row, index) for index, row in enumerate(zip(paths, active, strict=True))]
        origin, direction, focus, aperture, start = (np.array(column) for column in zip(*waves, strict=True))
        return cls(origin, direction, focus, aperture), start / sound_speed_m_s

    def __len__(self) -> int:
        return len(self.focus_m)

    def __getitem__(self, chosen: Any) -> Transmits:
        return Transmits(*(getattr(self, slot.name)[chosen] for slot in fields(self)))

    @property
    def angles_rad(self) -> np.ndarray:
        return np.arctan2(self.direction[:, 0], self.direction[:, 2])

    @property
    def kinds(self) -> np.ndarray:
        """For each wave: `plane`, `focused`, `diverging` or `synthetic-aperture`."""
        focus = self.focus_m
        return np.select(
            [np.isinf(focus), focus > 0, focus < 0], ["plane", "focused", "diverging"], "synthetic-aperture"
        )

    def delays_s(self, probe: Probe, sound_speed_m_s: float) -> np.ndarray:
        """(n, elements): when each element fires to make each wave, and NaN where it is silent."""
        offset = probe.positions_m - self.origin_m[:, None]
        single = self.focus_m == 0
        curvature = 1 / np.where(single, np.inf, self.focus_m)[:, None]
        along = np.einsum("nek,nk->ne", offset, self.direction)
        squares = (offset**2).sum(axis=2)
        fires = _width_at_origin(along, squares, curvature) <= self.aperture_m[:, None] * (1 + 1e-9)
        fires[single] = (squares == squares.min(axis=1, keepdims=True))[single]
        return np.where(fires, _path(along, squares, curvature) / sound_speed_m_s, np.nan)


def _path(along: np.ndarray, squares: np.ndarray, curvature: np.ndarray | float) -> np.ndarray:
    """How far a wave has run past its origin when it meets a point short of its focus; smooth at a plane."""
    reach = np.sqrt(np.maximum(1 - 2 * curvature * along + curvature**2 * squares, 0))
    return (2 * along - curvature * squares) / (1 + reach)


def _width_at_origin(along: np.ndarray, squares: np.ndarray, curvature: np.ndarray | float) -> np.ndarray:
    """The width, at its origin, of the narrowest beam that holds each point."""
    return 2 * np.sqrt(np.maximum(squares - along**2, 0)) / np.maximum(1 - curvature * along, 1e-9)


def _sphere_through(offset: np.ndarray, paths: np.ndarray) -> np.ndarray:
    """A wave's two sines and curvature, from (p - p0)^2 = |x - s|^2, which is linear in p0, s and |s|^2 - p0^2.

    A centre that is close to the array needs this start, as a plane's leads to a centre on the array's face.
    """
    paths = paths - paths.mean()
    terms = np.column_stack([2 * paths, -2 * offset[:, :2], np.full(len(paths), np.ptp(paths))])
    at_centre, *centre, rest = np.linalg.lstsq(terms, paths**2 - (offset**2).sum(axis=1), rcond=1e-9)[0]
    focus = np.copysign(
        np.sqrt(max(rest * np.ptp(paths) + at_centre**2, 1.001 * np.dot(centre, centre), 1e-12)), at_centre
    )
    return np.array([*centre, 1]) / focus


def _fit_wave(probe: Probe, paths: np.ndarray, active: np.ndarray, index: int) -> tuple[Any, ...]:
    """Origin, direction, focus, aperture and the path at the origin, from one transmit's delays times c."""
    if not active.any():
        raise SigvoxError(f"no element fires in transmit {index}")
    origin, normal = probe.positions_m[active].mean(axis=0), probe.normals[active].mean(axis=0)
    offset, paths = probe.positions_m[active] - origin, paths[active]
    squares = (offset**2).sum(axis=1)
    if len(paths) == 1:
        return origin, normal, 0.0, 0.0, paths[0]

    def heading(sines: np.ndarray) -> np.ndarray:
        vector = np.append(sines, np.sqrt(max(1 - sines @ sines, 0)))
        return vector / np.linalg.norm(vector)

    def misfit(guess: np.ndarray) -> np.ndarray:
        return _path(offset @ heading(guess[:2]), squares, guess[2]) - paths

    fit = np.append(np.linalg.lstsq(offset[:, :2], paths - paths.mean(), rcond=1e-6)[0], 0.0)
    rounding = 0.02 * probe.pitch_m  # scanners round their delays to a clock tick
    if misfit(fit).std() > 1e-3 * rounding:
        from scipy.optimize import least_squares

        free = np.array([True, probe.kind == "matrix", True])
        scale = np.array([1, 1, 1 / np.sqrt(squares.max())])[free]

        def refined(start: np.ndarray) -> np.ndarray:
            def moved(step: np.ndarray) -> np.ndarray:
                guess = start.copy()
                guess[free] += step * scale
                return guess

            def centred_misfit(step: np.ndarray) -> np.ndarray:
                error = misfit(moved(step))
                return (error - error.mean()) / probe.pitch_m

            return moved(least_squares(centred_misfit, np.zeros(len(scale))).x)

        fit = refined(np.where(free, np.clip(fit, -0.95, 0.95), fit))
        if misfit(fit).std() > 0.1 * rounding:
            fit = min(fit, refined(_sphere_through(offset, paths)), key=lambda guess: misfit(guess).std())
        if abs(fit[2]) * squares.max() / 2 < rounding:
            fit[2] = 0.0
    error = misfit(fit)
    if error.std() > _FIT_TOLERANCE * (np.ptp(paths) + 5 * probe.pitch_m):
        raise SigvoxError(
            f"the delays of transmit {index} do not make one plane, diverging or focused wave: check their "
            "unit and the sound speed (multi-line and coded transmits are not supported)"
        )
    direction, curvature = heading(fit[:2]), fit[2]
    whole = active.all() and curvature <= 0
    aperture = np.inf if whole else _width_at_origin(offset @ direction, squares, curvature).max()
    return origin, direction, 1 / curvature if curvature else np.inf, aperture, -error.mean()
