"""The shipped ABLE preset on scans that it never saw: python benchmarks/able_quality.py DATA_FOLDER [PRESET].

DATA_FOLDER is the one that SIGVOX_DATA names.
"""

import sys
import tempfile

import numpy as np
from jobs import real_scan, row

from sigvox import Grid, us


def triangular(x):
    """A fixed triangular window over the active elements."""
    active = x != 0
    place = (active.cumsum(-1) - 0.5) / np.maximum(active.sum(-1, keepdims=True), 1)
    return (x * (1 - np.abs(2 * place - 1))).sum(-1)


def vessels():
    """75 plane waves on a kind of phantom that training has none of: layers, and vessels with bright walls."""
    phantom = us.Phantom.speckle((-0.014, 0.014), (0.006, 0.036), 0.3e-3, seed=1000)
    x, _, z = phantom.positions_m.T
    layers = np.where(np.sin((z + 0.15 * x) * 400) > 0.3, 2.0, 0.7)
    layers[np.abs(z - 0.031 - 0.002 * np.sin(150 * x)) < 0.0015] = 0.03
    phantom = us.Phantom(phantom.positions_m, phantom.amplitudes * layers, phantom.velocities_m_s)
    turn = np.linspace(0, 2 * np.pi, 400, endpoint=False)
    for centre_x, centre_z, radius in ((-0.005, 0.014, 0.003), (0.006, 0.022, 0.002)):
        wall = np.stack([centre_x + radius * np.sin(turn), centre_z + radius * np.cos(turn)], 1)
        phantom = phantom.with_cyst(centre_x, centre_z, radius) + us.Phantom.points(wall, 1.0)
    phantom += us.Phantom.points([(-0.006, 0.025), (-0.004, 0.025)], [150, 15])
    waves = us.Transmits.steered(np.linspace(-0.28, 0.28, 75))
    return us.simulate(phantom, us.Probe.linear(128, 0.3e-3), waves, center_hz=5.208e6, snr_db=30)


def closeness_table(scans, able):
    print("| Scan | f-number | Mode | ABLE | Its MV layer alone | Triangular window |\n|---|---|---|---|---|---|")
    for name, (data, grid) in scans.items():
        for f_number, summed in ((1.5, False), (1.5, True), (0, False), (0, True)):
            if summed and len(data.transmits) == 1:
                continue
            options = {"f_number": f_number, "summed": summed}
            methods = (None, us.MinimumVariance(), able, us.Able.untrained())
            das, mv, *others = (us.beamform(data, grid, method, **options).values for method in methods)
            others.append(
                us.beamform(data, grid, triangular, f_number=f_number, window="rectangular", summed=True).values
            )
            mode = "both" if len(data.transmits) == 1 else "summed" if summed else "per transmit"
            row(name, f"{f_number:g}", mode, *(f"{us.closeness(image, das, mv):.3g}" for image in others))


def diameter_mm(image, x, z, radius):
    """Of the disc whose area is that of the dark pixels about a cyst, after smoothing."""
    from scipy.ndimage import gaussian_filter

    level = gaussian_filter(np.abs(image.values[0]), 2)
    distance = np.linalg.norm(image.grid.positions_m() - (x, 0, z), axis=-1)
    ring = (distance > 1.2 * radius) & (distance < 1.6 * radius)
    dark = (distance < 1.2 * radius) & (level < np.median(level[ring]) / 2)
    return 2e3 * np.sqrt(dark.sum() * np.prod(image.grid.spacing) / np.pi)


def targets_table(scans, able):
    print("\n| Measure | DAS | MV | ABLE |\n|---|---|---|---|")

    def images(name, x, z, reach, spacing):
        grid = Grid.cartesian((x - reach, x + reach), (z - reach, z + reach), spacing_m=spacing)
        return [us.beamform(scans[name][0], grid, method) for method in (None, us.MinimumVariance(), able)]

    for name, x, z in (("Field II", 0, 0.0222), ("Field II", 0, 0.0458), ("Vessels", -0.006, 0.025)):
        widths = (us.measure_point(image, x, z).lateral_width_m for image in images(name, x, z, 1e-3, 2e-5))
        row(f"{name}: width of the point at z = {z * 1e3:g} mm (mm)", *(f"{width * 1e3:.2f}" for width in widths))
    levels = (us.bmode(image).values[0] for image in images("Vessels", -0.005, 0.025, 2e-3, 5e-5))
    row(
        "Vessels: a -20 dB point 2 mm from a strong one (dB)", *(f"{level[34:47, 55:66].max():.1f}" for level in levels)
    )
    for x, z, radius in ((-0.005, 0.014, 0.003), (0.006, 0.022, 0.002)):
        near = images("Vessels", x, z, 1.7 * radius, 1.48e-4)
        row(
            f"Vessels: gCNR of the {2e3 * radius:g} mm lumen",
            *(f"{us.measure_cyst(i, x, z, radius).gcnr:.3f}" for i in near),
        )
        row("Vessels: its dark diameter (mm)", *(f"{diameter_mm(image, x, z, radius):.2f}" for image in near))


def main(data_folder, preset=None):
    with tempfile.TemporaryDirectory() as scratch:
        names = {"ETH calf": "eth_muscle", "MUST disc": "must_disk", "Field II": "fieldii_points"}
        real = {
            label: us.demodulate(real_scan(data_folder, name, scratch).select(frames=0))
            for label, name in names.items()
        }
    scans = {label: (data, us.default_grid(data)) for label, data in real.items()}
    simulated = us.demodulate(vessels())
    scans["Vessels"] = simulated, us.default_grid(simulated, x_m=(-0.014, 0.014), z_m=(0.006, 0.036))
    closeness_table(scans, us.Able.load(preset))
    targets_table(scans, us.Able.load(preset))


if __name__ == "__main__":
    main(*sys.argv[1:])
