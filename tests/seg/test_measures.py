import csv

import numpy as np
import pytest

from sigvox import SigvoxError, seg
from sigvox.seg.measures import surface_distances

AXIS = np.arange(-80, 81) * 1e-3


def bladder(seed):
    """A test of whether (z, y, x) is inside a rounded box that tapers and bulges, and its volume."""
    rng = np.random.default_rng(seed)
    radii, power, taper, lumps = (
        rng.uniform(0.025, 0.055, 3),
        rng.uniform(2, 4),
        rng.uniform(-0.25, 0.25, 2),
        rng.normal(0, 0.04, 3),
    )

    def inside(z, y, x):
        z, y, x = z / radii[0], y / radii[1], x / radii[2]
        y, x = y / (1 + taper[0] * z.clip(-1, 1)), x / (1 + taper[1] * y.clip(-1, 1))
        reach = (abs(z) ** power + abs(y) ** power + abs(x) ** power) ** (1 / power)
        return reach < 1 + lumps[0] * np.sin(3 * x + 1) + lumps[1] * np.sin(3 * y + 2) + lumps[2] * np.sin(2 * (x + z))

    return inside, inside(*np.ix_(*[AXIS[::2]] * 3)).sum() * 8e-9


@pytest.mark.parametrize("seed", range(20))
def test_volumes_of_varied_bladders(seed):
    (inside, truth), z, fine = bladder(seed), AXIS[:, None], np.arange(-160, 161) * 5e-4
    views = inside(z, np.zeros(1), AXIS), inside(z, fine, np.zeros(1))
    assert seg.biplane_volume(views, [1e-3, (1e-3, 5e-4)]) == pytest.approx(truth, rel=0.1)
    assert seg.sweep_volume([inside(z, y, AXIS) for y in AXIS[::4, None]], 1e-3, step_m=4e-3) == pytest.approx(
        truth, rel=0.04
    )
    depth, angles = z + 0.0805, np.radians(np.arange(-60, 61, 2))
    fan = [inside(depth * np.cos(angle) - 0.08, depth * np.sin(angle), AXIS) for angle in angles]
    assert seg.sweep_volume(fan, 1e-3, step_rad=np.radians(2)) == pytest.approx(truth, rel=0.04)


def test_a_volume_that_cannot_be_known_is_refused():
    disc = np.hypot(AXIS, AXIS[:, None]) < 0.03
    for call, cause in (
        (lambda: seg.biplane_volume([disc, disc], [1e-3, None]), "pixel size"),
        (lambda: seg.biplane_volume([disc, 0 * disc], [1e-3, 1e-3]), "one view's mask is empty"),
        (lambda: seg.sweep_volume([disc, disc, 0 * disc], 1e-3, step_m=1e-3), "well inside the organ"),
    ):
        with pytest.raises(SigvoxError, match=cause):
            call()


def test_head_circumference_from_the_sonographers_masks(outlined):
    rows = list(csv.DictReader((outlined / "hc18/pixel_size_and_HC.csv").read_text().splitlines()))[::10]
    errors = []
    for row in rows:
        pixel_m = [float(row[f"pixel_mm_{axis}"]) * 1e-3 for axis in "yx"]
        shape = seg.measure(seg.load_mask(outlined / "hc18/training_set" / row["mask"]), pixel_m)
        errors.append(shape.circumference * 1e3 - float(row["head_circumference_mm"]))
    assert np.mean(np.abs(errors)) < 1


def test_sizes_and_distances_of_discs():
    small, large = (np.hypot(AXIS, AXIS[:, None]) < radius for radius in (0.03, 0.04))
    shape = seg.measure(large)
    assert shape.unit == "px" and (shape.area, shape.circumference) == pytest.approx(
        (np.pi * 1600, np.pi * 80), rel=0.005
    )
    assert surface_distances(small, large, 1e-3) == pytest.approx((0.01, 0.01), abs=4e-4)
    assert seg.dice(small, large) == pytest.approx(18 / 25, abs=0.005)
    assert (seg.dice(0 * small, 0 * small), seg.dice(small, 0 * small)) == (1, 0)


@pytest.mark.parametrize("seed", range(5))
def test_measures_do_not_depend_on_the_margins(seed):
    rng = np.random.default_rng(seed)
    masks, margins = rng.random((2, 9, 14)) < 0.7, rng.integers(0, 6, (2, 2))
    padded = [np.pad(mask, margins) for mask in masks]
    assert seg.measure(padded[0], (1e-3, 2e-3)) == seg.measure(masks[0], (1e-3, 2e-3))
    assert surface_distances(*padded) == pytest.approx(surface_distances(*masks))
