"""Writing IPASC. Every tag is present: one that a recording knows nothing of is empty, never made up."""

import uuid
from pathlib import Path
from typing import Any

import numpy as np

from sigvox.core.files import atomic
from sigvox.pat.data import Recording
from sigvox.pat.formats import extras
from sigvox.pat.formats.ipasc import DETECTORS, OWN, SAMPLES
from sigvox.pat.medium import nominal
from sigvox.pat.summary import layout


def write(recording: Recording, path: Path, more: dict[str, Any]) -> None:
    import h5py

    traces, device = recording.traces, str(uuid.uuid4())
    sensors, samples = traces.shape[-2:]
    shape = (sensors, samples, traces.shape[1] if traces.ndim == 4 else 1, len(traces))
    groups = {
        "meta_data/": _acquisition(recording, shape, device),
        OWN: more | {"wavelength_axis": int(traces.ndim == 4)},
    }
    with atomic(path) as scratch, h5py.File(scratch, "w") as file:
        file.attrs["sigvox_version"] = extras.VERSION
        stored = file.create_dataset(SAMPLES, shape, "<f4", chunks=(sensors, samples, 1, 1))
        for frame, values in enumerate(traces):
            for colour, pulse in enumerate(values.reshape(-1, sensors, samples)):
                stored[:, :, colour : colour + 1, frame : frame + 1] = pulse[..., None, None]
        for prefix, tags in groups.items():
            for name, value in tags.items():
                file[prefix + name] = value
        file.create_group("meta_data/regions_of_interest")
        _write_device(file, recording, device)


def _acquisition(recording: Recording, shape: tuple[int, ...], device: str) -> dict[str, Any]:
    return {
        "uuid": str(uuid.uuid4()),
        "encoding": "UTF-8",
        "compression": "raw",
        "data_type": "float",
        "dimensionality": "time",
        "sizes": np.array(shape),
        "photoacoustic_imaging_device_reference": device,
        "ad_sampling_rate": recording.sampling_hz,
        "speed_of_sound": nominal(recording.sound_speed_m_s),
        "acquisition_wavelengths": np.empty(0) if recording.wavelengths_m is None else recording.wavelengths_m,
        "frequency_domain_filter": np.array(recording.band_hz or (-1, -1), float),
        "pulse_energy": np.zeros(1),  # the traces need no further correction
        "overall_gain": 1.0,
        "element_dependent_gain": np.ones(shape[0]),
        "time_gain_compensation": np.ones(shape[1]),
        "measurements_per_image": 1,
        "measurement_timestamps": np.empty(0),
        "measurement_spatial_poses": np.empty((0, 6)),
        "temperature_control": np.empty(0),
        "acoustic_coupling_agent": "",
        "scanning_method": "",
    }


def _write_device(file: Any, recording: Recording, device: str) -> None:
    positions, facing, field_of_view = _geometry(recording)
    general = file.create_group("meta_data_device/general")
    general["unique_identifier"], general["field_of_view"] = device, field_of_view
    general["num_detectors"], general["num_illuminators"] = len(positions), 0
    file.create_group("meta_data_device/illuminators")
    shared = {
        "detector_geometry_type": "SPHERE",  # of no radius: the wave models' sensors are points
        "detector_geometry": 0.0,
        "frequency_response": _frequency_response(recording),
        "angular_response": np.empty((2, 0)),
    }
    for number, (position, direction) in enumerate(zip(positions, facing, strict=True)):
        detector = file.create_group(f"{DETECTORS}/{number:010d}")
        detector["detector_position"], detector["detector_orientation"] = position, direction
        for name, value in shared.items():
            detector[name] = value
        shared = shared if number else {name: detector[name] for name in shared}  # the rest link to the first's


def _geometry(recording: Recording) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(sensors, 3) positions and directions, and the bounds (low x, high x, ...) of what they surround or face."""
    positions, found = recording.sensors_m, layout(recording.sensors_m)
    if positions.shape[1] == 2:
        positions = np.insert(positions, 1, 0, axis=1)
    bounds = np.stack([positions.min(axis=0), positions.max(axis=0)], axis=1)
    if np.ptp(positions[:, 2]) < 1e-6:
        bounds[2, 1] += max(recording.times_s[-1], 0) * nominal(recording.sound_speed_m_s)
        return positions, np.tile([0.0, 0.0, 1.0], (len(positions), 1)), bounds.ravel()
    centre = positions.mean(axis=0) if found.radius_m is None else np.insert(found.centre_m, 1, 0)
    bounds = np.stack([np.minimum(bounds[:, 0], centre), np.maximum(bounds[:, 1], centre)], axis=1)
    inward = centre - positions
    return positions, inward / np.maximum(np.linalg.norm(inward, axis=1, keepdims=True), 1e-12), bounds.ravel()


def _frequency_response(recording: Recording) -> np.ndarray:
    """(2, n): frequencies in Hz, and gains."""
    if (response := recording.impulse_response) is None:
        return np.empty((2, 0))
    count = max(len(response), 64)
    return np.stack([np.fft.rfftfreq(count, 1 / recording.sampling_hz), np.abs(np.fft.rfft(response, count))])
