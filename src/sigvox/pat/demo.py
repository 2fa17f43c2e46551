"""A first report, from simulated vessels."""

from pathlib import Path

import numpy as np

from sigvox.core.files import PathLike
from sigvox.core.grid import Grid
from sigvox.core.image import Image
from sigvox.core.progress import Advance, quiet
from sigvox.pat.comparison import compare
from sigvox.pat.formats import save_recording
from sigvox.pat.simulation import arc, phantom, record_times, simulate
from sigvox.pat.waves.geometry import Solver
from sigvox.pat.waves.model import WaveModel


def demo(folder: PathLike, *, seed: int = 0, threads: int | None = None, progress: Advance = quiet) -> Path:
    """Write `vessels.hdf5` and `report.html`, which compares the methods on a quarter of its sensors."""
    grid, sensors = Grid.cartesian((-0.00635, 0.00635), (-0.00635, 0.00635), (128, 128)), arc(128, 0.009)
    times = record_times(grid, sensors, 1500, 4e7)
    model = WaveModel(grid, sensors_m=sensors, times_s=times, sound_speed_m_s=1500, solver=Solver(), threads=threads)
    truth = Image(np.maximum(phantom("trees", 128, seed), 0.5 * phantom("spots", 128, seed))[None], grid)
    recording = simulate(model, truth.values, snr_db=14, seed=seed)
    save_recording(recording, Path(folder, "vessels.hdf5"), truth)
    result = compare(recording, truth=truth, sensors=slice(0, None, 4), threads=threads, progress=progress)
    result.save(Path(folder, "report.html"), "Simulated vessels from 32 sensors")
    return Path(folder, "report.html")
