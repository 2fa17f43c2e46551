"""A CUDA GPU beside its own machine's CPU: python benchmarks/gpu.py [ultrasound photoacoustics training].

If mach and CuPy are installed, mach's delay-and-sum is timed too.
"""

import sys
import tempfile
import time
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import torch
from jobs import JOBS, best_time, machine, named, row

from sigvox import Grid, pat, seg, us


def milliseconds(run):
    def finished():
        run()
        torch.cuda.synchronize()

    finished()
    return f"{best_time(finished, 1.0) * 1e3:.1f}"


def apart(ours, theirs):
    return f"{np.linalg.norm(ours - theirs) / np.linalg.norm(theirs):.0e}"


def mach_runner(data, grid):
    import cupy
    import mach

    places = grid.positions_m().reshape(-1, 3)
    points, elements, arrivals = (
        cupy.asarray(table, cupy.float32)
        for table in (places, data.probe.positions_m, data.transmits.direction @ places.T / 1540)
    )
    records = cupy.asarray(data.samples[0, ..., None])  # a transmit is (elements, samples, frames)
    physics = {"sampling_freq_hz": data.sampling_hz, "sound_speed_m_s": 1540.0, "modulation_freq_hz": data.center_hz}

    def run():
        out = cupy.zeros((len(points), 1), cupy.complex64)
        for record, times in zip(records, arrivals, strict=True):  # mach has no f-number 0, so a tiny one stands in
            mach.beamform(
                record, elements, points, times, out=out, rx_start_s=0.0, f_number=1e-3, tukey_alpha=0.0, **physics
            )
        return out

    return run


def beside(name, run, here, there):
    """`run` on samples in the GPU's memory, and on the same in the CPU's."""
    start, cpu = time.perf_counter(), run(here)
    seconds = time.perf_counter() - start
    slow = f"{seconds * 1e3:.0f}" if seconds > 10 else milliseconds(lambda: run(here))
    row(name, milliseconds(lambda: run(there)), slow, apart(run(there).cpu().numpy(), cpu))


def ultrasound():
    for size, names in (("reference", "das cf gcf dmas able published mv"), ("small", "das able mv emv")):
        job, data = JOBS[size], JOBS[size].data()
        there = replace(data, samples=torch.from_numpy(data.samples).cuda())
        row(f"{size}: samples to the GPU", milliseconds(lambda d=data: torch.from_numpy(d.samples).cuda()), "", "")
        if find_spec("mach"):
            run, ours = mach_runner(data, job.grid), us.beamform(data, job.grid, f_number=0).values
            row(f"{size}: mach", milliseconds(run), "", apart(run().get().reshape(ours.shape), ours))
        for name in names.split():
            options = {"grid": job.grid, "method": named(name, len(job.probe)), "f_number": 0}
            beside(f"{size}: {name}", lambda scan, given=options: us.beamform(scan, **given).values, data, there)


def photoacoustics():
    grid, sensors = Grid.cartesian((-0.0125, 0.0125), (-0.0125, 0.0125), (256, 256)), pat.arc(256, 0.04, 4.7)
    model = pat.WaveModel(
        grid, sensors_m=sensors, times_s=np.arange(2030) / 4e7, sound_speed_m_s=1500.0, propagation="3d"
    )
    for frames in (1, 32):
        scan = pat.simulate(model, np.stack([pat.phantom("rectangles", 256, n) for n in range(frames)]), snr_db=20)
        there = replace(scan, traces=torch.tensor(scan.traces).cuda())
        for method in (pat.Backprojection(), pat.Tikhonov(), pat.TotalVariation(), pat.Unrolled.load()):
            beside(f"{frames}: {method.name}", lambda one, m=method: pat.reconstruct(one, grid, m).values, scan, there)


def training():
    """A step of the default segmenter, whose time does not depend on its pictures."""
    rng, times = np.random.default_rng(0), []
    mask = np.hypot(*np.ogrid[-128:128, -128:128]) < 50
    examples = [seg.Example(str(n), rng.integers(1, 255, mask.shape, np.uint8), mask, group=n) for n in range(40)]
    for device, steps in (("cuda", 150), ("cpu", 25)):
        stamps = []
        with tempfile.TemporaryDirectory() as folder:
            options = {"start": "random", "progress": lambda _, noted=stamps: noted.append(time.perf_counter())}
            seg.train(examples, folder, seg.Settings(steps=steps), device=device, **options)
        times.append(f"{np.diff(stamps[steps // 3 :]).mean() * 1e3:.0f}")
    row("a step of seg train", *times, "")


if __name__ == "__main__":
    print(f"{torch.cuda.get_device_name()}; {machine()}\n")
    row("Job", "GPU (ms)", "CPU (ms)", "Difference")
    for part in sys.argv[1:] or ["ultrasound", "photoacoustics", "training"]:
        {"ultrasound": ultrasound, "photoacoustics": photoacoustics, "training": training}[part]()
