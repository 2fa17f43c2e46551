"""Whole MRI commands, as a user types them."""

import shlex

import nibabel
import numpy as np
import pytest
from helpers import result
from scipy.io import loadmat

from sigvox import mri
from sigvox.core.metrics import nrmse
from sigvox.mri.fourier import root_sum_of_squares


@pytest.fixture(autouse=True)
def scan(run):
    result(run, "mri simulate --coils 4 --shape 56 48 --slices 2 --snr 150 -o full.npz")
    assert result(run, "mri undersample full.npz -R 2 -o part.npz")["sampled"] == 0.5


def test_recon_needs_no_option_and_prints_its_ranks(run):
    ranks = result(run, "mri recon part.npz -o out.nii.gz")["rank"]
    assert f"SAKE at rank {ranks[0]}, {ranks[1]}," in run("mri recon part.npz -o out.png")[1]
    full, image = mri.load("full.npz"), nibabel.load("out.nii.gz")
    assert nrmse(image.get_fdata().T, root_sum_of_squares(full.samples)) < 0.05
    np.testing.assert_allclose(image.header.get_zooms(), full.geometry.spacing_m[::-1] * 1e3, rtol=1e-5)
    result(run, "mri recon part.npz -m loraks-c --rank 40 -o out.npz")
    assert np.load("out.npz")["rank"].tolist() == [40, 40]


def test_compare_with_and_without_the_truth(run, tmp_path):
    rows = result(run, "mri compare full.npz -R 2 -o a.html")["methods"]
    assert max(rows[name]["nrmse"] for name in ("sake", "loraks")) < rows["zero-filled"]["nrmse"] / 3
    assert rows["sake"]["ssim"] > 0.9
    assert result(run, "mri compare part.npz -m sake -o b.html")["methods"]["sake"]["nrmse"] is None
    assert "need a fully sampled scan" in (tmp_path / "b.html").read_text()


def test_info_says_how_zeros_are_read(run, brains):
    assert "columns 44 to 211" in run(f"info {shlex.quote(str(brains / 'lustig_espirit/brain_alias_8ch.mat'))}")[1]
    assert result(run, "info part.npz")["sampled"] == 0.5


def test_train_on_a_folder_and_use_it(run):
    result(run, "mri simulate --subjects 2 --coils 4 --shape 40 36 -o subjects")
    assert result(run, "mri train subjects --steps 5 -o mine")["held_out_slices"] == 1
    assert min(result(run, "mri recon part.npz --rank ard --preset mine -o a.npz")["rank"]) > 0


def test_the_study_and_the_demo(run, tmp_path):
    tables = result(run, "mri study --subjects 1 -o study.html")
    moves = {row["Case"]: row["Mean change (%)"] for row in tables["what moves the rank"]}
    assert moves["larger support: 90%"] > 10 > -5 > moves["smaller support: 50%"]
    assert (tmp_path / "study.html").read_text().count("data:image/png") == 4
    result(run, "demo mri -o shown")
    assert "LORAKS" in (tmp_path / "shown/report.html").read_text()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("recon part.npz --rank 500 -o a.png", "impossible"),
        ("recon part.npz --rank many -o a.png", "impossible"),
        ("recon part.npz -m grappa -o a.png", "choose from sake"),
        ("recon part.npz -o part.npz", "never overwritten"),
        ("recon part.npz -o a.jpg", "extension"),
        ("recon cube.npy -o a.png", "--axes"),
        ("compare part.npz --slice 9 -o a.html", "no such slice"),
        ("train . -o mine/preset --slices 0", "slices"),
    ],
)
def test_mistakes_get_one_line_and_no_output(run, tmp_path, line, cause):
    np.save("cube.npy", np.ones((20, 20, 20), complex))
    before = set(tmp_path.iterdir())
    code, out, err = run(f"mri {line}")
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert cause in err
    assert set(tmp_path.iterdir()) == before


def test_info_knows_a_matlab_stack_of_slices_and_offers_its_axes(run):
    np.save("a.npy", mri.simulate(slices=3, coils=4, shape=(48, 40)).samples.transpose(2, 3, 1, 0))
    assert "such as y,x,coil,slice" in run("info a.npy")[2]
    assert run("mri recon a.npy --axes y,x,coil,slice -o a.mat")[0] == 0
    assert loadmat("a.mat")["image"].shape == (3, 48, 40)
