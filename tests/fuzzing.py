"""Feeding the readers damaged files.

    pytest tests/*/formats tests/seg tests/test_hard_to_break.py --basetemp CORPUS
    python tests/fuzzing.py CORPUS 10000 [READER...]

For each reader, the smallest file that the tests left is damaged in that many ways. It needs `fork`.
"""

import logging
import mmap
import os
import re
import resource
import shutil
import signal
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from pathlib import Path

import h5py
import numpy as np

from sigvox import SigvoxError, mri, pat, seg, us
from sigvox.core import presets
from sigvox.mri import sampling
from sigvox.pat import summary as pat_summary
from sigvox.seg.formats.masks import Masks
from sigvox.seg.splits import Table
from sigvox.us import summary as us_summary

WORDS = [
    b"nan",
    b"inf",
    b"-1",
    b"0",
    b"1e308",
    b"99999999999",
    b'""',
    b"[]",
    b"{}",
    b"null",
    b"true",
    b"\xff\xfe",
    b"[[1]]",
    b"1.5",
]


def _ultrasound(path):
    us_summary.describe(us.load(path))


def _photoacoustic(path):
    pat_summary.describe(data := pat.load(path))
    np.asarray(data.traces[:1])


def _kspace(path):
    sampling.describe(mri.load(path))


def _labels(path):
    for label in (labels := seg.Labels(path.parent)).current().values():
        labels.mask(label.name)


def _coco(path):
    for name, (shape, _) in (masks := Masks(path))._shapes.items():
        masks.of(name, shape)


ARRAYS = (".uff", ".h5", ".hdf5", ".mat", ".npz", ".npy", ".toml", ".mrd", ".dat", ".hdr", ".msot")
OPENERS = {
    "us": (ARRAYS, _ultrasound),
    "pat": (ARRAYS, _photoacoustic),
    "mri": (ARRAYS, _kspace),
    "seg": ((".png", ".jpg", ".tif", ".dcm"), lambda path: seg.load(path, blank=False)),
    "mask": ((".png",), seg.load_mask),
    "coco": ((".json",), _coco),
    "labels": ((".jsonl",), _labels),
    "table": ((".csv",), Table),
    "preset": (
        (".json",),
        lambda path: presets.load(path.with_name(presets.CARD).parent, "seg") if path.name == presets.CARD else 1 / 0,
    ),
}


def damage(path, original, rng):
    """Write the file with a few bytes or words changed, cut short, or if it is HDF5, with one array spoilt."""
    content, kind = bytearray(original), rng.random()
    words = list(re.finditer(rb'"[^"\n]*"|[\w.+-]+', original)) if b"\0" not in original[:4096] else []
    if kind < 0.1:
        del content[rng.integers(len(content)) :]
    elif words and kind < 0.7:
        word, other = (words[index] for index in rng.integers(len(words), size=2))
        content[word.start() : word.end()] = WORDS[rng.integers(len(WORDS))] if kind < 0.55 else other[0]
    elif kind < 0.6 or not original.startswith(b"\x89HDF"):
        for _ in range(rng.integers(1, 5)):
            at = int(len(content) * rng.random() ** rng.choice([1, 3]))  # headers come first
            new = (rng.bytes(1), rng.bytes(4), b"\xff" * 4, b"\0" * 4, b"\xff\xff\xff\x7f")[rng.integers(5)]
            content[at : at + len(new)] = new
    path.write_bytes(content)
    if content == original and original.startswith(b"\x89HDF"):
        with h5py.File(path, "r+") as file:
            file.visit((names := []).append)
            del file[name := names[rng.integers(len(names))]]
            spoilt = (None, np.nan, -1, 0, 1e300, 2**62, "text", np.zeros(0), np.ones((2, 3)), 1j)[rng.integers(10)]
            if spoilt is not None:
                file[name] = spoilt


def readers(corpus):
    """The smallest file that each reader opens. A reader is known by which of the formats' modules it runs."""
    found = {}
    for path in sorted(
        (path for path in corpus.rglob("*") if path.is_file() and not path.is_symlink()),
        key=lambda path: path.stat().st_size,
    ):
        for field, (suffixes, opener) in OPENERS.items() if path.stat().st_size < 2**22 else ():
            if path.suffix in suffixes:
                called = []
                sys.setprofile(
                    lambda frame, *_, called=called: (
                        called.append(frame.f_code) if frame.f_code.co_name == "read" else None
                    )
                )
                try:
                    opener(path)
                except Exception:
                    continue
                finally:
                    sys.setprofile(None)
                modules = [Path(code.co_filename).stem for code in called if f"{field}/formats" in code.co_filename]
                found.setdefault(
                    f"{field}-{modules[0] if modules else path.stem if field == 'labels' else path.suffix[1:]}",
                    (path, opener),
                )
    return found


def fuzz(source, opener, count):
    """How many of the damaged files opened or were refused, and the numbers of those that did neither."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(source.parent, folder, dirs_exist_ok=True)
        path, original, faults = Path(folder, source.name), source.read_bytes(), {}
        shared = np.frombuffer(mmap.mmap(-1, 32), np.int64)  # the next number, then opened, refused and raised
        while shared[0] < count:
            if not (child := os.fork()):
                resource.setrlimit(resource.RLIMIT_DATA, (2**33, 2**33))
                while shared[0] < count:
                    shared[0] += 1
                    damage(path, original, np.random.default_rng(int(shared[0])))
                    signal.setitimer(signal.ITIMER_PROF, 10)  # of CPU time, so a busy machine is no hang
                    try:
                        opener(path)
                        shared[1] += 1
                    except SigvoxError:
                        shared[2] += 1
                    except Exception:
                        shared[3] += 1
                        print(shared[0], *traceback.format_exc().splitlines()[-4:], flush=True) if shared[
                            3
                        ] < 4 else None
                os._exit(0)
            if status := os.waitpid(child, 0)[1]:
                faults[int(shared[0])] = "hang" if status == signal.SIGPROF else f"crash {status & 127}"
        return dict(zip(("opened", "refused", "tracebacks"), shared[1:].tolist(), strict=True)) | Counter(
            faults.values()
        ), list(faults)


if __name__ == "__main__":
    logging.disable()
    warnings.simplefilter("ignore")
    for name, (source, opener) in sorted(readers(Path(sys.argv[1])).items()):
        if name in sys.argv[3:] or len(sys.argv) == 3:
            print(name, source.name, *fuzz(source, opener, int(sys.argv[2])), flush=True)
