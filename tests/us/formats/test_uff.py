from dataclasses import replace

import h5py
import numpy as np
import pytest
import pyuff_ustb as pyuff
from us.formats.echoes import (
    FC,
    FS,
    LINE,
    TARGET,
    C,
    analytic,
    arrivals,
    assert_in_focus,
    baseband,
    distances,
    times,
)

from sigvox.core.errors import SigvoxError
from sigvox.us.data import ChannelData
from sigvox.us.formats import load, save
from sigvox.us.probe import Lens, Probe
from sigvox.us.transmits import Transmits


def ustb_reaches(wave, point=TARGET):
    """When USTB's beamformer takes a wave to reach a point, on the clock of `initial_time`."""
    source = wave.source
    if wave.wavefront == pyuff.Wavefront.plane:
        path = pyuff.Point(distance=1.0, azimuth=source.azimuth, elevation=source.elevation).xyz @ point
    else:
        path = distances(point, source.xyz) * (-1 if point[2] < source.z else 1)
        path += -source.distance if source.z < -1e-3 else source.distance
    return path / C - wave.delay


def point(xyz):
    made = pyuff.Point()
    made.xyz = xyz
    return made


def spherical(source, origin=(0, 0, 0), delay=0.0):
    return pyuff.Wave(wavefront=pyuff.Wavefront.spherical, source=point(source), origin=point(origin), delay=delay)


def plane(azimuth, elevation=0.0, origin=(0, 0, 0), delay=0.0):
    source = pyuff.Point(distance=np.inf, azimuth=azimuth, elevation=elevation)
    return pyuff.Wave(wavefront=pyuff.Wavefront.plane, source=source, origin=point(origin), delay=delay)


def write(path, probe, waves, iq=False, squeeze=False, pulse=True):
    clock = times(2.03e-6)
    signal = analytic([ustb_reaches(wave) for wave in waves], probe.xyz, clock)
    signal = (baseband(signal, clock) if iq else signal.real).T
    pyuff.ChannelData(
        sampling_frequency=FS,
        initial_time=clock[0],
        sound_speed=C,
        modulation_frequency=FC if iq else 0.0,
        sequence=waves if len(waves) > 1 else waves[0],
        probe=probe,
        pulse=pyuff.Pulse(center_frequency=FC) if pulse else None,
        data=signal.squeeze() if squeeze else np.stack([signal, 2 * signal], axis=-1),
    ).write(str(path), "scan", ignore_missing_compulsory_fields=True)
    return path


THEIR_PROBES = {
    "linear": lambda: pyuff.LinearArray(N=16, pitch=3e-4),
    "curved": lambda: pyuff.CurvilinearArray(N=16, pitch=6e-4, radius=8e-3),
    "matrix": lambda: pyuff.Probe(geometry=np.vstack([Probe.matrix(4, 4, 3e-4).positions_m.T, np.zeros((4, 16))])),
}


@pytest.mark.parametrize("iq", [False, True])
@pytest.mark.parametrize("kind", THEIR_PROBES)
def test_every_wavefront_is_timed_as_ustb_times_it(tmp_path, kind, iq):
    probe = THEIR_PROBES[kind]()
    waves = [
        plane(0.2, 0.1, origin=(1e-3, 0, 0), delay=-1e-6),
        spherical((1e-3, 0, -9e-3)),
        spherical((2e-3, 0, -0.9e-3)),
        spherical((2e-3, 0, 7e-3), origin=(2e-3, 0, 0), delay=4e-7),
        spherical((0, 0, 20e-3)),
        spherical(probe.xyz[0]),
        spherical(probe.xyz[9], delay=1e-6),
    ]
    data = load(write(tmp_path / "a.uff", probe, waves, iq))
    assert list(data.transmits.kinds) == [
        "plane",
        *["diverging"] * 2,
        *["focused"] * 2,
        *["synthetic-aperture"] * 2,
    ]
    assert (data.probe.kind, data.samples.dtype) == (kind, np.complex64 if iq else np.float64)
    assert_in_focus(data, 2, frame=1)


@pytest.mark.parametrize(("count", "squeeze"), [(1, True), (1, False), (3, True)])
def test_single_waves_and_absent_axes(tmp_path, count, squeeze):
    waves = [plane(0.1 * n) for n in range(count)]
    data = load(write(tmp_path / "a.uff", THEIR_PROBES["linear"](), waves, squeeze=squeeze))
    assert data.samples.shape == (1 if squeeze else 2, count, 16, 600)
    assert_in_focus(data)


@pytest.mark.parametrize("kind", ["linear", "curved"])
def test_a_probe_given_only_by_its_parameters(tmp_path, kind):
    probe = THEIR_PROBES[kind]()
    with h5py.File(write(tmp_path / "a.uff", probe, [plane(0.0)]), "a") as file:
        del file["scan/probe/geometry"]
    np.testing.assert_allclose(load(tmp_path / "a.uff").probe.positions_m, probe.xyz, atol=1e-12)


def test_a_linear_scan_without_origins_has_parallel_beams(tmp_path):
    waves = [spherical((x, 0, 8e-3)) for x in (-1e-3, 0, 1e-3)]
    data = load(write(tmp_path / "a.uff", THEIR_PROBES["linear"](), waves))
    np.testing.assert_allclose(data.transmits.angles_rad, 0, atol=1e-9)
    assert_in_focus(data)


def test_missing_quantities_and_overrides(tmp_path):
    path = write(tmp_path / "a.uff", THEIR_PROBES["linear"](), [plane(0.2)], pulse=False)
    with pytest.raises(SigvoxError, match=r"a.uff: states no centre frequency: give --center-frequency"):
        load(path)
    data = load(path, center_hz=4e6, sound_speed_m_s=1400, sampling_hz=1e7, pulse_peak_s=1e-7)
    assert (data.center_hz, data.sound_speed_m_s, data.sampling_hz, data.pulse_peak_s) == (
        4e6,
        1400,
        1e7,
        1e-7,
    )
    assert np.sin(data.transmits.angles_rad[0]) == pytest.approx(np.sin(0.2) * 1400 / C)


OUR_PROBES = [Probe(LINE, element_width_m=2e-4), Probe.curved(16, 6e-4, 8e-3), Probe.matrix(4, 4, 3e-4)]


def scan(probe, dtype, waves=slice(None)):
    parts = [
        Transmits.steered([-0.2, 0.3], elevations_rad=0.1, origin_m=(1e-3, 0, 0), aperture_m=[np.inf, 2e-3]),
        Transmits.steered(0.1, focus_m=[-8e-3, -5e-4, 7e-3, 0.03], origin_m=(-1e-3, 0, 0), aperture_m=3e-3),
        Transmits.synthetic_aperture(probe, [0, 7]),
    ]
    transmits = Transmits(*(np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])))
    rng = np.random.default_rng(0)
    receiving = rng.random((8, 16)) > 0.2
    samples = 100 * rng.normal(size=(2, 8, 16, 9)) * receiving[..., None] * (1 + 2j if dtype == "c8" else 1)
    return ChannelData(
        samples.astype(dtype),
        replace(probe, lens=Lens(1e-3, 1000)),
        transmits,
        sampling_hz=FS,
        center_hz=FC,
        sound_speed_m_s=C,
        first_sample_s=rng.uniform(0, 3e-6, 8),
        demodulation_hz=4.5e6,
        prf_hz=8e3,
        pulse_peak_s=3e-7,
        receiving=receiving,
    ).select(transmits=waves)


@pytest.mark.parametrize(("dtype", "waves"), [("i2", slice(None)), ("c8", slice(None)), ("f4", 4)])
@pytest.mark.parametrize("probe", OUR_PROBES, ids=lambda probe: probe.kind)
def test_a_saved_scan_comes_back_and_is_timed_alike_by_a_plain_reader(tmp_path, probe, dtype, waves):
    data = scan(probe, dtype, waves)
    save(data, tmp_path / "a.uff")
    back = load(tmp_path / "a.uff")
    np.testing.assert_array_equal(back.samples, data.samples, strict=True)
    np.testing.assert_array_equal(back.receiving, data.receiving)
    np.testing.assert_allclose(back.first_sample_s, data.first_sample_s, atol=1e-15)
    for name, values in vars(data.transmits).items():
        np.testing.assert_allclose(getattr(back.transmits, name), values, atol=1e-12)
    np.testing.assert_allclose(back.probe.normals, probe.normals, atol=1e-12)
    assert (back.probe.lens, back.probe.element_width_m) == (data.probe.lens, probe.element_width_m)
    for name in ("sampling_hz", "center_hz", "sound_speed_m_s", "demodulation_hz", "prf_hz", "pulse_peak_s"):
        assert getattr(back, name) == getattr(data, name)

    plain = pyuff.eager_load(pyuff.Uff(str(tmp_path / "a.uff")).read("channel_data"))
    sequence = plain.sequence if plain.N_waves > 1 else [plain.sequence]
    theirs = [ustb_reaches(wave) - plain.initial_time for wave in sequence]
    np.testing.assert_allclose(theirs, arrivals(data, TARGET[None])[:, 0], atol=1e-15)
    np.testing.assert_array_equal(plain.data.T, data.samples)
    np.testing.assert_array_equal(plain.probe.xyz, probe.positions_m)
    assert np.exp(2j * np.pi * plain.modulation_frequency * plain.initial_time) == pytest.approx(1)


def test_an_input_is_not_overwritten_and_a_failed_save_leaves_nothing(tmp_path):
    save(scan(OUR_PROBES[0], "i2"), tmp_path / "a.uff")
    data = load(tmp_path / "a.uff", lazy=True)
    with pytest.raises(SigvoxError, match="is an input"):
        save(data, tmp_path / "a.uff")
    (tmp_path / "a.uff").write_bytes((tmp_path / "a.uff").read_bytes()[:3000])
    with pytest.raises(SigvoxError, match=r"a.uff: is cut short"):
        save(data, tmp_path / "b.uff")
    assert [path.name for path in tmp_path.iterdir()] == ["a.uff"]
