"""When each transmitted wave reaches a pixel, and how much it counts there."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sigvox.beamforming.aperture import Medium
from sigvox.core.arrays import Array, like, namespace, ratio
from sigvox.us.data import ChannelData


@dataclass(frozen=True, eq=False)
class Arrivals:
    """The transmit half of the delay, as `beamforming.job.Arrivals`.

    A wave has run `a` along its axis, or f + sign(a - f) r about a centre at distance r. That jumps across the
    focal plane of a focused wave. Outside the beam's cone, of half-angle alpha, r is replaced by
    |a - f| / cos(alpha), which joins the two sides with no seam (Nguyen and Prager, 2016).

    Plane and diverging waves count everywhere. A focused wave counts inside its beam, and a single element
    inside the f-number's cone.
    """

    data: ChannelData
    medium: Medium
    f_number: float

    def __call__(self, points_m: Array) -> tuple[Array, Array]:
        xp, waves = namespace(points_m), self.data.transmits

        def column(values: np.ndarray) -> Array:
            return like(values[:, None], points_m)

        def project(vectors: np.ndarray) -> Array:
            """The points' coordinates along each wave's own vector, from its origin."""
            terms = (column(vectors[:, k]) * points_m[:, k] for k in range(3) if vectors[:, k].any())
            return sum(terms, -column((vectors * waves.origin_m).sum(axis=1)))

        path, strengths = project(waves.direction), 1.0
        plane = np.isinf(waves.focus_m)
        if not plane.all():
            focus = np.where(plane, 0, waves.focus_m)
            focused = focus > 0
            sideways = np.cross((0, 1, 0), waves.direction)
            sideways /= np.linalg.norm(sideways, axis=1, keepdims=True)
            aside = project(sideways) ** 2 + project(np.cross(waves.direction, sideways)) ** 2
            beyond = path - column(focus)
            radius = xp.sqrt(beyond**2 + aside)
            if focused.any():
                spread = np.minimum(waves.aperture_m, self.data.probe.width_m) / np.where(
                    focused, 2 * focus, 1
                )
                bridge = beyond * column(np.hypot(1, spread))
                radius = xp.where(column(focused) > 0, xp.clip(bridge, -radius, radius), radius)
                strengths = self._beams(focused, spread, beyond, aside)
            if self.f_number and (single := (focus == 0) & ~plane).any():
                cone = _fade(ratio(aside * (2 * self.f_number) ** 2, beyond**2)) * (beyond > 0)
                strengths = xp.where(column(single) > 0, cone, strengths * xp.ones_like(cone))
            path = (
                xp.where(column(plane) > 0, path, radius + column(focus))
                if plane.any()
                else radius + column(focus)
            )
        probe = self.data.probe
        facing = waves.direction @ probe.normals.T
        lens = self.medium.lens_delay_s(column(facing.max(axis=1)))
        start = lens + column(self.data.pulse_peak_s - self.data.first_sample_s)
        return path / self.medium.sound_speed_m_s + start, strengths

    def _beams(self, focused: np.ndarray, spread: np.ndarray, beyond: Array, aside: Array) -> Array:
        """Weights that follow each focused beam's hourglass, which is never thinner than the gap to the next.

        They have unit energy at each pixel: a beam weakens as it widens, and this keeps the brightness even.
        """
        xp, waves = namespace(beyond), self.data.transmits
        foci = waves.origin_m[focused] + waves.direction[focused] * waves.focus_m[focused, None]
        steps = np.linalg.norm(np.diff(np.unique(foci.round(7), axis=0), axis=0), axis=1)
        waist = np.maximum(
            self.data.wavelength_m / (2 * np.maximum(spread, 0.01)), np.median(steps) if len(steps) else 0
        )
        widths = (beyond * like(spread[:, None], beyond)) ** 2 + like(waist[:, None] ** 2, beyond)
        is_focused = like(focused[:, None], beyond)
        weights = _fade(aside / widths) * is_focused
        return weights / xp.sqrt(xp.clip((weights**2).sum(0), 1.0, None)) + (1 - is_focused)


def _fade(square: Array) -> Array:
    """Falls smoothly from 1 to 0 as a squared offset goes from 1/2 to 1."""
    share = namespace(square).clip(2 - 2 * square, 0.0, 1.0)
    return share * share * (3 - 2 * share)
