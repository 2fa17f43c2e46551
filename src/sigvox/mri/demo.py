"""A first report, from a simulated head."""

from pathlib import Path

from sigvox.core.files import PathLike
from sigvox.core.progress import Advance, quiet
from sigvox.mri.comparison import compare
from sigvox.mri.formats import save_kspace
from sigvox.mri.sampling import undersample
from sigvox.mri.simulation import simulate


def demo(folder: PathLike, *, seed: int = 0, threads: int | None = None, progress: Advance = quiet) -> Path:
    """Write `undersampled.npz` and `report.html`, which compares the methods on it, and return the report's path."""
    full = simulate(shape=(192, 160), size=0.85, snr=80, seed=seed)
    data = undersample(full, seed=seed)
    save_kspace(data, Path(folder) / "undersampled.npz")
    report = Path(folder) / "report.html"
    compare(data, full, threads=threads, progress=progress).save(report, "Calibrationless MRI of a simulated head")
    return report
