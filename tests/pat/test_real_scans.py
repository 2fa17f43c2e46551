"""The mouse against PATATO's own image, and the preset on what it was never trained on."""

import shutil
import subprocess
import sys
from dataclasses import replace

import h5py
import numpy as np
import pytest
from PIL import Image as Picture

from sigvox import Grid, Image, pat
from sigvox.core.metrics import psnr
from sigvox.pat import phantoms


def view(side):
    return Grid.cartesian((-0.0124875, 0.0124875), (-0.0124875, 0.0124875), (side, side))


def test_the_mouse_matches_patato(mouse, photoacoustic):
    with h5py.File(photoacoustic / "msot_mouse/test_data.hdf5") as file:
        theirs = Image(file["recons/Reference Backprojection/0"][:, :, 0], view(333))
    ours = pat.reconstruct(mouse, view(333))
    assert np.corrcoef(ours.values.ravel(), theirs.values.ravel())[0, 1] > 0.98
    so2 = [pat.unmix(image, mouse.wavelengths_m).mean_so2[0] for image in (ours, theirs)]
    assert so2[0] == pytest.approx(so2[1], abs=0.05)


def test_a_raw_file_gives_one_image_whatever_its_polarity(photoacoustic, tmp_path):
    source = photoacoustic / "ipasc/msot_scan9_written_by_pacfish.hdf5"
    with h5py.File(shutil.copyfile(source, tmp_path / "inverted.hdf5"), "r+") as file:
        file["binary_time_series_data"][...] = 65535 - file["binary_time_series_data"][...]
    upright, inverted = (
        pat.reconstruct(pat.load(path), view(96)).values for path in (source, tmp_path / "inverted.hdf5")
    )
    assert np.allclose(upright, inverted, atol=1e-3 * upright.max()) and upright.max() > -3 * upright.min()


def test_the_preset_predicts_the_mouses_other_sensors_best(mouse):
    methods = [pat.Backprojection(), pat.Tikhonov(1e-3), pat.TotalVariation(0.045), pat.Unrolled.load()]
    figures = pat.compare(mouse, view(256), methods, sensors=slice(0, None, 4)).figures
    *rivals, ours = (row["held_out_error"] for row in figures.values())
    assert ours < min(rivals)


def gains(images, sensors, rivals):
    """The preset's lead over each rival at 14 dB SNR, on traces from the solver."""
    geometry = replace(pat.WaveModel.published(sensors, faithful=False).geometry, solver=pat.Solver())
    recording = pat.simulate(pat.WaveModel.on(geometry), images, snr_db=14)
    ours, *others = (
        psnr(pat.reconstruct(recording, geometry.grid, method).values, images).mean()
        for method in (pat.Unrolled.load(), *rivals)
    )
    return ours - np.array(others)


@pytest.mark.parametrize("sensors", [16, 64])
@pytest.mark.parametrize("cell", [(0, 0.5, True), (0, 1, True), (1, 0, False)])
def test_the_preset_holds_on_the_thinnest_lines(sensors, cell):
    images = np.stack([phantoms.vessels(np.random.default_rng(n), 64, *cell) for n in range(8)])
    assert gains(images, sensors, [pat.Tikhonov(weight) for weight in (0.003, 0.01, 0.03)]).min() > 2


@pytest.mark.parametrize("sensors", [16, 64])
def test_the_preset_holds_on_retinal_vessels(photoacoustic, sensors):
    masks = sorted((photoacoustic / "chase_db1").glob("*.png"))[:8]
    crops = [Picture.open(path).convert("L").crop((350, 350, 606, 606)).reduce(4) for path in masks]
    rivals = [pat.Tikhonov(0.003), pat.Tikhonov(0.01), pat.TotalVariation(0.004), pat.TotalVariation(0.008)]
    lead = gains(np.stack(crops) / 255, sensors, rivals)
    assert lead[:2].min() > 3 and lead[2:].min() > 1


def test_the_preset_runs_without_pytorch():
    script = (
        "import sys; from sigvox import pat; model = pat.WaveModel.published(16, faithful=False);"
        "pat.reconstruct(pat.simulate(model, pat.phantom('lines', 64)), model.grid, pat.Unrolled.load());"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
