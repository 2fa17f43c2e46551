"""Grids, images, metrics and atomic writes."""

import json
import math

import numpy as np
import pytest

from sigvox import Grid, Image, SigvoxError
from sigvox.core import metrics
from sigvox.core.errors import require
from sigvox.core.files import atomic, check_output


def test_grids_include_their_end_points():
    grid = Grid.cartesian(x_m=(-0.019, 0.019), z_m=(0.0, 0.06), shape=(406, 258))
    np.testing.assert_allclose(grid.positions_m()[[0, -1], [0, -1]], [(-0.019, 0, 0), (0.019, 0, 0.06)])
    assert Grid.cartesian((0, 0.01), (0, 0.0205), spacing_m=1e-3).shape == (22, 11)
    fan = Grid.polar((0.01, 0.02), (0, math.pi / 2), (2, 2), apex_m=(0.001, -0.01))
    np.testing.assert_allclose(fan.positions_m()[1], [(0.001, 0, 0.01), (0.021, 0, -0.01)], atol=1e-12)


@pytest.mark.parametrize(
    ("x", "shape", "cause"),
    [
        ((-19, 19), (9, 9), "in metres"),
        ((0.01, 0), (9, 9), "low, then high"),
        ((0, 0.01), (10**6,) * 2, "too large"),
        ((0, 0.01), (0, 9), "positive integers"),
        ((0, math.nan), (9, 9), "low, then high"),
    ],
)
def test_impossible_grids(x, shape, cause):
    with pytest.raises(SigvoxError, match=cause):
        Grid.cartesian(x, (0, 0.05), shape)


def test_scan_conversion_keeps_positions():
    grid = Grid.polar((0.02, 0.06), (-0.6, 0.4), (81, 201), apex_m=(0.002, -0.02))
    raster = Image(np.moveaxis(grid.positions_m(), 2, 0), grid).raster()
    inside = np.isfinite(raster.values[0])
    assert 0.5 < inside.mean() < 0.9
    assert raster.grid.spacing[0] == pytest.approx(raster.grid.spacing[1])
    assert np.abs(raster.values - np.moveaxis(raster.grid.positions_m(), 2, 0))[:, inside].max() < 5.1e-4


def test_an_image_of_format_version_1_opens(tmp_path):
    grid = json.dumps({"kind": "polar", "spans": [[0.01, 0.02], [-0.5, 0.5]], "shape": [2, 3], "apex_m": [0, -0.01]})
    np.savez(tmp_path / "a.npz", values=np.ones((1, 2, 3)), grid=grid, format_version=1)
    assert Image.load(tmp_path / "a.npz").grid == Grid.polar((0.01, 0.02), (-0.5, 0.5), (2, 3), (0, -0.01))
    np.savez(tmp_path / "a.npz", values=np.ones((1, 2, 3)), grid=grid, format_version=2)
    with pytest.raises(SigvoxError, match="upgrade"):
        Image.load(tmp_path / "a.npz")


def test_width_of_a_gaussian():
    profile = np.exp(-(np.arange(-50, 51) ** 2) / 200)
    assert metrics.half_width(profile, 50) == pytest.approx(23.548, abs=0.02)
    assert math.isnan(metrics.half_width(profile[45:], 5))


def test_region_metrics_of_rayleigh_speckle():
    rng = np.random.default_rng(0)
    dark, bright = rng.rayleigh(1, 30000), rng.rayleigh(3, 50000)
    assert metrics.contrast_db(dark, bright) == pytest.approx(-9.54, abs=0.1)
    assert metrics.cnr(dark, bright) == pytest.approx(2 * math.sqrt(math.pi / 2 / (10 * (2 - math.pi / 2))), abs=0.02)
    assert metrics.gcnr(dark, bright) == pytest.approx(9 ** (-1 / 8) - 9 ** (-9 / 8), abs=0.01)
    assert metrics.gcnr(np.log(dark), np.log(bright)) == metrics.gcnr(dark, bright)
    assert metrics.gcnr(dark[:300], dark[300:900]) < 0.15
    assert metrics.gcnr(0 * dark, bright) > 0.97


def test_histogram_matching_undoes_a_monotonic_map():
    values = np.random.default_rng(0).normal(size=5000)
    assert np.median(np.abs(metrics.match_histogram(np.exp(values), values) - values)) < 1e-3


def test_a_failed_write_keeps_the_old_file(tmp_path):
    target = tmp_path / "a.txt"
    target.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic(target) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
    with pytest.raises(SigvoxError, match="cannot be written"), atomic(target / "b.txt"):
        pass


def test_an_input_is_known_under_another_name(tmp_path):
    (tmp_path / "scan").touch()
    (tmp_path / "link").symlink_to(tmp_path / "scan")
    with pytest.raises(SigvoxError, match="never overwritten"):
        check_output(tmp_path / "link", [tmp_path / "scan"])


def test_a_missing_extra_names_its_install_command():
    with pytest.raises(SigvoxError, match=r'pip install "\.\[train\]"'):
        require("not_installed", extra="train", purpose="training")
