"""A first report, from a sweep through a simulated bladder."""

from pathlib import Path

import numpy as np

from sigvox.core import pictures
from sigvox.core.files import PathLike
from sigvox.core.progress import Advance, quiet
from sigvox.report import page
from sigvox.seg.evaluation import in_words, score, summarise
from sigvox.seg.overlays import gallery
from sigvox.seg.segmenter import Segmenter
from sigvox.seg.simulation import Organ
from sigvox.seg.volumes import biplane_volume, sweep_volume

_PIXEL_M, _STEP_M = 0.5e-3, 3e-3


def demo(folder: PathLike, *, seed: int = 0, threads: int | None = None, progress: Advance = quiet) -> Path:
    """Write the frames to `sweep/`, and `report.html` with their outlines and volume. Returns the report's path."""
    rng, model = np.random.default_rng(seed), Segmenter.load("bladder")
    organ, places, cases = Organ.bladder(rng), np.arange(-18, 19) * _STEP_M, []
    for index, (y, heading) in enumerate([*((y, 0) for y in places), (0, np.pi / 2)]):
        picture, truth = organ.picture((0, y, -0.055), heading, (224, 256), _PIXEL_M, seed=int(rng.integers(2**31)))
        cases.append((picture, model(picture, threads), truth))
        if not heading:
            pictures.save(picture, Path(folder, "sweep", f"frame_{index:02}.png"))
        progress(1 / (len(places) + 1))
    *sweep, along = cases
    volumes = {
        "The truth": organ.volume_m3,
        "The sweep: step x the sum of the areas": sweep_volume([case[1] for case in sweep], _PIXEL_M, step_m=_STEP_M),
        "Two views at right angles": biplane_volume([sweep[len(sweep) // 2][1], along[1]], [_PIXEL_M] * 2),
    }
    scores = summarise([score("", "", "", mask, truth, _PIXEL_M) for _, mask, truth in sweep])["all"]
    sections = [
        page.Section("Volume", table=[{"From": name, "mL": volume * 1e6} for name, volume in volumes.items()]),
        page.Section(
            "Outlines",
            f"The shipped bladder model is orange, and the truth is blue: {in_words(scores)}. The model was trained "
            "partly on pictures like these, so real scans are harder.",
            gallery(sweep[4:-4:4]),
        ),
    ]
    page.write(report := Path(folder, "report.html"), "A simulated bladder, outlined and measured", sections)
    return report
