"""Tensors in: the same images, with gradients."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import SPEED, around, echoes, error, methods, noise, shaken

from sigvox import Grid, Image, SigvoxError, us
from sigvox.beamforming import tensors

GRID = Grid.cartesian((-0.003, 0.002), (0.0, 0.006), (31, 9))
TINY = Grid.cartesian((-0.0004, 0.0005), (0.0011, 0.0016), (3, 2))


@pytest.mark.parametrize("summed", [False, True])
@pytest.mark.parametrize("name", methods())
def test_the_graph_gives_the_kernels_image(name, summed, monkeypatch):
    monkeypatch.setattr(tensors, "_CPU_NUMBERS", 2**19)  # several patches
    data, method = noise(frames=2), methods()[name]
    samples = torch.tensor(data.samples, requires_grad=True)
    values = us.beamform(replace(data, samples=samples), GRID, method, summed=summed).values
    assert values.dtype == torch.complex64
    assert error(values.detach(), us.beamform(data, GRID, method, summed=summed).values) < 1e-3
    us.bmode(Image(values, GRID)).values.mean().backward()
    assert samples.grad.isfinite().all()
    assert samples.grad.abs().max() > 0


def test_a_tensor_with_no_gradient_takes_the_kernels():
    data = echoes([(0, 0.01)])
    values = us.beamform(replace(data, samples=torch.tensor(data.samples)), GRID).values
    assert torch.equal(values, torch.tensor(us.beamform(data, GRID).values))


def test_rf_is_demodulated_alike():
    data, grid = echoes([(0, 0.01)], fs=20e6 / 3, width=4), around(0, 0.01)
    values = us.beamform(replace(data, samples=torch.tensor(data.samples, requires_grad=True)), grid).values
    assert error(values.detach(), us.beamform(data, grid).values) < 1e-3


@pytest.mark.parametrize("f_number", [0, 1.0])
@pytest.mark.parametrize("name", methods(8))
def test_gradcheck_in_samples_and_sound_speed(name, f_number):
    probe = replace(us.Probe.linear(8, 0.2e-3), lens=us.Lens(0.2e-3, 1100))
    data, method = noise(probe, length=30), methods(8)[name]

    def image(samples, speed):
        scan = replace(data, samples=samples, sound_speed_m_s=speed * SPEED)
        return us.bmode(us.beamform(scan, TINY, method, f_number=f_number), 200, 30).values

    inputs = torch.tensor(data.samples).to(torch.complex128), torch.tensor(1.0, dtype=torch.float64)
    assert torch.autograd.gradcheck(image, [x.requires_grad_() for x in inputs], eps=1e-7, fast_mode=True)


def test_gradcheck_through_demodulation():
    data = noise(us.Probe.linear(8, 0.2e-3), length=80)
    data, rf = replace(data, sampling_hz=20e6), torch.tensor(data.samples.real, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: us.beamform(replace(data, samples=x), TINY).values, [rf], fast_mode=True)


@pytest.mark.parametrize("network", [us.Compact(), us.Published(8, 4)])
def test_gradcheck_in_the_weights(network):
    data, model = noise(us.Probe.linear(8, 0.2e-3), length=30), shaken(network)
    data = replace(data, samples=torch.tensor(data.samples).to(torch.complex128))

    def image(*weights):
        return us.beamform(data, TINY, us.Able(network, dict(zip(model.weights, weights, strict=True)))).values

    weights = [torch.tensor(w, dtype=torch.float64, requires_grad=True) for w in model.weights.values()]
    assert torch.autograd.gradcheck(image, weights, fast_mode=True)


def test_trainable_weights_with_numpy_samples():
    model = us.Able.load().trainable()
    us.beamform(noise(), GRID, model).values.abs().sum().backward()
    assert all(part.grad.abs().max() > 0 for part in model.parameters())


@pytest.mark.parametrize(("device", "cause"), [("cuda:63", "not available"), ("gpu", "no device 'gpu'")])
def test_a_missing_device(device, cause):
    with pytest.raises(SigvoxError, match=cause):
        us.beamform(noise(), GRID, device=device)


def test_nan_in_a_tensor():
    samples = torch.tensor(noise(frames=2).samples)
    samples[1, 0, 3, 4] = np.nan
    with pytest.raises(SigvoxError, match="frame 1 has NaN"):
        us.beamform(replace(noise(frames=2), samples=samples.requires_grad_()), GRID)
