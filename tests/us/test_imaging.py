"""The beamformer against closed-form echoes, and its properties."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import CENTER, SPEED, WAVELENGTH, around, echoes, error, methods, miss, noise
from scipy.signal import hilbert

from sigvox import Grid, SigvoxError, us
from sigvox.core.frames import Frames

X, Z = 0.0012, 0.0171
GRID = Grid.cartesian((-0.004, 0.004), (0.002, 0.011), (31, 19))


@pytest.mark.parametrize(
    "sampling",
    [{"fs": 4 * CENTER}, {"fs": 23.7 * CENTER}, {"fs": 2 * CENTER, "iq": True}]
    + [{"fs": CENTER * 4 / zone, "width": 5} for zone in (1.7, 3, 5, 7)],
)
def test_rf_band_pass_rf_and_iq_give_the_same_echo(sampling):
    """At the point itself, every one of the 3 x 32 samples is the pulse's peak, at zero phase."""
    image = us.beamform(echoes([(X, Z)], **sampling), Grid.cartesian((X, X), (Z, Z), (1, 1)), f_number=0)
    assert image.values.item() == pytest.approx(96, rel=0.06)


@pytest.mark.parametrize("summed", [False, True])
@pytest.mark.parametrize("name", ["das", "cf", "gcf", "dmas", "mv", "emv"])
def test_every_method_finds_the_point(name, summed):
    assert miss(us.beamform(echoes([(X, Z)]), around(X, Z), methods()[name], summed=summed), X, Z) < WAVELENGTH / 4


def test_an_offset_in_rf_changes_nothing():
    data = echoes([(X, Z)])
    offset = replace(data, samples=(data.samples * 1000 + 2048).round().astype(np.uint16))
    assert error(us.beamform(offset, around(X, Z)).values / 1000, us.beamform(data, around(X, Z)).values) < 1e-3


def test_each_transmit_may_start_its_record_at_its_own_time():
    data, skips = echoes([(X, Z)]), np.array([13, 50, 2])
    cut = np.stack([data.samples[0, t, :, skip : skip + 600] for t, skip in enumerate(skips)])[None]
    later = replace(data, samples=cut, first_sample_s=skips / data.sampling_hz)
    assert error(us.beamform(later, around(X, Z)).values, us.beamform(data, around(X, Z)).values) < 0.01


def test_pulse_peak_and_lens_move_the_echo_back():
    data, grid = echoes([(0, Z)], angles=[0]), around(0, Z)
    assert miss(us.beamform(replace(data, pulse_peak_s=1e-6), grid), 0, Z - SPEED * 0.5e-6) < WAVELENGTH / 6
    lensed = replace(data, probe=replace(data.probe, lens=us.Lens(1e-3, 1000)))
    assert miss(us.beamform(lensed, grid), 0, Z - 0.54e-3) < WAVELENGTH / 6


def test_width_and_side_lobes_follow_the_aperture():
    data, grid = echoes([(0, Z)], angles=[0], elements=96, width=3), around(0, Z, 2.5e-3)
    images = [us.beamform(data, grid, f_number=2, window=window) for window in ("rectangular", "hann")]
    widths = [us.measure_point(image, 0, Z).lateral_width_m for image in images]
    assert widths == pytest.approx([1.206 * 2 * WAVELENGTH, 2 * 2 * WAVELENGTH], rel=0.06)
    lobes = [us.bmode(image).values[0][:, np.abs(grid.x_m) > 1.35e-3].max() for image in images]
    assert lobes[1] < lobes[0] - 10


@pytest.mark.parametrize("seed", range(3))
def test_delay_and_sum_is_linear_and_moves_with_the_probe(seed):
    first, second, (a, b) = noise(seed=seed), noise(seed=seed + 9), np.random.default_rng(seed).normal(size=2)
    mixed = us.beamform(replace(first, samples=a * first.samples + 1j * b * second.samples), GRID).values
    assert error(mixed, a * us.beamform(first, GRID).values + 1j * b * us.beamform(second, GRID).values) < 1e-5
    shift = np.array([a * 0.01, 0, 0])
    waves = replace(first.transmits, origin_m=shift)
    moved = replace(first, probe=us.Probe(first.probe.positions_m + shift), transmits=waves)
    grid = Grid.cartesian((-0.004 + shift[0], 0.004 + shift[0]), (0.002, 0.011), GRID.shape)
    assert error(us.beamform(moved, grid).values, us.beamform(first, GRID).values) < 1e-3


@pytest.mark.parametrize("name", ["das", "cf", "mv"])
def test_transmits_add_and_frames_stand_alone(name):
    data, method = noise(frames=3), methods()[name]
    parts = sum(us.beamform(data.select(frames=2, transmits=t), GRID, method).values for t in (0, 1))
    assert error(us.beamform(data, GRID, method).values[2:], parts) < 1e-5


def test_a_users_function_plugs_in():
    assert error(us.beamform(noise(), GRID, lambda x: x.sum(-1)).values, us.beamform(noise(), GRID).values) < 1e-5
    with pytest.raises(SigvoxError, match="reduce the last axis"):
        us.beamform(noise(), GRID, lambda x: x)
    with pytest.raises(SigvoxError, match="not a method"):
        us.beamform(noise(), GRID, us.MinimumVariance)


def test_frames_are_read_in_batches_and_may_stay_on_disk(monkeypatch):
    monkeypatch.setattr("sigvox.us.demodulation._BATCH_BYTES", 1)
    data, reads, shares = noise(frames=4), [], []
    frames = Frames(lambda index: reads.append(index) or data.samples[index], data.samples.shape, data.samples.dtype)
    image = us.beamform(replace(data, samples=frames).select(frames=[3, 1]), GRID, lazy=True, progress=shares.append)
    assert reads == [3, 1]
    assert sum(shares) == pytest.approx(1)
    np.testing.assert_array_equal(image.values, us.beamform(data, GRID).values[[3, 1]])


def test_samples_in_any_layout_are_left_as_they_were():
    data = noise()
    for samples in (np.asfortranarray(data.samples), data.samples.astype(">c16"), data.samples.copy()):
        samples.flags.writeable = False
        assert error(us.beamform(replace(data, samples=samples), GRID).values, us.beamform(data, GRID).values) == 0


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("iq", [False, True])
def test_samples_that_are_not_numbers(bad, iq):
    data = echoes([(X, Z)], iq=iq)
    data.samples[0, 2, 5, 7] = bad
    with pytest.raises(SigvoxError, match="frame 0 has NaN or infinite"):
        us.beamform(data, GRID)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"center_hz": 5.0}, "center_hz is 5 Hz"),
        ({"sound_speed_m_s": 1.54}, "check its unit"),
        ({"sampling_hz": None}, "sampling_hz is missing"),
        ({"element_x_m": np.arange(24) * 0.3}, "not millimetres"),
        ({"angles_rad": [-10, 10]}, "not degrees"),
        ({"angles_rad": [0]}, "1 transmits and 24 elements"),
        ({"first_sample_s": 9.95}, "first_sample_s"),
    ],
)
def test_wrong_units_and_shapes(change, cause):
    good = {"element_x_m": np.arange(24) * 3e-4, "angles_rad": [0, 0.1], "sampling_hz": 2e7, "center_hz": 5e6}
    with pytest.raises(SigvoxError, match=cause):
        us.ChannelData.plane_waves(noise().samples, **good | {"sound_speed_m_s": 1540} | change)


def test_jobs_that_cannot_be_done():
    with pytest.raises(SigvoxError, match="the record covers"):
        us.beamform(noise(), Grid.cartesian((-0.01, 0.01), (0.5, 0.6), (9, 9)))
    with pytest.raises(SigvoxError, match="GiB"):
        us.beamform(noise(frames=9), Grid.cartesian((-0.01, 0.01), (0, 0.01), (10000, 10000)))
    with pytest.raises(SigvoxError, match="longer than the 24 elements"):
        us.beamform(noise(), GRID, us.MinimumVariance(subarray=64))
    with pytest.raises(SigvoxError, match="own alias"):
        us.beamform(echoes([(X, Z)], fs=2 * CENTER), GRID)
    with pytest.raises(SigvoxError, match="no such transmit"):
        noise().select(transmits=[5])


def test_slips_that_would_give_a_wrong_image_are_refused(tmp_path):
    data = echoes([(0, 0.015)])
    analytic = replace(data, samples=hilbert(data.samples), demodulation_hz=None)
    image, decibels = us.beamform(data, around(0, 0.015)), us.bmode(us.beamform(data, around(0, 0.015)))
    for slip, cause in (
        (lambda: us.beamform(analytic), "Hilbert"),
        (lambda: us.save_image(decibels, tmp_path / "a.png"), "decibels already"),
        (lambda: us.measure_point(decibels, 0, 0.015), "decibels already"),
        (lambda: us.save_image(image.values, tmp_path / "a.png"), "ndarray was given in place of an image"),
        (lambda: us.beamform(data, us.DelayAndSum()), "in place of the grid"),
        (lambda: us.beamform("scan.uff"), "us.load"),
    ):
        with pytest.raises(SigvoxError, match=cause):
            slip()
    assert miss(us.beamform(replace(analytic, demodulation_hz=0), image.grid), 0, 0.015) < 1e-4
    assert replace(data, sampling_hz=np.array([[2e7]])).sampling_hz == 2e7
