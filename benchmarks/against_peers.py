"""sigvox beside vbeam and zea, in one run: python benchmarks/against_peers.py [--jobs ...] [--methods ...].

Each peer is installed into its own environment on first use. On a CPU with AVX-512, run it again with
NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx2,+fma for the figures that a laptop would see.
"""

import argparse
from pathlib import Path

import numpy as np
from jobs import JOBS, best_time, in_peer, machine, named, row

from sigvox import us

PEERS = {"vbeam": "vbeam==1.0.10", "zea": "zea==0.1.8"}
PEER_TRANSMITS = {"mv": 1, "able": 8, "published": 8}
"""The peer is timed on at most this many transmits and scaled up, as a whole job would take minutes to an hour."""


def run_peer(folder, peer, method, job, data):
    result = in_peer(
        folder / peer,
        [PEERS[peer], "jax"],
        ["peers.py", peer, method],
        samples=data.samples,
        positions_m=data.probe.positions_m,
        angles_rad=data.transmits.angles_rad,
        sampling_hz=data.sampling_hz,
        center_hz=data.center_hz,
        speed=data.sound_speed_m_s,
        x_m=job.grid.x_m,
        z_m=job.grid.z_m,
        f_number=job.f_number,
    )
    return result["image"], float(result["seconds"])


def agreement(ours, theirs, data, grid):
    """The envelopes' correlation, to show that both did the same job.

    It is taken where every wave passes. Outside, zea times a wave from the array's end, and sigvox as a plane.
    """
    x, _, z = np.moveaxis(grid.positions_m(), 2, 0)
    offsets = np.abs(x[..., None] - z[..., None] * np.tan(data.transmits.angles_rad))
    lit = (offsets < 0.45 * data.probe.width_m).all(axis=-1) & (z > 0.005)
    return np.corrcoef(np.abs(ours[lit]), np.abs(np.nan_to_num(theirs[lit])))[0, 1]


def compare(folder, name, label):
    job, peer = JOBS[name], "vbeam" if label == "das" else "zea"
    method, learned = named(label, len(job.probe)), label in ("able", "published")
    whole, part = job.data(), job.data(PEER_TRANSMITS.get(label))
    image = us.beamform(part, job.grid, method, f_number=job.f_number).values[0]
    ours = best_time(lambda: us.beamform(whole, job.grid, method, f_number=job.f_number))
    theirs, seconds = run_peer(folder, peer, "able" if learned else label, job, part)
    seconds *= len(whole.transmits) / len(part.transmits)
    same = "" if learned else f"{agreement(image, theirs, part, job.grid):.2f}"  # zea's network has random weights
    row(name, label, f"{ours:.3g}", f"{peer} {seconds:.3g}", f"{seconds / ours:.1f}x", same)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", default=list(JOBS), choices=JOBS)
    parser.add_argument("--methods", nargs="+", default=["das", "cf", "gcf", "dmas", "mv", "able", "published"])
    parser.add_argument("--peers", type=Path, default=Path(__file__).parents[1] / ".peers")
    options = parser.parse_args()
    print(f"{machine()}\n\n| Job | Method | sigvox (s) | Peer (s) | Ratio | Correlation |\n|---|---|---|---|---|---|")
    for name in options.jobs:
        for label in options.methods:
            compare(options.peers, name, label)


if __name__ == "__main__":
    main()
