"""Probes and transmits that no real scan covers, simulated by PyMUST."""

import numpy as np
import pymust
import pytest
from helpers import around, miss

from sigvox import Grid, us


def scan(name, delays_of, x, z):
    """PyMUST's echoes for the firing delays that `delays_of(element x, element z)` gives. NaN is silent."""
    param = pymust.getparam(name)
    param.c, param.fs = 1540.0, 4 * param.fc
    ex, ez = (np.ravel(part) for part in param.getElementPositions()[:2])
    probe, delays = us.Probe(np.stack([ex, 0 * ex, ez], 1)), np.atleast_2d(delays_of(ex, ez))
    delays -= np.nanmin(delays, axis=1, keepdims=True)
    records = []
    for row in delays:
        param.TXapodization = np.isfinite(row)[None].astype(np.float32)
        records.append(pymust.simus(x, z, np.ones(len(x)), np.nan_to_num(row)[None], param.copy())[0].T)
    length = min(record.shape[1] for record in records)
    waves, starts = us.Transmits.from_delays(probe, delays, 1540.0)
    samples = np.stack([record[:, :length] for record in records])[None]
    return us.ChannelData(samples, probe, waves, param.fs, param.fc, 1540.0, -starts)


def check_points(data, x, z):
    default = us.beamform(data)
    for place in zip(x, z, strict=True):
        assert miss(us.beamform(data, around(*place, 3e-3, data.wavelength_m / 4)), *place) < data.wavelength_m / 2
        found = us.measure_point(default, *place, within_m=4e-3)
        assert np.hypot(found.x_m - place[0], found.z_m - place[1]) < data.wavelength_m
    return default


def test_curved_probe():
    x, z = np.array([0, 0.025, -0.035]), np.array([0.04, 0.055, 0.07])
    data = scan("C5-2v", lambda ex, ez: 0 * ex, x, z)
    assert (data.probe.kind, check_points(data, x, z).grid.kind) == ("curved", "polar")


def test_phased_probe_sees_its_whole_sector():
    x, z = np.array([0, 0.025, -0.035]), np.array([0.03, 0.04, 0.05])
    data = scan("P4-2v", lambda ex, ez: [np.hypot(ex - s, 0.008) / 1540 for s in (-0.003, 0, 0.003)], x, z)
    assert check_points(data, x, z).grid.kind == "polar"


def test_steered_focused_beams():
    angles, z = np.radians(np.arange(19, 32, 1.5))[:, None], np.array([0.025, 0.04, 0.055])
    x = z * np.tan(np.radians(25))
    data = scan("P4-2v", lambda ex, ez: -np.hypot(ex - 0.045 * np.sin(angles), 0.045 * np.cos(angles)) / 1540, x, z)
    check_points(data, x, z)


def test_focused_beams_leave_no_seam():
    """Points that cross the focal plane between two beams stay in place, and as bright as their neighbours."""
    beams, z = np.arange(-0.003, 0.0031, 0.0006)[:, None], np.array([0.016, 0.018, 0.02, 0.022, 0.024])
    x = np.full(5, 0.0003)
    data = scan(
        "L11-5v", lambda ex, ez: np.where(abs(ex - beams) < 0.004, -np.hypot(ex - beams, 0.02) / 1540, np.nan), x, z
    )
    images = [us.beamform(data, around(0.0003, depth, 9e-4, 2e-5)) for depth in z]
    assert max(miss(image, 0.0003, depth) for image, depth in zip(images, z, strict=True)) < data.wavelength_m / 2
    peaks = 20 * np.log10([np.abs(image.values).max() for image in images])
    assert np.abs(peaks[2] - peaks[[1, 3]].mean()) < 2
    steps = np.abs(us.beamform(data, Grid.cartesian((0, 0.0006), (0.0198, 0.0202), (200, 7))).values[0])
    assert np.abs(np.diff(steps, axis=0)).max() < 0.04 * steps.max()


def test_our_simulator_gives_the_same_image():
    x, z = np.array([0, 0.015]), np.array([0.03, 0.045])
    theirs = scan("P4-2v", lambda ex, ez: np.hypot(ex, 0.01) / 1540, x, z)
    physics = {"center_hz": theirs.center_hz, "bandwidth": 0.6}
    ours = us.simulate(us.Phantom.points(np.stack([x, z], 1)), theirs.probe, theirs.transmits, **physics)
    for place in zip(x, z, strict=True):
        images = [np.abs(us.beamform(data, around(*place, 4e-3)).values).ravel() for data in (ours, theirs)]
        assert np.corrcoef(*images)[0, 1] == pytest.approx(1, abs=0.03)
