from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import error, result
from PIL import Image as Picture
from scipy.io import loadmat, savemat

from sigvox import Grid, Image, SigvoxError, pat
from sigvox.pat.unmixing import absorption


@pytest.fixture
def scan(run):
    return result(run, "pat simulate --size 48 --frames 3 --snr 30 -o scan.hdf5")["output"]


def test_recon_gives_the_phantom_on_its_own_grid(run, scan):
    assert result(run, f"pat recon {scan} -m tv --frames 1: -o out.npz")["shape"] == [2, 48, 48]
    assert error(Image.load("out.npz").values, pat.load_truth(scan).values[1:]) < 0.1
    figures = result(run, f"pat recon {scan} -m unrolled --sensors 16 --x -1 2 --z -2 2 --spacing 0.1 -o out.png")
    assert (figures["shape"], figures["sensors"]) == ([1, 41, 31], 16) and Picture.open("out.png").width > 400
    assert result(run, f"pat recon {scan} -o out.gif")["shape"][0] == 3 and Picture.open("out.gif").n_frames == 3
    assert result(run, f"info {scan}")["array"] == "ring"


def test_compare_warns_only_of_its_own_model(run, scan):
    code, _, err = run(f"pat compare {scan} -m tikhonov -o a.html")
    assert code == 0 and "very model that is being inverted" in err and "Warning" in Path("a.html").read_text()
    assert result(run, f"pat compare {scan} -m tikhonov --sound-speed 1515 -o a.html")["warning"] is None
    run("pat simulate --size 48 --frames 2 --solver -o other.npz")
    found = result(run, "pat compare other.npz --sensors 16 --frames 1 -o a.html")
    best = max(found["methods"], key=lambda name: found["methods"][name]["psnr_db"])
    assert found["warning"] is None and best == "unrolled" and found["methods"][best]["held_out_error"] < 0.5


def test_unmix_finds_the_saturation(run, scan):
    recording, wavelengths = pat.load(scan).select(frames=0), np.array([700e-9, 760e-9, 850e-9])
    traces = recording.traces[:, None] * (absorption(wavelengths) @ [0.3, 0.7])[:, None, None]
    pat.save_recording(replace(recording, traces=traces, wavelengths_m=wavelengths), "colours.h5")
    for options in ("-o a.png", "--wavelengths 700,850 -m tv -o a.npz"):
        assert result(run, f"pat unmix colours.h5 {options}")["mean_so2"] == [pytest.approx(0.7, abs=0.01)]
    assert "needs the wavelengths" in run(f"pat unmix {scan} -o a.png")[2]
    assert "has no 800 nm" in run("pat unmix colours.h5 --wavelengths 700,800 -o a.png")[2]


def test_a_missing_speed_is_named_and_auto_supplies_it(run):
    run("pat simulate --size 48 --sound-speed 1540 -o scan.hdf5")
    with h5py.File("scan.hdf5", "r+") as file:
        del file["meta_data/speed_of_sound"]
    code, _, err = run("pat recon scan.hdf5 -o a.npz")
    assert code == 2 and "scan.hdf5: states no sound speed" in err
    assert result(run, "pat recon scan.hdf5 --sound-speed auto -o a.npz")["sound_speed_m_s"] == pytest.approx(
        1540, abs=2
    )
    two = result(run, "pat recon scan.hdf5 --sound-speed 1540 --tissue-speed auto --tissue 0 0 2 2 -o a.npz")
    assert two["tissue_sound_speed_m_s"] == pytest.approx(1540, abs=4)


def test_own_pictures_are_phantoms_and_training_images(run):
    Path("mine").mkdir()
    for index, mode in enumerate(("L", "RGB", "I;16", "1")):
        shown = Picture.fromarray(np.uint8(255 * (pat.phantom("discs", 24, index) > 0)))
        shown.convert(mode).save(f"mine/{index}.png")
    assert result(run, "pat simulate --phantom mine --array linear --sensors 8 -o a.npz")["shape"][:2] == [4, 8]
    assert np.array_equal(pat.load_truth("a.npz").values[1], 255 * (pat.phantom("discs", 24, 1) > 0))
    assert "this network psnr_db" in result(run, "pat train a.npz -m unet --images mine --steps 2 -o net")
    assert result(run, "pat recon a.npz --preset net -o b.npz")["method"] == "unet"
    assert "not 'tv'" in run("pat recon a.npz --preset net -m tv -o b.npz")[2]


def test_the_mouse_from_its_folder(run, photoacoustic):
    folder = photoacoustic / "msot_mouse/Scan_9"
    assert result(run, f"info {folder}")["sensors"] == 256
    assert result(run, f"pat recon {folder} -o a.png")["x_m"] == pytest.approx([-0.0125, 0.0125], abs=0.002)


def test_the_demo(run):
    assert "unrolled" in Path(result(run, "demo pat -o shown")["output"]).read_text()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("recon scan.hdf5 -o scan.hdf5", "extension picks"),
        ("recon scan.hdf5 -m fast -o a.png", "no method 'fast'"),
        ("recon scan.hdf5 --weight 0.1 -o a.png", "for tikhonov and tv"),
        ("recon scan.hdf5 -m unet -o a.png", "train one"),
        ("recon scan.hdf5 --x -0.002 0.002 -o a.png", "looks like metres"),
        ("recon scan.hdf5 --x 80 90 --z 80 90 -o a.png", "record misses the grid"),
        ("recon scan.hdf5 --spacing 0.0001 -o a.png", "takes millimetres"),
        ("recon scan.hdf5 --band 5e4 7e6 -o a.png", "takes megahertz"),
        ("recon scan.hdf5 --sensors 65 -o a.png", "the scan has 64"),
        ("recon scan.hdf5 --tissue-speed 1540 -o a.png", "--tissue or --skin"),
        ("recon scan.hdf5 --sensors -1 -o a.png", "the scan has 64"),
        ("recon scan.hdf5 --first-sample 2e-6 -o a.png", "looks like seconds"),
        ("recon scan.hdf5 --x 3 -3 -o a.png", "3 to -3 mm"),
        ("recon scan.hdf5 --wavelengths 700 -o a.png", "states no wavelengths"),
        ("simulate --sampling-frequency 40e6 -o a.npz", "takes megahertz"),
        ("simulate --radius 0 -o a.npz", "above zero"),
        ("recon none.hdf5 -o a.png", "no such file"),
        ("simulate --phantom cats -o a.npz", "no phantom 'cats'"),
        ("simulate --array published --radius 3 -o a.npz", "is fixed"),
        ("simulate --solver --propagation 3d -o a.npz", "solver is 2-D"),
        ("train -m unet -o net", "need a scan"),
        ("study --networks 0 -o out", "networks is 0"),
    ],
)
def test_mistakes_get_one_line(run, scan, line, cause):
    code, _, err = run(f"pat {line}")
    assert code == 2 and cause in err and err.count("\n") == 1
    assert sorted(path.name for path in Path().iterdir()) == [scan]


@pytest.mark.parametrize("edge", [np.s_[0], np.s_[-1], np.s_[:, 0]])
def test_a_k_wave_workspace_is_imaged_on_its_own_side_of_a_line(run, edge):
    (mask := np.zeros((64, 64), bool))[edge] = True
    grid = Grid.cartesian((-0.0032, 0.0031), (-0.0032, 0.0031), (64, 64))
    sensors, source = (np.argwhere(mask.T) - 32) * 1e-4, np.hypot(grid.z_m[:, None] - 1e-3, grid.x_m + 5e-4)
    model = pat.WaveModel(grid, sensors_m=sensors, times_s=np.arange(400) * 2e-8, sound_speed_m_s=1500)
    settings = {"sensor": {"mask": mask}, "dt": 2e-8, "dx": 1e-4, "medium": {"sound_speed": 1500}}
    savemat("run.mat", {"sensor_data": model(np.exp(-((source / 2e-4) ** 2))), **settings})
    Path("run.toml").write_text(run("info run.mat")[2].split("\n\n", 1)[1])
    assert "open its description, run.toml" in run("pat recon run.mat -o a.mat")[2]
    assert "Read as: TOML description; " in run("pat recon run.toml -o a.mat")[1]
    image = loadmat("a.mat", squeeze_me=True)
    row, column = np.unravel_index(image["values"].argmax(), image["values"].shape)
    assert (image["x_m"][column], image["z_m"][row]) == pytest.approx((-5e-4, 1e-3), abs=1e-4)


def test_a_record_that_stops_far_short_of_a_rings_middle_is_refused():
    recording = pat.Recording(
        np.ones((1024, 128)), sensors_m=pat.arc(1024, 0.02), sampling_hz=4e7, sound_speed_m_s=1500
    )
    with pytest.raises(SigvoxError, match=r"reaches 4\.76\d* mm from the sensors, and the array's radius is 20 mm"):
        pat.reconstruct(recording)
