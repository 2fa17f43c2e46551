"""When each transmitted wave reaches a pixel, and how much it counts there."""

from __future__ import annotations

import numpy as np

from sigvox.beamforming.aperture import Medium
from sigvox.core.arrays import Array, like, namespace, ratio
from sigvox.us.data import ChannelData


class Arrivals:
    """The transmit half of the delay, as `beamforming.job.Arrivals`.

    A wave has run `a` along its axis, or f + sign(a - f) r about a centre at distance r. That jumps across the
    focal plane of a focused wave. Outside the beam's cone, of half-angle alpha, r is replaced by
    |a - f| / cos(alpha), which joins the two sides with no seam (Nguyen and Prager, 2016).

    Plane and diverging waves count everywhere. A focused wave counts inside its beam, and a single element
    inside the f-number's cone.
    """

    def __init__(self, data: ChannelData, medium: Medium, f_number: float) -> None:
        waves, probe = data.transmits, data.probe
        self._medium, self._f_number = medium, f_number
        self._plane = np.isinf(waves.focus_m)[:, None]
        self._focus = np.where(self._plane, 0, waves.focus_m[:, None])
        self._focused, self._single = self._focus > 0, (self._focus == 0) & ~self._plane
        self._start_s = (data.pulse_peak_s - data.first_sample_s)[:, None]
        self._facing = (waves.direction @ probe.normals.T).max(axis=1, keepdims=True)
        self._axes = [_Coordinate(waves.direction, waves.origin_m)]
        if self._plane.all():
            return
        sideways = np.linalg.svd(waves.direction[:, None])[2]
        self._axes += [_Coordinate(sideways[:, k], waves.origin_m) for k in (1, 2)]
        widths = np.minimum(waves.aperture_m, probe.width_m)[:, None]
        self._spread = widths / np.where(self._focused, 2 * self._focus, np.inf)
        # A beam's waist is its diffraction limit, but never less than the gap to the next beam.
        foci = (waves.origin_m + waves.direction * self._focus)[self._focused[:, 0]]
        self._waist = np.maximum(data.wavelength_m / (2 * np.maximum(self._spread, 0.01)), _usual_gap(foci))

    def __call__(self, points_m: Array) -> tuple[Array, Array]:
        path, *sideways = (axis(points_m) for axis in self._axes)
        path, strengths = self._spherical(path, sideways[0] ** 2 + sideways[1] ** 2) if sideways else (path, 1.0)
        start = like(self._start_s, path) + self._medium.lens_delay_s(like(self._facing, path))
        return path * (1 / self._medium.sound_speed_m_s) + start, strengths

    def _spherical(self, along: Array, aside: Array) -> tuple[Array, Array]:
        """Paths and strengths, from distances along each wave's axis and squared distances from it."""
        xp, focus = namespace(along), like(self._focus, along)

        def pick(chosen: np.ndarray, these: Array, others: Array) -> Array:
            return these if chosen.all() else xp.where(like(chosen, along) > 0, these, others)

        beyond, strengths = along - focus, 1.0
        radius = xp.sqrt(beyond**2 + aside)
        if self._focused.any():
            bridge = beyond * like(np.hypot(1, self._spread), along)
            radius = pick(self._focused, xp.minimum(xp.maximum(bridge, -radius), radius), radius)
            widths = (beyond * like(self._spread, along)) ** 2 + like(self._waist**2, along)
            beams = pick(self._focused, _fade(aside / widths), 0.0)
            # A beam weakens as it widens, so weights of unit energy keep the brightness even across the focus.
            strengths = pick(self._focused, beams / xp.sqrt(xp.clip((beams**2).sum(0), 1.0, None)), 1.0)
        if self._f_number and self._single.any():
            cone = _fade(ratio(aside * (2 * self._f_number) ** 2, beyond**2)) * (beyond > 0)
            strengths = pick(self._single, cone, strengths)
        return pick(~self._plane, radius + focus, along), strengths


class _Coordinate:
    """Points' distances along each wave's own unit vector, from its origin: (transmits, points)."""

    def __init__(self, vectors: np.ndarray, origins_m: np.ndarray) -> None:
        self._offset = -(vectors * origins_m).sum(axis=1, keepdims=True)
        self._terms = [(k, vectors[:, k, None]) for k in range(3) if vectors[:, k].any()]

    def __call__(self, points_m: Array) -> Array:
        # Not a matrix product, as BLAS would start threads of its own inside each tile's thread.
        total = like(self._offset, points_m)
        for k, factors in self._terms:
            term = like(factors, points_m) * points_m[:, k]
            term += total
            total = term
        return total


def _usual_gap(foci_m: np.ndarray) -> float:
    distinct = np.unique(foci_m.round(7), axis=0)
    if len(distinct) < 2:
        return 0.0
    some = distinct[:: max(1, len(distinct) // 32)]
    return float(np.median(np.sort(np.linalg.norm(some[:, None] - distinct, axis=2), axis=1)[:, 1]))


def _fade(square: Array) -> Array:
    """Falls smoothly from 1 to 0 as a squared offset goes from 1/2 to 1."""
    share = namespace(square).clip(2 - 2 * square, 0.0, 1.0)
    return share * share * (3 - 2 * share)
