"""The plain definitions against the formulas, a pixel at a time."""

import numpy as np
import pytest

from sigvox import SigvoxError, us
from sigvox.beamforming.aperture import Medium, Receiver

X = np.random.default_rng(0).standard_normal((5, 1, 30, 2)) @ (1, 1j) + 1
ACTIVE = slice(4, 25)
WEIGHTS = np.zeros(X.shape)
WEIGHTS[..., ACTIVE] = 1


def middle(method, halo=0):
    return method(us.Aperture(X, WEIGHTS, halo))[2, 0]


def test_sums_count_only_active_elements():
    x = X[2, 0, ACTIVE]
    energy, roots = np.abs(np.fft.fft(x)) ** 2, x / np.sqrt(abs(x))
    assert middle(us.DelayAndSum()) == pytest.approx(x.sum())
    assert middle(us.CoherenceFactor()) == pytest.approx(x.sum() * energy[0] / energy.sum())
    assert middle(us.GeneralizedCoherenceFactor()) == pytest.approx(x.sum() * energy[range(-4, 5)].sum() / energy.sum())
    assert middle(us.DelayMultiplyAndSum()) == pytest.approx(np.triu(np.outer(roots, roots), 1).sum())


def test_minimum_variance_and_its_projection():
    subs = np.lib.stride_tricks.sliding_window_view(X[1:4, 0, ACTIVE], 10, axis=1)
    matrix = np.einsum("rli,rlj->ij", subs, subs.conj())
    matrix += 0.01 * np.trace(matrix) / 10 * np.eye(10)
    weights = np.linalg.inv(matrix).sum(1) / np.linalg.inv(matrix).sum()
    assert middle(us.MinimumVariance(), 1) == pytest.approx(weights.conj() @ subs[1].mean(0))
    values, vectors = np.linalg.eigh(matrix)
    leading = vectors[:, values >= 0.2 * values.max()]
    assert 1 < leading.shape[1] < 10
    projected = leading @ leading.conj().T @ weights
    assert middle(us.EigenspaceMinimumVariance(threshold=0.2), 1) == pytest.approx(projected.conj() @ subs[1].mean(0))


@pytest.mark.parametrize("method", [us.CoherenceFactor(), us.MinimumVariance()])
def test_a_window_does_not_make_a_focused_echo_look_incoherent(method):
    window = np.hanning(32)[None, None, 1:-1]
    expected = window.sum() if isinstance(method, us.CoherenceFactor) else 1
    assert method(us.Aperture(np.full((1, 1, 30), 2j), window))[0, 0] == pytest.approx(2j * expected)


def test_the_aperture_follows_each_elements_own_normal():
    probe, point = us.Probe.curved(128, 0.5e-3, 0.05), np.array([0.035, 0, 0.03])
    weights = Receiver(probe.positions_m, probe.normals, Medium(1540), 1.5).look(point)[1]
    rays = point - probe.positions_m
    angles = np.arccos((rays * probe.normals).sum(1) / np.linalg.norm(rays, axis=1))
    assert weights.sum() > 20
    np.testing.assert_array_equal(weights, angles <= np.arctan(1 / 3))


def test_lens_delay_follows_fermat():
    medium, (x, z) = Medium(1540, 1e-3, 1000), (0.015, 0.02)
    crossing = np.linspace(0, 2e-3, 20001)
    least = (np.hypot(crossing, 1e-3) / 1000 + np.hypot(x - crossing, z - 1e-3) / 1540).min()
    ours = np.hypot(x, z) / 1540 + medium.lens_delay_s(np.array(z / np.hypot(x, z)))
    assert ours == pytest.approx(least, abs=2e-9)


@pytest.mark.parametrize("settings", [{"subarray": 0}, {"loading": 0}, {"axial_window": float("nan")}])
def test_impossible_settings(settings):
    with pytest.raises(SigvoxError, match=next(iter(settings))):
        us.MinimumVariance(**settings)
