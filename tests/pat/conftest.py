import numpy as np
import pytest

from sigvox import Grid, pat


@pytest.fixture(scope="session")
def scanner():
    """scanner(sensors, side, **physics): a model of a grid of 0.1 mm pixels. A number of sensors makes a ring."""

    def make(sensors=48, side=48, sound_speed_m_s=1500.0, rate_hz=4e7, **physics):
        down, across = ((count - 1) * 5e-5 for count in np.broadcast_to(side, 2))
        grid = Grid.cartesian((-across, across), (-down, down), tuple(np.broadcast_to(side, 2)))
        places = pat.arc(sensors, 1.6 * max(down, across)) if np.isscalar(sensors) else sensors
        times = pat.record_times(grid, places[:, [0, -1]], 1400, rate_hz)
        return pat.WaveModel(grid, sensors_m=places, times_s=times, sound_speed_m_s=sound_speed_m_s, **physics)

    return make


@pytest.fixture(scope="session")
def mouse(photoacoustic):
    return pat.load(photoacoustic / "msot_mouse/test_data.hdf5")
