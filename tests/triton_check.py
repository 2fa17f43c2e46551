"""Run by test_gpu.py: the Triton kernels against the CPU's under the interpreter, or compiled for an A100."""

import sys

import numpy as np
import torch
import triton
from helpers import error, methods, noise
from triton.backends.compiler import GPUTarget

from sigvox import Grid, pat, us
from sigvox.beamforming import tensors
from sigvox.beamforming.gpu import delays, variance
from sigvox.core.arrays import is_tensor
from sigvox.pat.waves import rings
from sigvox.pat.waves.kernels import gpu
from sigvox.us.demodulation import Demodulator
from sigvox.us.imaging import plan


def interpret():
    # The interpreter takes as long over a small block as over a large one.
    delays.BLOCK |= {"ELEMENTS": 16}
    variance.BLOCK |= {"ROWS": 16, "PIXELS": 128}
    probe, grid = us.Probe.linear(20, 0.6e-3), Grid.cartesian((-0.007, 0.005), (0.0, 0.0125), (37, 3))
    scans = (
        (noise(probe, us.Transmits.steered([0.1]), frames=2), {"f_number": 0}),
        (noise(probe, us.sequence("focused", probe, 3, focus_m=0.006)), {"summed": True}),
        (noise(probe, receiving=np.arange(40).reshape(2, 20) % 7 > 0), {}),
    )
    for data, options in scans:
        for name, method in methods(20).items():
            job = plan(Demodulator(data), grid, method, **options)
            ours = tensors.run(job, torch.tensor(data.samples), lambda share: None, triton=True)
            assert error(ours, us.beamform(data, grid, method, **options).values) < 2e-3, (name, options)

    rings.takes_triton = is_tensor
    grid, images = Grid.cartesian((-1e-3, 1e-3), (-6e-4, 6e-4), (13, 21)), np.random.default_rng(0).random((2, 13, 21))
    for speed in (1500.0, pat.TwoSpeeds(1480, 1600, (7e-4, 4e-4))):
        model = pat.WaveModel(grid, sensors_m=pat.arc(5, 2e-3), times_s=np.arange(90) / 4e7, sound_speed_m_s=speed)
        given, traces = torch.tensor(images, dtype=torch.float32, requires_grad=True), model(images)
        (ours := model.engine.forward(given)).backward(torch.tensor(traces))
        assert error(ours.detach(), traces) < 1e-3 and error(given.grad, model.adjoint(traces)) < 1e-3


def compiled(kernel, kinds, **constants):
    options = {"num_warps": constants.pop("num_warps", 4)}
    names = [name for name in kernel.arg_names if name not in constants]
    signature = dict(zip(names, kinds.split(), strict=True)) | dict.fromkeys(constants, "constexpr")
    source = triton.compiler.ASTSource(kernel, {name: signature[name] for name in kernel.arg_names}, constants)
    return triton.compile(source, GPUTarget("cuda", 80, 32), options).asm


def compile_for_gpus():
    for keep in ("both", "elements", "blocks"):
        assert compiled(delays.delay, f"*i64 *i64 {'*fp32 ' * 4} *i64 {'i32 ' * 5} fp32", KEEP=keep, **delays.BLOCK)
    kinds = f"*i64 {'*i32 ' * 3} *fp32 *fp32 *i64 *i64 *fp32 {'i32 ' * 6}"
    assert compiled(variance.solve, kinds, scales=None, **variance.BLOCK)
    for gather in (False, True):
        assert compiled(gpu.exchange, "*fp32 " * 7 + "i32 " * 4, GATHER=gather, PIXELS=gpu.PIXELS)


if __name__ == "__main__":
    {"interpret": interpret, "compile": compile_for_gpus}[sys.argv[1]]()
    print("ok")
