"""The simulator, and the tools that are tested on what it makes."""

import numpy as np
import pytest
from helpers import CENTER, WAVELENGTH, around, echoes, miss

from sigvox import Grid, SigvoxError, us
from sigvox.us.setups import SEQUENCES, Setup

PROBE = us.Probe.linear(48, 0.3e-3)


def simulate(phantom, waves=None, **options):
    return us.simulate(phantom, PROBE, waves or us.Transmits.steered([-0.1, 0, 0.1]), center_hz=CENTER, **options)


@pytest.mark.parametrize("waves", SEQUENCES)
@pytest.mark.parametrize("probe", ["linear", "curved", "phased"])
def test_any_probe_with_any_sequence(probe, waves):
    setup = Setup.named(probe, waves, elements=48, depth_m=0.03)
    data = setup.simulate(us.Phantom.points([(0.002, 0.02)]))
    assert miss(us.beamform(data, around(0.002, 0.02, 3e-3)), 0.002, 0.02) < setup.wavelength_m / 2
    assert miss(us.beamform(data), 0.002, 0.02) < setup.wavelength_m


@pytest.mark.parametrize("method", [us.DelayAndSum(), us.CoherenceFactor(), us.MinimumVariance(subarray=16)])
def test_a_matrix_probe_gives_a_volume(method):
    waves, place = us.Transmits.steered([0, 0.1], elevations_rad=[0.1, -0.1]), (0.0006, -0.0009, 0.008)
    data = us.simulate(us.Phantom.points([place]), us.Probe.matrix(12, 12, 0.3e-3), waves, center_hz=CENTER)
    image = us.beamform(data, method=method)
    assert image.grid.axis_names == ("z_m", "y_m", "x_m")
    brightest = image.grid.positions_m().reshape(-1, 3)[np.abs(image.values).argmax()]
    assert np.linalg.norm(brightest - place) < WAVELENGTH


def test_speckle_is_rayleigh_and_even_across_a_focus():
    phantom = us.Phantom.speckle((-0.005, 0.005), (0.006, 0.018), WAVELENGTH / 3)
    data = simulate(phantom, us.sequence("focused", PROBE, 48, focus_m=0.012))
    envelope = np.abs(us.beamform(data, Grid.cartesian((-0.003, 0.003), (0.009, 0.015), (60, 40))).values[0])
    assert envelope.mean() / envelope.std() == pytest.approx(1.91, abs=0.2)
    assert np.ptp(20 * np.log10(envelope.reshape(5, -1).mean(1))) < 3


def test_a_lesion_has_its_contrast():
    phantom = us.Phantom.speckle((-0.006, 0.006), (0.006, 0.018), WAVELENGTH / 2).with_cyst(0, 0.012, 0.003, -10)
    assert us.measure_cyst(us.beamform(simulate(phantom)), 0, 0.012, 0.003).contrast_db == pytest.approx(-10, abs=1.5)


def test_seeds_and_threads():
    phantom = us.Phantom.speckle((-0.002, 0.002), (0.006, 0.008), WAVELENGTH)
    clean, noisy = simulate(phantom), simulate(phantom, snr_db=20, seed=3, threads=1)
    np.testing.assert_array_equal(noisy.samples, simulate(phantom, snr_db=20, seed=3, threads=3).samples)
    assert (noisy.samples - clean.samples).std() == pytest.approx(0.1 * clean.samples.std(), rel=0.02)


@pytest.mark.parametrize("clutter", ["polynomial", "svd"])
def test_doppler_finds_flow_under_strong_tissue(clutter):
    flow = us.Phantom.points([(0.001, 0.01)], velocities_m_s=(0, -0.06))
    data = simulate(flow + us.Phantom.points([(0.001, 0.0101)], 100), frames=12, prf_hz=9000)
    result = us.doppler(data, around(0.001, 0.01, 3e-4), clutter=clutter)
    assert result.nyquist_m_s == pytest.approx(WAVELENGTH * 3000 / 4)
    assert np.median(result.velocity_m_s) == pytest.approx(0.06, rel=0.12)
    assert abs(np.median(us.doppler(data, result.grid, clutter="none").velocity_m_s)) < 0.005


@pytest.mark.parametrize("clutter", ["polynomial", "svd"])
def test_doppler_is_the_same_a_few_frames_at_a_time(clutter, monkeypatch):
    flow = us.Phantom.points([(0.001, 0.01)], velocities_m_s=(0, -0.06))
    data = simulate(flow + us.Phantom.points([(0.001, 0.0101)], 10), frames=12, prf_hz=9000)
    whole = us.doppler(data, around(0.001, 0.01, 3e-4), clutter=clutter)
    monkeypatch.setattr("sigvox.us.flow._VALUES_AT_ONCE", 5 * whole.grid.size)
    parts = us.doppler(data, whole.grid, clutter=clutter, lazy=True)
    np.testing.assert_allclose(parts.velocity_m_s, whole.velocity_m_s, atol=1e-4)
    np.testing.assert_allclose(parts.power, whole.power, rtol=1e-3)


def test_what_the_image_does_not_show_is_not_measured():
    image = us.beamform(simulate(us.Phantom.points([(0, 0.01)])), around(0, 0.01, 2e-3))
    assert us.measure_point(image, 0, 0.01).lateral_width_m < 3 * WAVELENGTH
    assert np.isnan(us.measure_point(image, 2e-4, 0.01, within_m=6e-5).lateral_width_m)
    with pytest.raises(SigvoxError, match="mostly outside"):
        us.measure_cyst(image, 0.0032, 0.01, 0.002)


def test_doppler_keeps_its_scale_when_frames_or_transmits_are_skipped():
    data = simulate(us.Phantom.points([(0, 0.01)], velocities_m_s=(0, 0.03)), frames=8, prf_hz=9000)
    thinned = data.select(frames=slice(None, None, 2), transmits=1)
    velocity = us.doppler(thinned, around(0, 0.01, 2e-4), clutter="none").velocity_m_s
    assert np.median(velocity) == pytest.approx(-0.03, rel=0.05)
    with pytest.raises(SigvoxError, match="equal steps"):
        us.doppler(data.select(frames=[0, 1, 5]))
    with pytest.raises(SigvoxError, match="needs 3 frames"):
        us.doppler(echoes([(0, 0.01)]))


@pytest.mark.parametrize("kind", ["plane", "focused"])
def test_the_sweep_finds_the_speed_from_speckle(kind):
    phantom = us.Phantom.speckle((-0.007, 0.007), (0.004, 0.02), WAVELENGTH)
    data = simulate(phantom, us.sequence(kind, PROBE, 9, focus_m=0.012), sound_speed_m_s=1480).with_sound_speed(1560)
    assert us.find_sound_speed(data).sound_speed_m_s == pytest.approx(1480, abs=12)
    with pytest.raises(SigvoxError, match="the end of the"):
        us.find_sound_speed(data, (1500, 1530))


@pytest.mark.parametrize("focus", [np.inf, 0.03, -0.01])
@pytest.mark.parametrize("probe", [PROBE, us.Probe.curved(64, 0.4e-3, 0.05), us.Probe.matrix(8, 8, 1e-3)])
def test_waves_are_recovered_from_their_delays(probe, focus):
    sources = (
        -np.sign(focus) * np.linalg.norm(probe.positions_m - focus * np.array([0.28, 0, 0.96]), axis=1)
        if np.isfinite(focus)
        else None
    )
    paths = probe.positions_m @ (0.28, 0, 0.96) if sources is None else sources
    waves, starts = us.Transmits.from_delays(probe, paths / 1540 + 1e-5, 1540)
    np.testing.assert_allclose(waves.delays_s(probe, 1540)[0] + starts, paths / 1540 + 1e-5, atol=1e-11)
    assert np.sign(1 / waves.focus_m[0]) == np.sign(1 / focus)


def test_a_steered_wave_refracts_at_another_speed():
    data = echoes([(0, 0.01)], angles=[0.3]).with_sound_speed(1400)
    assert np.sin(data.transmits.angles_rad[0]) == pytest.approx(np.sin(0.3) * 1400 / 1540)
