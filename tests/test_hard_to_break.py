"""Whole commands on damaged files, awkward paths, full disks and kills."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from fuzzing import damage
from helpers import echoes
from PIL import Image

from sigvox import SigvoxError, mri, us
from sigvox.cli.main import main
from sigvox.core.arrayfile import ArrayFile
from sigvox.seg.simulation import Organ

SIGVOX = str(Path(sys.executable).with_name("sigvox"))
JOBS = {
    "us": ("scan.uff", "us beamform {} -o {}/image.npz --x -2 2 --z 8 12"),
    "pat": ("scan.hdf5", "pat recon {} -o {}/image.npz --spacing 0.5"),
    "mri": ("scan.npz", "mri recon {} -o {}/image.nii --rank 12"),
    "seg": ("scan.png", "seg predict {} -o {} --model bladder"),
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    us.save(echoes([(0, 0.01)], elements=8, depth=0.015), folder / "scan.uff")
    assert main(["pat", "simulate", "-o", str(folder / "scan.hdf5"), "--sensors", "8"]) == 0
    mri.save_kspace(mri.undersample(mri.simulate(shape=(32, 32), coils=2), acceleration=2), folder / "scan.npz")
    Image.fromarray(Organ((0.03, 0.03, 0.02)).picture((0, 0, -0.05), 0, (96, 96), 1e-3)[0]).save(folder / "scan.png")
    return folder


def written(folder):
    return [path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".predicted"]


def process(line, **limits):
    """The command in a process of its own, under these resource limits."""

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        for name, value in limits.items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name.upper()}"), (value, value))

    return subprocess.Popen(
        [SIGVOX, *line.split()], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=limit
    )


@pytest.mark.parametrize("field", JOBS)
def test_a_damaged_file_gives_a_result_or_a_cause_and_no_partial_output(inputs, field, run):
    name, line = JOBS[field]
    for seed in range(40):
        damage(Path(name), (inputs / name).read_bytes(), np.random.default_rng(seed))
        code, _, err = run(line.format(name, f"out{seed}"))
        assert (code, bool(written(f"out{seed}"))) in ((0, True), (2, False)), (seed, err)
        assert not list(Path().rglob(".sigvox-*"))


@pytest.mark.parametrize("field", JOBS)
def test_paths_with_spaces_accents_and_brackets(inputs, field, run):
    name, line = JOBS[field]
    Path("Prüfung [1] 測").mkdir()
    shutil.copy(inputs / name, source := f"Prüfung [1] 測/é $x %d {name}")
    code, _, err = run(line.format(f"'{source}'", "'à #b'"))
    assert (code, bool(written("à #b"))) == (0, True), err


@pytest.mark.parametrize("field", JOBS)
def test_a_full_disk_keeps_the_old_output(inputs, field, run):
    name, line = JOBS[field]
    line = line.format(inputs / name, "out")
    assert run(line)[0] == 0
    before = {path: path.read_bytes() for path in written("out")}
    err = (command := process(line, fsize=100)).communicate()[1]
    assert (command.returncode, "cannot be written" in err, "Traceback" in err) == (2, True, False), err
    assert {path: path.read_bytes() for path in written("out")} == before


@pytest.mark.parametrize("field", JOBS)
def test_a_folder_that_cannot_be_written(inputs, field, run):
    """Permissions do not bind root, but nothing can be made in /proc."""
    name, line = JOBS[field]
    code, _, err = run(line.format(inputs / name, "/proc/sigvox"))
    assert (code, "/proc/sigvox" in err, "cannot be written" in err) == (2, True, True), err


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_write_keeps_the_old_output(inputs, run, how):
    us.save(us.load(inputs / "scan.uff").select(frames=[0] * 60), "long.uff")
    Path("out.mp4").write_text("old")
    command = process("us beamform long.uff -o out.mp4")
    while not list(Path().glob(".sigvox-*")):
        assert command.poll() is None
        time.sleep(0.005)
    command.send_signal(how)
    assert "Traceback" not in command.communicate()[1]
    assert (command.returncode != 0, Path("out.mp4").read_text()) == (True, "old")
    assert how == signal.SIGKILL or not list(Path().glob(".sigvox-*"))


def test_two_runs_on_one_output_leave_one_whole_result(inputs, run):
    commands = [process(f"us beamform {inputs}/scan.uff -o out.npz --x -{width} {width}") for width in (2, 3)]
    assert [command.wait() for command in commands] == [0, 0]
    assert np.isfinite(np.load("out.npz")["values"]).all()
    assert os.listdir() == ["out.npz"]  # noqa: PTH208


@pytest.mark.parametrize(
    "line",
    [
        "us beamform {}/scan.uff -o out.npz --spacing 0.0005",
        "pat recon {}/scan.hdf5 -o out.npz --spacing 0.001",
        "mri recon huge.h5 -o out.npz",
        "seg predict huge.png -o out --model breast",
        "mri simulate -o out.npz --shape 100000 100000",
    ],
)
def test_what_is_too_large_is_refused_within_1_gib_and_15_seconds(inputs, run, line):
    with h5py.File("huge.h5", "w") as file:
        file.create_dataset("kspace", (2, 64, 20000, 20000), np.complex64, chunks=(1, 1, 64, 64))
    Image.new("1", (12000, 12000)).save("huge.png")
    err = (command := process(line.format(inputs), data=2**30, cpu=15)).communicate()[1]
    assert (command.returncode, "Traceback" in err, "ran out of memory" in err) == (2, False, False), err


def test_a_files_name_stays_text_in_a_report(inputs, run):
    shutil.copy(inputs / "scan.uff", name := "<img src=x onerror=alert(1)> $\\frac$.uff")
    assert run(f"us compare '{name}' -o page.html -m das")[0] == 0
    assert "<img src=x" not in Path("page.html").read_text()
    assert run(f"us beamform '{name}' -o image.png")[0] == 0


def test_a_kernel_cache_that_was_cut_short_is_made_again(tmp_path):
    script = "from sigvox.core.jit import kernel\n@kernel\ndef one(x):\n    return x + 1\nprint(one(1))"
    (tmp_path / "script.py").write_text(script)
    for _ in range(2):
        assert subprocess.check_output([sys.executable, tmp_path / "script.py"]).strip() == b"2"
        (index,) = tmp_path.glob("__pycache__/*.nbi")
        assert index.stat().st_size > 100
        os.truncate(index, 100)


def test_a_damaged_heap_does_not_hang_hdf5(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["name"] = "text"
    content = bytearray(path.read_bytes())
    content[content.index(b"GCOL") + 24] = 99
    path.write_bytes(content)
    with pytest.raises(SigvoxError, match="heap in it is not valid"):
        ArrayFile(path)


@pytest.mark.parametrize("place", ["dataset", "attribute"])
def test_a_damaged_text_type_does_not_crash_hdf5(tmp_path, place):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        (file if place == "dataset" else file.attrs)["name"] = "text"
    path.write_bytes(path.read_bytes().replace(b"\x19\x01\x01\x00", b"\x19\x69\x01\x00"))
    with pytest.raises(SigvoxError, match="data type in it is not valid"):
        ArrayFile(path).attributes(), ArrayFile(path).text("name")


def test_a_preset_that_is_saved_over_is_kept(tmp_path):
    for seed in range(3):
        us.Able.untrained(seed=seed).save(tmp_path)
    for seed, name in enumerate(("earlier-1", "earlier-2", "")):
        assert (
            us.Able.load(tmp_path / name).weights["matrix_0"] == us.Able.untrained(seed=seed).weights["matrix_0"]
        ).all()
