import tomllib

import h5py
import numpy as np
import pytest
from core.matfiles import write_mat
from us.formats.echoes import (
    FC,
    LINE,
    TARGET,
    C,
    analytic,
    assert_in_focus,
    baseband,
    distances,
    fired,
    times,
)

from sigvox.core.errors import SigvoxError
from sigvox.us.formats import draft_description, load
from sigvox.us.probe import Probe

TEXT = """version = 1
file = "scan.npz"
sound_speed_m_s = 1540
center_hz = { entry = "fc_mhz", scale = 1e6 }
sampling_hz = 20e6
first_sample_s = 0
[samples]
entry = "rf"
axes = ["transmit", "element", "time"]
[probe]
pitch_m = 3e-4
[transmits]
angles_rad = [0.0]
"""
SAMPLES, WAVE = 'entry = "rf"\naxes = ["transmit", "element", "time"]', "angles_rad = [0.0]"
FLAT = analytic(TARGET[2] / C, LINE, times())


def described(folder, changes=(), **arrays):
    np.savez(folder / "scan.npz", **({"rf": FLAT.real, "fc_mhz": FC / 1e6} | arrays))
    text = TEXT
    for old, new in dict(changes).items():
        assert old in text
        text = text.replace(old, new)
    (folder / "scan.toml").write_text(text)
    return folder / "scan.toml"


PROBES = {
    "pitch_m = 3e-4": LINE,
    "pitch_m = 3e-4\nradius_m = 0.02": Probe.curved(16, 3e-4, 0.02).positions_m,
    "pitch_m = 3e-4\nelements = 16\nrows = 2": Probe.matrix(8, 2, 3e-4).positions_m,
    'positions_m = "xyz"': LINE,
    f"x_m = {LINE[:, 0].tolist()}": LINE,
}
FIRST = '\ntime_zero = "first-firing"'
WAVES = {
    f"angles_rad = 0.2{FIRST}": "plane",
    f"sources_m = [[1e-3, 0, -6e-3]]{FIRST}": "diverging",
    f"angles_rad = 0\nfocus_m = 7e-3\norigins_m = [0.5e-3, 0, 0]{FIRST}": "focused",
    'delays_s = "delays"': "focused",
}


@pytest.mark.parametrize("wave", WAVES, ids=range(len(WAVES)))
@pytest.mark.parametrize("probe", PROBES, ids=range(len(PROBES)))
def test_every_probe_and_wave(tmp_path, probe, wave):
    delays, reached = fired(PROBES[probe], WAVES[wave])
    rf = analytic(reached, PROBES[probe], times()).real
    data = load(described(tmp_path, {"pitch_m = 3e-4": probe, WAVE: wave}, rf=rf, delays=delays, xyz=LINE.T))
    assert data.transmits.kinds[0] == WAVES[wave]
    assert_in_focus(data)


@pytest.mark.parametrize(
    "layout",
    [
        'entry = "iq"\naxes = ["time", "element"]',
        'real = "i"\nimag = "q"\naxes = ["time", "element"]',
        'entry = "both"\naxes = ["iq", "time", "element"]',
    ],
)
@pytest.mark.parametrize(("scale", "dtype"), [(1, np.complex64), (1e-50, np.complex128), (1e50, np.complex128)])
def test_iq_in_each_form_and_at_any_scale(tmp_path, layout, scale, dtype):
    iq = scale * baseband(FLAT, times())[0].T
    data = load(described(tmp_path, {SAMPLES: layout}, iq=iq, i=iq.real, q=iq.imag, both=[iq.real, iq.imag]))
    assert data.samples.dtype == dtype
    assert_in_focus(data, scale)


def test_patterns_run_over_files_and_entries_in_natural_order(tmp_path):
    for frame in range(1, 12):
        np.savez(tmp_path / f"run[1]_{frame}.npz", **{f"shot_{n}": np.full((16, 5), frame * n) for n in (2, 10)})
    layout = 'file = "run[1]_*.npz"\nentry = "shot_*"\naxes = ["frame", "transmit", "element", "time"]'
    path = described(tmp_path, {SAMPLES: layout, "[0.0]": "[0, 0.1]"})
    data = load(path)
    np.testing.assert_array_equal(data.samples[:, :, 0, 0], np.outer(range(1, 12), (2, 10)))
    assert len(data.files) == 13
    np.savez(tmp_path / "run[1]_4.npz", shot_2=np.zeros((16, 5)))
    with pytest.raises(SigvoxError, match=r"gap: none has \* = 4, 10"):
        load(path)


@pytest.mark.parametrize("base", [0, 1])
@pytest.mark.parametrize("reciprocity", ["true", "false"])
def test_half_a_matrix_of_pairs(tmp_path, base, reciprocity):
    full, (tx, rx) = analytic(distances(LINE) / C, LINE, times()).real, np.triu_indices(16)
    pairs = f'elements = "tx"\nreceivers = "rx"\nfirst_index = {base}\nreciprocity = {reciprocity}'
    changes = {
        SAMPLES: 'entry = "rf"\naxes = ["pair", "time"]',
        WAVE: pairs,
        "[probe]": "[probe]\nelements = 16",
    }
    data = load(described(tmp_path, changes, rf=full[tx, rx], tx=tx + base, rx=rx + base))
    heard = np.ones((16, 16)) if reciprocity == "true" else np.triu(np.ones((16, 16)))
    np.testing.assert_allclose(data.samples[0], full * heard[..., None], atol=1e-9)
    assert_in_focus(data)


def test_a_full_synthetic_aperture_behind_a_lens(tmp_path):
    rf = analytic(distances(LINE) / C + 2e-3 * (1 / 1000 - 1 / C), LINE, times()).real
    lens = "[probe]\nlens_thickness_m = 1e-3\nlens_sound_speed_m_s = 1000"
    assert_in_focus(load(described(tmp_path, {WAVE: 'elements = "all"', "[probe]": lens}, rf=rf)))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("version = 1", "version = 2", "reads version = 1"),
        ("version = 1", "version =", "not valid TOML.*line 1"),
        ("sampling_hz", "sampling_mhz", "did you mean 'sampling_hz'"),
        ("sampling_hz = 20e6", "", "--sampling-frequency"),
        ("20e6", "20", "sampling_hz is 20 Hz.*unit"),
        ("20e6", '"20e6"', "takes no quotes"),
        ("20e6", "true", "sampling_hz must be a number"),
        ("first_sample_s = 0", "", "first_sample_s is missing"),
        ("first_sample_s = 0", "first_sample_s = [0, 1]", "2 values"),
        ("[probe]", "[probe]\nprf_hz = 1", "belongs at the top"),
        ("3e-4", "0.3", "not millimetres"),
        ("3e-4", "3e-4\nx_m = 0", "does not go with"),
        ("[0.0]", "[12]", "not degrees"),
        ("[0.0]", "[0, 0.1]", "have 1 transmits"),
        ("[0.0]", "0\nfocus_m = 30", "not millimetres"),
        (WAVE, "elements = [0]\nfirst_index = 1", "holds 0"),
        (WAVE, "elements = [1]", "first_index is missing"),
        ('"rf"', '"RF"', "did you mean 'rf'"),
        ('"element"', '"elements"', "did you mean 'element'"),
        ('["transmit"', '["frame", "transmit"', "does not fit the axes"),
        ("scan.npz", "gone.npz", "gone.npz: cannot be read: no such file"),
    ],
)
def test_mistakes_name_the_file_and_the_cause(tmp_path, old, new, cause):
    path = described(tmp_path, {old: new})
    with pytest.raises(SigvoxError, match=cause) as caught:
        load(path)
    assert str(caught.value).startswith(f"{path}: ") and "\n" not in str(caught.value)


def test_a_draft_converts_units_and_keeps_names_as_text(tmp_path):
    name, angles = 'rf"\n[probe] \\ é*\x7f', np.radians([-10, 5, 10])
    with h5py.File(tmp_path / "it's #1.h5", "w") as file:
        file[name] = analytic((TARGET[0] * np.sin(angles) + TARGET[2] * np.cos(angles)) / C, LINE, times()).real
        file.update(fs_MHz=20.0, fc=5.0, c=C, t0=0.0, pitch_mm=0.3, angles=np.degrees(angles))
    text = draft_description(tmp_path / "it's #1.h5")
    assert tomllib.loads(text)["samples"]["entry"] == name
    (tmp_path / "draft").write_text(text, encoding="utf-8")
    assert_in_focus(load(tmp_path / "draft"))


def test_an_unfinished_draft_names_each_missing_key_in_turn(tmp_path):
    np.save(tmp_path / "rf.npy", FLAT.real[0].T)
    text, path = draft_description(tmp_path / "rf.npy"), tmp_path / "rf.toml"
    for key in ("pitch_m", "sound_speed_m_s", "angles_rad", "first_sample_s", "sampling_hz", "center_hz"):
        path.write_text(text)
        with pytest.raises(SigvoxError, match=key):
            load(path)
        text = text.replace(f"# {key} =", f"{key} =")
    path.write_text(text)
    assert_in_focus(load(path))


@pytest.mark.parametrize(("content", "cause"), [(b"", "is empty"), (b"\x89PNG\r\n", "is not a scan")])
def test_empty_and_foreign_files(tmp_path, content, cause):
    (tmp_path / "scan.uff").write_bytes(content)
    with pytest.raises(SigvoxError, match=f"scan.uff: {cause}"):
        load(tmp_path / "scan.uff")


@pytest.mark.parametrize(("real", "imag"), [("I", "Q"), ("IData", "QData"), ("i_data", "q_data"), ("re", "im")])
def test_a_draft_joins_the_two_parts_of_iq(tmp_path, real, imag):
    np.savez(tmp_path / "a.npz", **{imag: np.ones((300, 16)), real: np.ones((300, 16))})
    samples = tomllib.loads(draft_description(tmp_path / "a.npz"))["samples"]
    assert (samples["real"], samples["imag"]) == (real, imag)


def test_a_draft_takes_a_cell_for_each_angle_as_transmits_and_names_pickles(tmp_path):
    path = write_mat(tmp_path / "a.mat", {"rf": (np.ones((300, 64)),) * 3, "angles": np.array([-0.1, 0, 0.1])}, "5")
    assert tomllib.loads(draft_description(path))["samples"]["axes"] == ["transmit", "time", "element"]
    np.save(tmp_path / "b.npy", {"rf": np.ones(4)})
    with pytest.raises(SigvoxError, match="pickled objects are never loaded"):
        draft_description(tmp_path / "b.npy")
