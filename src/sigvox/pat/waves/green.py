"""(distance x time) tables of the band-limited Green's function, and of the filters that invert it.

With tau = c t, each is the integral over k of a radial factor, the sensors' response, and cos(k tau):

    2-D:  k J0(k r) / 2 pi          3-D:  h k sin(k r) / (2 pi^2 r), for a source sheet of thickness h

Lengths here are in pixels.
"""

from __future__ import annotations

from typing import Literal

import numpy as np

from sigvox.core.errors import SigvoxError
from sigvox.core.limits import check_bytes
from sigvox.pat import medium
from sigvox.pat.waves.geometry import Geometry
from sigvox.pat.waves.spectra import band_response, sensor_response

Kind = Literal["forward", "speed", "reversal", "backprojection"]
"""`speed` is the forward table's derivative with respect to the sound speed."""

SHEET_M = 1e-4
RINGING_PX = 32
"""How far the band limit spreads a wave front."""

_ROLL_OFF = 0.05
TOP = np.pi * (1 + _ROLL_OFF)
"""The greatest k. The grid holds waves up to pi in every direction."""

_WIENER = 0.05
_NODES, _RADIANS_A_PANEL, _NODES_AT_ONCE = 32, 80, 512
_MOST_WORK = 1e13


def table(geometry: Geometry, radii: np.ndarray, times_s: np.ndarray, kind: Kind, taps: np.ndarray) -> np.ndarray:
    """(radii, times), filtered along the radius by the taps, which uses up the radii at each end."""
    speed, pitch = medium.nominal(geometry.speed), geometry.pitch_m
    tau, inverse = times_s * speed / pitch, kind in ("reversal", "backprojection")
    top = TOP
    if inverse or geometry.impulse_response is not None:
        top = min(top, np.pi * pitch / (speed * geometry.step_s))  # the samples hold nothing finer
    k, weights = _quadrature(top, radii.max() + tau.max() + RINGING_PX, len(radii) * len(tau))
    weights = weights * np.cos(np.pi / 4 * np.clip((k / np.pi - 1) / _ROLL_OFF + 1, 0, 2)) ** 2

    def response(at_m_s: float) -> np.ndarray:
        return sensor_response(geometry.impulse_response, geometry.step_s, k * at_m_s / (2 * np.pi * pitch))

    gain = response(speed)
    if inverse:  # the band-pass is not undone
        floor = 0 if geometry.impulse_response is None else (_WIENER * abs(gain).max()) ** 2
        gain = gain / (abs(gain) ** 2 + floor)
    else:
        weights = weights * band_response(geometry.band_hz, k * speed / (2 * np.pi * pitch))

    def integral(factors: np.ndarray) -> np.ndarray:
        total = np.zeros((len(radii) - len(taps) + 1, len(tau)), np.float32)
        for part in (slice(start, start + _NODES_AT_ONCE) for start in range(0, len(k), _NODES_AT_ONCE)):
            phase = np.multiply.outer(k[part].astype(np.float32), tau.astype(np.float32))
            phase += np.angle(factors[part]).astype(np.float32)[:, None]
            radial = _radial(geometry, radii, k[part], kind) * abs(factors[part]).astype(np.float32)
            radial = sum(tap * radial[n : n + len(total)] for n, tap in enumerate(taps))
            total += radial @ np.cos(phase, out=phase)
        return total

    if kind == "speed":
        values = integral(weights * (response(speed + 1) - response(speed - 1)) / 2)
        values += integral(weights * gain * 1j * k) * (tau / speed).astype(np.float32)
    else:
        values = integral(weights * gain)
    scale = (tau > -1e-6) * (np.gradient(tau) if inverse else np.prod(geometry.grid.spacing) / pitch**2)
    if kind == "backprojection" and geometry.propagation == "2d":
        scale = scale * 2 / np.maximum(tau, 1)
    return values * scale.astype(np.float32)


def _radial(geometry: Geometry, radii: np.ndarray, k: np.ndarray, kind: Kind) -> np.ndarray:
    """In 3-D the two inverses take away a factor k, which turns a point's waves into a line's."""
    r, k = np.maximum(abs(radii), 1e-6).astype(np.float32)[:, None], k.astype(np.float32)
    if geometry.propagation == "2d":
        from scipy.special import j0

        return j0(r * k) * (k / np.float32(2 * np.pi))
    sheet, wave = SHEET_M / geometry.pitch_m, np.sin(r * k) / r
    if kind == "backprojection":
        return wave * np.float32(2 / (np.pi * sheet))
    return wave * r if kind == "reversal" else wave * (k * np.float32(sheet / (2 * np.pi**2)))


def _quadrature(top: float, reach: float, entries: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre nodes and weights on 0 to `top`, enough for waves over a distance `reach`."""
    panels = int(top * reach / _RADIANS_A_PANEL) + 1
    check_bytes(4 * entries, "the table of distance by time", "use a coarser grid or a shorter record")
    if panels * _NODES * entries > _MOST_WORK:
        raise SigvoxError(
            f"the waves travel {reach / 2:,.0f} pixels, too far to tabulate: use a coarser grid or a shorter record"
        )
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    half = top / panels / 2
    return (half * (2 * np.arange(panels)[:, None] + 1 + nodes)).ravel(), np.tile(half * weights, panels)
