"""Finding the sound speed that focuses a scan best."""

from dataclasses import dataclass

import numpy as np

from sigvox.beamforming.methods import CoherenceFactor, DelayAndSum
from sigvox.core.errors import SigvoxError
from sigvox.core.grid import Grid, Span
from sigvox.core.progress import Advance, quiet
from sigvox.us.data import ChannelData
from sigvox.us.demodulation import demodulate
from sigvox.us.grids import recorded_depths_m
from sigvox.us.imaging import beamform

_COARSE, _FINE = 17, 6
_MOST_TRANSMITS = 16
_ASIDE, _SHARP = 0.08, 0.95
"""A peak counts if, this share of the speed to each side, the coherence is under this share of its height."""


@dataclass(frozen=True, eq=False)
class SpeedSweep:
    """The best speed, and the coherence (0 to 1) at each speed tried."""

    sound_speed_m_s: float
    speeds_m_s: np.ndarray
    coherence: np.ndarray


def find_sound_speed(
    data: ChannelData, span_m_s: Span | None = None, *, threads: int | None = None, progress: Advance = quiet
) -> SpeedSweep:
    """The one speed at which the first frame's echoes line up best across the aperture.

    The score is the coherence factor at f/1, averaged with the echoes' power as weight. Each speed looks at the
    same echoes through the same elements, as a smaller aperture would seem more coherent. The span is the scan's
    own speed +-12% if absent.
    """
    own = data.wavelength_m * data.center_hz
    low, high = span_m_s or (0.88 * own, 1.12 * own)
    if not low < high:
        raise SigvoxError(f"the sound speeds run from {low:g} to {high:g} m/s: give low, then high")
    count = len(data.transmits)
    chosen = np.linspace(0, count - 1, min(count, _MOST_TRANSMITS)).round().astype(int)
    iq = demodulate(data.select(frames=0, transmits=chosen), threads)
    near, far = recorded_depths_m(data)
    x = data.probe.positions_m[:, 0]
    depths = np.array([max(near, 0.12 * far), 0.9 * far])
    shape = Grid.cartesian((x.min(), x.max()), tuple(depths), spacing_m=0.7 * data.wavelength_m).shape

    def score(speed: float) -> float:
        trial = iq.with_sound_speed(speed)
        grid = Grid.cartesian((x.min(), x.max()), tuple(depths * speed / own), shape)
        plain, weighted = (
            np.abs(
                beamform(trial, grid, method, f_number=speed / own, summed=True, threads=threads).values, dtype=float
            )
            for method in (DelayAndSum(), CoherenceFactor())
        )
        progress(1 / (_COARSE + _FINE + 2))
        return float((plain * weighted).sum() / max((plain**2).sum(), 1e-300))

    coarse, step = np.linspace(low, high, _COARSE, retstep=True)
    scores = {speed: score(speed) for speed in coarse}
    best = max(scores, key=scores.__getitem__)
    if best in (low, high):
        raise SigvoxError(
            f"the focus is best at {best:.0f} m/s, the end of the {low:.0f} to {high:.0f} m/s searched: search "
            "a wider span, or give the speed, as flat layers and plain speckle under one wave do not reveal it"
        )
    if max(score(best * (1 - _ASIDE)), score(best * (1 + _ASIDE))) > _SHARP * scores[best]:
        raise SigvoxError(
            f"the focus is nearly as good {_ASIDE:.0%} away from {best:.0f} m/s, so this scan does not reveal the "
            "sound speed: give it, or use a scan with point-like echoes or several steered waves"
        )
    for speed in best + step * np.array([-0.75, -0.5, -0.25, 0.25, 0.5, 0.75]):
        scores[speed] = score(speed)
    speeds, coherence = np.array(sorted(scores.items())).T
    top = slice(coherence.argmax() - 1, coherence.argmax() + 2)
    curve, slope, _ = np.polyfit(speeds[top] - best, coherence[top], 2)
    return SpeedSweep(float(best - slope / (2 * curve)), speeds, coherence)
