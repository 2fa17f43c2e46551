import numpy as np
import pymust
import pytest
from core.matfiles import VERSIONS, write_mat
from us.formats.echoes import (
    FC,
    FS,
    LINE,
    C,
    analytic,
    assert_in_focus,
    baseband,
    brightest,
    fired,
    sequence,
    times,
)

from sigvox.core.errors import SigvoxError
from sigvox.us.formats import load
from sigvox.us.probe import Probe
from sigvox.us.transmits import Transmits

PARAM = {"fs": FS, "fc": FC, "c": C, "t0": 2.03e-6, "pitch": 3e-4}


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("layout", ["frames", "transmits", "cells", "matrix"])
def test_must_layouts(tmp_path, version, layout):
    positions = Probe.matrix(4, 4, 6e-4).positions_m if layout == "matrix" else LINE
    (delays, reached), clock = sequence(positions), times(PARAM["t0"])
    signal = analytic(reached, positions, clock)
    rf, iq = signal.real.T, baseband(signal, clock).T
    workspace = {
        "frames": {"IQ": iq[..., [1, 1]], "param": PARAM | {"TXdelay": delays[1]}},
        "transmits": {"RF": rf, "PARAM": PARAM | {"txdelay": delays}},
        "cells": {"RF": tuple(np.moveaxis(rf, 2, 0)), "txdel": tuple(delays), "param": PARAM},
        "matrix": {"RF": rf, "param": PARAM | {"TXdelay": delays, "elements": positions[:, :2].T}},
    }[layout]
    data = load(write_mat(tmp_path / "m.mat", workspace, version))
    assert data.samples.shape[:2] == ((2, 1) if layout == "frames" else (1, 3))
    assert_in_focus(data)


def test_a_point_that_pymust_simulates_for_a_curved_probe(tmp_path):
    param = pymust.getparam("C5-2v")
    param.Nelements, param.fs, param.c = 32, 4 * param.fc, C
    delays = pymust.txdelay(param, 0.1)
    rf, _ = pymust.simus(np.array([[3e-3]]), np.array([[25e-3]]), np.ones((1, 1)), delays, param)
    fields = {name: param[name] for name in ("fs", "fc", "c", "pitch", "radius")} | {"TXdelay": delays}
    data = load(write_mat(tmp_path / "m.mat", {"RF": rf, "param": fields}, "5"))
    x, z, *_ = param.getElementPositions()
    np.testing.assert_allclose(data.probe.positions_m[:, [0, 2]].T, [x[0], z[0]], atol=1e-12)
    np.testing.assert_allclose(brightest(data, 3e-3, 25e-3)[0], (3e-3, 25e-3), atol=data.wavelength_m / 3)


def test_must_has_no_default_sound_speed(tmp_path):
    param = PARAM | {"c": np.empty(0), "TXdelay": np.zeros(16)}
    path = write_mat(tmp_path / "m.mat", {"RF": np.ones((50, 16)), "param": param}, "5")
    with pytest.raises(SigvoxError, match=r"m.mat: states no sound speed: give --sound-speed"):
        load(path)
    assert load(path, sound_speed_m_s=1500).sound_speed_m_s == 1500


def workspace(mode="NS200BW", units="mm", mux=False, repeats=1, last_frame=2):
    """Three buffer frames, of amplitude 1000 times their place in time, as VSX leaves them."""
    unit, rng = 1e-3 if units == "mm" else C / FC, np.random.default_rng(1)
    peak, lens_m, depth = 1.75, 5e-4, 3.0
    decimation = {"BS100BW": 2, "BS50BW": 4}.get(mode, 1)
    rate = 4 * FC / 3 if mode == "BS67BW" else 4 * FC
    kept = np.flatnonzero(np.arange(640) % (2 * decimation) < 2)
    clock, rows = 2 * depth / FC + kept / rate, len(kept)
    trans = {"frequency": FC / 1e6, "units": units, "lensCorrection": lens_m / unit}
    trans["ElementPos"] = np.hstack([LINE / unit, np.zeros((16, 2))])
    wiring = np.tile(rng.permutation(16)[:, None] + 1.0, 3)
    if mux:
        wiring[12:, 0] = wiring[:4, 1] = wiring[:2, 2] = wiring[14:, 2] = 0
    trans |= {"HVMux": {"Aperture": wiring}} if mux else {"Connector": wiring[:, :1]}
    buffer, tx, receive, events = np.zeros((3 * repeats * rows + 50, 16, 3), np.int16), [], [], []
    for number, kind in enumerate(("plane", "diverging", "focused")):
        on = wiring[:, number] > 0
        delays, reached = fired(LINE[on], kind)
        tx.append({"waveform": 1.0, "Delay": delays * FC, "Apod": np.ones(on.sum()), "aperture": number + 1.0})
        rf = analytic(reached + peak / FC + 2 * lens_m / C, LINE[on], clock)[0].real.T
        for frame, repeat in np.ndindex(3, repeats):
            start = (3 * repeat + 2 - number) * rows
            amplitude = 1000 * ((frame - last_frame) % 3 * repeats + repeat + 1)
            buffer[start : start + rows, wiring[on, number].astype(int) - 1, frame] = np.round(amplitude * rf)
    for frame, repeat, number, accumulate in np.ndindex(3, repeats, 3, 2):
        start = (3 * repeat + 2 - number) * rows
        receive.append(
            {"bufnum": 1.0, "framenum": frame + 1.0, "mode": float(accumulate), "startDepth": depth}
            | {"startSample": start + 1.0, "endSample": float(start + rows), "sampleMode": mode}
            | {"decimSampleRate": rate / 1e6, "quadDecim": float(decimation), "demodFrequency": FC / 1e6}
            | {"aperture": number + 1.0, "Apod": tx[number]["Apod"]}
        )
        events.append({"tx": number + 1.0, "rcv": float(len(receive)), "seqControl": np.array([2.0, 1.0])})
    return {
        "RcvData": (buffer,),
        "Trans": trans,
        "TX": tx,
        "TW": {"type": "parametric", "Parameters": np.array([FC / 1e6, 0.67, 2, 1]), "peak": peak},
        "Receive": receive,
        "Event": [*events, {"tx": 0.0, "rcv": 0.0, "seqControl": np.empty(0)}],
        "SeqControl": [
            {"command": "timeToNextAcq", "argument": 200.0},
            {"command": "sync", "argument": np.empty(0)},
        ],
        "Resource": {
            "Parameters": {"speedOfSound": C},
            "RcvBuffer": {"numFrames": 3.0, "lastFrame": float(last_frame)},
        },
    }


@pytest.mark.parametrize(
    ("version", "options"),
    [
        ("5", {}),
        ("7.3", {"units": "wavelengths", "mux": True}),
        ("7.3", {"mode": "BS100BW", "last_frame": 3}),
        ("5", {"mode": "BS100BW", "mux": True, "repeats": 2, "last_frame": 1}),
    ],
)
def test_verasonics(tmp_path, version, options):
    data = load(write_mat(tmp_path / "v.mat", workspace(**options), version))
    assert list(data.transmits.kinds) == ["plane", "diverging", "focused"]
    assert (data.frame_count, data.center_hz) == (3 * options.get("repeats", 1), FC)
    assert data.samples.dtype == (np.complex64 if "mode" in options else np.int16)
    for frame in range(data.frame_count):
        assert_in_focus(data, 1000 * (frame + 1), frame)


def test_verasonics_narrow_band_modes(tmp_path):
    half = load(write_mat(tmp_path / "a.mat", workspace("BS50BW"), "5"))
    assert (half.sampling_hz, half.demodulation_hz) == (FC / 2, FC)
    assert_in_focus(half, 1000, tolerance=0.2)  # linear interpolation is coarse at this rate
    band_pass = load(write_mat(tmp_path / "b.mat", workspace("BS67BW"), "5"))
    assert not band_pass.is_iq and band_pass.sampling_hz == pytest.approx(4 * FC / 3)


def test_a_verasonics_buffer_that_never_filled(tmp_path):
    variables = workspace()
    variables["RcvData"][0][..., 2] = 0
    assert load(write_mat(tmp_path / "v.mat", variables, "5")).frame_count == 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda w: w.pop("RcvData"), "without RcvData"),
        (lambda w: w.update(RcvData=(w["RcvData"][0][:100],)), "RcvData is"),
        (lambda w: w["Trans"].update(frequency=5e6), "must be in MHz"),
        (lambda w: w["Receive"][0].update(sampleMode="NS200BWI"), "NS200BWI"),
        (lambda w: w["Event"][0].update(tx=9.0), r"TX\(9\)"),
    ],
)
def test_verasonics_mistakes(tmp_path, change, cause):
    variables = workspace()
    change(variables)
    with pytest.raises(SigvoxError, match=f"v.mat: .*{cause}"):
        load(write_mat(tmp_path / "v.mat", variables, "5"))


def test_what_verasonics_leaves_out_still_takes_its_time(tmp_path):
    variables = workspace()  # each transmit is fired twice, 200 us apart, and added up
    assert load(write_mat(tmp_path / "v.mat", variables, "5")).prf_hz == pytest.approx(2500)
    variables["TX"][2]["Apod"] = np.zeros(16)
    data = load(write_mat(tmp_path / "v.mat", variables, "5"))
    assert list(data.transmits.kinds) == ["plane", "diverging"] and data.frame_rate_hz == pytest.approx(1 / 1.2e-3)


def test_an_old_workspace_says_that_it_is_iq_by_its_samples_a_wave(tmp_path):
    variables = workspace("BS100BW")
    for receive in variables["Receive"]:
        receive |= dict.fromkeys(("sampleMode", "decimSampleRate", "demodFrequency"), np.empty(0)) | {
            "samplesPerWave": 2.0
        }
    assert_in_focus(load(write_mat(tmp_path / "v.mat", variables, "5")), 1000)


@pytest.mark.parametrize(("sent", "tuned"), [(0.5, 1), (1, 1.8)])
def test_the_centre_is_where_the_echoes_of_a_harmonic_receiver_lie(tmp_path, sent, tuned):
    variables = workspace()
    variables["TW"]["Parameters"][0] *= sent
    for receive in variables["Receive"]:
        receive["demodFrequency"] *= tuned
    assert load(write_mat(tmp_path / "v.mat", variables, "5")).center_hz == FC


def test_coded_transmits_are_refused_and_inverted_ones_noted(tmp_path):
    variables = workspace()
    variables["TX"][0]["Apod"] = -np.ones(16)
    assert "1 transmits are inverted" in str(load(write_mat(tmp_path / "v.mat", variables, "5")).notes)
    variables["TX"][0]["Apod"] = np.tile([1.0, -1.0], 8)
    with pytest.raises(SigvoxError, match="both signs"):
        load(write_mat(tmp_path / "v.mat", variables, "5"))


@pytest.mark.parametrize("z_mm", [-1, -2, 2, 30])
def test_a_wave_is_found_from_its_delays_wherever_its_centre_lies(z_mm):
    probe = Probe.linear(128, 3e-4)
    for source in np.array([[x_mm, 0, z_mm] for x_mm in range(0, 19, 3)]) * 1e-3:
        waves, _ = Transmits.from_delays(
            probe, -np.sign(z_mm) * np.linalg.norm(probe.positions_m - source, axis=1) / C, C
        )
        np.testing.assert_allclose(waves.origin_m[0] + waves.focus_m * waves.direction[0], source, atol=1e-5)


def test_transposed_must_signals_are_named(tmp_path):
    path = write_mat(tmp_path / "m.mat", {"RF": np.ones((16, 50)), "param": PARAM | {"TXdelay": np.zeros(16)}}, "5")
    with pytest.raises(SigvoxError, match="MUST has time first"):
        load(path)
