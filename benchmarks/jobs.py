"""The benchmarks' jobs, and how they are timed."""

import os
import platform
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import venv
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import numpy as np

from sigvox import Grid, us
from sigvox.us.methods import named_methods


@dataclass(frozen=True)
class Job:
    """Plane waves on seeded noise: no method here but eigenspace MV takes a time that depends on the samples."""

    probe: us.Probe
    transmits: int
    samples: int
    center_hz: float
    sampling_hz: float
    grid: Grid
    f_number: float = 0.0

    def data(self, transmits=None):
        angles = np.linspace(-0.28, 0.28, self.transmits)[:transmits]
        shape = (1, len(angles), len(self.probe), self.samples, 2)
        samples = np.random.default_rng(0).standard_normal(shape, np.float32).view(np.complex64)[..., 0]
        return us.ChannelData(samples, self.probe, us.Transmits.steered(angles), self.sampling_hz, self.center_hz, 1540)


def _grid(half_width_m, depth_m, shape):
    return Grid.cartesian((-half_width_m, half_width_m), (0.0, depth_m), shape)


_L11, _PICMUS = us.Probe.linear(128, 0.3e-3), _grid(0.019, 0.06, (406, 258))
JOBS = {
    "reference": Job(_L11, 75, 830, 5.208e6, 5.208e6, _PICMUS),
    "few": Job(_L11, 3, 830, 5.208e6, 5.208e6, _PICMUS),
    "small": Job(us.Probe.linear(64, 0.3e-3), 7, 400, 2.7e6, 2.7e6, _grid(0.018, 0.04, (141, 127))),
    "wide": Job(us.Probe.linear(192, 0.23e-3), 15, 2048, 7.6e6, 30.4e6, _grid(0.022, 0.04, (396, 435)), 1.5),
    "curved": Job(us.Probe.curved(128, 0.5e-3, 0.05), 11, 1200, 3.5e6, 7e6, _grid(0.035, 0.1, (455, 319))),
}


def named(name, elements=128):
    """A method by its short name. "published" is that ABLE network, whose time does not depend on its weights."""
    return us.Able.untrained(us.Published(elements)) if name == "published" else named_methods([name])[name]


def best_time(run, budget_s=3.0):
    """The best of up to ten runs. The caller warms up."""
    times = []
    while sum(times) < budget_s and len(times) < 10:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def in_peer(environment, packages, command, **job):
    """Run a script of this folder in a peer's own environment, made on first use. Arrays go in and come out."""
    python = environment / ("Scripts" if sys.platform == "win32" else "bin") / "python"
    if not python.exists():
        venv.create(environment, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *packages], check=True)
    with tempfile.TemporaryDirectory() as folder:
        given, result = Path(folder, "job.npz"), Path(folder, "result.npz")
        np.savez(given, **job)
        script = Path(__file__).with_name(command[0])
        done = subprocess.run([python, script, *command[1:], given, result], capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        with np.load(result) as file:
            return dict(file)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def machine():
    info = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    name = next((line.split(":")[1].strip() for line in info.splitlines() if "model name" in line), platform.machine())
    vectors = "AVX-512" if "avx512f" in info else "AVX2" if "avx2" in info else "no AVX2"
    return f"{name}, {os.cpu_count()} cores, {vectors}"


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def real_scan(data_folder, name, scratch):
    """One of the real scans, through its shipped description if it needs one."""
    source = Path(data_folder).resolve() / "us" / name
    if name == "must_disk":
        return us.load(source / "PWI_disk.mat")
    folder = shutil.copytree(source, Path(scratch, name), copy_function=shutil.copyfile)
    folder.chmod(0o700)
    return us.load(shutil.copy(files("sigvox.us") / "descriptions" / f"{name}.toml", folder))
