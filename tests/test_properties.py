"""What the physics promises of any input, on seeded ones."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import around, echoes, error, noise

from sigvox import Grid, mri, pat, seg, us

SEEDS = pytest.mark.parametrize("seed", range(4))


@SEEDS
@pytest.mark.parametrize("method", [us.DelayAndSum(), us.CoherenceFactor(), us.MinimumVariance()])
def test_a_mirrored_scene_gives_a_mirrored_image(seed, method):
    x, z = np.random.default_rng(seed).uniform((-1e-3, 0.009), (1e-3, 0.011))
    left, right = (
        us.beamform(echoes([(side * x, z)], angles=(-0.1, 0.1), iq=True), around(0, 0.01), method, f_number=0)
        for side in (1, -1)
    )
    assert error(left.values[..., ::-1], right.values) < 2e-3


@SEEDS
def test_channel_data_survives_uff(seed, tmp_path):
    data, grid = noise(frames=2, seed=seed, first_sample_s=seed * 1e-6), around(0, 0.005)
    us.save(data, tmp_path / "a.uff")
    assert error(us.beamform(us.load(tmp_path / "a.uff"), grid).values, us.beamform(data, grid).values) < 1e-4


def waves(seed, scale=1.0, shift_m=(0.0, 0.0)):
    """A random ring's model, and two images for it."""
    rng, (x, z) = np.random.default_rng(seed), np.add.outer(shift_m, [-0.003 * scale, 0.003 * scale])
    angles = rng.uniform(0, 2 * np.pi, 12)
    sensors_m = 0.006 * scale * np.c_[np.cos(angles), np.sin(angles)] + shift_m
    grid, times_s = Grid.cartesian(tuple(x), tuple(z), (24, 24)), np.arange(200) * 4e-8 * scale
    return pat.WaveModel(grid, sensors_m=sensors_m, times_s=times_s, sound_speed_m_s=1500.0), rng.standard_normal(
        (2, 24, 24), np.float32
    )


@SEEDS
def test_waves_add_and_have_their_adjoint(seed):
    model, (first, second) = waves(seed)
    assert error(model(2 * first - second), 2 * model(first) - model(second)) < 1e-5
    traces = np.random.default_rng(seed).standard_normal((12, 200), np.float32)
    assert np.vdot(model(first), traces) == pytest.approx(np.vdot(first, model.adjoint(traces)), rel=1e-3)


@SEEDS
@pytest.mark.parametrize("change", [{"scale": 3.0}, {"shift_m": (0.02, -0.01)}])
def test_waves_know_no_origin_and_no_unit_of_length(seed, change):
    (model, images), (changed, _) = waves(seed), waves(seed, **change)
    assert error(changed(images), model(images)) < 2e-3


@SEEDS
def test_a_phase_ramp_in_kspace_shifts_the_image_and_coil_order_does_not_matter(seed):
    data = mri.undersample(mri.simulate(shape=(48, 48), coils=4, size=0.6, seed=seed), acceleration=2, seed=seed)
    kspace, method = np.asarray(data.samples[0]) * data.mask[0], mri.Sake(rank=40)
    ramp = np.exp(-2j * np.pi * 3 * np.arange(48) / 48).astype(np.complex64)
    plain, moved = (mri.reconstruct(values, method).image for values in (kspace, kspace[::-1] * ramp))
    assert error(moved, np.roll(plain, 3, 1)) < 0.02


@pytest.mark.parametrize("stack", [(3,), (2, 2)])
def test_a_stack_that_streams_is_the_stack_in_memory(stack, tmp_path, monkeypatch):
    monkeypatch.setattr("sigvox.core.arraytree._HELD_BYTES", 1000)
    data = mri.undersample(mri.simulate(shape=(32, 32), coils=2, slices=int(np.prod(stack))), acceleration=2)
    mri.save_kspace(data := replace(data, stack=stack), path := tmp_path / "k.npz")
    mri.save_result(mri.reconstruct(mri.load(path), mri.Sake(rank=12), lazy=True), tmp_path / "out.npz")
    held, stored = mri.reconstruct(data, mri.Sake(rank=12)), np.load(tmp_path / "out.npz")
    for name in ("kspace", "image", "sensitivities"):
        np.testing.assert_array_equal(stored[name], getattr(held, name))
    content = bytearray(path.read_bytes())
    content[2000] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        mri.reconstruct(mri.load(path))


@SEEDS
def test_sizes_scale_with_the_pixel_and_not_with_the_place(seed):
    rng, (z, x) = np.random.default_rng(seed), np.ogrid[:90, :90]
    mask = np.hypot((z - 40) / rng.uniform(10, 30), (x - 40) / rng.uniform(10, 30)) < 1
    speck = np.roll(mask, (7, 5), (0, 1))
    speck[0, 0] = True
    assert seg.measure(speck, 3e-4).circumference == pytest.approx(3e-4 * seg.measure(mask).circumference)
    assert seg.biplane_volume([mask] * 2, [2e-3] * 2) == pytest.approx(8 * seg.biplane_volume([mask] * 2, [1e-3] * 2))
