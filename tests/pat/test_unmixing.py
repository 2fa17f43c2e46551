import h5py
import numpy as np
import pytest
from scipy.optimize import nnls

from sigvox.core.errors import SigvoxError
from sigvox.core.frames import Frames
from sigvox.core.grid import Grid
from sigvox.core.image import Image
from sigvox.pat.unmixing import absorption, unmix

WAVELENGTHS = np.array([700, 760, 800, 850]) * 1e-9
PRAHL = np.array([[1794.28, 290], [1548.52, 586], [761.72, 816], [691.32, 1058]])
GRID = Grid.cartesian((-0.004, 0.004), (0, 0.0059), (60, 81))
Z, X = np.meshgrid(*GRID.axes, indexing="ij")
DISC = np.hypot(X, Z - 0.003) < 0.002


def mixture(so2, total=2.3 * DISC):
    """Absorption in 1/m, (1, wavelengths, z, x), of `total` mol/m^3."""
    return np.tensordot(PRAHL * np.log(10) / 10, np.stack([total * (1 - so2), total * so2]), 1)[None]


def test_the_spectra_have_haemoglobins_landmarks():
    nanometres = np.arange(450, 1001)
    hb, hbo2 = absorption(nanometres * 1e-9).T
    assert 795 < nanometres[250 + np.abs(hb - hbo2)[250:].argmin()] < 801  # the isosbestic point
    assert 754 < nanometres[290 + hb[290:].argmax()] < 762
    assert absorption([800e-9])[0, 1] * 150 / 64.5 == pytest.approx(437, rel=0.01)  # whole blood: 4.4 per cm


@pytest.mark.parametrize("non_negative", [True, False])
@pytest.mark.parametrize("scale", [1e-12, 1, 1e9])
def test_an_exact_mixture_is_recovered(non_negative, scale):
    so2 = (X + 0.004) / 0.008
    result = unmix(Image(scale * mixture(so2), GRID), WAVELENGTHS, non_negative=non_negative)
    np.testing.assert_allclose(result.so2[0], np.where(DISC, so2, np.nan), atol=1e-6)
    np.testing.assert_allclose(result.total[0] / scale, 2.3 * DISC, atol=1e-6)
    np.testing.assert_allclose(result.hb[0] / scale, 2.3 * DISC * (1 - so2), atol=1e-6)
    np.testing.assert_array_equal(result.tissue[0], DISC)
    assert result.mean_so2 == pytest.approx([so2[DISC].mean()])


def test_lazy_maps_are_the_same():
    image = Image(np.concatenate([mixture(0.2), mixture(0.9)]), GRID)
    whole, lazy = unmix(image, WAVELENGTHS), unmix(image, WAVELENGTHS, lazy=True)
    assert isinstance(lazy.so2, Frames)
    assert lazy.mean_so2 == pytest.approx([0.2, 0.9])
    for name in ("hb", "hbo2", "total", "so2", "tissue"):
        np.testing.assert_array_equal(getattr(lazy, name)[:], getattr(whole, name), strict=True)


def test_both_fits_match_scipy_and_numpy():
    values = np.random.default_rng(0).standard_normal((1, 4, 10, 20)) + 0.5
    image, spectra = Image(values, Grid.cartesian((0, 1), (0, 1), (10, 20))), absorption(WAVELENGTHS)
    pixels, bounded, free = (
        values.reshape(4, -1),
        unmix(image, WAVELENGTHS),
        unmix(image, WAVELENGTHS, non_negative=False),
    )
    np.testing.assert_allclose(
        np.c_[bounded.hb.ravel(), bounded.hbo2.ravel()], [nnls(spectra, p)[0] for p in pixels.T], atol=1e-9
    )
    np.testing.assert_allclose([free.hb.ravel(), free.hbo2.ravel()], np.linalg.lstsq(spectra, pixels)[0], atol=1e-9)


@pytest.mark.parametrize("so2", [0.05, 0.6, 0.97])
def test_the_mean_holds_in_noise(so2):
    clean = mixture(so2)
    noise = np.random.default_rng(1).normal(0, 0.2 * clean.max(), clean.shape)
    result = unmix(Image(np.concatenate([clean + noise, noise, 0 * noise]), GRID), WAVELENGTHS)
    assert result.mean_so2[0] == pytest.approx(so2, abs=0.015) and (result.tissue[0] != DISC).mean() < 0.02
    assert not result.tissue[1:].any() and np.isnan(result.mean_so2[1:]).all() and np.isnan(result.so2[2]).all()


def test_smoothing_and_binning_lower_the_noise_and_keep_places():
    clean = mixture(0.7, 2 + 100 * X)
    binned = unmix(Image(clean, GRID), WAVELENGTHS, binning=7)
    assert binned.grid.shape == (8, 11) and binned.tissue.all()
    np.testing.assert_allclose(binned.total[0, 0], 2 + 100 * binned.grid.x_m, rtol=1e-6)
    noisy = Image(clean + np.random.default_rng(2).normal(0, 20, clean.shape), GRID)
    plain, *others = (
        unmix(noisy, WAVELENGTHS, **options).so2.std() for options in ({}, {"binning": 3}, {"smooth_m": 1e-4})
    )
    assert max(others) < plain / 2.5


def test_frames_are_unmixed_in_a_given_mask_and_saved(tmp_path):
    frames = Frames(lambda n: mixture(np.where(X > 0, 0.2 + 0.3 * n, 0))[0], (3, 4, *GRID.shape), np.dtype(float))
    result = unmix(Image(frames, GRID), WAVELENGTHS, tissue=DISC & (X > 0))
    assert result.mean_so2 == pytest.approx([0.2, 0.5, 0.8])
    result.save(tmp_path / "maps.npz")
    with np.load(tmp_path / "maps.npz") as file:
        assert file["format_version"] == 1
        for name in ("hb", "hbo2", "total", "so2", "tissue", "mean_so2", "wavelengths_m"):
            np.testing.assert_array_equal(file[name], getattr(result, name))
    assert Image.load(tmp_path / "maps.npz").grid == GRID


def test_the_mouses_total_follows_patatos(scans):
    with h5py.File(scans.parent / "pat" / "msot_mouse" / "test_data.hdf5") as file:
        values, total = (file[f"{group}/Reference Backprojection/0"][:, :, 0] for group in ("recons", "thb"))
    grid = Grid.cartesian((-0.0125, 0.0125), (-0.0125, 0.0125), (333, 333))
    result = unmix(Image(values, grid), [700e-9, 730e-9], binning=3)
    assert 0.4 < result.tissue.mean() < 0.55
    assert np.corrcoef(result.total[result.tissue], total[0][result.tissue])[0, 1] > 0.95


@pytest.mark.parametrize(
    ("wavelengths", "options", "message"),
    [
        (None, {}, "states none"),
        ([800e-9], {}, "two different"),
        ([800e-9, 800e-9], {}, "two different"),
        ([800e-9, 1064e-9], {}, "450 to 1000 nm, not 1064"),
        ([700, 850], {}, "in metres"),
        ([850e-9, 900e-9], {}, "cannot be told apart"),
        (WAVELENGTHS, {}, "4 wavelengths need"),
        (WAVELENGTHS[::3], {"binning": 0}, "whole number"),
        (WAVELENGTHS[::3], {"smooth_m": 0.5}, "check its unit"),
        (WAVELENGTHS[::3], {"tissue": DISC.T}, "tissue mask"),
    ],
)
def test_mistakes_are_named(wavelengths, options, message):
    with pytest.raises(SigvoxError, match=message):
        unmix(Image(mixture(0.5)[:, ::3], GRID), wavelengths, **options)
