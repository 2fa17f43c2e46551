import shutil
import subprocess
from dataclasses import replace

import nibabel
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.spatial.transform import Rotation

from sigvox.core.errors import SigvoxError
from sigvox.mri.data import Geometry, KSpace
from sigvox.mri.formats import check_format, load, recognises, save_kspace, save_result, written_files

READ, PHASE, NORMAL = Rotation.from_euler("xyz", [20, -35, 50], degrees=True).as_matrix().T
MIDDLE_MM = np.array([12.0, -30.0, 45.0])
SPOTS = [(3, MIDDLE_MM + 8 * READ - 9 * PHASE + 4 * NORMAL), (2, MIDDLE_MM - 6 * READ + 3 * PHASE - 8 * NORMAL)]
"""The brightness and the place in the patient (LPS) of two points."""


@pytest.fixture(params=["slices", "volume", "Siemens slices", "Siemens volume"])
def oblique(request, kit):
    """The points' signal, straight from the signal equation: 2 x 3 x 4 mm voxels, oversampled on every axis."""
    solid, siemens = "volume" in request.param, "Siemens" in request.param
    pose = {"read_dir": READ, "phase_dir": PHASE, "slice_dir": NORMAL}
    turn = 2j * np.pi * (1 if siemens else -1)

    def signal(k_per_mm, centre_mm):
        seen = [(value, at - centre_mm) for value, at in SPOTS if solid or abs((at - centre_mm) @ NORMAL) < 1]
        return sum((value * np.exp(turn * k_per_mm @ offset) for value, offset in seen), np.zeros(32))[None]

    lines = []
    for y in range(15):
        k = np.outer(np.arange(32) - 16, READ) / 64 + (y - 7) * PHASE / 45
        for z, depth in enumerate(range(8) if solid else (0, -8, 8, -4, 4)):  # slices are interleaved
            if solid:
                lines.append(
                    kit.readout(signal(k + (z - 4) * NORMAL / 32, MIDDLE_MM), y, z, position=MIDDLE_MM, **pose)
                )
            else:
                at = MIDDLE_MM + depth * NORMAL
                lines.append(kit.readout(signal(k, at), y, counters={"slice": z}, position=at, **pose))
    spaces = ((32, 15, 8), (16, 10, 6), (64, 45, 32), (32, 30, 24))
    spaces = spaces if solid else ((32, 15, 1), (16, 10, 1), (64, 45, 3), (32, 30, 3))
    return kit.result_of(load(kit.raw(kit.header(*spaces, vendor="SIEMENS" if siemens else None), lines)))


def brightest(values):
    return [np.unravel_index(at, values.shape) for at in np.argsort(-values, axis=None)[:2]]


def test_nifti_puts_the_points_where_they_were(oblique, tmp_path):
    save_result(oblique, tmp_path / "a.nii.gz")
    image = nibabel.load(tmp_path / "a.nii.gz")
    assert sorted(image.shape)[1:] == [10, 16] and image.header.get_xyzt_units()[0] == "mm"
    for affine, code in (image.get_qform(coded=True), image.get_sform(coded=True)):
        found = nibabel.affines.apply_affine(affine, brightest(image.get_fdata()))
        assert_allclose(found * [-1, -1, 1], [at for _, at in SPOTS], atol=1e-2)
        assert code == 1


def test_dicom_puts_the_points_where_they_were(oblique, tmp_path):
    pydicom = pytest.importorskip("pydicom")
    save_result(oblique, tmp_path / "a.dcm")
    names = written_files(tmp_path / "a.dcm", stack=oblique.image.shape[:-2])
    assert names == sorted(tmp_path.glob("*.dcm"))
    files = [pydicom.dcmread(name) for name in names]
    assert len({file.SOPInstanceUID for file in files}) == len(files)
    assert all(file.SOPInstanceUID == file.file_meta.MediaStorageSOPInstanceUID for file in files)
    values = np.stack([pydicom.pixels.apply_rescale(file.pixel_array, file) for file in files])
    assert_allclose(values, oblique.image, atol=oblique.image.max() / 60_000)
    for (number, row, column), (_, expected) in zip(brightest(values), SPOTS, strict=True):
        file = files[number]
        (along, down), (row_mm, column_mm) = np.reshape(file.ImageOrientationPatient, (2, 3)), file.PixelSpacing
        found = np.array(file.ImagePositionPatient) + column * column_mm * along + row * row_mm * down
        assert_allclose(found, expected, atol=1e-2)


@pytest.mark.parametrize("scale", [1e-8, 1e3])
def test_dicom_has_a_window_at_any_scale(oblique, tmp_path, scale):
    pydicom = pytest.importorskip("pydicom")
    save_result(replace(oblique, image=oblique.image * scale), tmp_path / "a.dcm")
    file = pydicom.dcmread(min(tmp_path.glob("*.dcm")))
    assert (file.VOILUTFunction, file.WindowWidth) == ("LINEAR_EXACT", pytest.approx(scale * oblique.image.max()))


@pytest.fixture
def data(kit):
    samples = kit.forward(np.stack([kit.phantom(21, 16, seed=seed) for seed in range(6)]))
    mask = np.random.default_rng(0).random((6, 21, 16)) < 0.8
    geometry = Geometry(np.array([[0, 0, 2e-3, 0], [0, 1e-3, 0, 0], [5e-3, 0, 0, 0.1], [0, 0, 0, 1]]))
    return KSpace(samples, mask, ((1, 20), (0, 16)), (2, 3), (18, 16), geometry, np.eye(3) + 0j, ("test", "a note"))


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="dicom3tools is not installed")
@pytest.mark.parametrize("phase", [False, True])
def test_dicom_passes_a_validator(data, kit, tmp_path, phase):
    save_result(kit.result_of(data), tmp_path / "a.dcm", phase=phase)
    report = subprocess.run(["dciodvfy", tmp_path / "a_0004.dcm"], capture_output=True, text=True).stderr
    assert "MRImage" in report and "Error" not in report, report


def test_kspace_comes_back_whole(data, tmp_path):
    save_kspace(data, tmp_path / "a.npz")
    back = load(tmp_path / "a.npz")
    assert recognises(tmp_path / "a.npz") and back.notes[1:] == ("a note",)
    assert (back.stack, back.extent, back.image_shape) == (data.stack, data.extent, data.image_shape)
    assert_array_equal(back.samples, data.samples * data.mask[:, None])
    assert_array_equal(back.mask, data.mask)
    assert_array_equal(back.geometry.affine_m, data.geometry.affine_m)
    assert_array_equal(back.noise_covariance, data.noise_covariance)
    save_kspace(KSpace(data.samples[:1], stack=()), tmp_path / "a.npz")
    assert load(tmp_path / "a.npz").stack == ()


def test_results_in_each_format(data, kit, tmp_path):
    result = kit.result_of(data)
    for suffix in ("npz", "cfl", "nii", "png"):
        save_result(result, tmp_path / f"a.{suffix}", phase=True, title="$a_")
    with np.load(tmp_path / "a.npz") as file:
        assert {"kspace", "phase", "rank", "singular_values", "sensitivities", "support", "affine_m"} <= {*file}
        assert_array_equal(file["image"], result.image)
    assert (tmp_path / "a.hdr").read_text() == "# Dimensions\n18 16 1 1 1 2 1 1 1 1 1 1 1 3 1 1\n"
    combined = np.fromfile(tmp_path / "a.cfl", "<c8").reshape((18, 16, 2, 3), order="F").transpose(2, 3, 0, 1)
    assert_allclose(combined, result.image * np.exp(1j * result.phase), atol=1e-5)
    assert_allclose(nibabel.load(tmp_path / "a.nii").get_fdata().T, result.phase, atol=1e-6)
    with Image.open(tmp_path / "a.png") as picture:
        assert np.asarray(picture).std() > 10
    assert load(tmp_path / "a.npz").stack == (2, 3)


def test_an_unknown_extension_lists_the_known():
    assert check_format("a.NII.gz") == ".nii.gz"
    with pytest.raises(SigvoxError, match=r"\.nii\.gz, \.dcm"):
        check_format("a.gz")
