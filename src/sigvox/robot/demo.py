"""A first report: the robot measures a simulated bladder in a breathing phantom."""

from pathlib import Path

from sigvox import robot
from sigvox.core.files import PathLike
from sigvox.core.progress import Advance, quiet
from sigvox.robot.scanning import SECONDS


def demo(folder: PathLike, *, seed: int = 0, threads: int | None = None, progress: Advance = quiet) -> Path:
    """Write `scan.mp4`, `force.png` and `report.html`, and return the report's path."""
    env = robot.ScanEnv("breathing-quiet", organ="bladder", seconds=SECONDS)
    result = robot.scan(env, seed=seed)
    progress(0.8)
    return result.save(folder, env.world.scene.organ.volume_m3)
