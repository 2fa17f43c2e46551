import shutil
import subprocess

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.io import loadmat, savemat

from sigvox.core.errors import SigvoxError
from sigvox.core.frames import Frames
from sigvox.mri.data import KSpace
from sigvox.mri.formats import kspace_from_array, load, recognises, save_kspace


@pytest.fixture
def kspace(kit):
    return kit.forward(kit.phantom(41, 32))


def write_cfl(stem, array):
    stem.with_name(f"{stem.name}.hdr").write_text(f"# Dimensions\n{' '.join(map(str, array.shape))} \n# Command\nx\n")
    stem.with_name(f"{stem.name}.cfl").write_bytes(array.astype("<c8").tobytes("F"))
    return stem


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("loraks/MPRAGE_multi_channel.mat", "kData"),
        ("lustig_espirit/brain_alias_8ch.mat", "DATA"),
        ("pvdamp/demo_brain_data.mat", "dcoil_full"),
    ],
)
def test_real_matlab_scans_open_with_no_option(brains, name, key):
    data = load(brains / name)
    assert data.stack == () and not recognises(brains / name)
    assert_array_equal(data.samples[0], np.moveaxis(loadmat(brains / name)[key], -1, 0))


@pytest.mark.parametrize("mask", ["vd2d", "line1d", "rand2d"])
def test_a_real_undersampled_scan_is_seen_as_kspace_and_its_images_as_images(brains, kit, mask):
    path = brains / f"masks/mask_{mask}.npy"
    data = load(brains / "espirit_examples/full", mask=path)
    assert_array_equal(data.mask[0], np.load(path))
    sparse = data.samples[0] * data.mask[0]
    assert_array_equal(kspace_from_array(sparse).samples[0], sparse)
    assert_array_equal(kspace_from_array(kit.inverse(sparse)).samples[0].any(0), data.mask[0])


@pytest.mark.parametrize("name", ["scan.v2", "scan.v2.cfl", "scan.v2.hdr"])
@pytest.mark.parametrize("empty_axis", [0, 1, 2])
def test_cfl_slices_in_every_layout(tmp_path, kspace, name, empty_axis):
    write_cfl(tmp_path / "scan.v2", np.expand_dims(np.moveaxis(kspace, 0, -1), empty_axis))
    data = load(tmp_path / name)
    assert_array_equal(data.samples, kspace[None])
    assert data.stack == () and len(data.files) == 2 and recognises(tmp_path / name)


def test_cfl_volume_splits_along_the_readout(tmp_path, kit):
    images = kit.phantom(12, 20, 17)
    data = load(write_cfl(tmp_path / "a", np.moveaxis(kit.forward(images, (1, 2, 3)), 0, -1)), lazy=True)
    assert isinstance(data.samples, Frames) and data.stack == (12,)
    assert_allclose(kit.inverse(data.samples[:]), images.swapaxes(0, 1), atol=1e-5)


@pytest.mark.skipif(not shutil.which("bart"), reason="BART is not installed")
def test_bart_agrees_on_slices_and_echoes(tmp_path, kit, kspace):
    samples = kspace * np.arange(1, 7, dtype="f4").reshape(6, 1, 1, 1)
    save_kspace(KSpace(samples, stack=(2, 3)), tmp_path / "k.cfl")
    for command in ("slice 5 1 13 1 k one", "fft -iu 3 one image"):
        subprocess.run(["bart", *command.split()], cwd=tmp_path, check=True)
    assert_array_equal(load(tmp_path / "one").samples[0], samples[4])
    assert_allclose(abs(load(tmp_path / "image").samples[0]), abs(samples[4]), atol=1e-3)
    back = load(tmp_path / "k")
    assert back.stack == (2, 3)
    assert_array_equal(back.samples, samples)


def test_cfl_averages_count_only_where_acquired(tmp_path, kspace):
    pair = np.stack([kspace, 3 * kspace], -1)
    pair[:, ::2, :, 1] = 0
    data = load(write_cfl(tmp_path / "a", np.moveaxis(pair, 0, 2).reshape(41, 32, 1, 3, *[1] * 10, 2)))
    assert_allclose(data.samples[0], kspace * np.where(np.arange(41) % 2, 2, 1)[:, None], rtol=1e-5)


def test_radial_spokes_are_refused(tmp_path, kspace):
    spokes = np.exp(-abs(np.arange(64) - 32))[:, None, None] * np.ones((1, 1, 20, 2))
    with pytest.raises(SigvoxError, match="non-Cartesian"):
        load(write_cfl(tmp_path / "a", spokes))


@pytest.mark.parametrize(
    "store",
    [
        lambda k, kit: k,
        lambda k, kit: np.moveaxis(k, 0, -1)[:, :, None],
        lambda k, kit: np.stack([k.real, k.imag], -1),
        lambda k, kit: kit.inverse(k),
        lambda k, kit: np.fft.ifftshift(k, (1, 2)),
        lambda k, kit: np.fft.fft2(kit.inverse(k), norm="ortho"),
    ],
)
def test_layout_and_domain_are_inferred(kit, kspace, store):
    assert_allclose(kspace_from_array(store(kspace, kit)).samples[0], kspace, atol=1e-4)


def test_named_axes_put_slices_last(kspace):
    array = kspace * np.arange(1, 9).reshape(4, 2, 1, 1, 1)
    data = kspace_from_array(array.transpose(0, 4, 3, 1, 2), axes="slice, x, y, echo, coil")
    assert data.stack == (2, 4)
    assert_array_equal(data.samples, array.swapaxes(0, 1).reshape(8, *kspace.shape))
    assert kspace_from_array(array[0], axes="echo,coil,y,x").stack == (2, 1)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((20, 24, 28), {}, "--axes"),
        ((2, 3, 24, 28), {}, "--axes"),
        ((3, 24, 28), {}, "--domain"),
        ((3, 24, 28), {"axes": "y,x"}, "names 2 axes"),
        ((3, 24, 28), {"axes": "coil,y,w"}, "no name 'w'"),
        ((3, 24, 28), {"domain": "fourier"}, "kspace or image"),
        ((24,), {}, "two axes"),
    ],
)
def test_doubt_names_the_option(shape, options, message):
    noise = np.random.default_rng(0).normal(size=(*shape, 2)) @ [1, 1j]
    with pytest.raises(SigvoxError, match=f"^the array: .*{message}"):
        kspace_from_array(noise, **options)


def test_two_scans_in_a_file_need_a_key(tmp_path, kspace):
    savemat(tmp_path / "a.mat", {"full": kspace, "under": kspace * 2})
    with pytest.raises(SigvoxError, match="--key, one of full"):
        load(tmp_path / "a.mat")
    assert_array_equal(load(tmp_path / "a.mat", key="under").samples[0], kspace * 2)


def test_masks_from_every_kind_of_file_join_the_scans_own(tmp_path, kspace):
    kspace[:, :, :3] = 0
    np.save(tmp_path / "k.npy", kspace)
    mask = np.random.default_rng(0).random((41, 32)) < 0.5
    Image.fromarray(mask).convert("RGB").save(tmp_path / "m.png")
    savemat(tmp_path / "m.mat", {"a": mask, "b": ~mask})
    for given in (mask.T, tmp_path / "m.png", f"{tmp_path}/m.mat:a", write_cfl(tmp_path / "m", mask[None])):
        assert_array_equal(load(tmp_path / "k.npy", mask=given).mask[0], mask & kspace.any(0))
    assert_array_equal(load(tmp_path / "k.npy", mask=mask[:, 0]).mask[0], mask[:, :1] & kspace.any(0))
    for given, message in ((mask[:5], "matrix is"), (mask & False, "is empty"), (tmp_path / "m.mat", "m.mat:NAME")):
        with pytest.raises(SigvoxError, match=message):
            load(tmp_path / "k.npy", mask=given)


@pytest.mark.parametrize("undersampled", [False, True])
def test_fastmri_padding_oversampling_and_spacing(tmp_path, kit, undersampled):
    stored = kit.forward(np.stack([kit.phantom(64, 40, seed=seed) for seed in range(3)]))
    lines = np.arange(40) % 3 == 2 if undersampled else np.ones(40, bool)
    held = lines & (abs(np.arange(40) - 20) <= 16)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["kspace"] = stored * held
        file["ismrmrd_header"] = kit.header((64, 40, 1), (32, 32, 1), (128, 80, 3), (64, 64, 3), limits=[(0, 32, 16)])
        if undersampled:
            file["mask"] = lines.astype("f4")
    data = load(tmp_path / "a.h5")
    assert (data.notes[0], data.stack, data.extent, data.image_shape) == ("fastMRI", (3,), ((0, 32), (4, 37)), (32, 32))
    assert_allclose(kit.inverse(data.samples), kit.inverse(stored * held)[:, :, 16:48], atol=1e-5)
    assert_array_equal((data.samples.any(1) if data.mask is None else data.mask)[0, 0], held)
    assert_allclose(data.geometry.spacing_m, [3e-3, 2e-3, 2e-3])


def test_calgary_gives_the_plain_inverse_fft(tmp_path, kit):
    stored = np.fft.fftshift(np.fft.fft2(np.stack([kit.phantom(22, 17)] * 4), norm="ortho"), (-2, -1))
    stored[..., 15:] = 0
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["kspace"] = np.ascontiguousarray(np.moveaxis(stored, 1, -1), np.complex64).view(np.float32)
    data = load(tmp_path / "a.h5")
    assert data.stack == (4,) and data.extent == ((0, 22), (0, 17)) and not data.samples[..., 15:].any()
    assert_allclose(abs(kit.inverse(data.samples)), abs(np.fft.ifft2(stored, norm="ortho")), atol=1e-5)


@pytest.mark.parametrize(
    "name",
    ["twix/gre.dat", "ismrmrd/synthetic_ismrmrd_64x4.h5", "pvdamp/demo_brain_data.mat", "espirit_examples/full.cfl"],
)
@pytest.mark.parametrize("share", [0, 0.001, 0.3, 0.9])
def test_cut_files_are_named(brains, tmp_path, name, share):
    whole, path = (brains / name).read_bytes(), tmp_path / name.split("/")[1]
    path.write_bytes(whole[: int(len(whole) * share)])
    shutil.copy(brains / "espirit_examples/full.hdr", tmp_path)
    with pytest.raises(SigvoxError) as caught:
        load(path)
    assert str(caught.value).startswith(f"{path}: ") and "\n" not in str(caught.value)


def test_sizes_past_the_limits_are_refused_before_reading(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("kspace", (8, 100_000, 100_000), np.complex64)
    with pytest.raises(SigvoxError, match="matrix size"):
        load(tmp_path / "a.h5")


def test_a_fastmri_knee_has_the_matrix_that_its_header_shows(tmp_path, kit):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["kspace"] = np.ones((1, 1, 640, 368), np.complex64)
        file["ismrmrd_header"] = kit.header((640, 368, 1), (320, 320, 1), (280, 161.42, 4.5), (140, 140, 3))
    assert load(tmp_path / "a.h5").image_shape == (320, 320)


def test_calibration_lines_that_are_kept_apart(tmp_path, kit):
    full = np.moveaxis(kit.forward(kit.phantom(40, 48)), 0, -1)
    kept = (np.arange(48) % 2 == 0)[:, None]
    np.savez(tmp_path / "a.npz", kspace=full * kept, acs=full[:, 18:30], louder=3 * full[:, 18:30])
    kept[18:30] = True
    assert_array_equal(load(tmp_path / "a.npz", key="kspace", acs="acs").samples[0], np.moveaxis(full * kept, -1, 0))
    with pytest.raises(SigvoxError, match="do not match"):
        load(tmp_path / "a.npz", key="kspace", acs="louder")
