"""The wave models against j-Wave, closed forms and each other."""

import numpy as np
import pytest
import torch
from helpers import error
from scipy.special import j0

from sigvox import Grid, SigvoxError, pat
from sigvox.pat.waves import published
from sigvox.pat.waves.kspace import KSpace

GRID, TIMES = Grid.cartesian((0, 63e-4), (0, 63e-4), (64, 64)), 2e-8 * np.arange(1, 298)
RESPONSE = [0.0, 0.1, 0.9, -0.5, 0.2]
MAP = np.random.default_rng(0).uniform(1450, 1600, (21, 30))
PHYSICS = {
    "2d": {},
    "3d": {"propagation": "3d", "impulse_response": RESPONSE, "band_hz": (2e5, 5e6)},
    "two speeds": {"sound_speed_m_s": pat.TwoSpeeds(1480, 1570, (1e-3, 6e-4), (2e-4, 0))},
    "map": {"sound_speed_m_s": MAP},
    "map and response": {"sound_speed_m_s": MAP, "impulse_response": RESPONSE, "rate_hz": 2e7},
    "smoothed": {"solver": pat.Solver(smooth=True)},
}


@pytest.fixture(scope="module")
def jwave(photoacoustic):
    return np.load(photoacoustic / "jwave_reference.npz")


def blob(grid, x, z, sigma):
    return np.exp(-((grid.x_m - x) ** 2 + (grid.z_m[:, None] - z) ** 2) / (2 * sigma**2))


def line_source(distances, times, sigma):
    """A Gaussian's exact 2-D waves, by its Hankel transform."""
    k = np.linspace(0, 7 / sigma, 5000)
    spectrum = k * sigma**2 * np.exp(-((k * sigma) ** 2) / 2) * k[1]
    return (j0(np.outer(distances, k)) * spectrum) @ np.cos(np.outer(k, 1500 * times))


@pytest.mark.parametrize("case", range(3))
def test_the_solver_matches_jwave(jwave, case):
    scanner = {"sensors_m": jwave["sensor_ij"] * 1e-4, "times_s": TIMES, "sound_speed_m_s": jwave["c"][case].T}
    model = pat.WaveModel(GRID, **scanner, solver=pat.Solver(10, inside=True))
    assert error(model(jwave["p0"][case].T).T, jwave["traces"][case]) < 1e-5
    if case != 1:  # j-Wave's layer damps the tails of sharp discs
        assert error(pat.WaveModel(GRID, **scanner)(jwave["p0"][case].T).T, jwave["traces"][case]) < 2e-4


def test_the_published_set_up_matches_jwave(jwave):
    assert error(pat.WaveModel.published()(jwave["seed_p0"].T).T, jwave["seed_traces"]) < 1e-5


def test_the_fast_route_matches_jwaves_blobs(jwave):
    model = pat.WaveModel(GRID, sensors_m=jwave["sensor_ij"] * 1e-4, times_s=TIMES, sound_speed_m_s=1500)
    assert error(model(jwave["p0"][0].T).T, jwave["traces"][0]) < 1e-3


@pytest.mark.parametrize("solver", [None, pat.Solver()])
@pytest.mark.parametrize("times", [TIMES, np.arange(-4, 130) * 5e-8 + 1.3e-8])
@pytest.mark.parametrize("shape", [(64, 64), (90, 70)])
def test_sensors_anywhere_hear_a_gaussian_exactly(solver, times, shape):
    grid = Grid.cartesian((0, 63e-4), (0, 63e-4), shape)
    # In the source, at a corner, off the cells, and outside the grid.
    sensors = np.array([[20.3, 40], [22, 38.4], [0, 0], [41.7, 12.2], [-9.5, 50.5], [63, 70.1]]) * 1e-4
    model = pat.WaveModel(grid, sensors_m=sensors, times_s=times, sound_speed_m_s=1500, solver=solver)
    truth = line_source(np.hypot(*(sensors - [20.3e-4, 40e-4]).T), times, 2.5e-4) * (times >= 0)
    for ours, exact in zip(model(blob(grid, 20.3e-4, 40e-4, 2.5e-4)), truth, strict=True):
        assert error(ours, exact) < 3e-3


@pytest.mark.parametrize("side", [40, 75])
def test_3d_waves_are_a_sheets_whatever_the_pixels(side):
    """Kirchhoff's formula: p = (h / 2) d/d(ct) of the mean over the circle that the wave's sphere cuts in the sheet."""
    grid, sigma = Grid.cartesian((-0.002, 0.002), (-0.002, 0.002), (side, side)), 3e-4
    sensors, times = np.array([[0.01, 0, 0], [0, 0, -0.04], [0.006, 0.008, 0.005]]), np.arange(1300) * 2.5e-8
    model = pat.WaveModel(grid, sensors_m=sensors, times_s=times, sound_speed_m_s=1500, propagation="3d")
    from scipy.special import i0e

    def mean(reach):
        radius, offset = np.sqrt(np.maximum(reach**2 - sensors[:, 1:2] ** 2, 0)), np.hypot(*sensors.T[::2])[:, None]
        return np.exp(-((radius - offset) ** 2) / (2 * sigma**2)) * i0e(radius * offset / sigma**2)

    truth = 1e-4 / 2 * (mean(1500 * times + 1e-7) - mean(1500 * times - 1e-7)) / 2e-7
    for ours, exact in zip(model(blob(grid, 0, 0, sigma)), truth, strict=True):
        assert error(ours, exact) < 5e-3


@pytest.mark.parametrize("solver", [None, pat.Solver()])
def test_the_impulse_response_is_a_convolution(scanner, solver):
    plain, shaped = scanner(5, solver=solver), scanner(5, solver=solver, impulse_response=RESPONSE)
    p0 = blob(plain.grid, 3e-4, 0, 2e-4)
    assert error(shaped(p0)[:, :-3], [np.convolve(trace, RESPONSE, "same")[:-3] for trace in plain(p0)]) < 1e-3


def test_two_speeds_follow_the_solver(scanner):
    two = scanner(8, 96, sound_speed_m_s=pat.TwoSpeeds(1480, 1560, 0.004))
    grid, p0 = two.grid, blob(two.grid, 1e-3, -5e-4, 2e-4)
    truth = scanner(8, 96, sound_speed_m_s=np.where(np.hypot(grid.x_m, grid.z_m[:, None]) < 0.004, 1560, 1480))(p0)
    assert error(two(p0), truth) < 0.15 < 0.5 < error(scanner(8, 96, sound_speed_m_s=1480)(p0), truth)


def test_a_flat_layer_delays_by_its_thickness(scanner):
    sensor = np.array([[0, -0.01]])
    layered = scanner(sensor, sound_speed_m_s=pat.TwoSpeeds.layer(1400, 1600, -0.006), rate_hz=4e8, propagation="3d")
    trace = layered(blob(layered.grid, 0, 0, 2e-4))[0]
    crossing = layered.geometry.times_s[(trace.argmax() + trace.argmin()) // 2]
    assert crossing == pytest.approx(0.004 / 1400 + 0.006 / 1600, abs=5e-9)


@pytest.mark.parametrize("physics", PHYSICS)
def test_adjoints_kernels_and_stacks_agree(scanner, physics):
    rng = np.random.default_rng(1)
    model = scanner(rng.uniform(-2e-3, 2e-3, (7, 2)), (21, 30), **PHYSICS[physics])
    x, y = rng.standard_normal((2, 6, 21, 30)), rng.standard_normal((2, 6, *model.traces_shape))
    forward, back = model(x), model.adjoint(y)
    assert abs(np.vdot(forward, y) - np.vdot(x, back)) < 1e-6 * np.linalg.norm(forward) * np.linalg.norm(y)
    assert error(model.normal(x), model.adjoint(forward)) < 1e-5
    # One image takes another kernel than a stack does, and a tensor of doubles takes the plain definition.
    for apply, values, result in ((model, x, forward), (model.adjoint, y, back)):
        assert error(apply(values[1, 2]), result[1, 2]) < 1e-5
        assert error(apply(torch.tensor(values[0, :2])), result[0, :2]) < 2e-5


def test_threads_change_nothing(scanner):
    p0 = pat.phantom("trees", 96)
    one, two = (scanner(64, 96, threads=count) for count in (1, 2))
    assert error(one(p0), two(p0)) < 1e-6 and error(one.adjoint(one(p0)), two.adjoint(one(p0))) < 1e-6


@pytest.mark.parametrize("physics", ["2d", "map"])
@pytest.mark.parametrize("precision", [torch.float32, torch.float64])
def test_the_gradient_is_the_adjoint(scanner, physics, precision):
    model, p0 = scanner(4, (21, 30), **PHYSICS[physics]), torch.zeros(21, 30, dtype=precision, requires_grad=True)
    weights = np.random.default_rng(0).standard_normal(model.traces_shape)
    (model(p0) * torch.tensor(weights)).sum().backward()
    assert error(p0.grad, model.adjoint(weights)) < 1e-4


@pytest.mark.parametrize("physics", [{"impulse_response": RESPONSE}, {"propagation": "3d"}, {"map": True}])
def test_the_sound_speed_has_a_gradient(scanner, physics):
    # The solver's time step follows its fastest cell, which the change leaves alone.
    start, change = (MAP, MAP < 1550) if physics.get("map") else (np.array(1500.0), 1.0)
    settings = {key: value for key, value in physics.items() if key != "map"}

    def traces(speed):
        model = scanner(4, (21, 30), sound_speed_m_s=speed, **settings)
        return model(torch.tensor(blob(model.grid, 2e-4, 0, 2e-4)))

    speed, slope = torch.tensor(start, requires_grad=True), (traces(start + change) - traces(start - change)) / 2
    (traces(speed) * slope).sum().backward()
    assert (speed.grad.numpy() * change).sum() == pytest.approx(slope.square().sum().item(), rel=0.01)


def test_the_explicit_matrix_is_the_model():
    geometry, x = published.geometry(4, side=20), np.random.default_rng(0).standard_normal((20, 20))
    assert error(np.tensordot(KSpace(geometry).matrix(), x), pat.WaveModel.on(geometry)(x)) < 1e-5


def test_pixels_beyond_the_record_are_silent():
    grid = Grid.cartesian((-0.002, 0.002), (0, 0.03), spacing_m=1e-4)
    short, long = (
        pat.WaveModel(grid, sensors_m=pat.line(4, 0.004), times_s=np.arange(count) * 2.5e-8, sound_speed_m_s=1500)
        for count in (200, 900)
    )
    p0 = blob(grid, 0, 0.007, 3e-4) + blob(grid, 0, 0.02, 3e-4)
    assert error(short(p0), long(p0)[:, :200]) < 2e-3


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"sensors_m": pat.arc(8, 40.0)}, "in metres, not in millimetres"),
        ({"sensors_m": pat.arc(8, 4e-5)}, "check their positions' unit"),
        ({"sensors_m": pat.arc(8, 0.04)}, "record misses the grid"),
        ({"times_s": TIMES + 1e-4}, "record misses the grid"),
        ({"times_s": TIMES * 1e6}, "check its unit"),
        ({"times_s": TIMES[::-1]}, "increase"),
        ({"sound_speed_m_s": None}, "sound speed is missing"),
        ({"sound_speed_m_s": 1.5}, "check its unit"),
        ({"sound_speed_m_s": MAP}, r"map is \(21, 30\)"),
        ({"solver": pat.Solver(), "propagation": "3d"}, "solver is 2-D"),
        ({"solver": pat.Solver(inside=True)}, "every sensor"),
        ({"times_s": TIMES**2 / 6e-6, "impulse_response": RESPONSE}, "evenly spaced"),
        ({"sensors_m": np.ones((1, 3)) * 1e-3}, "plane y = 0"),
        ({"band_hz": (0.05, 7)}, "check their unit"),
    ],
)
def test_mistakes_are_named(change, cause):
    with pytest.raises(SigvoxError, match=cause):
        pat.WaveModel(GRID, **{"sensors_m": pat.arc(8, 0.002), "times_s": TIMES, "sound_speed_m_s": 1500} | change)


def test_an_input_of_the_wrong_shape_is_named(scanner):
    model = scanner(5)
    with pytest.raises(SigvoxError, match=r"\(\.\.\., sensors, time\)"):
        model.adjoint(model(np.ones((48, 48))).T)
