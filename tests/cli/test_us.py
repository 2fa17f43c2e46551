"""Whole commands, as a user types them."""

import os
import shlex
import subprocess
import sys

import numpy as np
import pytest
from helpers import echoes, result

from sigvox import Image, us


@pytest.fixture(autouse=True)
def scan(run):
    us.save(echoes([(0.002, 0.017)]), "scan.uff")


@pytest.mark.parametrize("method", ["das", "cf", "gcf", "dmas", "mv --subarray 8", "emv --summed", "able"])
def test_beamform_takes_millimetres(run, method):
    printed = result(run, f"us beamform scan.uff -o 'out é/a.npz' --x -1 4 --z 15 19 --spacing 0.1 -m {method}")
    image = Image.load(printed["output"])
    assert image.values.shape == (1, 41, 51)
    assert np.unravel_index(np.abs(image.values).argmax(), (41, 51)) == (20, 30)


def test_options_reach_the_library(run):
    options = "--transmits 0,2 --sound-speed 1500 --pulse-peak 0.3 --lens 0.5 1000 --f-number 1 --window hann"
    image = Image.load(result(run, f"us beamform scan.uff -o a.npz --angle -10 10 --z 10 20 {options}")["output"])
    data = us.load("scan.uff", sound_speed_m_s=1500, pulse_peak_s=3e-7).select(transmits=[0, 2])
    data = us.ChannelData(**vars(data) | {"probe": us.Probe(data.probe.positions_m, lens=us.Lens(5e-4, 1000))})
    np.testing.assert_allclose(image.values, us.beamform(data, image.grid, f_number=1, window="hann").values, atol=1e-3)


def test_simulate_compare_and_find_the_speed(run):
    made = result(run, "us simulate points --probe phased --elements 48 --depth 40 --sound-speed 1480 -o sim.uff")
    x, z = np.multiply(made["points_m"][3], 1e3)
    methods = result(run, f"us compare sim.uff -m das,mv,able --point {x},{z} -o page.html")["methods"]
    for point in (method["points"][0] for method in methods.values()):
        assert (point["x_m"] * 1e3, point["z_m"] * 1e3) == pytest.approx((x, z), abs=0.3)
    assert result(run, "us speed sim.uff --sound-speed 1540")["sound_speed_m_s"] == pytest.approx(1480, rel=0.01)
    assert result(run, "us beamform sim.uff --sound-speed auto -o a.png")["sound_speed_m_s"] == pytest.approx(
        1480, rel=0.01
    )
    result(run, "us simulate --like sim.uff -o twin.uff")
    assert result(run, "info twin.uff")["waves"] == {"diverging": 11}


def test_real_files(run, scans, described):
    disc = shlex.quote(str(scans / "must_disk/PWI_disk.mat"))
    assert result(run, f"info {disc}")["signal"] == "band-pass sampled RF"
    assert result(run, f"us beamform {disc} --frames ::4 -o a.npz")["frames"] == 8
    for output in ("flow.png", "flow.npz"):
        assert result(run, f"us doppler {disc} -o {output}")["nyquist_m_s"] == pytest.approx(0.74)
    assert 0.4 < np.load("flow.npz")["velocity_m_s"].max() <= 0.74
    result(run, f"us convert {described('eth_muscle')} -o calf.uff")
    assert us.load("calf.uff").samples.shape == (2, 1, 192, 1408)


def test_info_drafts_a_description_and_never_overwrites_one(run, tmp_path):
    np.save("raw.npy", np.zeros((3, 32, 500)))
    assert 'file = "raw.npy"' in run("info raw.npy")[1]
    assert run("info raw.npy -o raw.toml")[0] == 0
    (tmp_path / "raw.toml").write_text("edited")
    assert run("info raw.npy -o raw.toml")[0] == 2
    assert (tmp_path / "raw.toml").read_text() == "edited"
    assert "picmus" in result(run, "samples")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("empty.uff", "empty.uff"),
        ("cut.uff", "cut.uff"),
        ("foreign.uff", "foreign.uff"),
        ("absent.uff", "absent.uff"),
        ("nan.uff", "nan.uff: frame 0 has NaN"),
        ("scan.uff --z 0.005 0.05", "looks like metres: try 5 50"),
        ("scan.uff --x -0.019 0.019", "looks like metres"),
        ("scan.uff --spacing 0.0001", "millimetres, not metres"),
        ("scan.uff --spacing 0.002 --x -50 50", "too large for memory"),
        ("scan.uff --z 500 600", "the record covers"),
        ("scan.uff --z 20 10", "low, then high"),
        ("scan.uff --center-frequency 5e6", "takes megahertz"),
        ("scan.uff --sound-speed fast", "--sound-speed"),
        ("scan.uff --frames 3", "no such frame"),
        ("scan.uff --transmits 1-2", "--transmits"),
        ("scan.uff --transmits focused", "only plane"),
        ("scan.uff -m best", "choose from das"),
        ("scan.uff --subarray 8", "not a setting of das"),
        ("scan.uff -m able --preset nowhere", "not a preset"),
        ("scan.uff --device cuda:63", "not available"),
        ("scan.uff --dynamic-range -60", "--dynamic-range"),
        ("scan.uff --colour", "--colour"),
    ],
)
def test_mistakes_get_one_line_and_no_output(run, tmp_path, arguments, cause):
    (tmp_path / "empty.uff").touch()
    (tmp_path / "cut.uff").write_bytes((tmp_path / "scan.uff").read_bytes()[:50000])
    (tmp_path / "foreign.uff").write_bytes(b"\x89PNG\r\n" + bytes(range(256)))
    data = echoes([(0, 0.01)])
    data.samples[0, 1, 2, 3] = np.nan
    us.save(data, "nan.uff")
    before = set(tmp_path.iterdir())
    code, out, err = run(f"us beamform {arguments} -o a.png")
    (line,) = (line for line in err.splitlines() if not line.startswith("Compiling"))
    assert (code, out) == (2, "")
    assert cause in line
    assert set(tmp_path.iterdir()) == before


def test_an_input_is_never_the_output(run, tmp_path):
    (tmp_path / "scan.npz").symlink_to("scan.uff")
    for line in (
        "us beamform scan.uff -o scan.npz",
        "us convert scan.uff -o scan.uff",
        "us simulate --like scan.uff -o scan.uff",
    ):
        assert "never overwritten" in run(line)[2]


def test_the_demo_and_its_phantom(run, tmp_path):
    assert result(run, "demo -o shown")["output"].endswith("report.html")
    assert (tmp_path / "shown/report.html").read_text().count("Cyst at") == 2
    methods = result(run, "us compare shown/phantom.uff -m das,mv --transmits 2 --point 5.4,17 -o a.html")["methods"]
    assert methods["mv"]["points"][0]["lateral_width_m"] < methods["das"]["points"][0]["lateral_width_m"]


def in_new_process(code, **settings):
    return subprocess.run([sys.executable, "-c", code], env=os.environ | settings, capture_output=True, text=True)


def test_help_imports_nothing_heavy():
    done = in_new_process(
        "import sys; from sigvox.cli.main import main; main(['--help']); print('numpy' in sys.modules)"
    )
    assert done.stdout.endswith("False\n")


def test_only_the_first_run_compiles_and_none_needs_an_extra(run, tmp_path):
    code = (
        "import sys; sys.modules.update(torch=None, pydicom=None, imageio_ffmpeg=None)\n"
        "from sigvox.cli.main import main\n"
        "print([main(['us', 'beamform', 'scan.uff', '-m', 'able', '-o', name]) for name in ('a.png', 'a.dcm')])\n"
        "main(['us', 'train', 'scan.uff', '-o', 'preset'])"
    )
    first, second = (in_new_process(code, NUMBA_CACHE_DIR=str(tmp_path / "cache")) for _ in range(2))
    assert "Compiling" in first.stderr
    assert second.stdout.endswith("[0, 2]\n")
    assert [line.split("pip install ")[1].split()[0] for line in second.stderr.splitlines()] == [
        '".[formats]"',
        '".[train]"',
    ]
