"""Every feature, cold and warm, on a usual input and on ten times as much: python benchmarks/scaling.py [WORD...].

Words choose the commands that hold them, or `demos` or `workers`. Cold is with no compiled kernels on disk. Python is
the same work in a process that has done it before. The floor is the warm command on one frame, slice, file or step.
"""

import contextlib
import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from jobs import JOBS, machine, row
from PIL import Image

from sigvox import Grid, mri, pat, us
from sigvox.cli.main import main as command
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


def in_python(line):
    for _ in range(2):
        shutil.rmtree("out", ignore_errors=True)
        start = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            assert not command(line.split())
    return time.perf_counter() - start


def ultrasound(count):
    us.save(replace(JOBS["few"].data().select(frames=[0] * count), prf_hz=1e4), name := f"us{count}.uff")
    return name


@cache
def photoacoustic(count):
    """Two wavelengths of tissue in a 270 degree arc, with a band and a noise like a real scanner's."""
    grid, sensors = Grid.cartesian((-0.01, 0.01), (-0.01, 0.01), (192, 192)), pat.arc(128, 0.03, 1.5 * np.pi)
    physics = {"sound_speed_m_s": 1500, "propagation": "3d", "impulse_response": pat.transducer(4e6, 1.2, 4e7, 0.3)}
    model = pat.WaveModel(grid, sensors_m=sensors, times_s=np.arange(1500) / 4e7, **physics)
    images = np.array([[pat.phantom("tissue", 192, index)] * 2 for index in range(count)])
    recording = replace(pat.simulate(model, images, snr_db=20), wavelengths_m=[7e-7, 8.5e-7], made_by=None)
    pat.save_recording(recording, name := f"pat{count}.hdf5")
    return name


def subject(count):
    mri.save_kspace(mri.simulate(slices=count, shape=(160, 144), seed=4), name := f"full{count}.npz")
    return name


def kspace(count):
    one = mri.undersample(mri.simulate(shape=(160, 144), seed=4), seed=4)
    mri.save_kspace(
        replace(one, samples=one.samples[[0] * count], mask=one.mask[0], stack=(count,)), name := f"mri{count}.npz"
    )
    return name


def cut(index):
    return Organ((0.04, 0.035, 0.025)).picture((0, index % 40 * 1e-3, -0.05), 0, (480, 640), 2.2e-4, seed=index * 77)


def clip(count):
    video.save((np.dstack([cut(index)[0]] * 3) for index in range(count)), name := f"clip{count}.mp4", 20)
    return name


def folder_of(make):
    def folder(count):
        Path(name := f"{make.__name__}{count}s").mkdir(exist_ok=True)
        for index in range(count):
            make(Path(name), index)
        return name

    return folder


def picture(folder, index):
    for values, ending in zip(cut(index), ("", "_mask"), strict=True):
        Image.fromarray(values).save(folder / f"{index}{ending}.png", compress_level=1)


def scan(folder, index):
    shutil.copy("us1.uff" if Path("us1.uff").exists() else ultrasound(1), folder / f"{index}.uff")


def spacing(usual_mm):
    return lambda tenths: f"{usual_mm * (10 / tenths) ** 0.5:.3f}"


CASES = [
    ("us beamform {} -o out/a.npz", ultrasound, 20, "frames"),
    ("us beamform {} -m able -o out/a.npz", ultrasound, 10, "frames"),
    ("us beamform {} -m mv -o out/a.npz", ultrasound, 2, "frames"),
    ("us beamform {} -o out/a.mp4", ultrasound, 20, "frames"),
    ("us doppler {} --clutter none -o out/a.png", lambda count: ultrasound(max(count, 2)), 20, "frames"),
    ("us compare us1.uff --spacing {} -o out/a.html", spacing(0.25), 10, "x 4,000 pixels"),
    ("us convert {} -o out/a.uff", ultrasound, 20, "frames"),
    ("us simulate cysts --transmits {} -o out/a.uff", str, 5, "transmits"),
    ("us train us1.uff --spacing 0.3 --steps {} -o out", str, 300, "steps"),
    ("pat recon {} -o out/a.npz", photoacoustic, 10, "frames"),
    ("pat recon {} -m tv -o out/a.npz", photoacoustic, 4, "frames"),
    ("pat recon {} -m unrolled -o out/a.npz", photoacoustic, 4, "frames"),
    ("pat recon {} --sound-speed auto -o out/a.npz", photoacoustic, 4, "frames"),
    ("pat unmix {} -o out/a.npz", photoacoustic, 10, "frames"),
    ("pat compare pat1.hdf5 --sensors 32 --spacing {} -o out/a.html", spacing(0.15), 10, "x 2,000 pixels"),
    ("pat simulate --frames {} -o out/a.hdf5", str, 20, "frames"),
    ("pat train --steps {} -o out", str, 5, "steps"),
    ("mri recon {} -o out/a.npz", kspace, 6, "slices"),
    ("mri recon {} -m loraks -o out/a.nii", kspace, 2, "slices"),
    ("mri undersample {} -o out/a.npz", subject, 10, "slices"),
    ("mri compare {} -o out/a.html", subject, 10, "slices"),
    ("mri simulate --slices {} -o out/a.npz", str, 10, "slices"),
    ("seg predict {} --model bladder -o out", clip, 50, "frames"),
    ("seg predict {} --model breast -o out", folder_of(picture), 20, "files"),
    ("seg evaluate {} --model bladder", folder_of(picture), 20, "files"),
    ("seg draft {} -o out", folder_of(picture), 2, "files"),
    ("seg train picture20s --folds 1 --steps {} -o out", str, 5, "steps"),
    ("robot evaluate --episodes {}", str, 20, "episodes"),
    ("robot train --start default --steps {} -o out", str, 4096, "steps"),
    ("batch {} -o out -- us beamform", folder_of(scan), 10, "files"),
]


def main(words):
    print(
        f"{machine()}\n\n| Command | Usual | Floor (s) | Cold (s) | Warm (s) | Python (s) | 10x (s) | MB | 10x (MB) |"
    )
    print("|---" * 9 + "|")
    ultrasound(1), photoacoustic(1), folder_of(picture)(20)
    for line, make, count, unit in (case for case in CASES if any(word in case[0] for word in words or [""])):
        one, usual, large = (line.format(make(size)) for size in (1, count, 10 * count))
        with tempfile.TemporaryDirectory() as kernels:
            runs = [measured(each, NUMBA_CACHE_DIR=kernels) for each in (usual, one, one, usual, large)]
        cold, _, floor, warm, ten = runs  # a lone image may have kernels of its own to compile
        times = (f"{seconds:.1f}" for seconds in (floor[0], cold[0], warm[0], in_python(usual), ten[0]))
        shown = re.sub(r" (--[a-z]+ (?=\{)|--spacing \S+ )?(\{\}|\w+\d+(\.\w+|s))| -o out(?!/)|out/", "", line)
        row(f"`{shown}`", f"{count} {unit}", *times, f"{warm[1]:.0f}", f"{ten[1]:.0f}")
    if "demos" in words or not words:
        print()
        for line in ("--help", *(f"demo {field} -o out" for field in ("us", "pat", "mri", "seg", "robot"))):
            print(f"sigvox {line}: {min(measured(line)[0] for _ in range(2)):.1f} s")
    if "workers" in words or not words:
        line = f"batch {folder_of(scan)(60)} -o out --threads 1 --workers {{}} -- us beamform -m able"
        one, two = (measured(line.format(count))[0] for count in (1, 2))
        print(f"\n60 files by ABLE: {one:.1f} s with one single-thread worker, {two:.1f} s with two: {one / two:.2f}x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main(sys.argv[1:])
