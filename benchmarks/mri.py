"""MRI beside BART, and the rank rules on real brains: python benchmarks/mri.py DATA_FOLDER [--sake ITERATIONS].

DATA_FOLDER is the one that SIGVOX_DATA names, and `bart` must be on the PATH. An iteration of `bart sake` takes tens
of seconds, so it runs only if asked.
"""

import argparse
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from jobs import best_time, machine, peak_megabytes, row

from sigvox import mri
from sigvox.core.metrics import nrmse
from sigvox.core.parallel import one_blas_thread
from sigvox.mri.fourier import root_sum_of_squares
from sigvox.mri.rank import candidates
from sigvox.mri.scoring import Trial

PATTERNS = ("vd2d", "line1d", "rand2d")
BRAINS = (
    "espirit_examples/full.cfl",
    "lustig_espirit/brain_alias_8ch.mat",
    "loraks/MPRAGE_multi_channel.mat",
    "pvdamp/demo_brain_data.mat",
)


def bart(folder, kspace, *command):
    """The time of a BART command on k-space, and its output as (coils, rows, columns)."""
    mri.save_kspace(mri.KSpace(kspace[None]), folder / "in.cfl")
    start = time.perf_counter()
    subprocess.run(["bart", *command, folder / "in", folder / "out"], check=True, capture_output=True)
    return time.perf_counter() - start, np.fromfile(folder / "out.cfl", np.complex64).reshape(
        -1, *kspace.shape[:0:-1]
    ).mT


def against_bart(data, iterations):
    full = mri.load(data / BRAINS[0]).samples[0]
    full, truth = (values / np.abs(full).max() / 2 for values in (full, root_sum_of_squares(full)))  # as sake needs
    print("| Mask | Rank | NRMSE | Time (s) | nlinv's NRMSE | Its time (s) | Ratio |\n|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for pattern in PATTERNS:
            part = full * np.load(data / f"masks/mask_{pattern}.npy")
            result, ours = mri.reconstruct(part), best_time(lambda part=part: mri.reconstruct(part))
            theirs, image = min(
                (bart(Path(scratch), part, "nlinv", "-i", "8") for _ in range(3)), key=lambda run: run[0]
            )
            image = np.abs(image[0]) * (np.abs(image[0]) * truth).sum() / (np.abs(image) ** 2).sum()
            figures = (nrmse(result.image, truth), ours, nrmse(image, truth), theirs)
            row(pattern, str(result.rank), *(f"{figure:.3g}" for figure in figures), f"{theirs / ours:.1f}x")
        if iterations:
            part = full * np.load(data / "masks/mask_vd2d.npy")
            seconds, kspace = bart(Path(scratch), part, "sake", "-i", str(iterations), "-s", f"{64 / 288:.4f}")
            print(f"\nbart sake, rank 64, {iterations} iterations on vd2d: {seconds:.0f} s, NRMSE", end=" ")
            print(f"{nrmse(root_sum_of_squares(kspace), truth):.3f}")


def excesses(case):
    """Each rule's NRMSE over the best of all the ranks tried, in percent."""
    data, name, pattern = case
    full = mri.load(data / name)
    part = mri.undersample(full, pattern, seed=11)  # not the masks that guided the solver's defaults
    with one_blas_thread():
        trial = Trial(part, full, mri.Sake())
        errors = [trial.error(trial.rank(rule)) for rule in ("auto", "ard", "search", 64)]
        ladder = [rank for rank in candidates(trial.problem.completion, 1.07) if rank > 35]
        return 100 * (np.array(errors) / min(*errors, *map(trial.error, ladder)) - 1)


def rank_rules(data):
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        table = np.array(list(pool.map(excesses, [(data, name, pattern) for name in BRAINS for pattern in PATTERNS])))
    print("\n| Excess NRMSE (%) | auto | ard | search | Rank 64 |\n|---|---|---|---|---|")
    for label, figures in (("Mean", table.mean(axis=0)), ("Worst", table.max(axis=0))):
        row(label, *(f"{figure:.1f}" for figure in figures))


def large(side):
    part = mri.undersample(mri.simulate(coils=32, shape=(side, side), size=0.85, snr=60))
    rank = mri.reconstruct(part).rank
    seconds = best_time(lambda: mri.reconstruct(part))
    return str(side), str(rank), f"{seconds:.2f}", f"{peak_megabytes():.0f}"


def sizes():
    print("\n| 32 coils, side | Rank | Time (s) | Peak memory (MB) |\n|---|---|---|---|")
    for side in (160, 320, 640):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            row(*pool.submit(large, side).result())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sake", type=int, default=0)
    options = parser.parse_args()
    print(machine(), "\n")
    sizes()
    against_bart(options.data / "mri", options.sake)
    rank_rules(options.data / "mri")
