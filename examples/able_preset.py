"""Makes the shipped ABLE preset: python examples/able_preset.py PICMUS_SCAN SCRATCH_FOLDER PRESET_FOLDER.

The simulated probes have 32 to 256 elements at 0.45 to 1.3 wavelengths. The phantoms hold speckle, round
lesions and points.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from sigvox import us
from sigvox.core.progress import bar

COUNT = 64


def scan(seed):
    rng = np.random.default_rng(seed)
    center_hz = rng.uniform(2e6, 12e6)
    wavelength = 1540 / center_hz
    elements, pitch = int(rng.choice([32, 48, 64, 96, 128, 128, 192, 256])), rng.uniform(0.45, 1.3) * wavelength
    curved = rng.random() < 0.15
    probe = us.Probe.curved(elements, pitch, 1.2 * elements * pitch) if curved else us.Probe.linear(elements, pitch)
    depth = np.clip(probe.width_m * rng.uniform(0.7, 2), 60 * wavelength, 170 * wavelength)
    x_m, z_m = (-0.55 * probe.width_m, 0.55 * probe.width_m), (0.03 * depth, depth)

    kind = str(rng.choice(["plane", "plane", "plane", "diverging", "focused"]))
    count = 24 if kind == "focused" else int(rng.choice([1, 3, 5, 9, 21]))
    waves = us.sequence(kind, probe, count, angle_rad=rng.uniform(0.02, 0.3), focus_m=depth * rng.uniform(0.4, 0.8))

    def places(number):
        return rng.uniform((x_m[0], z_m[0]), (x_m[1], z_m[1]), (number, 2))

    points = int(rng.choice([3, 10, 40, 300]))
    phantom = us.Phantom.points(places(points), 10 ** rng.uniform(0, 1.8, points))
    if rng.random() < 0.8:
        speckle = us.Phantom.speckle(x_m, z_m, wavelength * rng.uniform(0.9, 2), seed=seed)
        for x, z in places(rng.integers(0, 7)):
            speckle = speckle.with_cyst(x, z, depth * rng.uniform(0.03, 0.15), rng.choice([-60, -20, -10, 6, 15]))
        phantom += speckle
    data = us.simulate(
        phantom,
        probe,
        waves,
        center_hz=center_hz,
        bandwidth=rng.uniform(0.2, 0.9),
        snr_db=rng.uniform(5, 50),
        seed=seed,
    )
    # Real elements differ in gain, and a real scan's sound speed is never quite right.
    gains = rng.normal(1, rng.uniform(0, 0.12), (elements, 1)).astype(np.float32)
    return replace(data, samples=data.samples * gains).with_sound_speed(1540 * rng.normal(1, 0.012))


def grid(data):
    """Half a wavelength mostly, and otherwise from a fifth to a whole one."""
    share = np.random.default_rng(round(data.center_hz)).choice([0.5, 0.5, 0.5, 0.5, 0.2, 0.33, 1.0])
    return us.default_grid(data, spacing_m=share * data.wavelength_m)


def main(picmus, scratch, folder):
    paths = [Path(scratch) / f"simulated_{seed:02}.uff" for seed in range(COUNT)]
    for seed, path in enumerate(paths):
        if not path.exists():
            us.save(scan(seed), path)
    command = "python examples/able_preset.py PICMUS_SCAN SCRATCH_FOLDER PRESET_FOLDER"
    with bar("Training") as progress:
        # The one real scan is listed four times, so that it is drawn from more often.
        model = us.train([picmus] * 4 + paths, folder, grid=grid, steps=45000, command=command, progress=progress)
    print(model.card["scores"])


if __name__ == "__main__":
    main(*sys.argv[1:])
