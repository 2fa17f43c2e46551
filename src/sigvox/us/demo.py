"""A first report, from a simulated phantom."""

from pathlib import Path

from sigvox.core.files import PathLike
from sigvox.core.progress import Advance, quiet
from sigvox.us import formats
from sigvox.us.comparison import compare
from sigvox.us.grids import default_grid
from sigvox.us.phantoms import Phantom
from sigvox.us.probe import Probe
from sigvox.us.setups import sequence
from sigvox.us.simulation import simulate


def demo(folder: PathLike, *, seed: int = 0, threads: int | None = None, progress: Advance = quiet) -> Path:
    """Write `phantom.uff` and `report.html`, which compares the methods on it, and return the report's path."""
    probe, center_hz, x_m, z_m = Probe.linear(128, 0.3e-3), 5.2e6, (-0.015, 0.015), (0.008, 0.038)
    phantom = Phantom.named("cysts", x_m, z_m, 1540 / center_hz, seed=seed)

    def half(share: float) -> None:
        progress(share / 2)

    waves = sequence("plane", probe, 5)
    data = simulate(phantom, probe, waves, center_hz=center_hz, snr_db=40, seed=seed, threads=threads, progress=half)
    formats.save(data, Path(folder) / "phantom.uff")
    targets = {"points_m": phantom.points_m, "cysts_m": phantom.cysts_m}
    result = compare(data, default_grid(data, x_m=x_m, z_m=z_m), threads=threads, progress=half, **targets)  # type: ignore[arg-type]
    report = Path(folder) / "report.html"
    result.save(report, "Ultrasound beamformers on a simulated phantom")
    return report
