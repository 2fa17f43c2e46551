import shutil

import numpy as np
import pytest
from us.formats.echoes import brightest, focused

from sigvox.core.errors import SigvoxError
from sigvox.us.formats import UnknownLayout, draft_description, load


@pytest.mark.parametrize("z_m", [10.349e-3, 22.176e-3, 34.003e-3, 45.831e-3])
def test_field_ii_points_land_in_place_and_the_waves_add_coherently(described, z_m):
    data = load(described("fieldii_points"))
    place, waves = brightest(data, 0, z_m)
    assert data.samples.dtype == np.int16
    assert np.hypot(*(place - (0, z_m))) < data.wavelength_m / 2
    # The echo has a flat, rippled top, so its centroid gives its depth better than its peak does.
    depths = z_m + np.linspace(-5e-4, 5e-4, 21)
    energy = np.abs(focused(data, np.outer(depths, (0, 0, 1))).sum(axis=0)) ** 2
    assert np.average(depths, weights=energy) == pytest.approx(z_m, abs=3e-5)
    assert abs(waves.sum()) > 0.95 * np.abs(waves).sum()


def test_the_picmus_wire_is_in_one_place_by_three_routes(scans, described):
    paths = (described("picmus_rf"), scans / "picmus/picmus3_iq.uff", scans / "picmus/picmus3_iq_zea.hdf5")
    places = [brightest(load(path), 9e-3, 37.5e-3)[0] for path in paths]
    np.testing.assert_allclose(places, [(9e-3, 37.5e-3)] * 3, atol=3e-4)
    np.testing.assert_allclose(places[1:], places[:2], atol=7e-5)


@pytest.mark.parametrize("name", ["picmus3_iq.uff", "picmus3_iq_zea.hdf5"])
def test_delay_and_sum_matches_zea(scans, name):
    truth = np.load(scans / "picmus/zea_outputs_roi.npz")
    x, z = np.meshgrid(truth["x"], truth["z"])
    data = load(scans / "picmus" / name, pulse_peak_s=1 / 5.208e6)
    ours = 128 * focused(data, np.stack([x, 0 * x, z], axis=-1).reshape(-1, 3)).sum(axis=0)
    theirs = truth["delay_and_sum"].ravel()
    assert np.linalg.norm(ours - theirs) < 0.01 * np.linalg.norm(theirs)


def test_the_notch_in_aluminium(described):
    data = load(described("arim_fmc"))
    np.testing.assert_array_equal(data.samples[0], data.samples[0].swapaxes(0, 1))
    place, _ = brightest(data, 6.5e-3, 20e-3, 4e-3)
    assert np.hypot(*(place - (6.5e-3, 20e-3))) < data.wavelength_m


def test_the_calf_and_the_disc(scans, described):
    calf, disc = load(described("eth_muscle")), load(scans / "must_disk/PWI_disk.mat")
    assert (calf.samples.shape, calf.sound_speed_m_s, len(calf.files)) == ((2, 1, 192, 1408), 1540, 2)
    assert (disc.samples.shape, disc.samples.dtype, disc.notes) == ((32, 1, 128, 334), np.int16, ("MUST",))
    assert (disc.sound_speed_m_s, disc.prf_hz, disc.first_sample_s[0]) == (1480, 1e4, 9.95e-6)


@pytest.mark.parametrize("name", ["eth_muscle", "fieldii_points", "arim_fmc"])
def test_a_draft_reads_as_the_shipped_description_does(described, name):
    shipped = load(described(name))
    scan = shipped.files[1]
    with pytest.raises(UnknownLayout, match="sigvox info"):
        load(scan)
    draft = scan.with_name("draft.toml")
    draft.write_text(draft_description(scan))
    if name != "arim_fmc":
        with pytest.raises(SigvoxError, match=r"draft.toml: .*--sound-speed .*sound_speed_m_s"):
            load(draft)
    drafted = load(draft, sound_speed_m_s=shipped.sound_speed_m_s, pulse_peak_s=shipped.pulse_peak_s)
    np.testing.assert_array_equal(drafted.samples, shipped.samples)
    np.testing.assert_allclose(focused(drafted, (0, 0, 0.022)), focused(shipped, (0, 0, 0.022)))


def test_native_picmus_rf_gets_its_centre_frequency_from_the_spectrum(scans, tmp_path):
    import h5py

    path = shutil.copyfile(scans / "picmus/in_vitro_type1_nb_pw_3.hdf5", tmp_path / "native.hdf5")
    with h5py.File(path, "a") as file, h5py.File(scans / "picmus/linear_probe.hdf5") as probe:
        file.move("in_vitro_type1", "US/US_DATASET0000")
        file["US/US_DATASET0000"].update(
            probe_geometry=probe["probe/geometry"][()],
            sampling_frequency=[20.832e6],
            modulation_frequency=[0.0],
            initial_time=[0.0],
            angles=[-0.00754737, 0, 0.00754737],
        )
    data = load(path)
    # Attenuation leaves the echoes below the 5.208 MHz that was sent.
    assert 0.85 * 5.208e6 < data.center_hz < 5.208e6 and "measured" in data.notes[1]
