"""Scans for tests, made with no help from the code under test."""

import json

import numpy as np

from sigvox import Grid, us

SPEED, CENTER = 1540.0, 5e6
WAVELENGTH = SPEED / CENTER


def error(ours, truth):
    return np.linalg.norm(np.asarray(ours) - np.asarray(truth)) / np.linalg.norm(truth)


def echoes(points, *, elements=32, angles=(-0.1, 0.0, 0.15), fs=4 * CENTER, iq=False, width=1.0, depth=0.03, **more):
    """Gaussian pulses at the closed-form times of plane waves, from (x, z) or (x, z, amplitude) points."""
    x, angles = (np.arange(elements) - (elements - 1) / 2) * 0.3e-3, np.array(angles)
    t, total = np.arange(round(2 * depth / SPEED * fs)) / fs, 0
    for px, pz, *amplitude in points:
        arrival = ((px * np.sin(angles) + pz * np.cos(angles))[:, None] + np.hypot(px - x, pz)) / SPEED
        lag = t - arrival[..., None]
        total = total + np.prod(amplitude) * np.exp(-((lag * CENTER / width) ** 2) + 2j * np.pi * CENTER * lag)
    samples = (total * np.exp(-2j * np.pi * CENTER * t)).astype(np.complex64) if iq else total.real.astype(np.float32)
    physics = {"sampling_hz": fs, "center_hz": CENTER, "sound_speed_m_s": SPEED}
    return us.ChannelData.plane_waves(samples[None], element_x_m=x, angles_rad=angles, **physics, **more)


def noise(probe=None, waves=None, *, frames=1, length=120, seed=0, **more):
    probe = probe or us.Probe.linear(24, 0.3e-3)
    waves = waves or us.Transmits.steered([-0.1, 0.2])
    shape = (frames, len(waves), len(probe), length, 2)
    samples = np.random.default_rng(seed).standard_normal(shape, np.float32).view(np.complex64)[..., 0]
    return us.ChannelData(samples, probe, waves, 1.5 * CENTER, CENTER, SPEED, **more)


def around(x, z, reach=1.5e-3, spacing=WAVELENGTH / 6):
    return Grid.cartesian((x - reach, x + reach), (z - reach, z + reach), spacing_m=spacing)


def miss(image, x, z):
    """How far the brightest point of the whole image is from where it belongs."""
    point = us.measure_point(image, x, z, within_m=1.0)
    return np.hypot(point.x_m - x, point.z_m - z)


def shaken(network, seed=0):
    """A network with every weight in play."""
    rng, model = np.random.default_rng(seed), us.Able.untrained(network, seed)
    return us.Able(
        model.network, {name: w + rng.normal(0, 0.05, w.shape).astype("f4") for name, w in model.weights.items()}
    )


def methods(elements=24):
    return {
        "das": us.DelayAndSum(),
        "cf": us.CoherenceFactor(),
        "gcf": us.GeneralizedCoherenceFactor(3),
        "dmas": us.DelayMultiplyAndSum(),
        "mv": us.MinimumVariance(),
        "mv-long": us.MinimumVariance(subarray=elements * 5 // 8, loading=0.1, axial_window=0.4),
        "emv": us.EigenspaceMinimumVariance(threshold=0.3),
        "compact": shaken(us.Compact()),
        "published": shaken(us.Published(elements, latent=10)),
    }


def result(run, line):
    code, out, err = run(f"{line} --json")
    assert code == 0, err
    return json.loads(out)
