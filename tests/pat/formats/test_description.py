import json
import tomllib

import h5py
import numpy as np
import pytest
from helpers import error
from scipy.io import savemat

from sigvox import us
from sigvox.core.errors import SigvoxError
from sigvox.pat.formats import UnknownLayout, load, recognises
from sigvox.pat.summary import describe, facts

TRACES = np.random.default_rng(0).standard_normal((8, 200)).astype(np.float32)
ANGLES = np.arange(8) * np.pi / 4
RING = 0.01 * np.stack([np.cos(ANGLES), np.sin(ANGLES)], axis=1)
PHYSICS = "sampling_hz = 40e6\nsound_speed_m_s = 1500"


def described(folder, top="", sensors="radius_m = 0.01", axes='"sensor", "time"', physics=PHYSICS, **arrays):
    np.savez(folder / "scan.npz", **{"p": TRACES} | arrays)
    (folder / "scan.toml").write_text(
        f'version = 1\nfield = "pat"\nfile = "scan.npz"\n{physics}\n{top}\n'
        f'[traces]\nentry = "p"\naxes = [{axes}]\n[sensors]\n{sensors}\n'
    )
    return folder / "scan.toml"


def test_j_waves_traces_open_unchanged(mouse, tmp_path, polarity_asked):
    source, path = mouse.parent / "jwave_reference.npz", tmp_path / "jwave.toml"
    path.write_text(
        f'version = 1\nfield = "pat"\nfile = {json.dumps(str(source))}\n'
        'time_step_s = "dt"\nfirst_sample_s = "t_first"\n'
        'sound_speed_m_s = 1500\npropagation = "2d"\n[traces]\nentry = "traces"\naxes = ["frame", "time", "sensor"]\n'
        '[sensors]\npositions_m = { entry = "sensor_ij", scale = "dx" }\norigin_m = [3.2e-3, 3.2e-3]\n'
    )
    recording, stored = load(path), np.load(source)
    np.testing.assert_array_equal(recording.traces, stored["traces"].swapaxes(1, 2))
    np.testing.assert_allclose(recording.sensors_m, (stored["sensor_ij"] - 32) * 1e-4, atol=1e-9)
    np.testing.assert_allclose(recording.times_s, (np.arange(297) + 1) * 20e-9, rtol=1e-6)
    assert recording.files == (path, source) and recording.propagation == "2d" and len(polarity_asked) == 1
    assert facts(recording)["array"] == "ring" and facts(recording)["radius_m"] == pytest.approx(2e-3, rel=0.01)


def test_a_k_wave_workspace(tmp_path):
    mask = np.zeros((8, 10), bool)
    mask[[1, 6, 2, 0, 7, 3, 5, 4], [0, 0, 3, 4, 4, 8, 9, 9]] = True
    sensor = {"mask": mask, "xy": RING[:, ::-1].T}
    savemat(tmp_path / "run.mat", {"sensor_data": TRACES, "sensor": sensor, "t": np.arange(200) * 2e-8, "c": 1480})
    path = tmp_path / "run.toml"
    start = (
        'version = 1\nfield = "pat"\nfile = "run.mat"\ntimes_s = "t"\nsound_speed_m_s = "c"\n'
        '[traces]\nentry = "sensor_data"\naxes = ["sensor", "time"]\n[sensors]\n'
    )
    path.write_text(start + 'positions_m = "sensor/xy"\ncoordinates = ["z", "x"]')
    recording = load(path)
    np.testing.assert_allclose(recording.sensors_m, RING, atol=1e-15)
    np.testing.assert_array_equal(recording.traces, TRACES[None])
    assert (recording.sampling_hz, recording.sound_speed_m_s) == (pytest.approx(50e6), 1480)
    path.write_text(start + 'mask = "sensor/mask"\nspacing_m = 1e-3')
    expected = [[-5, -3], [-5, 2], [-2, -2], [-1, -4], [-1, 3], [3, -1], [4, 0], [4, 1]]
    np.testing.assert_allclose(load(path).sensors_m * 1e3, expected)


def test_a_file_for_each_wavelength(tmp_path):
    for colour, gain in ((700, 2), (1064, 3)):
        with h5py.File(tmp_path / f"at_{colour}.h5", "w") as file:
            file["p"] = np.stack([gain * TRACES.T * (frame + 1) for frame in range(3)], axis=-1)
    top = "wavelengths_m = [700e-9, 1064e-9]\npulse_energy_j = [2, 3]\npolarity = -1"
    path = described(tmp_path, top, axes='"wavelength", "time", "sensor", "frame"')
    path.write_text(path.read_text().replace("scan.npz", "at_*.h5"))
    recording = load(path, lazy=True)
    assert recording.traces.shape == (3, 2, 8, 200) and len(recording.files) == 3
    assert error(recording.traces[2], [-3 * TRACES] * 2) < 1e-6
    assert error(load(path, polarity=1).traces[0], [TRACES] * 2) < 1e-6
    assert describe(recording)["Wavelengths"] == "700, 1064 nm"


@pytest.mark.parametrize(
    ("sensors", "expected", "words"),
    [
        ("radius_m = 0.01", RING, "ring, radius 10 mm about (0, 0) mm"),
        ("radius_m = 0.01\nspan_rad = -6.283", RING * [1, -1], "ring"),
        ("radius_m = 0.01\ncentre_m = [0, 0.02]\ncount = 8", RING + np.array([0, 0.02]), "about (0, 20) mm"),
        (
            "radius_m = 0.01\nstart_rad = 1\nspan_rad = 1.4",
            0.01 * np.exp(1j * np.linspace(1, 2.4, 8)).view(float).reshape(8, 2),
            "arc of 80 degrees, radius 10 mm",
        ),
        ("pitch_m = 2e-4", np.outer(np.arange(8) - 3.5, [2e-4, 0]), "linear, pitch 0.2 mm"),
        ('positions_m = { entry = "mm", scale = 1e-3 }', RING, "ring"),
        ('positions_m = "xyz"', RING, "ring"),
        ('positions_m = "side"', np.outer(np.arange(8), [0, 1e-3]) - [0.005, 0], "linear, pitch 1 mm"),
        ('positions_m = "cloud"', TRACES[:, :2] / 100, "8, in the image's plane"),
    ],
)
def test_every_form_of_sensors(tmp_path, sensors, expected, words):
    arrays = {"mm": RING.T * 1e3, "xyz": np.insert(RING, 2, 0, axis=1), "cloud": TRACES[:, :2] / 100}
    recording = load(described(tmp_path, sensors=sensors, side=[[-0.005, n / 1e3] for n in range(8)], **arrays))
    np.testing.assert_allclose(recording.sensors_m, expected, atol=1e-12)
    assert words in describe(recording)["Sensors"]
    assert json.loads(json.dumps(facts(recording)))["reach_m"] == pytest.approx([0, 199 / 40e6 * 1500])


def test_only_a_real_offset_is_removed(tmp_path):
    centred = TRACES - TRACES.mean(axis=1, keepdims=True)
    assert error(load(described(tmp_path, p=TRACES + np.arange(-4, 4)[:, None] * 50)).traces[0], centred) < 1e-5
    assert error(load(described(tmp_path, p=(TRACES * 1e3).astype("i2"))).traces[0], centred * 1e3) < 1e-3
    assert error(load(described(tmp_path, "offset = 5", p=TRACES + 5)).traces[0], TRACES) < 1e-6
    assert error(load(described(tmp_path, 'offset = "none"', p=TRACES + 5)).traces[0], TRACES + 5) == 0
    assert error(load(described(tmp_path, 'offset = "mean"')).traces[0], centred) < 1e-6
    time = np.linspace(0, 1, 200, dtype=np.float32)
    for clean in (np.maximum(time - 0.2, 0), np.exp(-4 * time) - 0.05):  # cut short; and on a source, with a 2-D tail
        assert error(load(described(tmp_path, p=np.tile(clean, (8, 1)))).traces[0, 0], clean) == 0


def test_an_impulse_response_is_centred_on_its_zero(tmp_path):
    for zero in range(4):
        path = described(tmp_path, f"impulse_response = [1, 2, 3, 4]\nimpulse_zero_index = {zero}")
        response = load(path).impulse_response
        assert response[len(response) // 2] == zero + 1 and np.trim_zeros(response).tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sensors": 'positions_m = "mm"', "mm": RING * 1e3}, "10 m from the origin: give metres.*scale = 1e-3"),
        ({"sensors": "radius_m = 40.5"}, "give metres"),
        ({"sensors": "radius_m = 0.01\ncount = 9"}, r"8 traces of 200 samples, but \[sensors\] has 9"),
        ({"sensors": 'positions_m = "xz"', "xz": RING, "axes": '"time", "sensor"'}, "check traces.axes"),
        ({"sensors": "radius_m = 0.01\nspan_rad = 270"}, "radians, not degrees"),
        ({"sensors": "radius_m = 0.01\npitch_m = 1e-3"}, "does not go with"),
        ({"sensors": 'positions_m = "p"'}, "2 or 3 columns"),
        ({"sensors": 'mask = "p"\nspacing_m = 1e-4'}, "zeros and ones"),
        ({"sensors": "radius_m = 0.01\npolarity = 1"}, "belongs at the top"),
        ({"physics": "sampling_hz = 40e6"}, "no sound speed: give --sound-speed"),
        ({"physics": "sound_speed_m_s = 1500"}, "sampling_hz is missing"),
        ({"physics": "time_step_s = 0"}, "must be positive"),
        ({"top": "time_step_s = 1e-8"}, "does not go with"),
        ({"top": "wavelengths_m = 800"}, "check its unit"),
        ({"top": "polarity = 0"}, "give 1, or -1"),
        ({"top": 'propagation = "4d"'}, "choose from 2d, 3d"),
        ({"top": "pulse_energy_j = [1, 2]"}, "1 frames and 1 wavelengths"),
        ({"top": 'offset = "median"'}, '"auto", "mean" and "none"'),
        ({"top": "sampling = 1"}, "did you mean 'sampling_hz'"),
        ({"top": "= 1"}, "not valid TOML"),
        ({"axes": '"sensors", "time"'}, "did you mean 'sensor'"),
    ],
)
def test_mistakes_are_named(tmp_path, options, message):
    path = described(tmp_path, **options)
    assert recognises(path)
    with pytest.raises(SigvoxError, match=f"scan.toml: .*{message}"):
        load(path)


def test_each_field_refuses_the_others_description(tmp_path):
    path = described(tmp_path)
    with pytest.raises(SigvoxError, match="field is 'pat'"):
        us.load(path)
    path.write_text(path.read_text().replace('field = "pat"', ""))
    assert not recognises(path)
    with pytest.raises(SigvoxError, match='add field = "pat"'):
        load(path)


def test_an_unknown_layout_shows_a_description_that_works_once_finished(tmp_path):
    np.savez(tmp_path / "mine.npz", signals=TRACES.T, where=RING)
    assert not recognises(tmp_path / "mine.npz")
    with pytest.raises(UnknownLayout, match="no known layout") as caught:
        load(tmp_path / "mine.npz")
    draft = str(caught.value).split("\n\n", 1)[1]
    assert tomllib.loads(draft)["traces"] == {"entry": "signals", "axes": ["time", "sensor"]}
    for key, value in {"sampling_hz": 4e7, "sound_speed_m_s": 1500, "positions_m": '"where"'}.items():
        draft = draft.replace(f"# {key} =", f"{key} = {value}  #")
    (tmp_path / "mine.toml").write_text(draft)
    np.testing.assert_array_equal(load(tmp_path / "mine.toml").traces[0], TRACES)
