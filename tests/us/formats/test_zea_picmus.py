import h5py
import hdf5plugin
import numpy as np
import pytest
from us.formats.echoes import FC, FS, LINE, TARGET, C, analytic, assert_in_focus, baseband, sequence, times

from sigvox.core.errors import SigvoxError
from sigvox.core.frames import Frames
from sigvox.us.formats import load

PEAK_S = 1.2e-6
WAVEFORM = analytic(PEAK_S, TARGET[None], times(0, 250e6, 700))[0, 0].imag


def track(group, iq=False, late_s=0.0, receivers=None, count=600, **scan):
    delays, reached = sequence(LINE)
    starts = np.array([1e-6, 2.03e-6, 0.0])
    signal = analytic(reached + late_s - starts, LINE, times(count=count))
    if receivers is not None:
        signal = np.take_along_axis(signal, receivers[..., None], axis=1)
        scan["rx_aperture_indices"] = receivers
    signal = baseband(signal, times(count=count)) if iq else signal
    raw = np.stack([signal.real, signal.imag][: 1 + iq], axis=-1).swapaxes(1, 2).astype("f4")
    group.create_dataset("data/raw_data", data=[raw, 2 * raw], chunks=(1, *raw.shape), **hdf5plugin.Blosc())
    standard = {
        "sampling_frequency": FS,
        "center_frequency": FC,
        "demodulation_frequency": FC,
        "sound_speed": C,
    }
    group.require_group("scan").update(standard | scan, t0_delays=delays, initial_times=starts)


@pytest.mark.parametrize("iq", [False, True])
def test_zea_tracks_lens_waveforms_and_receive_apertures(tmp_path, iq):
    lens_s = 2e-3 * (1 / 1000 - 1 / C)
    intervals = {"time_to_next_transmit": np.full((2, 3), 1e-4)}
    pulse = {"late_s": PEAK_S + lens_s, "waveforms_two_way": [WAVEFORM] * 3}
    with h5py.File(tmp_path / "z.h5", "w") as file:
        file.create_group("probe").update(probe_geometry=LINE, lens_thickness=1e-3, lens_sound_speed=1000.0)
        file.create_group("tracks/track_0/scan").update(intervals)
        track(file.create_group("tracks/track_1"), iq, **pulse, **intervals)
        receivers = np.array([np.arange(8)[::-1] + first for first in (0, 3, 8)])
        track(file.create_group("tracks/track_2"), iq, lens_s, receivers, **intervals)
    data = load(tmp_path / "z.h5")
    assert list(data.transmits.kinds) == ["plane", "diverging", "focused"] * 2
    assert list(data.receiving.sum(axis=1)) == [16] * 3 + [8] * 3
    assert (data.pulse_peak_s, data.frame_rate_hz) == pytest.approx((PEAK_S, 1 / 9e-4))
    assert "track_2 is transmits 3 to 5" in data.notes
    assert_in_focus(data, 2, frame=1)


def test_a_zea_track_recorded_differently_is_left_out_with_a_note(tmp_path):
    with h5py.File(tmp_path / "z.h5", "w") as file:
        file["probe/probe_geometry"] = LINE
        track(file.create_group("tracks/track_0"))
        track(file.create_group("tracks/track_1"), count=100)
    data = load(tmp_path / "z.h5")
    assert len(data.transmits) == 3 and "track_1 is left out" in data.notes[2]


def legacy(path, **scan):
    with h5py.File(path, "w") as file:
        file["scan/waveforms_two_way/waveform_000"] = WAVEFORM
        track(
            file,
            False,
            PEAK_S + 3 / FC,
            probe_geometry=LINE,
            lens_correction=1.5,
            tx_waveform_indices=[0] * 3,
            **scan,
        )
    return path


def test_legacy_zea(tmp_path):
    data = load(legacy(tmp_path / "z.h5"))
    assert data.notes[0] == "zea (legacy layout)"
    assert_in_focus(data)


def test_a_sound_speed_in_the_wrong_unit_can_be_overridden(tmp_path):
    with pytest.raises(SigvoxError, match=r"z.h5: sound_speed_m_s is 1.54 m/s"):
        load(legacy(tmp_path / "z.h5", sound_speed=1.54))
    assert_in_focus(load(tmp_path / "z.h5", sound_speed_m_s=C))


def test_damage_in_a_later_frame_is_named_when_that_frame_is_read(tmp_path, monkeypatch):
    with h5py.File(legacy(tmp_path / "z.h5")) as file:
        offset = file["data/raw_data"].id.get_chunk_info(1).byte_offset
    with (tmp_path / "z.h5").open("r+b") as stream:
        stream.seek(offset)
        stream.write(b"\xff" * 4)
    monkeypatch.chdir(tmp_path)
    data = load("z.h5", lazy=True)
    monkeypatch.chdir(tmp_path.parent)
    assert isinstance(data.samples, Frames)
    assert_in_focus(data)
    with pytest.raises(SigvoxError, match=r"^z.h5: is cut short or damaged"):
        data.samples[1]


def picmus(path, iq):
    angles, clock = np.array([-0.2, 0, 0.1]), times(2.03e-6)
    signal = analytic((TARGET[0] * np.sin(angles) + TARGET[2] * np.cos(angles)) / C, LINE, clock)
    signal = (baseband(signal, clock) if iq else signal.real).astype("c8")
    with h5py.File(path, "w") as file:
        group = file.create_group("US/US_DATASET0000")
        group.update({"data/real": signal.real, "data/imag": signal.imag}, angles=angles, PRF=[100.0])
        group.update(probe_geometry=LINE.T, sampling_frequency=[FS], modulation_frequency=[FC * iq])
        group.update(sound_speed=[C], initial_time=clock[:1])
    return path


@pytest.mark.parametrize("iq", [False, True])
def test_picmus(tmp_path, iq):
    data = load(picmus(tmp_path / "p.hdf5", iq))
    assert (data.is_iq, data.prf_hz, data.notes[0]) == (iq, 100, "PICMUS")
    assert data.center_hz == pytest.approx(FC, rel=0.01)
    assert_in_focus(data)
