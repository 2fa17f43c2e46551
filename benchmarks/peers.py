"""Runs one peer on one job, inside that peer's own environment: peers.py PEER METHOD JOB.npz OUT.npz.

The time is the best of the warm runs, from samples in memory to the complex image in memory.
"""

import os
import sys
import time

import numpy as np

os.environ.update(KERAS_BACKEND="jax", JAX_PLATFORMS="cpu")

ZEA_NAMES = {
    "das": "delay_and_sum",
    "cf": "coherence_factor",
    "gcf": "generalized_coherence_factor",
    "dmas": "delay_multiply_and_sum",
    "mv": "minimum_variance",
    "able": "able",
}


def zea_runner(method, job):
    import zea
    from zea.ops import Beamform, Pipeline

    samples, positions, angles, speed = job["samples"][0], job["positions_m"], job["angles_rad"], float(job["speed"])
    transmits, elements, length = samples.shape
    delays = (np.sin(angles)[:, None] * positions[:, 0] + np.cos(angles)[:, None] * positions[:, 2]) / speed
    x, z = job["x_m"], job["z_m"]
    parameters = zea.Parameters(
        probe_geometry=positions.astype(np.float32),
        n_tx=transmits,
        n_el=elements,
        n_ax=length,
        n_ch=2,
        sampling_frequency=float(job["sampling_hz"]),
        center_frequency=float(job["center_hz"]),
        demodulation_frequency=float(job["center_hz"]),
        sound_speed=speed,
        t0_delays=(delays - delays.min(axis=1, keepdims=True)).astype(np.float32),
        # zea counts from the first element's firing, and adds a pulse-peak offset of 1 / fc.
        initial_times=(1 / job["center_hz"] - delays.min(axis=1)).astype(np.float32),
        tx_apodizations=np.ones((transmits, elements), np.float32),
        polar_angles=angles.astype(np.float32),
        focus_distances=np.zeros(transmits, np.float32),
        transmit_origins=np.zeros((transmits, 3), np.float32),
        xlims=(x[0], x[-1]),
        zlims=(z[0], z[-1]),
        grid_size_x=len(x),
        grid_size_z=len(z),
        f_number=float(job["f_number"]),
    )
    settings = {"subarray_size": elements // 2} if method == "mv" else {}
    if method == "able":
        from zea.models.able import ABLE

        settings["model"] = ABLE(latent_dim=32, n_latent_layers=2)
        settings["model"].build((1, 1, elements, 2))
    pipeline = Pipeline([Beamform(beamformer=ZEA_NAMES[method], **settings)], with_batch_dim=True)
    inputs = pipeline.prepare_parameters(parameters)
    data = np.ascontiguousarray(np.stack([samples.real, samples.imag], -1).transpose(0, 2, 1, 3))[None]

    def run():
        image = np.asarray(pipeline(**inputs, data=data)["data"][0])
        return image[..., 0] + 1j * image[..., 1]

    return run


def vbeam_runner(method, job):
    from vbeam.fastmath import backend_manager

    backend_manager.active_backend = "jax"
    import jax
    from spekk import Spec
    from vbeam.apodization import NoApodization, PlaneWaveReceiveApodization, Tukey25
    from vbeam.beamformers import get_das_beamformer
    from vbeam.core import ElementGeometry, ReflectedWavefront, WaveData
    from vbeam.data_importers import SignalForPointSetup
    from vbeam.interpolation import FastInterpLinspace
    from vbeam.scan import linear_scan
    from vbeam.wavefront import PlaneWavefront

    array, samples, angles = jax.numpy.asarray, job["samples"][0], job["angles_rad"]
    flat, f_number = np.zeros(len(job["positions_m"])), float(job["f_number"])
    setup = SignalForPointSetup(
        sender=ElementGeometry(array([0.0, 0.0, 0.0]), 0.0, 0.0),
        point_position=None,
        receiver=ElementGeometry(array(job["positions_m"]), array(flat), array(flat)),
        signal=array(samples),
        transmitted_wavefront=PlaneWavefront(),
        reflected_wavefront=ReflectedWavefront(),
        speed_of_sound=float(job["speed"]),
        wave_data=WaveData(azimuth=array(angles), elevation=array(0 * angles), t0=array(0 * angles)),
        interpolate=FastInterpLinspace(min=0.0, d=1 / float(job["sampling_hz"]), n=samples.shape[-1]),
        modulation_frequency=float(job["center_hz"]),
        apodization=PlaneWaveReceiveApodization(Tukey25(), f_number) if f_number else NoApodization(),
        spec=Spec(
            {
                "signal": ["transmits", "receivers", "signal_time"],
                "receiver": ["receivers"],
                "point_position": ["points"],
                "wave_data": ["transmits"],
            }
        ),
        scan=linear_scan(array(job["x_m"]), array(job["z_m"])),
    )
    plain = {"compensate_for_apodization_overlap": False, "log_compress": False, "scan_convert": False}
    beamformer, data = jax.jit(get_das_beamformer(setup, **plain)), setup.data
    return lambda: np.asarray(beamformer(**data)).T


def main(peer, method, job_path, out_path):
    run = {"zea": zea_runner, "vbeam": vbeam_runner}[peer](method, dict(np.load(job_path)))
    image, times = run(), []
    while sum(times) < 5 and len(times) < 5:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    np.savez(out_path, image=image, seconds=min(times))


if __name__ == "__main__":
    main(*sys.argv[1:])
