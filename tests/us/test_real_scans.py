"""Real scans, against zea's output and against where their targets are."""

import re

import numpy as np
import pytest
from helpers import around, error, miss, result

from sigvox import Grid, Image, SigvoxError, us

ZEA = {
    "delay_and_sum": us.DelayAndSum(),
    "coherence_factor": us.CoherenceFactor(),
    "generalized_coherence_factor": us.GeneralizedCoherenceFactor(),
    "delay_multiply_and_sum": us.DelayMultiplyAndSum(),
    "minimum_variance": us.MinimumVariance(subarray=64),
}


@pytest.mark.parametrize("file", ["picmus3_iq_zea.hdf5", "picmus3_iq.uff"])
@pytest.mark.parametrize("name", ZEA)
def test_methods_match_zea(scans, name, file):
    truth = np.load(scans / "picmus/zea_outputs_roi.npz")
    grid = Grid.cartesian(truth["x"][[0, -1]], truth["z"][[0, -1]], truth[name].shape)
    data = us.load(scans / "picmus" / file, pulse_peak_s=1 / 5.208e6)
    assert error(us.beamform(data, grid, ZEA[name], f_number=0).values[0], truth[name]) < 0.01


@pytest.mark.parametrize("z", [0.0103, 0.0222, 0.0340, 0.0458])
def test_field_ii_points(described, z):
    data = us.load(described("fieldii_points"))
    assert miss(us.beamform(data, around(0, z)), 0, z) < data.wavelength_m


def test_picmus_wire_is_in_one_place_in_every_format_and_mv_narrows_it(scans, described):
    grid = around(0.009, 0.0375, spacing=5e-5)
    files = [described("picmus_rf"), scans / "picmus/picmus3_iq.uff", scans / "picmus/picmus3_iq_zea.hdf5"]
    for data in map(us.load, files):
        assert miss(us.beamform(data, grid), 0.009, 0.0375) < data.wavelength_m
    das, mv = (
        us.measure_point(us.beamform(data, grid, method, f_number=0), 0.009, 0.0375).lateral_width_m
        for method in (us.DelayAndSum(), us.MinimumVariance())
    )
    assert mv < 0.75 * das


def test_picmus_cysts_are_dark(described):
    image = us.beamform(us.load(described("picmus_rf")))
    for z in (0.015, 0.0425):
        cyst = us.measure_cyst(image, 0, z, 0.0016)
        assert cyst.contrast_db < -10
        assert cyst.gcnr > 0.7


def test_aluminium_notch_and_back_wall(described):
    data = us.load(described("arim_fmc"))
    assert miss(us.beamform(data, around(0.0065, 0.02, 0.006, 2e-4)), 0.0065, 0.02) < data.wavelength_m
    wall = us.beamform(data, Grid.cartesian((0, 0), (0.03, 0.05), (201, 1)))
    assert miss(wall, 0, 0.04) < data.wavelength_m


@pytest.mark.parametrize("clutter", ["polynomial", "none"])
def test_the_disc_turns_rigidly(scans, clutter):
    """Along the beam, a rigid disc's velocity is linear in x and does not depend on z."""
    grid = Grid.cartesian((-0.0125, 0.0125), (0.01, 0.035), (126, 126))
    result = us.doppler(us.load(scans / "must_disk/PWI_disk.mat"), grid, clutter=clutter)
    x, _, z = np.moveaxis(grid.positions_m() - (0, 0, 0.0225), 2, 0)
    disc = np.hypot(x, z) < 0.008
    fit, residual, *_ = np.linalg.lstsq(np.stack([x, z, x**0], -1)[disc], result.velocity_m_s[disc])
    assert 1 - residual[0] / disc.sum() / result.velocity_m_s[disc].var() > 0.99
    assert abs(fit[1]) < 0.03 * abs(fit[0])
    assert result.power[disc].mean() > 30 * result.power[np.hypot(x, z) > 0.013].mean()


@pytest.mark.parametrize("wrong", [1450, 1640])
def test_the_sweep_finds_field_iis_speed(described, wrong):
    data = us.load(described("fieldii_points"), sound_speed_m_s=wrong)
    assert us.find_sound_speed(data).sound_speed_m_s == pytest.approx(1540, abs=5)


@pytest.mark.parametrize("frame", [0, 16])
def test_the_disc_does_not_reveal_its_sound_speed(scans, frame):
    with pytest.raises(SigvoxError, match="does not reveal"):
        us.find_sound_speed(us.load(scans / "must_disk/PWI_disk.mat").select(frames=frame))


def test_a_scan_with_no_sound_speed_can_be_searched(described, run):
    path = described("fieldii_points")
    path.write_text(re.sub(r"sound_speed_m_s.*", "", path.read_text()))
    assert result(run, f"us speed {path}")["sound_speed_m_s"] == pytest.approx(1540, abs=5)
    assert "best focus is at 15" in run(f"us beamform {path} --sound-speed auto -o a.mat")[2]
    assert Image.load("a.mat").values.dtype == np.complex64
