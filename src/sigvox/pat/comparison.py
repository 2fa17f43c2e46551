"""Methods side by side on one frame."""

from __future__ import annotations

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from sigvox.core.arrays import to_numpy
from sigvox.core.errors import SigvoxError
from sigvox.core.files import PathLike
from sigvox.core.frames import Choice, indices
from sigvox.core.grid import Grid
from sigvox.core.image import Image
from sigvox.core.metrics import psnr, ssim
from sigvox.core.progress import Advance, quiet
from sigvox.pat import medium
from sigvox.pat.data import Recording
from sigvox.pat.grids import default_grid
from sigvox.pat.holdout import prediction_error
from sigvox.pat.learned import Unrolled
from sigvox.pat.methods import Backprojection, Method, Tikhonov, TimeReversal, TotalVariation
from sigvox.pat.outputs import top_of
from sigvox.pat.reconstruction import reconstruct, unit_model, usual_method
from sigvox.pat.summary import describe

if TYPE_CHECKING:
    from matplotlib.figure import Figure

INVERSE_CRIME = (
    "These traces were made by the very model that is being inverted, so the model-based and learned methods score "
    "better than they would on a real scan. Simulate with --solver, or compare at another --sound-speed."
)
_COLUMNS = {"psnr_db": "PSNR (dB)", "ssim": "SSIM", "held_out_error": "Held-out error", "seconds": "Time (s)"}


@dataclass(frozen=True, eq=False)
class Comparison:
    """images: each method's (z, x). figures: its scores, with None for those that do not apply.

    reference: the truth or, where sensors were held out, the image from all of them.
    """

    recording: Recording
    grid: Grid
    images: dict[str, np.ndarray]
    figures: dict[str, dict[str, Any]]
    reference: dict[str, np.ndarray]
    warning: str = ""

    def picture(self) -> Figure:
        from sigvox.report import figures

        images = self.reference | self.images
        flat = Image(np.stack(list(images.values())), self.grid).raster(0)
        figure, axes = figures.panels(len(images), figures.aspect_of(flat.grid), height=4.2)
        for panel, name, values in zip(axes, images, flat.values, strict=True):
            top = self.reference["truth"].max() if "truth" in self.reference else top_of(values)
            figures.draw(panel, values, flat.grid, name, vmin=0, vmax=top)
        return figure

    def save(self, path: PathLike, title: str = "Reconstructions compared") -> None:
        """Write one HTML page."""
        from sigvox.report import page

        table = [
            {"Method": name, **{_COLUMNS[key]: value for key, value in row.items() if value is not None}}
            for name, row in self.figures.items()
        ]
        text = "With no truth and no sensor left out, there is nothing to score against: choose some of the sensors."
        if "truth" in self.reference:
            text = "PSNR and SSIM are against the truth, and all images share its scale."
        elif self.reference:
            text = "Each image has its own scale."
        if _COLUMNS["held_out_error"] in table[0]:
            text += " The held-out error is that of predicting the sensors left out: 0 is perfect, and 1 is none."
        sections = [
            *([page.Section("Warning", self.warning)] if self.warning else []),
            page.Section("Images", text, self.picture(), table),
            page.Section("Scan", table=page.listing(describe(self.recording))),
        ]
        page.write(path, title, sections)


def usual_methods(recording: Recording) -> list[Method]:
    straight = [] if medium.is_map(recording.sound_speed_m_s) else [Backprojection()]
    return [*straight, TimeReversal(), Tikhonov(), TotalVariation(), Unrolled.load()]


def compare(
    recording: Recording,
    grid: Grid | None = None,
    methods: Sequence[Method] | None = None,
    *,
    sensors: Choice | None = None,
    truth: Image | None = None,
    threads: int | None = None,
    progress: Advance = quiet,
) -> Comparison:
    """Reconstruct the first frame and wavelength by each method: all but the U-Net, if none is named.

    sensors: use only these, and score each image by how well it predicts the rest.
    truth: score against its first image too. The grid is then the truth's, unless one is given.
    """
    whole = recording.select(frames=0, wavelengths=0)
    grid, count = grid or (truth.grid if truth else default_grid(whole)), len(whole.sensors_m)
    kept = np.arange(count) if sensors is None else indices(sensors, count, "sensor")
    used, rest = whole.select(sensors=kept), np.setdiff1d(np.arange(count), kept)
    methods = usual_methods(whole) if methods is None else methods
    if len({method.name for method in methods}) != len(methods) or not methods:
        raise SigvoxError("compare needs at least one method, and takes each kind once")

    def image_of(data: Recording, method: Method) -> np.ndarray:
        return to_numpy(reconstruct(data, grid, method, threads=threads).values).reshape(grid.shape)

    reference, known = {}, np.zeros(grid.shape)
    if truth and truth.grid == grid:
        known = reference["truth"] = to_numpy(truth.values[0]).reshape(-1, *grid.shape)[0]
    elif len(rest):
        reference[f"all {count} sensors: {usual_method(whole).name}"] = image_of(whole, usual_method(whole))
    crime = used.made_by == unit_model(used, grid, threads)[0].label
    if crime:
        logging.getLogger("sigvox").warning(INVERSE_CRIME)
    image_of(used, Tikhonov(iterations=1))  # so that no method's time holds the loading of the kernels
    images, figures = {}, {}
    for method in methods:
        start = time.perf_counter()
        image = images[method.name] = image_of(used, method)
        seconds, scored = time.perf_counter() - start, known.max() > 0
        figures[method.name] = {
            "psnr_db": float(psnr(image, known, known.max())) if scored else None,
            "ssim": ssim(image, known) if scored else None,
            "held_out_error": prediction_error(image, whole.select(sensors=rest), grid, threads) if len(rest) else None,
            "seconds": seconds,
        }
        progress(1 / len(methods))
    return Comparison(used, grid, images, figures, reference, INVERSE_CRIME if crime else "")
