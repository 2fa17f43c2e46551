import csv
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
import pytest
from helpers import echoes

from sigvox import SigvoxError, batch, us
from sigvox.core.executors import Processes, executor_for
from sigvox.core.parallel import thread_count

SIGVOX, DASK = (str(Path(sys.executable).with_name(name)) for name in ("sigvox", "dask"))
COMMAND = ["--", "us", "beamform", "--x", "-2", "2", "--z", "8", "12"]
DAMAGED = range(7, 200, 20)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """200 scans, each of a point with its own strength. Ten are damaged."""
    folder = tmp_path_factory.mktemp("archive")
    for index in range(200):
        us.save(
            echoes([(0, 0.01, index + 1)], elements=8, depth=0.015),
            path := folder / f"day {index % 2} é" / f"{index}.uff",
        )
        if index in DAMAGED:
            path.write_bytes((b"", b"not a scan", path.read_bytes()[:3000])[index % 3])
    return folder


def summary(folder):
    return {row["input"]: row for row in csv.DictReader(Path(folder, "summary.csv").read_text().splitlines())}


def check(folder):
    rows = summary(folder)
    assert sorted(
        int(Path(name).stem) for name, row in rows.items() if row["status"] == "failed" and row["cause"]
    ) == list(DAMAGED)
    outputs = list(folder.glob("day*/*"))
    peaks = np.array([abs(np.load(path)["values"]).max() / (int(path.stem) + 1) for path in outputs])
    assert (len(rows), len(peaks)) == (200, 190)
    assert peaks == pytest.approx(peaks[0], rel=1e-4)
    assert peaks[0] > 0


def started(archive, folder, *options):
    """A batch that has made some outputs."""
    process = subprocess.Popen(
        [SIGVOX, "batch", archive, "-o", folder, "--json", *options, *COMMAND],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    while len(list(folder.glob("day*/*"))) < 20:
        assert process.poll() is None, process.communicate()
        time.sleep(0.02)
    return process


def workers_of(process):
    return [child for child in psutil.Process(process.pid).children() if "spawn_main" in " ".join(child.cmdline())]


def test_a_killed_worker_changes_nothing(archive, tmp_path):
    process = started(archive, tmp_path, "--workers", "2")
    workers_of(process)[0].kill()
    out, err = process.communicate()
    assert (process.returncode, json.loads(out)["done"], "Traceback" in err) == (2, 190, False)
    check(tmp_path)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_batch_carries_on_and_leaves_no_worker(archive, tmp_path, how):
    workers = workers_of(process := started(archive, tmp_path))
    process.send_signal(how)
    assert "Traceback" not in process.communicate(timeout=30)[1]
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in psutil.wait_procs(workers, 1)[1])
    assert 18 <= json.loads(started(archive, tmp_path).communicate()[0])["reused"] < 190
    check(tmp_path)


def test_a_dask_cluster_that_loses_a_worker(archive, tmp_path):
    with ExitStack() as stack:

        def launch(*words):
            options = [
                "--host",
                "127.0.0.1",
                "--dashboard-address",
                "127.0.0.1:0",
                "--no-dashboard",
                "--scheduler-file",
                tmp_path / "scheduler.json",
            ]
            process = stack.enter_context(
                subprocess.Popen([DASK, *words, *options], stderr=subprocess.DEVNULL, cwd=tmp_path)
            )
            stack.callback(process.kill)
            return process

        scheduler = launch("scheduler", "--port", "0")
        while not (tmp_path / "scheduler.json").exists() or not (tmp_path / "scheduler.json").read_text().endswith("}"):
            assert scheduler.poll() is None
            time.sleep(0.1)
        workers = [launch("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
        address = json.loads((tmp_path / "scheduler.json").read_text())["address"]
        process = started(archive, tmp_path / "out", "--scheduler", address)
        workers[0].kill()
        process.communicate(timeout=120)
        with executor_for(scheduler=address) as executor:
            assert list(executor.map(thread_count, [None])) == [1]
    check(tmp_path / "out")


def doubled(source, target):
    if source.read_text() == "die":
        os._exit(1)
    target.write_text(str(2 * int(source.read_text())))
    return {"value": int(source.read_text())}


@pytest.fixture
def numbers(tmp_path):
    """numbers(**options): the names that a batch over six small files had to work on."""
    (tmp_path / "in").mkdir()
    for index in range(6):
        (tmp_path / "in" / f"{index}.dat").write_text(str(index))

    def again(settings="", **options):
        with ThreadPoolExecutor(2) as pool:
            outcomes = batch.run(
                batch.Job(doubled, ".out", settings),
                batch.find([tmp_path / "in"]),
                tmp_path / "out",
                **{"executor": pool, **options},
            )
        return [outcome.name for outcome in outcomes if not outcome.reused]

    return again


def test_only_what_changed_is_redone(numbers, tmp_path):
    assert (len(numbers()), numbers()) == (6, [])
    (tmp_path / "in/0.dat").touch()
    before = (tmp_path / "in/1.dat").stat()
    (tmp_path / "in/1.dat").write_text("7")
    os.utime(tmp_path / "in/1.dat", ns=(before.st_atime_ns, before.st_mtime_ns))
    (tmp_path / "out/2.out").unlink()
    (tmp_path / "out/3.out").write_text("")
    (tmp_path / "in/4.dat").write_text("=bad")
    assert numbers() == ["1.dat", "2.dat", "3.dat", "4.dat"]
    assert (tmp_path / "out/1.out").read_text() == "14"
    assert not (tmp_path / "out/4.out").exists()
    assert (tmp_path / "out/.batch/outdated/4.out").read_text() == "8"
    assert summary(tmp_path / "out")["5.dat"]["value"] == "5"
    assert len(numbers("other")) == 6


def test_bad_settings_and_others_files_lose_nothing(numbers, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/1.out").write_text("mine")
    numbers()
    assert (tmp_path / "out/.batch/outdated/1.out").read_text() == "mine"
    with ThreadPoolExecutor(1) as pool:
        batch.run(
            batch.Job(lambda *_: 1 / 0, ".out", "typo"), batch.find([tmp_path / "in"]), tmp_path / "out", executor=pool
        )
    assert numbers() == []


def test_shards_share_the_work_and_one_table(numbers, tmp_path):
    assert numbers(shard=(1, 4)) == ["1.dat", "5.dat"]
    assert summary(tmp_path / "out")["0.dat"]["status"] == "waiting"
    assert sum(len(numbers(shard=(index, 4))) for index in (0, 2, 3)) == 4
    assert {row["status"] for row in summary(tmp_path / "out").values()} == {"done"}
    with pytest.raises(SigvoxError, match="counted from 0"):
        numbers(shard=(4, 4))


def test_two_runs_on_one_folder_do_each_file_once(numbers):
    with ThreadPoolExecutor(2) as pool:
        assert sum(len(done.result()) for done in [pool.submit(numbers), pool.submit(numbers)]) == 6


def test_a_file_that_kills_its_worker_is_named(numbers, tmp_path, monkeypatch):
    (tmp_path / "job.py").write_text(
        "import os\ndef run(source, target):\n    return os._exit(1) if source.stem == '2' else {}\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    with Processes(2) as pool:
        outcomes = batch.run(
            batch.Job(__import__("job").run, None), batch.find([tmp_path / "in"]), tmp_path / "out", executor=pool
        )
        assert pool.submit(thread_count).result() == max(thread_count() // 2, 1)
    assert [(one.name, "died twice" in one.cause) for one in outcomes if one.status != "done"] == [("2.dat", True)]


def test_names_that_would_clash_keep_their_extensions():
    names = batch.inputs.output_names(["a.h5", "A.mat", "a.h5.uff", "b.h5", "1.2.840"], ".png")
    assert list(names.values()) == ["a.h5.png", "A.mat.png", "a.h5.uff.png", "b.png", "1.2.840.png"]


def test_a_list_with_a_header_file_and_a_mask(run):
    run("mri simulate -o a.cfl --shape 32 32 --coils 2")
    np.save("mask.npy", np.random.default_rng(0).random((32, 32)) < 0.5)
    Path("list.txt").write_bytes(b"\xef\xbb\xbfa.cfl\r\n\r\ngone.cfl\r\n")
    line = "batch list.txt -o out --suffix cfl --json -- mri undersample --mask=mask.npy"

    def reused():
        answer = json.loads(run(line)[1])
        assert [one["cause"] for one in answer["files"]] == ["", "cannot be read: no such file"]
        return answer["reused"]

    assert (reused(), reused()) == (0, 1)
    assert sorted(path.name for path in Path("out").glob("a*")) == ["a.cfl", "a.hdr"]
    np.save("mask.npy", np.random.default_rng(1).random((32, 32)) < 0.5)
    assert reused() == 0
    Path("a.hdr").write_text(Path("a.hdr").read_text() + "\n")
    assert reused() == 0


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (". -o out", "after -- a command"),
        (". -o out -- us beamform --metod mv", "--metod"),
        (". -o out -- us beamform -o a.png", "names each output"),
        (". -o out -- robot evaluate", "cannot be run as a batch"),
        (". -o . -- us beamform", "could be overwritten"),
        (". -o out -- seg predict --model breast", "holds no files"),
        (". -o out --shard 3 -- us beamform", "takes I/N"),
    ],
)
def test_mistakes_are_named_before_any_work(run, line, cause):
    Path("a.uff").touch()
    code, _, err = run(f"batch {line}")
    assert (code, cause in err) == (2, True), err


def copied(source, target):
    target.write_bytes(source.read_bytes())
    return {}


def test_later_runs_with_other_files_lose_no_row_and_no_output(tmp_path):
    for day, name in (("one", "a"), ("one", "b"), ("two", "a"), ("three", "a")):
        (source := tmp_path / day / f"{name}.bin").parent.mkdir(exist_ok=True)
        source.write_text(day.ljust(8))
        batch.run(batch.Job(copied, ".out"), batch.find([source]), tmp_path / "out", executor=ThreadPoolExecutor(1))
    assert sorted(summary(tmp_path / "out")) == ["a.bin", "b.bin"]
    assert sorted(path.read_text().strip() for path in (tmp_path / "out").rglob("a*.out")) == ["one", "three", "two"]


def test_a_job_that_is_cancelled_as_a_whole_ends_quietly(archive, tmp_path):
    process = started(archive, tmp_path)
    for one in (*workers_of(process), process):
        one.terminate()
    assert "Traceback" not in process.communicate(timeout=30)[1]
