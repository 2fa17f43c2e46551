"""Run by test_tensors.py: the Triton kernel against the CPU result, or compiled for real GPUs."""

import sys

import numpy as np
import torch
import triton
from helpers import error, methods, noise
from triton.backends.compiler import GPUTarget

from sigvox import Grid, us
from sigvox.beamforming import gpu, tensors
from sigvox.us.demodulation import Demodulator
from sigvox.us.imaging import plan


def interpret():
    probe, grid = us.Probe.linear(40, 0.3e-3), Grid.cartesian((-0.007, 0.005), (0.0, 0.0125), (53, 3))
    scans = (
        (noise(probe, frames=2), {"f_number": 0}),
        (noise(probe, us.sequence("focused", probe, 3, focus_m=0.006)), {"summed": True}),
        (noise(probe, receiving=np.arange(80).reshape(2, 40) % 7 > 0), {}),
    )
    for data, options in scans:
        for name, method in methods(40).items():
            job = plan(Demodulator(data), grid, method, **options)
            traces = torch.tensor(data.samples, device="cuda" if torch.cuda.is_available() else "cpu")
            ours = tensors.run(job, traces, lambda share: None, triton=True).cpu()
            assert error(ours, us.beamform(data, grid, method, **options).values) < 2e-3, (name, options)


def compile_for_gpus():
    kinds = ["*fp32", "*i64", *["*fp32"] * 5, *["i32"] * 5, "fp32", *["constexpr"] * 3]
    for total in (False, True):
        constants = {"SUM": total, "PIXELS": gpu.PIXELS, "ELEMENTS": gpu.ELEMENTS}
        source = triton.compiler.ASTSource(gpu.delay, dict(zip(gpu.delay.arg_names, kinds, strict=True)), constants)
        assert triton.compile(source, GPUTarget("cuda", 80, 32)).asm["cubin"]


{"interpret": interpret, "compile": compile_for_gpus}[sys.argv[1]]()
print("ok")
