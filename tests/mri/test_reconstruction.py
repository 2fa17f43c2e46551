from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import numpy as np
import pytest
import torch
from helpers import error

from sigvox import SigvoxError, mri
from sigvox.core.metrics import nrmse, ssim
from sigvox.mri import sampling
from sigvox.mri.fourier import root_sum_of_squares, to_image, to_kspace
from sigvox.mri.simulation import biot_savart

SHAPE = (75, 62)
FULL = mri.simulate(coils=6, shape=SHAPE, size=0.75, snr=150, seed=3).samples[0]
MASK = mri.make_mask("vd2d", SHAPE)


def score(result, full=FULL):
    return nrmse(result.image, root_sum_of_squares(full))


@pytest.mark.parametrize(("name", "most"), [("vd2d", 0.062), ("line1d", 0.100), ("rand2d", 0.095)])
def test_the_real_brain_with_all_defaults(brains, name, most):
    full, mask = mri.load(brains / "espirit_examples/full.cfl").samples[0], np.load(brains / f"masks/mask_{name}.npy")
    result = mri.reconstruct(full * mask)
    assert score(result, full) < most
    np.testing.assert_array_equal(result.kspace[:, mask], full[:, mask])


@pytest.mark.parametrize("method", [mri.Sake(), mri.Loraks(), mri.Loraks("search", "C"), mri.Sake("ard", 5)])
@pytest.mark.parametrize(("pattern", "calibration"), [("vd2d", 0), ("line1d", 0), ("regular", 12)])
def test_methods_and_patterns(method, pattern, calibration):
    part = FULL * mri.make_mask(pattern, SHAPE, 2.4, calibration)
    assert score(mri.reconstruct(part, method)) < nrmse(root_sum_of_squares(part), root_sum_of_squares(FULL)) / 3


def test_one_coil_is_filled_in_by_its_smooth_phase():
    full = mri.simulate(coils=1, shape=SHAPE, size=0.7, snr=150, seed=5).samples[0]
    part = full * mri.make_mask("vd2d", SHAPE, 2)
    assert score(mri.reconstruct(part), full) < 0.8 * score(mri.reconstruct(part, mri.Sake()), full)


def test_a_subject_is_the_same_however_it_is_simulated():
    options = {"coils": 2, "shape": (24, 20), "slices": 5}
    lazy = mri.simulate(**options, lazy=True, threads=3)
    np.testing.assert_array_equal(lazy.samples[:], mri.simulate(**options, threads=1).samples)


@pytest.mark.parametrize("scale", [1e-20, 1e15j])
def test_scale_changes_nothing(scale):
    usual, scaled = mri.reconstruct(FULL * MASK), mri.reconstruct(FULL * MASK * np.complex64(scale))
    assert scaled.rank == usual.rank
    assert error(scaled.kspace.astype(complex) / scale, usual.kspace) < 2e-3


def test_a_chosen_rank_can_be_given_again_and_threads_change_nothing():
    chosen = mri.reconstruct(FULL, mask=MASK, threads=3)
    np.testing.assert_array_equal(mri.reconstruct(FULL * MASK, mri.Sake(chosen.rank), threads=1).kspace, chosen.kspace)


def test_a_fully_sampled_scan_comes_back_unchanged():
    full = FULL.copy()
    full[:, 3, 5] = 0
    result = mri.reconstruct(full)
    np.testing.assert_array_equal(result.kspace, full)
    assert (result.rank, score(result, full)) == (0, pytest.approx(0, abs=1e-6))


def test_weighted_consistency_takes_out_noise():
    clean, noisy = (mri.simulate(coils=6, shape=SHAPE, size=0.7, snr=snr).samples[0] for snr in (1e6, 10))
    exact, weighted = (mri.reconstruct(noisy * MASK, mri.Sake(45, weight=w)).kspace for w in (None, 3))
    assert error(weighted, clean) < 0.9 * error(exact, clean)


def test_sensitivities_and_support_are_the_true_ones():
    y, x = np.mgrid[-1:1:64j, -1:1:64j]
    body = ((x - 0.15) ** 2 + y**2 < 0.25) * (1 + 0.5 * np.sign(np.sin(17 * x + 5) * np.sin(23 * y)))
    maps = np.stack(
        [np.exp(-((x - a) ** 2 + (y - b) ** 2) / 2 + 1j * (a * y - b * x + a)) for a in (-1, 1) for b in (-1, 1)]
    )
    kspace = to_kspace(maps * body) + 1e-3 * np.random.default_rng(0).standard_normal(maps.shape)
    result = mri.reconstruct(kspace * mri.make_mask("vd2d", (64, 64), 2), mri.Sake(40))
    overlap = np.abs((result.sensitivities.conj() * maps).sum(0)) / np.linalg.norm(maps, axis=0)
    assert overlap[body > 0].min() > 0.99
    assert result.support[body > 0].all()
    assert not result.support[(x - 0.15) ** 2 + y**2 > 0.8].any()
    combined = result.sensitivities * result.image * np.exp(1j * result.phase)
    assert error(combined[:, body > 0], (maps * body)[:, body > 0]) < 0.08


def test_partial_fourier_is_filled_by_default():
    part = FULL * (np.arange(SHAPE[1]) >= 24)
    assert sampling.facts(mri.KSpace(part[None]))["partial_fourier"]
    assert error(mri.reconstruct(part).kspace, FULL) < 0.5 * error(part, FULL)


@pytest.mark.parametrize("masked", [False, True])
def test_padding_stays_zero(masked):
    padded = np.pad(FULL, ((0, 0), (0, 0), (20, 20)))
    mask = np.pad(MASK, ((0, 0), (20, 20)), "wrap")
    result = (
        mri.reconstruct(padded, mri.Sake(50), mask=mask) if masked else mri.reconstruct(padded * mask, mri.Sake(50))
    )
    assert not result.kspace[..., :20].any()
    assert error(result.kspace[..., 20:-20], mri.reconstruct(FULL * MASK, mri.Sake(50)).kspace) < 1e-3


def test_chance_gaps_at_the_edge_are_not_padding(brains):
    mask = np.load(brains / "masks/mask_line1d.npy")
    assert sampling.extent_of(mri.KSpace(mask[None, None] + 0j)) == ((0, 230), (0, 180))
    assert sampling.extent_of(mri.load(brains / "lustig_espirit/brain_alias_8ch.mat")) == ((0, 320), (44, 212))


@pytest.mark.parametrize("method", [mri.Sake(), mri.Loraks()])
def test_an_off_centre_peak(method):
    moved = mri.reconstruct(np.roll(FULL * MASK, (7, -6), (1, 2)), method)
    assert score(moved) < 1.3 * score(mri.reconstruct(FULL * MASK, method))


def test_whitening_helps_with_one_noisy_coil():
    clean, levels = mri.simulate(coils=6, shape=SHAPE, size=0.75, snr=1e6).samples[0], np.array([30, 1, 1, 1, 1, 1])
    noise = np.random.default_rng(0).standard_normal((*clean.shape, 2)) @ (1, 1j) * levels[:, None, None]
    data = mri.KSpace((clean + noise * np.abs(clean).max() * 3e-4)[None] * MASK, stack=())
    plain, whitened = (mri.reconstruct(d).kspace for d in (data, replace(data, noise_covariance=np.diag(levels**2))))
    assert error(whitened[1:], clean[1:]) < 0.95 * error(plain[1:], clean[1:])


def test_many_coils_are_compressed_and_come_back():
    full = mri.simulate(coils=24, shape=SHAPE, size=0.75, snr=150).samples[0]
    result = mri.reconstruct(full * MASK, mri.Sake(55))
    assert result.singular_values.shape == (12 * 36,)
    np.testing.assert_array_equal(result.kspace[:, MASK], full[:, MASK])
    assert score(result, full) < 0.05


def test_a_stack_with_an_empty_slice_on_threads_and_processes():
    stack = np.stack([[FULL * MASK, 0 * FULL]] * 2)
    result = mri.reconstruct(stack)
    assert result.image.shape == (2, 2, *SHAPE)
    assert result.rank[1].tolist() == [mri.reconstruct(FULL * MASK).rank, 0]
    assert not result.image[:, 1].any()
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert error(mri.reconstruct(stack, executor=pool).kspace, result.kspace) < 1e-2


def test_a_tensor_gives_tensors():
    assert isinstance(mri.reconstruct(torch.tensor(FULL * MASK), mri.Sake(50)).image, torch.Tensor)


@pytest.mark.parametrize(
    ("kspace", "options", "cause"),
    [
        (FULL * mri.make_mask("regular", SHAPE, 3), {}, "no calibration lines"),
        (FULL * (np.indices(SHAPE).sum(0) % 2), {}, "no calibration lines"),
        (FULL * np.where(MASK, np.nan, 1), {}, "NaN"),
        (FULL, {"mask": 0 * MASK}, "mask is empty"),
        (0 * FULL, {}, "mask is empty"),
        (FULL, {"mask": MASK.T}, "the mask is"),
        (FULL * MASK, {"method": mri.Sake(216)}, "only 216 columns"),
        (FULL.transpose(1, 2, 0), {}, "move the coils first"),
        (np.fft.ifftshift(FULL * MASK, (1, 2)), {}, "fftshift"),
        (np.abs(FULL), {}, "must be complex"),
    ],
)
def test_what_cannot_be_done(kspace, options, cause):
    with pytest.raises(SigvoxError, match=cause):
        mri.reconstruct(kspace, **options)


@pytest.mark.parametrize("rank", [0, -3, 2.5, "best"])
def test_impossible_ranks(rank):
    with pytest.raises(SigvoxError, match="impossible"):
        mri.Sake(rank)


@pytest.mark.parametrize("shape", [(1, 24, 20), (2, 9, 11), (3, 4, 40)])
def test_tiny_problems_stay_finite(shape):
    rng = np.random.default_rng(0)
    kspace = to_kspace(rng.random(shape)) * (rng.random(shape[1:]) < 0.6)
    for method in (mri.Sake(), mri.Loraks()):
        assert np.abs(to_image(mri.reconstruct(kspace, method).kspace)).max() < 3


def test_a_loops_field_on_its_axis():
    turn = np.linspace(0, 2 * np.pi, 201)
    loop = 0.05 * np.stack([0 * turn, np.cos(turn), np.sin(turn)], axis=1)
    field = biot_savart(loop[None], np.array([[0.08, 0, 0]]))
    assert field.item() == pytest.approx(2 * np.pi * 0.05**2 / (0.05**2 + 0.08**2) ** 1.5, rel=1e-3)


def test_ssim_of_a_brightness_change():
    flat = np.ones((20, 20))
    assert ssim(flat / 2, flat) == pytest.approx(1.0001 / 1.2501)
