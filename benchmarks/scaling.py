"""Whole commands, cold and warm, on a usual input and on ten times as much: python benchmarks/scaling.py.

Cold is with no compiled kernels on disk. The floor is the warm time of the same command on one frame, slice or file.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from jobs import JOBS, machine, row
from PIL import Image

from sigvox import mri, pat, us
from sigvox.report import video
from sigvox.seg.simulation import Organ

SIGVOX = shutil.which("sigvox", path=Path(sys.executable).parent)
# A small parent, as a child's peak memory starts from its parent's.
MEASURE = "import os,sys; *_,use=os.wait4(os.spawnv(os.P_NOWAIT,sys.argv[1],sys.argv[1:]),0); print(_[1],use.ru_maxrss)"


def measured(line, **environment):
    """Seconds, and the largest process's peak megabytes."""
    shutil.rmtree("out", ignore_errors=True)
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", MEASURE, SIGVOX, *line.split()],
        capture_output=True,
        text=True,
        env=os.environ | environment,
    )
    status, kilobytes = map(int, done.stdout.split()[-2:])
    assert not status, done.stderr
    return time.perf_counter() - start, kilobytes / 1024


def ultrasound(count):
    us.save(JOBS["few"].data().select(frames=[0] * count), name := f"us{count}.uff")
    return name


def photoacoustic(count):
    traces = np.random.default_rng(0).standard_normal((count, 128, 1500), np.float32)
    pat.save_recording(
        pat.Recording(
            traces, sensors_m=pat.arc(128, 0.03), sampling_hz=4e7, first_sample_s=0.0, sound_speed_m_s=1500.0
        ),
        name := f"pat{count}.hdf5",
    )
    return name


def kspace(count):
    one = mri.undersample(mri.simulate(shape=(160, 144), seed=4), seed=4)
    mri.save_kspace(
        replace(one, samples=one.samples[[0] * count], mask=one.mask[0], stack=(count,)), name := f"mri{count}.npz"
    )
    return name


def frame(index):
    return Organ((0.04, 0.035, 0.025)).picture((0, index % 40 * 1e-3, -0.05), 0, (480, 640), 2.2e-4, seed=index * 77)[0]


def clip(count):
    video.save((np.dstack([frame(index)] * 3) for index in range(count)), name := f"clip{count}.mp4", 20)
    return name


def folder_of(make):
    def folder(count):
        Path(name := f"{make.__name__}{count}s").mkdir(exist_ok=True)
        for index in range(count):
            make(Path(name), index)
        return name

    return folder


def picture(folder, index):
    Image.fromarray(frame(index)).save(folder / f"{index}.png", compress_level=1)


def scan(folder, index):
    shutil.copy("us1.uff" if Path("us1.uff").exists() else ultrasound(1), folder / f"{index}.uff")


CASES = {
    "us": ("us beamform {} -o out/a.npz", ultrasound, 20, "frames"),
    "pat": ("pat recon {} -o out/a.npz", photoacoustic, 20, "frames"),
    "mri": ("mri recon {} -o out/a.npz", kspace, 6, "slices"),
    "clip": ("seg predict {} --model bladder -o out", clip, 50, "frames"),
    "pictures": ("seg predict {} --model breast -o out", folder_of(picture), 20, "files"),
    "batch": ("batch {} -o out -- us beamform", folder_of(scan), 10, "files"),
}


def main(names):
    print(f"{machine()}\n\n| Command | Usual | Floor (s) | Cold (s) | Warm (s) | 10x (s) | Memory (MB) | 10x (MB) |")
    print("|---" * 8 + "|")
    for name in (name for name in CASES if name in names):
        line, make, count, unit = CASES[name]
        one, usual, large = (line.format(make(size)) for size in (1, count, 10 * count))
        cold = measured(usual, NUMBA_CACHE_DIR=str(Path(f"{name}-kernels").absolute()))
        measured(one)
        floor, warm, ten = map(measured, (one, usual, large))
        times = (f"{seconds:.1f}" for seconds, _ in (floor, cold, warm, ten))
        row(
            f"`{line.replace(' {}', '').replace('out/', '').replace(' -o out', '')}`",
            f"{count} {unit}",
            *times,
            f"{warm[1]:.0f}",
            f"{ten[1]:.0f}",
        )
    if "workers" in names:
        files = folder_of(scan)(60)
        one, two = (
            measured(f"batch {files} -o out --workers {count} --threads 1 -- us beamform -m able")[0]
            for count in (1, 2)
        )
        print(
            f"\n60 files by ABLE: {one:.1f} s with one single-thread worker, and {two:.1f} s with two: {one / two:.2f}x"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main(sys.argv[1:] or [*CASES, "workers"])
