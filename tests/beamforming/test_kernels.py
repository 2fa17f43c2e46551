"""Each kernel against its plain definition."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import error, methods, noise

from sigvox import Grid, us
from sigvox.beamforming.compiled import Compiled
from sigvox.core.parallel import thread_pool
from sigvox.us.demodulation import Demodulator
from sigvox.us.imaging import plan

# It reaches above the probe, beside it and past the end of the record.
GRID = Grid.cartesian((-0.006, 0.005), (-0.0002, 0.0125), (53, 11))
METHODS = methods() | {"function": lambda x: (x * abs(x)).sum(-1)}
LENSED = replace(us.Probe.curved(24, 0.4e-3, 0.02), lens=us.Lens(0.8e-3, 1000))
GAPS = np.random.default_rng(1).random((2, 24)) > 0.2
CASES = {
    "whole aperture": (noise(frames=2), GRID, {"f_number": 0}),
    "f-number": (noise(first_sample_s=[2e-6, 3e-6], pulse_peak_s=2e-7), GRID, {"f_number": 1.0}),
    "summed": (noise(), GRID, {"summed": True, "window": "hamming"}),
    "fixed window": (noise(), GRID, {"f_number": 0, "window": "hann"}),
    "lens": (noise(LENSED, us.sequence("focused", LENSED, 5, focus_m=0.006)), GRID, {"window": "rectangular"}),
    "sector": (noise(), Grid.polar((0.001, 0.009), (-0.7, 0.7), (35, 9)), {}),
    "gaps": (noise(receiving=GAPS), GRID, {"f_number": 0.7}),
    "volume": (
        noise(us.Probe.matrix(6, 4, 0.5e-3)),
        Grid.cartesian((-0.002, 0.002), (0.002, 0.005), (14, 3, 4), y_m=(-0.001, 0.002)),
        {},
    ),
}


def job_of(data, grid, method, **options):
    return plan(Demodulator(data), grid, method, **options)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("name", METHODS)
def test_kernel_matches_its_definition(name, case):
    data, grid, options = CASES[case]
    job = job_of(data, grid, METHODS[name], **options)
    recorded = data.samples.astype(complex) * job.receiving[..., None]
    plain = job.plain(recorded, next(job.patches(*job.shape)))
    ours = us.beamform(data, grid, METHODS[name], **options).values
    assert ours.dtype == np.complex64
    assert error(ours.reshape(plain.shape), plain) < 5e-4


@pytest.mark.parametrize("summed", [False, True])
@pytest.mark.parametrize("name", methods())
def test_tiles_and_threads_change_nothing(name, summed):
    data, grid = noise(), Grid.cartesian((-0.006, 0.005), (0, 0.0125), (83, 37))
    job, usual = job_of(data, grid, METHODS[name], summed=summed), us.beamform(data, grid, METHODS[name], summed=summed)
    peak = np.abs(data.samples.view(np.float32)).max()
    for tile, threads in (((1, 8), 3), ((7, 16), 1), ((83, 40), 2)):
        image = Compiled(job, tile).run(data.samples, peak, thread_pool(threads), lambda count: None)
        np.testing.assert_array_equal(image, usual.values)


@pytest.mark.parametrize("scale", [1e-25, 1e20])
@pytest.mark.parametrize("name", [name for name, method in methods().items() if method.homogeneous])
def test_extreme_scales(name, scale):
    """Field II's samples are near 1e-22, whose squares float32 cannot hold."""
    data = noise()
    scaled = us.beamform(replace(data, samples=data.samples * np.float32(scale)), GRID, METHODS[name]).values
    assert error(scaled.astype(complex) / scale, us.beamform(data, GRID, METHODS[name]).values) < 1e-4


@pytest.mark.parametrize("elements", [1, 2, 3, 33])
@pytest.mark.parametrize("name", ["das", "cf", "gcf", "dmas", "mv", "emv", "compact"])
def test_odd_apertures_and_silence(name, elements):
    data = noise(us.Probe.linear(elements, 0.3e-3))
    job = job_of(data, GRID, METHODS[name], f_number=0)
    plain = job.plain(data.samples.astype(complex), next(job.patches(*job.shape)))
    np.testing.assert_allclose(us.beamform(data, GRID, METHODS[name], f_number=0).values, plain, atol=2e-3 * elements)
    assert not us.beamform(replace(data, samples=0 * data.samples), GRID, METHODS[name]).values.any()
