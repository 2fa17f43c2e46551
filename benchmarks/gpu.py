"""The reference job on a CUDA GPU: python benchmarks/gpu.py.

Transfers are timed apart. If mach and CuPy are installed, mach's delay-and-sum is timed too.
"""

from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import torch
from jobs import JOBS, best_time, named, row

from sigvox import us
from sigvox.core.devices import find_device

TARGETS_MS = {"das": 17, "cf": None, "able": 88, "published": 88, "mv": 4900}
"""A tenth of the times in zea's ABLE example."""


def milliseconds(run):
    def finished():
        run()
        torch.cuda.synchronize()

    finished()
    return f"{best_time(finished) * 1e3:.1f}"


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

    return run


def main():
    device, job = find_device("cuda"), JOBS["reference"]
    data = job.data()
    samples = torch.from_numpy(data.samples).to(device)
    print(torch.cuda.get_device_name(), "\n")
    print("| Step | Time (ms) | Target (ms) | Error against the CPU |\n|---|---|---|---|")
    row("samples to the GPU", milliseconds(lambda: torch.from_numpy(data.samples).to(device)), "", "")
    there = replace(data, samples=samples)
    for name, target in TARGETS_MS.items():
        method = named(name)
        ours, cpu = (us.beamform(d.select(transmits=0), job.grid, method, f_number=0).values for d in (there, data))
        error = np.linalg.norm(ours.cpu().numpy() - cpu) / np.linalg.norm(cpu)
        row(
            name,
            milliseconds(lambda m=method: us.beamform(there, job.grid, m, f_number=0)),
            str(target or ""),
            f"{error:.0e}",
        )
    row("image from the GPU", milliseconds(ours.cpu), "", "")
    if find_spec("mach"):
        row("mach das", milliseconds(mach_runner(data, job.grid)), "", "")


if __name__ == "__main__":
    main()
