import subprocess
import sys
from dataclasses import replace

import h5py
import numpy as np
import pacfish
import pytest
from helpers import error

from sigvox.core.errors import SigvoxError
from sigvox.core.frames import Frames
from sigvox.core.grid import Grid
from sigvox.core.image import Image
from sigvox.pat.data import Recording
from sigvox.pat.formats import RECORDING_SUFFIXES, ipasc, load, load_truth, recognises, save_recording
from sigvox.pat.medium import TwoSpeeds

ANGLES = np.linspace(0, 4, 12)
ARC = 0.02 * np.stack([np.cos(ANGLES), 0 * ANGLES, np.sin(ANGLES)], axis=1)
LINE = np.outer(np.arange(12) - 5.5, [3e-4, 0, 0])
MATRIX = np.array([[x, y, 0] for x in range(4) for y in range(3)]) * 1e-3


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


def by_pacfish(folder, samples, positions=ARC, name="{:010d}", each=None, **tags):
    detectors = {name.format(n): {"detector_position": p, **(each or {})} for n, p in enumerate(positions)}
    tags = {"ad_sampling_rate": 40e6, "speed_of_sound": 1500.0} | tags
    pacfish.write_data(str(folder / "scan.hdf5"), pacfish.PAData(samples, tags, {"detectors": detectors}))
    return folder / "scan.hdf5"


def recorded(*leading, **more):
    physics = {"sensors_m": ARC[:, ::2], "sampling_hz": 40e6, "sound_speed_m_s": 1500.0}
    return Recording(noise(*leading, 12, 40) + 7, **physics | more)


def test_pacfishs_copy_of_the_mouse_loses_its_offset(mouse, polarity_asked):
    copy = load(mouse.parent / "ipasc" / "msot_scan9_written_by_pacfish.hdf5")
    original = load(mouse / "Scan_9")
    assert len(polarity_asked) == 1 and copy.propagation == "3d" and copy.sound_speed_m_s == 1468
    assert error(copy.traces / 1193.86543, original.traces) < 1e-6
    np.testing.assert_allclose(copy.sensors_m, original.sensors_m, atol=1e-12)


def test_ipascs_own_sample_opens_once_its_dummy_values_are_real(mouse, tmp_path):
    sample, path = mouse.parent / "ipasc" / "ipasc_compatible_V1.hdf5", tmp_path / "sample.hdf5"
    with pytest.raises(SigvoxError, match=r"V1.hdf5: sampling_hz is 1.2234 Hz.*check its unit"):
        load(sample)
    path.write_bytes(sample.read_bytes())
    with h5py.File(path, "r+") as file:
        file["meta_data/ad_sampling_rate"][()], file["meta_data/acquisition_wavelengths"][:] = 4e7, [700, 800]
    recording, theirs = load(path), pacfish.load_data(str(path))
    assert recording.traces.shape == (1, 2, 4, 100)
    np.testing.assert_array_equal(recording.sensors_m, theirs.get_detector_position())


@pytest.mark.parametrize(
    ("tail", "wavelengths", "leading"),
    [
        ((), None, (1,)),
        ((), [8e-7], (1,)),
        ((2,), [7e-7, 8e-7], (1, 2)),
        ((3,), [8e-7], (3, 1)),
        ((1, 3), None, (3,)),
        ((2, 5), [7e-7, 8e-7], (5, 2)),
    ],
)
@pytest.mark.parametrize("backwards", [False, True])
def test_every_rank_of_samples_is_ordered(tmp_path, monkeypatch, tail, wavelengths, leading, backwards):
    monkeypatch.setattr(ipasc, "_BLOCK_BYTES", 8000)
    samples, colours = noise(12, 40, *tail), wavelengths and np.array(wavelengths)
    recording = load(by_pacfish(tmp_path, samples.T if backwards else samples, acquisition_wavelengths=colours))
    np.testing.assert_array_equal(recording.traces, samples.T.swapaxes(-1, -2).reshape(*leading, 12, 40))


def test_old_detector_names_are_sorted_by_number(tmp_path):
    for name in ("detection_element_{}", "{}"):
        np.testing.assert_array_equal(load(by_pacfish(tmp_path, noise(12, 40), name=name)).sensors_m, ARC[:, ::2])


def test_a_file_as_simpa_exports_it(tmp_path):
    unset = dict.fromkeys(["speed_of_sound", "pulse_energy", "time_gain_compensation", "measurement_spatial_poses"])
    path = by_pacfish(tmp_path, noise(12, 40, 2, 1), LINE, acquisition_wavelengths=np.array([700, 850]), **unset)
    with pytest.raises(SigvoxError, match=r"scan.hdf5: states no sound speed: give --sound-speed.*sound_speed_m_s="):
        load(path)
    np.testing.assert_allclose(load(path, sound_speed_m_s=1540).wavelengths_m, [700e-9, 850e-9])


@pytest.mark.parametrize(
    ("energy", "divisor"),
    [
        ([0.0], 1),
        ([2.0, 4.0], [2, 4]),
        ([1.0, 2, 4], [[1], [2], [4]]),
        ([[1.0, 2, 3], [4, 5, 6]], [[1, 4], [2, 5], [3, 6]]),
    ],
)
def test_pulse_energy_is_divided_out(tmp_path, energy, divisor):
    samples = noise(12, 40, 2, 3)
    traces = load(by_pacfish(tmp_path, samples, pulse_energy=np.array(energy))).traces
    assert error(traces * np.array(divisor)[..., None, None], samples.transpose(3, 2, 0, 1)) < 1e-6


def test_a_frequency_response_becomes_an_impulse_response_with_no_delay(tmp_path):
    hertz = np.linspace(0, 20e6, 200)
    table = np.stack([hertz, np.exp(-(((hertz - 5e6) / 2e6) ** 2))])
    for stored in (table, table.T):
        response = load(by_pacfish(tmp_path, noise(12, 40), each={"frequency_response": stored})).impulse_response
        expected = np.interp(np.fft.rfftfreq(len(response), 1 / 40e6), *table)
        np.testing.assert_allclose(np.fft.rfft(np.fft.ifftshift(response)), expected, atol=5e-3)
    recording = load(by_pacfish(tmp_path, noise(12, 40), each={"frequency_response": np.array([5e6, 80])}))
    assert recording.impulse_response is None and "unused" in " ".join(recording.notes)


@pytest.mark.parametrize(
    ("positions", "facing", "expected"),
    [
        (ARC[:, [0, 2, 1]] + [0, 0, 0.06], None, ARC[:, ::2]),
        (ARC[:, [1, 0, 2]], None, ARC[:, ::2]),
        (ARC + np.array([0, 0.01, 0]), None, ARC[:, ::2]),
        (LINE[:, [1, 0, 2]], None, LINE[:, ::2]),
        (LINE[:, ::-1] + [-0.01, 0, 0], [1, 0, 0], LINE[:, ::2] + [0, -0.01]),
        (LINE + np.array([0, 0.02, 0]), [0, -1, 0], LINE[:, ::2] + [0, -0.02]),
        (LINE + np.array([0, 0, 0.02]), [0, 0, -2], LINE[:, ::2] + [0, -0.02]),
        (MATRIX, None, MATRIX),
        (ARC, [0, 1, 0], ARC[:, [0, 2, 1]]),
        (noise(12, 3).astype(float) / 100, None, noise(12, 3).astype(float) / 100),
    ],
)
def test_sensors_are_put_in_the_images_axes(tmp_path, positions, facing, expected):
    each = facing and {"detector_orientation": np.array(facing, float)}
    np.testing.assert_allclose(load(by_pacfish(tmp_path, noise(12, 40), positions, each=each)).sensors_m, expected)


def test_a_tilted_plane_keeps_its_distances(tmp_path):
    sensors = load(by_pacfish(tmp_path, noise(12, 40), ARC @ np.linalg.qr(noise(3, 3).astype(float))[0])).sensors_m
    assert sensors.shape == (12, 2)
    np.testing.assert_allclose(sensors @ sensors.T, ARC @ ARC.T, atol=1e-12)


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        (noise(11, 40), {}, "11 traces but 12 sensor positions"),
        (noise(12, 40), {"positions": ARC * 1e3}, "metres, not in millimetres"),
        (noise(12, 40), {"positions": ARC * 1e-3}, "check their positions' unit"),
        (noise(12, 40), {"positions": []}, "no sensor positions"),
        (noise(12, 40), {"ad_sampling_rate": None}, "no sampling frequency"),
        (noise(12, 40), {"ad_sampling_rate": 40.0}, "check its unit"),
        (noise(12, 40), {"speed_of_sound": 1.5}, "check its unit"),
        (noise(12, 40, 2), {"acquisition_wavelengths": np.full(3, 8e-7)}, "3 wavelengths"),
        (noise(12, 40) * np.nan, {}, "not finite"),
        (noise(12, 40) * 1j, {}, "real pressures"),
        (noise(12), {}, "detectors, samples"),
    ],
)
def test_mistakes_are_named(tmp_path, samples, options, message):
    with pytest.raises(SigvoxError, match=f"scan.hdf5: .*{message}"):
        load(by_pacfish(tmp_path, samples, **options))


@pytest.mark.parametrize("suffix", RECORDING_SUFFIXES)
@pytest.mark.parametrize(
    "recording",
    [
        recorded(3),
        recorded(2, 1, sensors_m=LINE[:, ::-2], sound_speed_m_s=TwoSpeeds.layer(1480, 1540, 0.002)),
        recorded(1, wavelengths_m=[8e-7], sound_speed_m_s=1500 + noise(5, 6), first_sample_s=-2e-8),
        recorded(3, 2, wavelengths_m=[7e-7, 8e-7], impulse_response=noise(9), band_hz=(5e4, 7e6), notes=("µ",)),
        recorded(1, sensors_m=ARC[:, [0, 2, 1]], propagation="3d", sound_speed_m_s=TwoSpeeds(1480, 1540, 0.01)),
    ],
)
def test_a_round_trip_is_exact(tmp_path, suffix, recording, polarity_asked):
    save_recording(recording, path := tmp_path / f"scan{suffix}")
    back = load(path)
    for name, value in vars(recording).items():
        if name not in ("notes", "files"):
            np.testing.assert_array_equal(getattr(back, name), value, strict=True, err_msg=name)
    assert back.notes[1:] == recording.notes and back.files == (path,) and not polarity_asked
    assert recognises(path) and load_truth(path) is None


@pytest.mark.parametrize("suffix", [".h5", ".npz"])
def test_the_truth_comes_back(tmp_path, suffix):
    truth = Image(noise(1, 5, 6), Grid.cartesian((-0.01, 0.01), (0, 0.02), (5, 6)))
    save_recording(replace(recorded(1), made_by="rings"), tmp_path / f"scan{suffix}", truth)
    image, made_by = load_truth(tmp_path / f"scan{suffix}"), load(tmp_path / f"scan{suffix}").made_by
    assert (image.grid, made_by) == (truth.grid, "rings") and np.array_equal(image.values, truth.values)


@pytest.mark.parametrize(
    "recording", [recorded(3, 2, wavelengths_m=[7e-7, 8e-7], impulse_response=noise(9)), recorded(1, sensors_m=LINE)]
)
def test_pacfish_accepts_what_is_written(tmp_path, recording):
    save_recording(recording, tmp_path / "scan.hdf5")
    theirs = pacfish.load_data(str(tmp_path / "scan.hdf5"))
    assert pacfish.quality_check_pa_data(theirs)
    np.testing.assert_array_equal(theirs.binary_time_series_data.T.swapaxes(2, 3).ravel(), recording.traces.ravel())
    np.testing.assert_array_equal(theirs.get_detector_position()[:, ::2], recording.sensors_m)
    assert (theirs.get_sampling_rate(), theirs.get_speed_of_sound()) == (40e6, 1500)
    # pacfish drops sigvox's entries, and what is left must still open.
    pacfish.write_data(str(tmp_path / "again.hdf5"), theirs)
    again = load(tmp_path / "again.hdf5")
    np.testing.assert_allclose(again.sensors_m, recording.sensors_m)
    assert again.traces.shape == recording.traces.shape


@pytest.mark.parametrize("suffix", [".h5", ".npz"])
def test_writing_is_streamed_and_atomic_and_spares_the_input(tmp_path, suffix):
    recording, path, reads = recorded(4), tmp_path / f"scan{suffix}", []

    def frames(read):
        return replace(recording, traces=Frames(read, recording.traces.shape, recording.traces.dtype))

    def failing(frame):
        raise SigvoxError("lost")

    save_recording(frames(lambda frame: reads.append(frame) or recording.traces[frame]), path)
    with pytest.raises(SigvoxError, match="lost"):
        save_recording(frames(failing), path)
    with pytest.raises(SigvoxError, match="is an input"):
        save_recording(load(path, lazy=True), path)
    with pytest.raises(SigvoxError, match="extension"):
        save_recording(recording, tmp_path / "scan.mat")
    assert reads == [0, 1, 2, 3] and list(tmp_path.iterdir()) == [path]
    np.testing.assert_array_equal(load(path).traces, recording.traces)


def test_newer_files_are_refused(tmp_path):
    save_recording(recorded(1), tmp_path / "scan.h5")
    with h5py.File(tmp_path / "scan.h5", "r+") as file:
        file.attrs["sigvox_version"] = 2
    np.savez(tmp_path / "scan.npz", format_version=2, traces=noise(12, 40), sensors_m=ARC)
    for path in tmp_path.iterdir():
        with pytest.raises(SigvoxError, match="version 2: upgrade"):
            load(path)


def test_a_huge_scan_opens_only_lazily(tmp_path):
    path = by_pacfish(tmp_path, noise(12, 40))
    with h5py.File(path, "r+") as file:
        del file["binary_time_series_data"]
        file.create_dataset("binary_time_series_data", (12, 4000, 1, 10**6), "f4", chunks=(12, 4000, 1, 1))
    assert load(path, lazy=True).frame_count == 10**6
    with pytest.raises(SigvoxError, match="GiB: pass lazy=True"):
        load(path)


@pytest.mark.parametrize("suffix", [".h5", ".npz"])
def test_a_file_cut_short_is_named(tmp_path, suffix):
    save_recording(recorded(2), path := tmp_path / f"scan{suffix}")
    whole = path.read_bytes()
    for share in (0, 0.001, 0.3, 0.95):
        path.write_bytes(whole[: int(share * len(whole))])
        assert not recognises(path)
        with pytest.raises(SigvoxError, match=f"scan{suffix}: "):
            load(path)


def test_other_fields_files_are_not_recognised(scans, tmp_path):
    others = [path for field in (scans, scans.parent / "mri") for path in field.glob("*/*") if path.suffix != ".mat"]
    assert others and not any(map(recognises, [*others, scans, tmp_path / "missing.h5"]))


def test_importing_is_light():
    heavy = "{'numba', 'torch', 'scipy', 'matplotlib'}"
    code = f"import sys, sigvox.pat.formats, sigvox.pat.summary; assert not {heavy} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
