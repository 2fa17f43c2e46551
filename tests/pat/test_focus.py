from dataclasses import replace

import numpy as np
import pytest

from sigvox import SigvoxError, pat

NARROW = {"propagation": "3d", "impulse_response": pat.transducer(4e6, 0.8, 4e7)}


@pytest.mark.parametrize("off", [0.98, 1.02])
@pytest.mark.parametrize(
    ("sensors", "physics", "name"),
    [
        (pat.arc(64, 0.0024), {"solver": pat.Solver()}, "blobs"),
        (pat.arc(16, 0.005), {}, "vessels"),
        (pat.arc(64, 0.04, 4.7), NARROW, "tissue"),
    ],
)
def test_a_speed_two_percent_off_is_found(scanner, sensors, physics, name, off):
    model = scanner(sensors, 64, **physics)
    recording = replace(pat.simulate(model, pat.phantom(name, 64, 5), snr_db=14), sound_speed_m_s=1500 * off)
    assert pat.find_sound_speed(recording, model.grid).sound_speed_m_s == pytest.approx(1500, rel=0.002)


def test_a_line_focuses_on_points_and_refuses_smooth_shapes(scanner):
    model, points = scanner(pat.line(128, 0.02, -0.009), 160, **NARROW), np.zeros((160, 160))
    points[[40, 90, 120], [60, 100, 70]] = 1
    recording = replace(pat.simulate(model, points, snr_db=14), sound_speed_m_s=1530)
    assert pat.find_sound_speed(recording, model.grid).sound_speed_m_s == pytest.approx(1500, rel=0.003)
    with pytest.raises(SigvoxError, match=r"no (sharp )?peak"):
        pat.find_sound_speed(pat.simulate(model, pat.phantom("discs", 160), snr_db=20), model.grid)


def test_the_tissues_speed_is_found_from_the_solvers_traces(scanner):
    sensors, body = pat.arc(64, 0.007), np.hypot(*np.ogrid[-47.5:48, -47.5:48]) < 45
    model = scanner(sensors, 96, sound_speed_m_s=np.where(body, 1540, 1490))
    recording = pat.simulate(model, pat.phantom("vessels", 96, 1), snr_db=20)
    guess = replace(recording, sound_speed_m_s=pat.TwoSpeeds(1490, 1505, 0.0045))
    found = pat.find_sound_speed(guess, model.grid).sound_speed_m_s
    assert found.water_m_s == 1490 and found.tissue_m_s == pytest.approx(1540, rel=0.003)


def test_the_mouse_gives_one_speed_from_either_side(mouse):
    sparse = mouse.select(sensors=slice(0, None, 2))
    slow, fast = (pat.find_sound_speed(replace(sparse, sound_speed_m_s=c)).sound_speed_m_s for c in (1439, 1498))
    assert slow == pytest.approx(fast, rel=0.001) and slow == pytest.approx(1468, rel=0.006)


def test_a_far_start_finds_the_speed_and_pure_noise_is_refused(scanner):
    model, spots = scanner(pat.arc(32, 0.008), propagation="3d"), pat.phantom("spots", 48)
    for start in (1300, 1750):
        recording = replace(pat.simulate(model, spots), sound_speed_m_s=start)
        assert pat.find_sound_speed(recording, model.grid).sound_speed_m_s == pytest.approx(1500, abs=2)
    with pytest.raises(SigvoxError, match="no peak between"):
        pat.find_sound_speed(pat.simulate(model, spots, snr_db=-40), model.grid)
