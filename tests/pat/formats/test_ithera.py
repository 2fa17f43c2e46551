import base64
import shutil

import h5py
import numpy as np
import pytest
from helpers import error

from sigvox.core.errors import SigvoxError
from sigvox.core.frames import Frames
from sigvox.pat.formats import load, load_truth, recognises
from sigvox.pat.formats.ithera import water_speed_m_s

SENSORS, SAMPLES = 6, 32
SHAPE = np.tile([1.0, -1.0], (SENSORS, SAMPLES // 2))


def scan(folder, fired, wavelengths=(700, 800), stored=None, celsius=25.0, more="", energies=None, places=None):
    """A scan whose pulse n has the amplitude 10 (n + 1). `fired` holds wavelengths, or (wavelength, repetition)."""
    folder.mkdir(exist_ok=True)
    sensors = "".join(
        f"<PROJECTION><VALUE>{0.04 * np.cos(a)}</VALUE><VALUE>{0.04 * np.sin(a)}</VALUE><VALUE>0</VALUE></PROJECTION>"
        for a in np.linspace(0, 4, SENSORS)
    )
    pulses = "".join(
        f"<DataModelScanFrame><Frame><TEMPERATURE>{celsius}</TEMPERATURE><WAVELENGTH>{colour}</WAVELENGTH>"
        f"<POWER>{energies[n] if energies else 2}</POWER><RUN>1</RUN><REPETITION>{repetition}</REPETITION></Frame>"
        f"<IDOffset>{places[n] if places else n}</IDOffset></DataModelScanFrame>"
        for n, (colour, repetition) in enumerate(each if isinstance(each, tuple) else (each, 1) for each in fired)
    )
    (folder / "Scan_1.msot").write_text(
        '<DataModelMsotProject><HARDWARE-DESC xmlns="Header_Schema"><SAMPLING-FREQUENCY>40</SAMPLING-FREQUENCY>'
        f'<FRAME-DESC>{sensors}</FRAME-DESC>{more}</HARDWARE-DESC><MEASUREMENT-DESC xmlns="Header_Schema">'
        f"<RECORDED-LENGTH>{SAMPLES}</RECORDED-LENGTH>"
        f"<WAVELENGTHS>{''.join(f'<WAVELENGTH>{each}</WAVELENGTH>' for each in wavelengths)}</WAVELENGTHS>"
        f"</MEASUREMENT-DESC><ScanNode><ScanFrames>{pulses}</ScanFrames></ScanNode></DataModelMsotProject>"
    )
    counts = np.array([30000 + 10 * (n + 1) * SHAPE for n in range(len(fired))], "<u2").tobytes()
    (folder / "Scan_1.bin").write_bytes(counts[: None if stored is None else int(stored * SHAPE.size * 2)])
    return folder


def pulse_numbers(recording):
    return (np.asarray(recording.traces)[..., 0, 0] / 5 - 1).tolist()


def test_the_folder_and_patatos_file_hold_the_same_mouse(mouse):
    ours, theirs = load(mouse / "Scan_9"), load(mouse / "test_data.hdf5")
    assert ours.traces.shape == (1, 1, 256, 2030) and theirs.traces.shape == (1, 2, 256, 2030)
    assert ours.traces.dtype == np.float32 and ours.propagation == theirs.propagation == "3d"
    assert error(ours.traces[0, 0], theirs.traces[0, 0]) < 1e-7
    np.testing.assert_allclose(ours.sensors_m, theirs.sensors_m, atol=1e-12)
    np.testing.assert_allclose(ours.impulse_response, theirs.impulse_response, atol=1e-12)
    np.testing.assert_allclose(theirs.wavelengths_m, [700e-9, 730e-9])
    assert (ours.sampling_hz, ours.first_sample_s, theirs.sound_speed_m_s) == (40e6, 0, 1468)
    assert ours.sound_speed_m_s == pytest.approx(1468, rel=1e-3) and "water at 33.3 C" in " ".join(ours.notes)
    assert {file.suffix for file in ours.files} == {".msot", ".bin", ".irf"}


def test_each_wavelength_is_divided_by_its_own_energy(mouse):
    with h5py.File(mouse / "test_data.hdf5") as file:
        counts, energy = file["raw_data"][0].astype(float), file["OverallCorrectionFactor"][0]
    expected = (counts - counts.mean(axis=-1, keepdims=True)) / energy[:, None, None]
    assert error(load(mouse / "test_data.hdf5").traces[0], expected) < 1e-6


def test_the_mouse_has_the_sign_timing_and_orientation_of_patatos_image(mouse):
    recording = load(mouse / "Scan_9")
    with h5py.File(mouse / "test_data.hdf5") as file:
        stored = file["recons/Reference Backprojection/0"][0, 0, 0, ::4, ::4]
    x, z = np.meshgrid(*[np.linspace(-0.0124875, 0.0124875, 333)[::4]] * 2)

    def summed(traces):
        delays = np.hypot(x[..., None] - recording.sensors_m[:, 0], z[..., None] - recording.sensors_m[:, 1]) / 1469
        return sum(np.interp(delays[..., n], recording.times_s, trace) for n, trace in enumerate(traces))

    # A positive source sends out compression and then rarefaction, so the running sum is positive on it.
    hertz = np.fft.rfftfreq(2030, 1 / 40e6)
    spectra = np.fft.rfft(recording.traces[0, 0]) * (hertz < 7e6)
    assert (
        np.corrcoef(summed(np.fft.irfft(spectra / (1j * np.maximum(hertz, 5e4)))).ravel(), stored.ravel())[0, 1] > 0.8
    )
    response = np.fft.rfft(np.fft.ifftshift(recording.impulse_response))
    hilbert = summed(np.fft.irfft(-1j * spectra / response * np.hanning(2030)[1014:]))
    assert np.corrcoef(hilbert.ravel(), stored.ravel())[0, 1] > 0.985


def test_any_of_a_scans_names_opens_it(tmp_path):
    folder = scan(tmp_path / "renamed (copy)", [700, 800])
    (folder / "._Scan_1.msot").write_bytes(b"\0\5\26\7")
    for path in (folder, folder / "Scan_1.msot", folder / "Scan_1.bin"):
        assert recognises(path) and pulse_numbers(load(path)) == [[0, 1]] and load_truth(path) is None
    assert not recognises(tmp_path)
    with pytest.raises(SigvoxError, match=r"folder of scans: name one of them, such as .*renamed"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("fired", "options", "expected", "lost"),
    [
        ([700, 800] * 3, {}, [[0, 1], [2, 3], [4, 5]], 0),
        ([700, 700, 800, 800] * 2, {}, [[0, 2], [1, 3], [4, 6], [5, 7]], 0),
        ([700, 700, 700], {"wavelengths": [700]}, [[0], [1], [2]], 0),
        ([800, 700, 800] * 2, {"wavelengths": [800, 700, 800]}, [[0, 1, 2], [3, 4, 5]], 0),
        ([700, 800] * 2, {"places": [2, 3, 0, 1]}, [[2, 3], [0, 1]], 0),
        ([700, 800, 700], {}, [[0, 1]], 1),
        ([700, 800] * 3, {"stored": 3.5}, [[0, 1]], 4),
        ([700, 800, 700, 750, 800], {"wavelengths": [700, 750, 800]}, [[2, 3, 4]], 2),
        ([(700, 1), (800, 2), (700, 3), (800, 3)], {}, [[2, 3]], 2),
    ],
)
def test_pulses_are_sorted_into_whole_sweeps(tmp_path, fired, options, expected, lost):
    recording = load(scan(tmp_path, fired, **options), lazy=True)
    assert isinstance(recording.traces, Frames) and pulse_numbers(recording) == expected
    assert any(f"interrupted: {lost} of" in note for note in recording.notes) == bool(lost)


def test_a_pulse_with_no_energy_takes_the_median(tmp_path):
    recording = load(scan(tmp_path, [700] * 3, [700], energies=[1, 0, 3]))
    assert recording.traces[:, 0, 0, 0].tolist() == [10, 10, 10] and "1 of 3 pulses" in " ".join(recording.notes)


def test_the_sound_speed_comes_from_the_temperature_or_the_caller(tmp_path):
    assert [round(water_speed_m_s(celsius), 1) for celsius in (20, 25)] == [1482.4, 1496.7]
    folder = scan(tmp_path, [700, 800], more="<SPEED-OF-SOUND-BASE>-90</SPEED-OF-SOUND-BASE>")
    assert load(folder).sound_speed_m_s == pytest.approx(1406.7, abs=0.05)
    given = load(folder, sound_speed_m_s=1510, first_sample_s=1e-6, polarity=-1, propagation="2d")
    assert (given.sound_speed_m_s, given.first_sample_s, given.propagation) == (1510, 1e-6, "2d")
    assert given.traces[0, 0, 0, 0] == -5 and "derived" not in " ".join(given.notes)
    with pytest.raises(SigvoxError, match=r"no sound speed: give --sound-speed .* sound_speed_m_s="):
        load(scan(tmp_path, [700, 800], celsius=0))


def test_an_impulse_response_in_the_header_is_read(tmp_path):
    response = np.eye(SAMPLES)[SAMPLES // 2]
    text = base64.b64encode(response.tobytes()).decode()
    more = f"<ImpulseResponse>true</ImpulseResponse><ImpulseResponse>{text}</ImpulseResponse>"
    np.testing.assert_array_equal(load(scan(tmp_path, [700, 800], more=more)).impulse_response, response)


@pytest.mark.parametrize(
    ("suffix", "change", "message"),
    [
        (".msot", lambda text: text[: len(text) // 2], "cut short"),
        (".msot", lambda text: b"", "cut short"),
        (".msot", lambda text: b"<a/>", "no HARDWARE-DESC"),
        (".msot", lambda text: text.replace(b">2030<", b">many<"), "RECORDED-LENGTH is 'many'"),
        (".msot", lambda text: text.replace(b">2030<", b">2000000000<"), "no whole sweep"),
        (".msot", lambda text: text.replace(b"?>", b'?><!DOCTYPE a [<!ENTITY b "c">]>', 1), "DOCTYPE"),
        (".msot", lambda text: text.replace(b"</VALUE>", b"e3</VALUE>"), "not in millimetres"),
        (".bin", lambda counts: counts[:-2], "Scan_9.bin holds 0"),
        (".bin", None, "put Scan_9.bin beside"),
        (".irf", lambda values: values[:12000], "Scan_9.irf is cut short"),
    ],
)
def test_a_damaged_scan_is_named(mouse, tmp_path, suffix, change, message):
    for file in (mouse / "Scan_9").iterdir():
        if file.suffix != suffix:
            shutil.copyfile(file, tmp_path / file.name)
        elif change:
            (tmp_path / file.name).write_bytes(change(file.read_bytes()))
    with pytest.raises(SigvoxError, match=message) as caught:
        load(tmp_path)
    assert str(caught.value).startswith(str(tmp_path))


def test_an_older_patato_file_uses_power_and_needs_a_speed(mouse, tmp_path):
    path = shutil.copyfile(mouse / "test_data.hdf5", tmp_path / "old.hdf5")
    with h5py.File(path, "r+") as file:
        file["POWER"] = 2 * file["OverallCorrectionFactor"][:]
        file["OverallCorrectionFactor"][:] = np.nan
        del file.attrs["speedofsound"], file["raw_data"].attrs["speedofsound"]
    with pytest.raises(SigvoxError, match="--sound-speed"):
        load(path)
    assert error(2 * load(path, sound_speed_m_s=1500).traces, load(mouse / "test_data.hdf5").traces) < 1e-6
