"""The networks, the shipped preset, and presets on disk."""

import hashlib
import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import CENTER, around, echoes, error, noise, shaken
from safetensors.numpy import save

from sigvox import Grid, SigvoxError, us

GRID = Grid.cartesian((-0.004, 0.004), (0.002, 0.011), (61, 19))


def test_the_published_network_is_as_published():
    model = shaken(us.Published(128))
    assert [w.size + b.size for w, b in model.layers] == [65792, 16416, 2080, 16640]
    x = np.random.default_rng(0).normal(size=(128, 2)) @ (1, 1j)
    h = np.r_[x.real, x.imag]
    for matrix, bias in model.layers[:3]:
        h = h @ matrix + bias
        h = np.maximum(np.r_[h - h.mean(), h.mean() - h], 0)
        h /= np.sqrt(np.mean(h**2))
    weights = h @ model.layers[3][0] + model.layers[3][1]
    value = model(us.Aperture(x[None, None], np.ones((1, 1, 128)))).item()
    assert value == pytest.approx(weights[:128] @ x.real + 1j * weights[128:] @ x.imag, rel=1e-5)


def test_untrained_at_32_elements_the_compact_network_is_mv():
    data = noise(us.Probe.linear(32, 0.3e-3))
    ours, mv = (us.beamform(data, GRID, m, f_number=0).values for m in (us.Able.untrained(), us.MinimumVariance()))
    assert error(ours, mv) < 1e-3


def test_scale_and_phase_pass_straight_through():
    data, factor = noise(), np.complex64(3e4 * np.exp(1j))
    turned = us.beamform(replace(data, samples=data.samples * factor), GRID, us.Able.load()).values
    assert error(turned / factor, us.beamform(data, GRID, us.Able.load()).values) < 1e-4


def closeness(data, grid, **options):
    able, das, mv = (us.beamform(data, grid, m, **options).values for m in (us.Able.load(), None, us.MinimumVariance()))
    return us.closeness(able, das, mv)


@pytest.mark.parametrize("name", ["eth_muscle", "fieldii_points", "must_disk"])
@pytest.mark.parametrize("options", [{}, {"summed": True}, {"summed": True, "f_number": 0}])
def test_the_shipped_preset_on_scans_that_it_never_saw(scans, described, name, options):
    data = us.load(scans / "must_disk/PWI_disk.mat" if name == "must_disk" else described(name)).select(frames=0)
    assert closeness(data, us.default_grid(data), **options) > 8


@pytest.mark.parametrize(("elements", "spacing", "f_number"), [(32, 0.5, 1), (80, 0.15, 2.5), (256, 1.0, 0.8)])
def test_any_aperture_spacing_and_f_number(elements, spacing, f_number):
    phantom = us.Phantom.named("cysts", (-0.005, 0.005), (0.01, 0.02), 1540 / CENTER, seed=elements)
    data = us.simulate(phantom, us.Probe.linear(elements, 0.2e-3), us.Transmits.steered([0]), center_hz=CENTER)
    assert closeness(data, around(0, 0.015, 0.004, spacing * data.wavelength_m), f_number=f_number) > 8


def test_a_weak_point_survives_beside_a_strong_one():
    data, grid = echoes([(0, 0.02), (0.003, 0.02, 0.03)], elements=96, width=1.5), around(0.0015, 0.02, 0.003)
    able, mv = (us.bmode(us.beamform(data, grid, method), 100) for method in (us.Able.load(), us.MinimumVariance()))
    near = np.abs(grid.x_m - 0.003) < 2e-4
    assert able.values[0][:, near].max() == pytest.approx(mv.values[0][:, near].max(), abs=3)
    assert able.values[0][:, near].max() > -36


def write_version_1(folder, **changes):
    weights = {"matrix_0": np.zeros((32, 23), "f4"), "bias_0": np.r_[np.zeros(22), np.log(2)].astype("f4")}
    content = save(weights)
    architecture = {"name": "compact", "hidden": [], "subarray": 16, "loading": 0.01, "axial_window": 1.0}
    card = {"format_version": 1, "field": "us", "weights_sha256": hashlib.sha256(content).hexdigest()}
    (folder / "weights.safetensors").write_bytes(content)
    (folder / "card.json").write_text(json.dumps(card | {"architecture": architecture} | changes))


def test_a_preset_of_format_version_1_opens(tmp_path):
    write_version_1(tmp_path)
    doubled, plain = (us.beamform(noise(), GRID, m).values for m in (us.Able.load(tmp_path), us.Able.untrained()))
    assert error(doubled, 2 * plain) < 1e-5


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"field": "pat"}, "for 'pat', not for 'us'"),
        ({"format_version": 2}, "upgrade"),
        ({"weights_sha256": "0"}, "damaged"),
        ({"architecture": {"name": "compact"}}, "do not fit"),
        ({"architecture": {"name": "published", "elements": "many"}}, "damaged"),
        ({"architecture": None}, "damaged"),
    ],
)
def test_a_wrong_card(tmp_path, change, cause):
    write_version_1(tmp_path, **change)
    with pytest.raises(SigvoxError, match=cause):
        us.Able.load(tmp_path)


@pytest.mark.parametrize("name", ["card.json", "weights.safetensors"])
def test_a_cut_preset(tmp_path, name):
    us.Able.load().save(tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-40])
    with pytest.raises(SigvoxError, match="damaged"):
        us.Able.load(tmp_path)


def test_a_preset_for_another_aperture():
    with pytest.raises(SigvoxError, match="trained for 128 elements, and the scan has 24"):
        us.beamform(noise(), GRID, us.Able.untrained(us.Published(128)))
