"""Photoacoustics beside j-Wave and PATATO: python benchmarks/pat.py DATA_FOLDER [waves mouse features].

DATA_FOLDER is the one that SIGVOX_DATA names. Each peer is installed into its own environment on first use, and
PATATO's model-based run needs 7 GB.
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from jobs import best_time, in_peer, machine, peak_megabytes, row

from sigvox import Grid, pat
from sigvox.core.metrics import nrmse

WIDTH_M = 0.024975
SIZES = ((64, 64, 297), (96, 64, 450), (128, 128, 600), (180, 128, 850), (256, 128, 1203))
"""Pixels on a side, sensors and steps."""


def timed(run):
    """The first run's time, and the best of the later ones."""
    start = time.perf_counter()
    run()
    return time.perf_counter() - start, best_time(run, 2.0)


def waves(_, peers):
    row("Job", "j-Wave (ms)", "Fast route (ms)", "Ratio", "With set-up (ms)", "Solver (ms)", "Ratio", "Differences")
    for index, (side, count, steps) in enumerate([(32, 8, 50), *SIZES]):  # the first loads the kernels
        cells = np.rint(side / 2 + pat.arc(count, side / 2 - 12)).astype(int)
        p0, span = pat.phantom("blobs", side, 1), (0, (side - 1) * 1e-4)
        scanner = {"sensors_m": cells[:, ::-1] * 1e-4, "times_s": 2e-8 * np.arange(1, steps + 1)}
        grid = Grid.cartesian(span, span, p0.shape)
        models = [pat.WaveModel(grid, **scanner, sound_speed_m_s=c) for c in (1500, np.full(p0.shape, 1500))]
        (first, fast), (_, solver) = (timed(lambda m=model, p=p0: m(p)) for model in models)
        if index:
            peer = in_peer(
                peers / "jwave", ["jwave==0.2.1"], ["pat_peers.py", "waves"], p0=p0, cells=cells, steps=steps
            )
            theirs, apart = float(peer["seconds"]), ", ".join(f"{nrmse(m(p0), peer['values']):.0e}" for m in models)
            times = f"{theirs * 1e3:.0f}", f"{fast * 1e3:.2g}", f"{theirs / fast:.0f}x", f"{first * 1e3:.0f}"
            row(
                f"{side} px, {count} sensors, {steps} steps",
                *times,
                f"{solver * 1e3:.0f}",
                f"{theirs / solver:.1f}x",
                apart,
            )


def mouse_scan(data, side=256):
    grid = Grid.cartesian((-WIDTH_M / 2, WIDTH_M / 2), (-WIDTH_M / 2, WIDTH_M / 2), (side, side))
    return pat.load(data / "msot_mouse/test_data.hdf5").select(wavelengths=0), grid


def from_cold(data, method, whole_band):
    """In a process of its own: the time with all set-up but the loading of kernels, the residual and the memory."""
    scan, grid = mouse_scan(data)
    scan = replace(scan, band_hz=None) if whole_band else scan
    pat.reconstruct(scan, mouse_scan(data, 16)[1], method)
    start = time.perf_counter()
    image = pat.reconstruct(scan, grid, method)
    return time.perf_counter() - start, nrmse(pat.WaveModel.of(scan, grid)(image.values), scan.traces), peak_megabytes()


def mouse(data, peers):
    scan, grid = mouse_scan(data)
    job = {"traces": scan.traces, "irf": scan.impulse_response, "side": 256, "width_m": WIDTH_M}
    job |= {"positions_m": np.pad(scan.sensors_m, ((0, 0), (0, 1))), "sampling_hz": scan.sampling_hz}

    def patato(name):
        return in_peer(peers / "patato", ["patato==0.7.0"], ["pat_peers.py", name], **job, speed=scan.sound_speed_m_s)

    peer, (_, ours) = patato("backprojection"), timed(lambda: pat.reconstruct(scan, grid))
    alike = np.corrcoef(peer["values"].ravel(), pat.reconstruct(scan, grid).values.ravel())[0, 1]
    print(
        f"Back-projection: {ours * 1e3:.0f} ms; PATATO {peer['seconds'] * 1e3:.0f} ms ({peer['seconds'] / ours:.1f}x),"
    )
    print(
        f"its sum alone {peer['sum_seconds'] * 1e3:.0f} ms ({peer['sum_seconds'] / ours:.1f}x); correlation {alike:.3f}"
    )

    peer = patato("model_based")
    row("Model-based", "Time (s)", "Ratio", "Residual", "Memory (MB)")
    row("PATATO, 10 iterations", f"{peer['seconds']:.1f}", "", f"{peer['residual']:.4f}", f"{peer['megabytes']:.0f}")
    whole, model = replace(scan, band_hz=None), pat.WaveModel.of(replace(scan, band_hz=None), grid)
    steps = (pat.Tikhonov(0, count) for count in (5, 8, 10, 12, 15, 20, 30, 50, 100))
    enough = next(
        m for m in steps if nrmse(model(pat.reconstruct(whole, grid, m).values), scan.traces) <= peer["residual"]
    )
    methods = {f"{enough.iterations} iterations, to that residual": enough, "Tikhonov, defaults": pat.Tikhonov()}
    for name, method in (methods | {"Total variation": pat.TotalVariation(), "Unrolled": pat.Unrolled.load()}).items():
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            seconds, residual, megabytes = pool.submit(from_cold, data, method, method is enough).result()
        shown = f"{residual:.4f}" if method is enough else ""
        row(name, f"{seconds:.2f}", f"{peer['seconds'] / seconds:.0f}x", shown, f"{megabytes:.0f}")


def features(data, _):
    scan, grid = mouse_scan(data)
    many = replace(scan, traces=np.repeat(scan.traces, 32, 0))
    jobs = [(scan.select(sensors=slice(0, None, 4)), grid), (scan, grid), (many, grid), mouse_scan(data, 512)]
    row("Seconds a frame", "64 sensors", "256 sensors", "32 frames", "512 px")
    for method in (pat.Backprojection(), pat.TimeReversal(), pat.Tikhonov(), pat.TotalVariation(), pat.Unrolled.load()):
        times = [timed(lambda job=job, m=method: pat.reconstruct(*job, m))[1] / job[0].frame_count for job in jobs]
        row(method.name, *(f"{seconds:.2g}" for seconds in times))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=["waves", "mouse", "features"])
    parser.add_argument("--peers", type=Path, default=Path(__file__).parents[1] / ".peers")
    options = parser.parse_args()
    print(machine())
    for part in options.parts:
        {"waves": waves, "mouse": mouse, "features": features}[part](options.data / "pat", options.peers)
