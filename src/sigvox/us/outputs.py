"""Writing images and Doppler maps in the format that a file's extension names."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from sigvox.core.files import PathLike, check_suffix
from sigvox.core.image import Image
from sigvox.core.saving import ARRAYS
from sigvox.report import PICTURES, video
from sigvox.us import dicom
from sigvox.us.bmode import DYNAMIC_RANGE_DB, bmode
from sigvox.us.flow import Doppler

if TYPE_CHECKING:
    from matplotlib.image import AxesImage

IMAGE_SUFFIXES = (*PICTURES, *ARRAYS, ".dcm", *video.SUFFIXES)
DOPPLER_SUFFIXES = (*PICTURES, *ARRAYS)
_PLAYBACK_HZ = (5.0, 30.0)


def save_image(
    image: Image,
    path: PathLike,
    *,
    dynamic_range_db: float = DYNAMIC_RANGE_DB,
    gain_db_per_m: float = 0.0,
    frame_rate_hz: float | None = None,
    title: str = "",
) -> None:
    """Write a complex image's B-mode. A picture shows the first frame; `.npz` and `.mat` keep the complex values too.

    Video plays at the frame rate, held within 5 to 30 frames a second.
    """
    suffix, decibels = check_suffix(path, IMAGE_SUFFIXES), bmode(image, dynamic_range_db, gain_db_per_m)
    if suffix in ARRAYS:
        image.save(path, bmode_db=decibels.values)
    elif suffix == ".dcm":
        dicom.save(decibels, path, dynamic_range_db, frame_rate_hz)
    else:
        from sigvox.report import figures

        sides = "xy" if len(image.grid.shape) == 3 and suffix in PICTURES else "x"
        views = [decibels.plane(f"{side}_m").raster() for side in sides]
        figure, axes = figures.panels(len(views), figures.aspect_of(views[0].grid), height=6)
        for panel, view, side in zip(axes, views, sides, strict=True):
            picture = figures.draw(panel, view.values[0], view.grid, title, side, vmin=-dynamic_range_db, vmax=0)
        figure.colorbar(picture, ax=axes, label="dB")
        if suffix in PICTURES:
            figures.save(figure, path)
        else:
            rate_hz = float(np.clip(frame_rate_hz or 15, *_PLAYBACK_HZ))
            video.save(figures.animate(picture, views[0].values), path, rate_hz)


def save_doppler(result: Doppler, path: PathLike, *, power_range_db: float = 18.0) -> None:
    """Write the maps as arrays, or as a picture: colour where the power is in range, beside the power itself."""
    if check_suffix(path, DOPPLER_SUFFIXES) in ARRAYS:
        more = {"velocity_m_s": result.velocity_m_s, "power": result.power, "nyquist_m_s": result.nyquist_m_s}
        Image(result.velocity_m_s[None], result.grid).save(path, **more)
        return
    from scipy.ndimage import gaussian_filter

    from sigvox.report import figures

    def flat(values: np.ndarray) -> Image:
        return Image(values[None], result.grid).plane().raster()

    def show(index: int, values: np.ndarray, title: str, **style: object) -> AxesImage:
        return figures.draw(axes[index], values, tissue.grid, title, "x", **style)

    tissue = flat(bmode(Image(result.image.values[:1], result.grid)).values[0])
    smooth = np.sqrt(gaussian_filter(result.power, 1.0))
    power_db = flat(bmode(Image(smooth[None], result.grid), 2 * power_range_db).values[0]).values[0]
    # Velocity wraps, so it is interpolated as an angle.
    turns = np.pi * result.velocity_m_s / result.nyquist_m_s
    limit = result.nyquist_m_s * 100
    speed = np.arctan2(flat(np.sin(turns)).values[0], flat(np.cos(turns)).values[0]) / np.pi * limit
    figure, axes = figures.panels(2, figures.aspect_of(tissue.grid))
    show(0, tissue.values[0], "Colour Doppler", vmin=-DYNAMIC_RANGE_DB, vmax=0)
    speed[~(power_db > -power_range_db)] = np.nan
    colour = show(0, speed, "", cmap="RdBu_r", vmin=-limit, vmax=limit, interpolation="nearest")
    figure.colorbar(colour, label="toward the probe (cm/s)")
    figure.colorbar(show(1, power_db, "Power Doppler", cmap="inferno", vmin=-power_range_db, vmax=0), label="dB")
    figures.save(figure, path)
