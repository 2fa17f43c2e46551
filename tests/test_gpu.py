"""Every path that takes a device, against the CPU. Without CUDA, only the kernels' own checks run."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import CENTER, SPEED, around, echoes, error, methods, noise

from sigvox import Grid, mri, pat, robot, seg, us
from sigvox.beamforming import tensors
from sigvox.learn.batches import Ahead
from sigvox.seg.sam import Prompt
from sigvox.seg.simulation import Organ

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
GRID = Grid.cartesian((-0.007, 0.005), (0.0, 0.0125), (83, 21))
PROBE = us.Probe.linear(40, 0.3e-3)
SCANS = {
    "frames": (noise(PROBE, frames=2), {"f_number": 0}),
    "focused": (noise(PROBE, us.sequence("focused", PROBE, 3, focus_m=0.006)), {}),
    "summed": (noise(PROBE, us.sequence("focused", PROBE, 3, focus_m=0.006)), {"summed": True}),
    "gaps": (noise(PROBE, receiving=np.arange(80).reshape(2, 40) % 7 > 0), {}),
    "rf": (echoes([(0, 0.006), (0.002, 0.009)], elements=40), {}),
}


@pytest.mark.parametrize("check", ["interpret", "compile"])
def test_triton(check):
    """In a process of its own, as Triton picks its interpreter at import."""
    pytest.importorskip("triton")
    command = [sys.executable, Path(__file__).with_name("triton_check.py"), check]
    settings = os.environ | {"TRITON_INTERPRET": str(int(check == "interpret"))}
    done = subprocess.run(command, env=settings, capture_output=True, text=True)
    assert done.stdout.strip() == "ok", done.stderr


@pytest.mark.filterwarnings("ignore:.*(fork|worker)")
def test_workers_make_the_batches_of_the_steps(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    batches = Ahead(lambda step: [torch.zeros(step, int(os.getpid() == here))], 9, torch.device("meta"))
    here = os.getpid()
    assert [tuple(batches(step)[0].shape) for step in (4, 5, 6, 2, 3)] == [(step, 0) for step in (4, 5, 6, 2, 3)]


@cuda
@pytest.mark.parametrize("scan", SCANS)
@pytest.mark.parametrize("name", methods())
def test_beamforming(name, scan, monkeypatch):
    (data, options), method = SCANS[scan], methods(40)[name]
    if scan == "focused":
        monkeypatch.setattr(tensors, "_numbers", lambda device: 2**20)  # several patches
    ours, cpu = (us.beamform(data, GRID, method, device=device, **options).values for device in ("cuda", "cpu"))
    assert error(ours, cpu) < 2e-3


@cuda
@pytest.mark.parametrize("name", methods())
def test_beamformings_gradients(name):
    def gradients(device):
        data, speed = noise(PROBE), torch.tensor(SPEED, dtype=torch.float64, device=device, requires_grad=True)
        samples = torch.tensor(data.samples, dtype=torch.complex128, device=device, requires_grad=True)
        scan = replace(data, samples=samples, sound_speed_m_s=speed)
        us.bmode(us.beamform(scan, around(0, 0.006, 3e-4), methods(40)[name])).values.mean().backward()
        return samples.grad.cpu(), speed.grad.cpu()

    assert all(error(ours, cpu) < 1e-4 for ours, cpu in zip(gradients("cuda"), gradients("cpu"), strict=True))


def waves(speed=1500.0, **physics):
    grid, sensors = Grid.cartesian((-2e-3, 2e-3), (-1.6e-3, 1.6e-3), (33, 41)), pat.arc(24, 3.2e-3)
    return pat.WaveModel(grid, sensors_m=sensors, times_s=np.arange(180) / 4e7, sound_speed_m_s=speed, **physics)


def sources(count):
    return np.stack([pat.phantom("rectangles", 48, n)[7:40, 3:44] for n in range(count)]).astype(np.float32)


@cuda
@pytest.mark.parametrize(
    "physics",
    [{}, {"propagation": "3d"}, {"speed": pat.TwoSpeeds(1480, 1600, 1e-3)}, {"speed": 1500 + 60 * sources(1)[0]}],
)
def test_waves_and_their_adjoint(physics):
    model, images = waves(**physics), torch.tensor(sources(3), device="cuda", requires_grad=True)
    traces = model(sources(3))
    (ours := model(images)).backward(torch.tensor(traces, device="cuda"))
    assert error(ours.detach().cpu(), traces) < 1e-3
    assert error(images.grad.cpu(), model.adjoint(traces)) < 1e-3
    assert error(model.adjoint(ours).detach().cpu(), model.adjoint(traces)) < 1e-3


@cuda
def test_the_gradient_in_the_waves_speed():
    def gradient(device):
        speed = torch.tensor(1520.0, device=device, requires_grad=True)
        (waves(speed)(sources(1)) - torch.tensor(waves()(sources(1)), device=device)).square().sum().backward()
        return speed.grad.item()

    assert gradient("cuda") == pytest.approx(gradient("cpu"), rel=1e-2)


@cuda
@pytest.mark.parametrize(
    "method", [pat.Backprojection, pat.TimeReversal, pat.Tikhonov, pat.TotalVariation, pat.Unrolled.load]
)
def test_reconstruction(method):
    recording, grid = pat.simulate(waves(), sources(40), snr_db=25), waves().grid
    ours, cpu = (pat.reconstruct(recording, grid, method(), device=device).values for device in ("cuda", "cpu"))
    assert error(ours, cpu) < 5e-3


@cuda
def test_kspace_comes_back_on_its_device():
    kspace = np.asarray(mri.undersample(mri.simulate(slices=1, coils=4, shape=(48, 44)), "vd2d", 2).samples[0])
    image = mri.reconstruct(torch.tensor(kspace, device="cuda")).image
    assert image.is_cuda and error(image.cpu(), mri.reconstruct(kspace).image) < 1e-4


@cuda
def test_sam(tmp_path):
    import transformers

    transformers.Sam2Model(transformers.Sam2Config()).save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text('{"do_normalize": false}')
    picture, prompt = (
        np.random.default_rng(0).integers(255, size=(90, 120)),
        Prompt([(0.5, 0.5, 1)], (0.2, 0.2, 0.8, 0.8)),
    )
    ours, cpu = (seg.Sam.load(tmp_path, device=device).look(picture)(prompt).sum(0) for device in ("cuda", "cpu"))
    assert error(ours, cpu) < 0.02


def killed_and_resumed(train, monkeypatch, after):
    """Training on the GPU, through a checkpoint."""
    calls = []

    def progress(share):
        calls.append(share)
        if len(calls) == after:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("sigvox.learn.loop._CHECKPOINT_EVERY_S", 0)
        train(device="cuda", progress=progress)
    return train(device="cuda")


@cuda
@pytest.mark.parametrize(("start", "least"), [("compact", 10), ("published", 2)])
def test_able_learns(start, least, tmp_path, monkeypatch):
    probe, grid = us.Probe.linear(32, 0.3e-3), Grid.cartesian((-0.004, 0.004), (0.004, 0.016), spacing_m=1.5e-4)
    phantom = us.Phantom.named("cysts", (-0.005, 0.005), (0.003, 0.017), 4.6e-4)
    data = us.simulate(phantom, probe, us.sequence("plane", probe, 2), center_hz=CENTER, snr_db=40)
    model = killed_and_resumed(
        lambda **more: us.train(data, tmp_path, start=start, grid=grid, steps=300, **more), monkeypatch, 5
    )
    images = (us.beamform(data, grid, method).values for method in (model, None, us.MinimumVariance()))
    assert us.closeness(*images) > least


@cuda
@pytest.mark.parametrize(("network", "rival"), [("unet", "time-reversal"), ("unrolled", "shipped preset")])
def test_the_photoacoustic_networks_learn(network, rival, tmp_path, monkeypatch):
    scan, options = (pat.simulate(waves(), sources(1)), waves().grid), {"images": sources(40), "network": network}
    model = killed_and_resumed(lambda **more: pat.train(tmp_path, *scan, steps=60, **options, **more), monkeypatch, 5)
    assert model.card["scores"]["this network psnr_db"] > model.card["scores"][f"{rival} psnr_db"] + 0.3


@cuda
def test_the_rank_model_learns(tmp_path):
    paths = [tmp_path / f"{seed}.npz" for seed in range(10)]
    for seed, path in enumerate(paths):
        scan = mri.simulate(slices=2, coils=4, shape=(48, 44), size=(0.45, 1.0)[seed % 2], snr=100, seed=seed)
        mri.save_kspace(scan, path)
    scores = mri.train(paths, tmp_path / "mine", steps=200, device="cuda").card["scores"]
    assert scores["mean_rank_error"] < 0.6 * scores["best_constant_rank"]


@cuda
def test_a_segmenter_learns(tmp_path, monkeypatch):
    rng, cuts = np.random.default_rng(0), []
    for index in range(50):
        probe = rng.uniform(-0.02, 0.02), 0, -rng.uniform(0.04, 0.07)
        cuts.append(
            seg.Example(str(index), *Organ.bladder(rng).picture(probe, 0, (96, 112), 1.2e-3, seed=index), group=index)
        )
    settings = seg.Settings(side=64, steps=200, batch=8, learning_rate=4e-3, variation=0.3)
    options = {"held_out": cuts[40:], "start": "random"}
    model = killed_and_resumed(
        lambda **more: seg.train(cuts[:40], tmp_path, settings, **options, **more), monkeypatch, 4
    )
    assert model.card["scores"]["all"]["dice"] > 0.85


@cuda
def test_the_robots_state_model_learns_as_on_the_cpu(tmp_path):
    from sigvox.robot.learning.states import train_states

    ours, cpu = (
        train_states(robot.ScanEnv(), 12, tmp_path / name, start={}, seed=0, device=torch.device(name))[2]
        for name in ("cuda", "cpu")
    )
    assert ours == pytest.approx(cpu, rel=0.1) and ours[-1] < ours[0]
