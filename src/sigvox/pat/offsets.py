"""What an instrument adds to the pressure: an offset, its drift, and the laser's own spike."""

from dataclasses import replace

import numpy as np

from sigvox.core.arrays import Array, namespace
from sigvox.pat.data import Recording
from sigvox.pat.waves.geometry import Geometry

_DRIFT_CYCLES = 0.75
_SPIKE_SHARE, _SPIKE_PX = 0.15, 16


def has_offset(traces: np.ndarray) -> bool:
    """Whether most of these (..., time) traces rest on a level other than zero.

    A clean trace can have a mean, from a 2-D wave's tail or a record cut short, but it does not also start
    and end on that side of zero.
    """
    count = traces.shape[-1]
    edge = max(count // 16, 1)
    levels = np.stack([np.median(traces[..., :edge], -1), traces.mean(-1), np.median(traces[..., -edge:], -1)])
    least = (0.05 + 3 / np.sqrt(count)) * traces.std(-1)  # the second term is beyond the mean of white noise
    return bool(((levels > least).all(0) | (levels < -least).all(0)).mean() > 0.5)


def without_drift(recording: Recording) -> Recording:
    """With a band that leaves out the offset, and what is slower than the record is long.

    An instrument's zero drifts, and light warms the water. Either would put a pedestal under the image.
    """
    low, high = recording.band_hz or (0, recording.sampling_hz / 2)
    slowest = min(_DRIFT_CYCLES * recording.sampling_hz / recording.traces.shape[-1], high / 4)
    return replace(recording, band_hz=(low or slowest, high))


def without_spike(traces: Array, geometry: Geometry) -> Array:
    """Samples from long before the grid can be heard take the level of those that follow them."""
    near_m, travelled = geometry.ranges_m.min(), geometry.travelled_m
    start, stop = np.searchsorted(travelled, [_SPIKE_SHARE * near_m, 2 * _SPIKE_SHARE * near_m]).tolist()
    if near_m < _SPIKE_PX * geometry.pitch_m or not 0 < start < stop:
        return traces
    xp = namespace(traces)
    level = xp.mean(traces[..., start:stop], axis=-1, keepdims=True)
    return xp.concat([xp.broadcast_to(level, (*traces.shape[:-1], start)), traces[..., start:]], axis=-1)
