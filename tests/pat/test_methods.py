"""Reconstruction, on simulations whose answer is known."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import error
from scipy.optimize import minimize

from sigvox import Grid, SigvoxError, pat
from sigvox.core.frames import Frames
from sigvox.core.metrics import psnr
from sigvox.pat import phantoms
from sigvox.pat.noise import noise_level
from sigvox.pat.polarity import find_polarity

METHODS = {
    method.name: method
    for method in (pat.Backprojection(), pat.TimeReversal(), pat.Tikhonov(), pat.TotalVariation(), pat.Unrolled.load())
}
SOFT = phantoms.blurred(pat.phantom("discs", 48), 1.2)


def image(recording, model, method=None, **options):
    return pat.reconstruct(recording, model.grid, method, **options).values


@pytest.mark.parametrize("physics", [{}, {"propagation": "3d", "impulse_response": [0, 0.1, 0.9, -0.4, 0.2]}])
def test_backprojection_inverts_a_ring_in_any_order(scanner, physics):
    model = scanner(np.random.default_rng(0).permutation(pat.arc(160, 0.006)), **physics)
    assert error(image(pat.simulate(model, SOFT), model)[0], SOFT) < 0.02


def test_backprojection_keeps_the_height_under_a_line_and_is_blank_outside_a_ring(scanner):
    model = scanner(pat.line(400, 0.06, -0.003))
    assert image(pat.simulate(model, SOFT), model).max() == pytest.approx(1, abs=0.15)
    model = scanner(pat.arc(64, 0.0018))
    values = image(pat.simulate(model, SOFT), model)[0]
    assert values.max() == pytest.approx(1, abs=0.03) and not values[:2, :2].any()


@pytest.mark.parametrize("physics", [{}, {"propagation": "3d"}, {"sound_speed_m_s": 1500 + 80 * SOFT}])
def test_time_reversal_is_calibrated(scanner, physics):
    model = scanner(96, **physics)
    assert error(image(pat.simulate(model, SOFT), model, pat.TimeReversal())[0], SOFT) < 0.12


@pytest.fixture(scope="module")
def small(scanner):
    model = scanner(6, 10)
    matrix = model(np.eye(100).reshape(100, 10, 10)).reshape(100, -1).T.astype(float)
    recording = pat.simulate(model, np.pad(np.ones((4, 5)), ((2, 4), (3, 2))), snr_db=10)
    return model, matrix, recording


def test_tikhonov_solves_its_normal_equations(small):
    model, matrix, recording = small
    gram = matrix.T @ matrix
    exact = np.linalg.solve(gram + 0.05 * np.linalg.norm(gram, 2) * np.eye(100), matrix.T @ recording.traces.ravel())
    assert error(image(recording, model, pat.Tikhonov(0.05)).ravel(), exact) < 0.01


def test_total_variation_reaches_a_general_optimisers_minimum(small):
    model, matrix, recording = small
    traces = recording.traces.ravel()
    weight = 0.03 * abs(matrix.T @ traces).max()

    def objective(flat):
        x = torch.tensor(flat.reshape(10, 10), dtype=float, requires_grad=True)
        edges = x.diff(dim=0, append=x[-1:]) ** 2 + x.diff(dim=1, append=x[:, -1:]) ** 2
        total = (torch.tensor(matrix) @ x.ravel() - torch.tensor(traces)).square().sum() / 2
        (total := total + weight * (edges + 1e-8).sqrt().sum()).backward()
        return total.item(), x.grad.numpy().ravel()

    best = minimize(objective, np.full(100, 0.1), jac=True, bounds=[(0, None)] * 100)
    ours = image(recording, model, pat.TotalVariation(0.03, 300)).ravel()
    assert ours.min() >= 0 and objective(ours)[0] < 1.002 * best.fun and error(ours, best.x) < 0.02


@pytest.mark.parametrize("snr_db", [6, 20])
@pytest.mark.parametrize("kind", [pat.Tikhonov, pat.TotalVariation])
def test_default_weights_are_near_the_best(scanner, kind, snr_db):
    model, truth = scanner(32), np.stack([pat.phantom(name, 48, 3) for name in ("trees", "discs", "mixture")])
    recording = pat.simulate(model, truth, snr_db=snr_db)
    default, *tuned = (psnr(image(recording, model, kind(w)), truth).mean() for w in (None, 1e-3, 4e-3, 0.016, 0.06))
    assert default > max(tuned) - 1


def test_the_noise_is_found_among_signal_offsets_and_blanks(scanner):
    model = scanner(pat.arc(32, 0.012), propagation="3d")
    clean = model(SOFT[None])
    sigma = 0.1 * clean.std()
    noisy = (clean + sigma * np.random.default_rng(0).standard_normal(clean.shape)).astype(np.float32)
    blanked = noisy * (np.arange(clean.shape[-1]) > 150)
    for traces in (noisy, noisy + 20 * sigma, blanked):
        assert noise_level(model.geometry, traces)[0] == pytest.approx(sigma, rel=0.15)


@pytest.mark.parametrize("name", METHODS)
def test_scale_frames_and_tensors_change_nothing(scanner, name):
    model, method = scanner(12, (22, 27), impulse_response=[0.2, 1, -0.2]), METHODS[name]
    recording = pat.simulate(model, np.stack([pat.phantom("trees", 32, n)[:22, :27] for n in range(20)]), snr_db=20)
    traces = recording.traces.reshape(10, 2, *model.traces_shape) * np.float32([1, 0])[:, None, None]
    whole = image(replace(recording, traces=traces), model, method, threads=2)
    assert whole.shape == (10, 2, 22, 27) and not whole[:, 1].any()
    for scale, gain in ((1, 1), (1e-20, 1), (1e15, 1e-9)):
        one = replace(recording, traces=traces[9, 0] * scale, impulse_response=recording.impulse_response * gain)
        assert error(image(one, model, method)[0].astype(float) * gain / scale, whole[9, 0]) < 5e-3
    lazy = image(
        replace(recording, traces=Frames(traces.__getitem__, traces.shape, traces.dtype)), model, method, lazy=True
    )
    assert error(lazy[9], whole[9]) < 5e-3

    tensor = torch.tensor(traces[9, 0], requires_grad=True)
    result = image(replace(recording, traces=tensor), model, method)
    result.sum().backward()
    assert error(result.detach()[0], whole[9, 0]) < 5e-3 and tensor.grad.isfinite().all() and tensor.grad.any()


def test_the_band_removes_a_drift(scanner):
    model = scanner(pat.arc(96, 0.03), propagation="3d")
    recording = replace(pat.simulate(model, SOFT), band_hz=(1.5e5, 2e7))
    drift = recording.traces.max() * np.cos(np.linspace(0, np.pi, model.traces_shape[1]))
    for method in (pat.Backprojection(), pat.Tikhonov(1e-3)):
        drifting = image(replace(recording, traces=recording.traces + drift), model, method)
        assert error(drifting, image(recording, model, method)) < 0.02


def ball(sensors, x, z, rate_hz=2e7):
    """A Gaussian ball's exact waves. In a sheet 0.1 mm thick, the same source has a peak of 6.27."""
    distance = np.hypot(*(sensors - [x, z]).T)[:, None]
    ahead = distance - 1500 * np.arange(300) / rate_hz
    traces = ahead / (2 * distance) * np.exp(-((ahead / 2.5e-4) ** 2) / 2)
    return pat.Recording(traces, sensors_m=sensors, sampling_hz=rate_hz, sound_speed_m_s=1500, propagation="3d")


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("fault", ["fine pixels", "spike", "counts"])
def test_a_ball_keeps_its_height(name, fault):
    recording, side, scale = ball(pat.arc(32, 0.008), 0, 0), 97 if fault == "fine pixels" else 25, 1
    if fault == "spike":
        recording.traces[..., :4] = 1
    if fault == "counts":
        recording, scale = replace(recording, traces=(recording.traces * 1e6 + 30_000).astype(np.uint16)), 1e6
    grid = Grid.cartesian((-0.0015, 0.0015), (-0.0015, 0.0015), (side, side))
    values = pat.reconstruct(recording, grid, METHODS[name]).values[0] / scale
    assert values[side // 2, side // 2] == pytest.approx(6.27, rel=0.08) and abs(values[0]).max() < 0.4


def test_time_reversal_is_as_bright_when_the_grid_touches_the_sensors():
    recording = ball(pat.line(33, 0.008), 0.001, 0.003)
    grids = (Grid.cartesian((-0.004, 0.004), (top, 0.005), spacing_m=2e-4) for top in (0, 0.002))
    touching, clear = (pat.reconstruct(recording, grid, pat.TimeReversal()).values.max() for grid in grids)
    assert touching == pytest.approx(clear, rel=0.1)


def test_a_heavy_weight_flattens_total_variation(scanner):
    values = image(ball(pat.arc(32, 0.008), 0, 0), scanner(side=31), pat.TotalVariation(5, 500))
    assert np.ptp(values) < 0.02 and values.max() < 0.3


def test_the_published_set_up_can_be_inverted():
    model, truth = pat.WaveModel.published(64), pat.phantom("blobs", 64)
    values = image(pat.simulate(model, truth), model, pat.Tikhonov(1e-3), solver=model.geometry.solver)
    assert psnr(values, truth) > 45


@pytest.mark.parametrize("sensors", [pat.arc(64, 0.02), pat.arc(64, 0.004, 4.5), pat.line(64, 0.008, -0.003)])
def test_the_default_grid_holds_the_sources_and_shows_the_polarity(scanner, sensors):
    model, truth = scanner(sensors, propagation="3d"), pat.phantom("spots", 48, 2)
    recording = pat.simulate(model, truth, snr_db=20)
    (top, bottom), (left, right) = pat.default_grid(recording).spans
    z, x = (axis[index] for axis, index in zip(model.grid.axes, np.nonzero(truth > 0.2), strict=True))
    assert top < z.min() and z.max() < bottom and left < x.min() and x.max() < right < 0.005
    assert [find_polarity(replace(recording, traces=sign * recording.traces)) for sign in (1, -1)] == [1, -1]


def test_mistakes_are_named(scanner):
    model = scanner(8)
    recording = pat.simulate(model, SOFT)
    spoilt = recording.traces.copy()
    spoilt[0, 3, 5] = np.nan
    mapped = replace(recording, sound_speed_m_s=np.full((48, 48), 1500))
    for call, cause in (
        (lambda: replace(recording, sensors_m=recording.sensors_m[:7]), "8 traces but 7 sensor positions"),
        (lambda: replace(recording, traces=recording.traces[0].T), "swap the last two axes"),
        (lambda: replace(recording, sensors_m=recording.sensors_m * 1e3), "not in millimetres"),
        (lambda: replace(recording, sampling_hz=40), "check its unit"),
        (lambda: pat.Recording(spoilt, sensors_m=recording.sensors_m, sampling_hz=4e7), "sound speed is missing"),
        (lambda: image(replace(recording, first_sample_s=1e-4), model), "record misses the grid"),
        (lambda: image(replace(recording, traces=spoilt), model), "not finite"),
        (lambda: image(recording, model, pat.Tikhonov), "is not a method"),
        (lambda: image(mapped, model, pat.Backprojection()), "use time reversal"),
        (lambda: pat.reconstruct(mapped), "needs the grid"),
        (lambda: pat.reconstruct(recording, pat.Tikhonov()), "as method="),
        (lambda: pat.reconstruct(recording, Grid.cartesian((-3, 3), (-3, 3), (31, 31))), "the grid's unit"),
        (lambda: image(replace(recording, band_hz=(5e7, 1e8)), model), "band starts above"),
        (lambda: pat.reconstruct(replace(recording, sensors_m=pat.arc(8, 0.01, 1.0))), "on which side"),
        (lambda: pat.Tikhonov(-1), "weight"),
        (pat.UNet.load, "train one"),
    ):
        with pytest.raises(SigvoxError, match=cause):
            call()
