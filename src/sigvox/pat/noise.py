"""How much of a recording no image on the grid could explain."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sigvox.pat import medium
from sigvox.pat.waves.geometry import Geometry

_PIECE_PX, _QUIET, _FEWEST_PIECES = 8, 0.2, 24
_LEAST, _MOST_CLUTTER = 0.003, 0.5


def noise_level(geometry: Geometry, traces: np.ndarray) -> np.ndarray:
    """For each (sensors, time) of the traces, the sigma of the white noise that would disturb the image as much.

    The traces are cut into short pieces, and each piece's power is taken in the band that the grid and the sensors
    pass. Electronic noise shows in the quietest pieces. Echoes and sources outside the grid show in those that come
    too early or too late for it, and count for at most half of the signal. Even a clean recording gets 0.3%, as no
    model is exact.
    """
    from scipy.special import gammaincinv

    speed, count = medium.nominal(geometry.speed), traces.shape[-1]
    length = int(min(max(_PIECE_PX * geometry.pitch_m / speed / geometry.step_s, 12), count))
    step, window = max(length // 2, 1), np.hanning(length + 2)[1:-1]
    hz = np.fft.rfftfreq(length, geometry.step_s)
    # The two lowest frequencies hold the offset, and the tail of 2-D waves.
    used = np.arange(len(hz))[min(2, len(hz) - 1) : max(np.searchsorted(hz, 1.01 * geometry.top_hz), 3)]
    weights = geometry.sensitivity(hz[used])
    weights = weights / weights.max() + 1e-3 if weights.any() else np.ones(len(used))
    waves = window[:, None] * np.exp(2j * np.pi * np.outer(np.arange(length), used) / length) * np.sqrt(weights)
    basis = np.hstack([waves.real, waves.imag])
    basis -= window[:, None] * basis.sum(0) / window.sum()
    basis /= np.linalg.norm(basis)
    pieces = np.ascontiguousarray(sliding_window_view(traces, length, axis=-1)[..., ::step, :])
    power = np.square(pieces.reshape(-1, length) @ basis.astype(np.float32)).sum(-1).reshape(pieces.shape[:-1])

    # A piece of white noise has a power that is close to gamma-distributed, with this shape.
    shape = 0.5 / np.sum((basis.T @ basis) ** 2)
    travelled = geometry.travelled_m[: count - length + 1 : step]
    near, far = geometry.ranges_m[..., None]
    margin = 2 * length * speed * geometry.step_s
    early, late = travelled < 0.95 * near - 2 * margin, travelled > 1.05 * far + margin

    def level(values: np.ndarray, share: float) -> float:
        return float(np.quantile(values, share) * shape / gammaincinv(shape, share))

    def variance(pieces: np.ndarray) -> float:
        live = pieces > 0  # blanked samples and dead sensors say nothing
        if not live.any():
            return 0.0
        signal = pieces[~early & ~late].mean() if (~early & ~late).any() else 0.0
        clutter = [level(pieces[side & live], 0.5) for side in (early, late) if (side & live).sum() >= _FEWEST_PIECES]
        return max(
            level(pieces[live], _QUIET), min(max(clutter, default=0), _MOST_CLUTTER**2 * signal), _LEAST**2 * signal
        )

    return np.sqrt([variance(one) for one in power], dtype=np.float32)
