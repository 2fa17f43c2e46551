"""Runs one photoacoustic peer on one job, inside that peer's own environment: pat_peers.py JOB JOB.npz OUT.npz."""

import os
import resource
import sys
import time

import numpy as np

os.environ.update(JAX_PLATFORMS="cpu")


def warm(run):
    """The result, and the best time of the runs after the first."""
    result, times = run(), []
    while sum(times) < 3 and len(times) < 10:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return {"values": result, "seconds": min(times)}


def waves(job):
    import jax
    from jwave import FourierSeries
    from jwave.acoustics.time_varying import TimeWavePropagationSettings, simulate_wave_propagation
    from jwave.geometry import Domain, Medium, Sensors, TimeAxis

    domain, steps = Domain(job["p0"].shape, (1e-4, 1e-4)), int(job["steps"])
    medium = Medium(domain=domain, sound_speed=1500.0, pml_size=10)
    sensors = Sensors(positions=tuple(tuple(axis.tolist()) for axis in job["cells"].T))
    axis, settings = TimeAxis(dt=2e-8, t_end=(steps - 0.5) * 2e-8), TimeWavePropagationSettings(smooth_initial=False)

    @jax.jit
    def run(p0):
        return simulate_wave_propagation(
            medium, axis, p0=FourierSeries(p0[..., None], domain), sensors=sensors, settings=settings
        )

    return warm(lambda: np.asarray(run(job["p0"]))[..., 0].T)


def backprojection(job):
    """Its filter and its sum, with none of its optional interpolation of samples and sensors."""
    import patato

    side, width, rate = int(job["side"]), float(job["width_m"]), float(job["sampling_hz"])
    filtering = patato.PreProcessor(time_factor=1, detector_factor=1, lp_filter=7e6, hp_filter=5e3)
    filtering.pre_compute_filter(job["traces"].shape[-1], rate, job["irf"])
    shape, view = (side, side, 1), (width, width, 0)
    method = patato.ReferenceBackprojection(shape, view)

    def summed(traces):
        return np.asarray(method.reconstruct(traces, rate, job["positions_m"], shape, view, float(job["speed"])))

    ready = filtering._run(job["traces"], job["positions_m"], np.ones((1, 1)))[0]
    whole = warm(lambda: summed(filtering._run(job["traces"], job["positions_m"], np.ones((1, 1)))[0]))
    return whole | {"sum_seconds": warm(lambda: summed(ready))["seconds"]}


def model_based(job):
    from patato.recon.model_based.model_based import ModelBasedReconstruction

    side, width, rate, traces = int(job["side"]), float(job["width_m"]), float(job["sampling_hz"]), job["traces"]
    shape, view, speed = (side, side, 1), (width, width, 0), float(job["speed"])
    model = {"geometry": job["positions_m"], "fs": rate, "nt": traces.shape[-1], "c": speed, "irf_model": job["irf"]}
    start = time.perf_counter()
    method = ModelBasedReconstruction(shape, view, kwargs_model=model, iter_lim=10)
    image = method.reconstruct(traces, rate, job["positions_m"], shape, view, speed)
    seconds, predicted = time.perf_counter() - start, method._model_matrix[0] @ image.ravel()
    residual = np.linalg.norm(predicted.ravel() - traces.ravel()) / np.linalg.norm(traces)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return {"values": image, "seconds": seconds, "residual": residual, "megabytes": megabytes}


if __name__ == "__main__":
    name, given, result = sys.argv[1:]
    jobs = {function.__name__: function for function in (waves, backprojection, model_based)}
    np.savez(result, **jobs[name](dict(np.load(given))))
