"""The FFT core against explicit matrices."""

import numpy as np
import pytest
from helpers import error
from scipy import fft

from sigvox import mri
from sigvox.mri.hankel import Hankel

X = (np.random.default_rng(0).standard_normal((3, 17, 14, 2)) @ (1, 1j)).astype(np.complex64)
DISC = [(i, j) for i in range(-3, 4) for j in range(-3, 4) if i * i + j * j <= 9]


def circular(x, offsets):
    """A row for every place, with windows that wrap."""
    return np.stack([np.roll(coil, (-i, -j), (0, 1)).ravel() for coil in x for i, j in offsets], axis=1)


def inner(x, side=6):
    windows = np.lib.stride_tricks.sliding_window_view(x, (side, side), axis=(1, 2))
    return windows.transpose(1, 2, 0, 3, 4).reshape(-1, len(x) * side**2)


@pytest.mark.parametrize("hankel", [Hankel.square(6), Hankel.square(3), Hankel.disc(3, False)])
def test_gram_and_projection(hankel):
    matrix = circular(X, hankel.offsets)
    assert error(hankel.gram(X), matrix.T @ matrix.conj()) < 1e-5
    # One step of SAKE: keep 20 singular values, then average each sample's copies.
    u, s, vh = np.linalg.svd(matrix, full_matrices=False)
    kept = ((u[:, :20] * s[:20]) @ vh[:20]).T.reshape(3, hankel.points, 17, 14)
    averaged = np.mean([np.roll(kept[:, k], offset, (1, 2)) for k, offset in enumerate(hankel.offsets)], axis=0)
    null = (vh[20:].T @ vh[20:].conj()).astype(np.complex64)
    assert error(X - fft.fft2(hankel.apply(hankel.pixelwise(null, (17, 14)), fft.ifft2(X))), averaged) < 1e-4


def test_singular_values_are_the_hankel_matrix_s():
    ours = mri.reconstruct(1e-12 * X).singular_values
    np.testing.assert_allclose(ours, 1e-12 * np.linalg.svd(inner(X), compute_uv=False), atol=2e-13)


def test_singular_values_are_the_s_matrix_s():
    x = X[:1] + 20 * (np.indices((17, 14)) == np.array([8, 7])[:, None, None]).all(0)
    columns = []
    for ky, kx in np.ndindex(11, 7):
        a, b = (np.array([x[0, 8 + sign * (ky - 5) + i, 7 + sign * (kx - 3) + j] for i, j in DISC]) for sign in (1, -1))
        columns += [np.r_[(a - b).real, -(a - b).imag], np.r_[(a + b).imag, (a + b).real]]
    truth = np.linalg.svd(columns, compute_uv=False)
    np.testing.assert_allclose(mri.reconstruct(x, mri.Loraks()).singular_values, truth, rtol=2e-3)


def test_the_result_has_the_rank_as_an_explicit_svd_sees_it():
    full = mri.simulate(coils=4, shape=(40, 36), size=0.7, snr=1e4).samples[0]
    mask = mri.make_mask("vd2d", (40, 36), 2)
    x = mri.reconstruct(full * mask, mri.Sake(55)).kspace

    def tail(kspace):
        return np.linalg.norm(np.linalg.svd(inner(kspace), compute_uv=False)[55:])

    assert tail(x) < 0.05 * tail(full * mask)
    assert error(x, full) < 0.06
