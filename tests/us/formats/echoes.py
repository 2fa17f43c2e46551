"""Analytic echoes of one point to write in each format, and a plain delay-and-sum to find them again."""

import numpy as np
from scipy.signal import hilbert

C, FC, FS = 1540.0, 5e6, 20e6
TARGET = np.array([1e-3, 0, 12e-3])
LINE = np.outer((np.arange(16) - 7.5) * 3e-4, (1, 0, 0))


def distances(points, to=TARGET):
    return np.linalg.norm(points - to, axis=-1)


def analytic(reached_s, positions, times_s, target=TARGET):
    """(transmits, elements, time), for waves that reach the target at `reached_s` on the same clock."""
    lag = times_s - (np.reshape(reached_s, (-1, 1)) + distances(positions, target) / C)[..., None]
    return np.exp(-((lag * FC / 2) ** 2) + 2j * np.pi * FC * lag)


def times(start_s=0.0, rate=FS, count=600):
    return start_s + np.arange(count) / rate


def baseband(signal, times_s):
    return signal * np.exp(-2j * np.pi * FC * times_s)


def fired(positions, kind):
    """Firing delays that start at zero, and when their wave reaches TARGET."""
    if kind == "plane":
        heading = np.array([np.sin(0.2), 0, np.cos(0.2)])
        paths, reach = positions @ heading, TARGET @ heading
    elif kind == "diverging":
        paths, reach = distances(positions, (1e-3, 0, -6e-3)), distances(TARGET, (1e-3, 0, -6e-3))
    else:
        paths, reach = -distances(positions, (0.5e-3, 0, 7e-3)), distances(TARGET, (0.5e-3, 0, 7e-3))
    return (paths - paths.min()) / C, (reach - paths.min()) / C


def sequence(positions):
    """Delays and arrivals of a plane, a diverging and a focused wave."""
    waves = [fired(positions, kind) for kind in ("plane", "diverging", "focused")]
    return map(np.array, zip(*waves, strict=True))


def arrivals(data, points):
    """(transmits, points): when each wave reaches each point, counted from its first sample."""
    waves, speed, lens = data.transmits, data.sound_speed_m_s, data.probe.lens
    rows = []
    for origin, direction, focus in zip(waves.origin_m, waves.direction, waves.focus_m, strict=True):
        along = (points - origin) @ direction
        if np.isfinite(focus):
            side = np.sign(along - focus) if focus > 0 else 1
            along = focus + side * distances(points, origin + focus * direction)
        rows.append(along / speed)
    slowed = 2 * lens.thickness_m * (1 / lens.sound_speed_m_s - 1 / speed) if lens else 0
    return np.array(rows) + slowed + data.pulse_peak_s - data.first_sample_s[:, None]


def focused(data, points, frame=0):
    """(transmits, points): the mean over the receiving elements of the delayed analytic signal."""
    points, samples = np.atleast_2d(points), np.asarray(data.samples[frame])
    clock, carrier = times(0, data.sampling_hz, samples.shape[-1]), data.demodulation_hz
    if not data.is_iq:
        carrier = data.center_hz
        samples = hilbert(samples.astype(float)) * np.exp(-2j * np.pi * carrier * clock)
    receiving = np.ones(samples.shape[:2], bool) if data.receiving is None else data.receiving
    out = np.zeros((len(samples), len(points)), complex)
    sent = arrivals(data, points)
    for wave, element in np.argwhere(receiving):
        at = sent[wave] + distances(points, data.probe.positions_m[element]) / data.sound_speed_m_s
        out[wave] += np.interp(at, clock, samples[wave, element], 0, 0) * np.exp(2j * np.pi * carrier * at)
    return out / receiving.sum(axis=1, keepdims=True)


def assert_in_focus(data, amplitude=1.0, frame=0, target=TARGET, tolerance=0.06):
    """Every wave gives the echo's own amplitude and phase at the target, which holds its time to 2 ns."""
    np.testing.assert_allclose(focused(data, target, frame) / amplitude, 1, atol=tolerance)


def brightest(data, x_m, z_m, reach_m=1e-3):
    """The (x, z) of the peak near a point, and the waves' values there."""
    x, z = np.meshgrid(*(np.linspace(at - reach_m, at + reach_m, 31) for at in (x_m, z_m)))
    values = focused(data, np.stack([x.ravel(), 0 * x.ravel(), z.ravel()], axis=1))
    peak = np.abs(values.sum(axis=0)).argmax()
    return np.array([x.flat[peak], z.flat[peak]]), values[:, peak]
