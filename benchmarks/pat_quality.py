"""The shipped unrolled preset beside tuned rivals: python benchmarks/pat_quality.py DATA_FOLDER [lines chase mouse].

Each rival's weight is the best of a range on the very images that are scored, which favours the rival.
"""

import argparse
from dataclasses import replace
from itertools import product
from pathlib import Path

import h5py
import numpy as np
from jobs import row
from PIL import Image as Picture

from sigvox import Grid, Image, pat
from sigvox.core.metrics import psnr
from sigvox.pat import phantoms
from sigvox.pat.holdout import prediction_error
from sigvox.report import figures

TIKHONOV = [pat.Tikhonov(weight) for weight in (0.003, 0.01, 0.03)]
TV = [pat.TotalVariation(weight, 200) for weight in (0.002, 0.004, 0.008, 0.016)]


def recordings(images, rng):
    """At 14 dB SNR with 16 and 64 sensors, in the study's geometry but free space, from the k-space solver."""
    geometry = pat.WaveModel.published(64, faithful=False).geometry
    traces = pat.WaveModel.on(replace(geometry, solver=pat.Solver()))(images)
    for step in (4, 1):
        clean = traces[:, ::step]
        noisy = clean + 0.2 * np.sqrt(np.mean(clean**2, (1, 2), keepdims=True)) * rng.standard_normal(clean.shape)
        settings = {"sampling_hz": 5e7, "first_sample_s": 2e-8, "sound_speed_m_s": 1500}
        yield pat.Recording(noisy, sensors_m=geometry.sensors_m[::step], **settings), geometry.grid


def best(methods, recording, grid, images):
    """The best mean PSNR of methods in order of weight. While that is at an end of their range, the range grows."""

    def score(method):
        return psnr(pat.reconstruct(recording, grid, method).values, images).mean()

    scored = [(score(method), method) for method in methods]
    for _ in range(2 * (len(scored) > 1)):
        while scored[-1][0] > max(value for value, _ in scored[:-1]):
            (_, inner), (_, edge) = scored[-2:]
            scored.append((score(beyond := replace(edge, weight=edge.weight**2 / inner.weight)), beyond))
        scored.reverse()
    return max(value for value, _ in scored)


def lines(_, preset, count):
    cells, gains = list(product((0, 1, 2, 4, 6), (0, 0.5, 1, 1.5, 2), (False, True)))[2:], []
    for cell in cells:
        images = np.stack([phantoms.vessels(np.random.default_rng([1, n]), 64, *cell) for n in range(count)])
        made = recordings(images, np.random.default_rng(0))
        gains.append([best([preset], *one, images) - best(TIKHONOV, *one, images) for one in made])
    row("Sensors", "Least gain over Tikhonov", "In the cell (core, edge, curved)", "Mean", "Thinnest curved line")
    for sensors, gain in zip((16, 64), np.transpose(gains), strict=True):
        figures_ = f"{gain.mean():.1f}", f"{gain[cells.index((0, 1, True))]:.1f}"
        row(str(sensors), f"{gain.min():.1f}", str(cells[gain.argmin()]), *figures_)


def chase(folder, preset, count):
    row("Crop", "Sensors", "Preset", "Tikhonov", "Total variation", "Gains")
    masks = [Picture.open(path).convert("L") for path in sorted((folder / "chase_db1").glob("*.png"))]
    for factor, inside in ((4, True), (4, False), (2, False)):
        rng, images = np.random.default_rng(0), []
        while len(images) < count:
            left, top = rng.integers(150, 810 - 64 * factor, 2).tolist()
            crop = masks[len(images) % len(masks)].crop((left, top, left + 64 * factor, top + 64 * factor))
            image = np.asarray(crop.reduce(factor)) * ((np.hypot(*np.ogrid[-32:32, -32:32]) < 22) | (not inside))
            images += [phantoms.peak_of_one(image)] if image.mean() > 3 else []
        for recording, grid in recordings(np.stack(images), rng):
            ours, *rivals = (best(methods, recording, grid, images) for methods in ([preset], TIKHONOV, TV))
            name = f"{64 * factor} px, {'inside the ring' if inside else 'whole grid'}"
            gains = " and ".join(f"{ours - rival:.1f}" for rival in rivals)
            row(name, str(len(recording.sensors_m)), *(f"{score:.1f}" for score in (ours, *rivals)), gains)


def mouse(folder, preset, _, picture=None):
    path, half = folder / "msot_mouse/test_data.hdf5", 0.024975 / 2
    scan, grid = pat.load(path), Grid.cartesian((-half, half), (-half, half), (256, 256))
    rivals = {
        "Back-projection": [pat.Backprojection()],
        "Tikhonov, tuned": [pat.Tikhonov(weight) for weight in (1e-4, 3e-4, 1e-3, 3e-3, 1e-2)],
        "Total variation, default": [pat.TotalVariation()],
        "Total variation, tuned": [pat.TotalVariation(weight, 200) for weight in (0.02, 0.03, 0.045, 0.07, 0.1)],
        "Unrolled preset": [preset],
    }
    row("Method", "Held-out error at 700 nm", "At 730 nm")
    shown = {}
    for name, methods in rivals.items():
        errors = []
        for index in (0, 1):
            used = scan.select(wavelengths=index, sensors=slice(0, None, 4))
            rest = scan.select(wavelengths=index, sensors=np.flatnonzero(np.arange(256) % 4))
            images = [pat.reconstruct(used, grid, method).values for method in methods]
            scores = [prediction_error(image, rest, grid) for image in images]
            errors.append(f"{min(scores):.3f}")
            shown.setdefault(name, images[np.argmin(scores)][0, 0])
        row(name, *errors)
    if picture:
        del shown["Total variation, default"]
        full = {"256 sensors: Back-projection": pat.reconstruct(scan, grid).values[0, 0]}
        shown = list((full | {f"64 sensors: {name}": image for name, image in shown.items()}).items())
        shown.insert(1, ("256 sensors: Unrolled preset", pat.reconstruct(scan, grid, preset).values[0, 0]))
        figures.save(figures.tiles([dict(shown[:3]), dict(shown[3:])], [None, None], 3.1), picture)

    with h5py.File(path) as file:
        theirs = file["recons/Reference Backprojection/0"][:, :, 0]
    grid = Grid.cartesian((-half, half), (-half, half), (333, 333))
    ours = pat.reconstruct(replace(scan, sound_speed_m_s=1469, band_hz=(scan.band_hz[0], 7e6)), grid)
    reference = pat.unmix(Image(theirs, grid), scan.wavelengths_m)
    so2 = pat.unmix(ours, scan.wavelengths_m, tissue=reference.tissue).mean_so2[0]
    print(f"Correlation with PATATO's image: {np.corrcoef(ours.values.ravel(), theirs.ravel())[0, 1]:.3f}")
    print(f"Mean sO2 in tissue: {so2:.3f}; from PATATO's image, {reference.mean_so2[0]:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=["lines", "chase", "mouse"])
    parser.add_argument("--preset", help="another preset's folder")
    parser.add_argument("--images", type=int, default=50, help="in each cell")
    parser.add_argument("--picture", help="where to save the mouse's images")
    options = parser.parse_args()
    parts = {"lines": lines, "chase": chase, "mouse": lambda *given: mouse(*given, options.picture)}
    for part in options.parts:
        parts[part](options.data / "pat", pat.Unrolled.load(options.preset), options.images)
