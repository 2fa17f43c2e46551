"""Each feature on its own: python benchmarks/features.py DATA_FOLDER.

DATA_FOLDER is the one that SIGVOX_DATA names. Each method's peak memory is that of a process of its own.
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from jobs import JOBS, best_time, machine, named, peak_megabytes, real_scan, row

from sigvox import Grid, us


def reference_job(name):
    job, method = JOBS["reference"], named(name)
    data = job.data()
    us.beamform(data.select(transmits=0), Grid.cartesian((0, 0), (0.01, 0.01), (1, 1)), method)
    settings = ({"f_number": 0}, {"f_number": 0, "summed": True}, {})
    times = [best_time(lambda o=options: us.beamform(data, job.grid, method, **o)) for options in settings]
    return [f"{seconds:.3g}" for seconds in times] + [f"{peak_megabytes():.0f}"]


def main(data_folder):
    print(f"{machine()}\n\n| Method | Per transmit (s) | Summed (s) | At f/1.5 (s) | Peak memory (MB) |")
    print("|---|---|---|---|---|")
    for name in ("das", "cf", "gcf", "dmas", "able", "published", "mv", "emv"):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            row(name, *pool.submit(reference_job, name).result())

    print("\n| Job | Time (s) |\n|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        disc, grid = (
            real_scan(data_folder, "must_disk", scratch),
            Grid.cartesian((-0.0125, 0.0125), (0.01, 0.035), (251, 251)),
        )
        for f_number in (1.5, 0):
            seconds = best_time(lambda f=f_number: us.beamform(disc, grid, f_number=f))
            row(f"The disc's 32 RF frames on 251 x 251, f-number {f_number}, in Python", f"{seconds:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
