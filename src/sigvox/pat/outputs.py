"""Writing images and haemoglobin maps in the format that a file's extension names."""

from __future__ import annotations

from typing import Any

import numpy as np

from sigvox.core.arrays import to_numpy
from sigvox.core.files import PathLike, check_suffix
from sigvox.core.frames import framewise
from sigvox.core.image import Image
from sigvox.core.saving import ARRAYS
from sigvox.pat.unmixing import Haemoglobin
from sigvox.report import PICTURES, video

IMAGE_SUFFIXES, MAP_SUFFIXES = (*PICTURES, *ARRAYS, *video.SUFFIXES), (*PICTURES, *ARRAYS)
_MOST_PANELS, _PLAYBACK_HZ = 12, 10.0


def top_of(values: np.ndarray) -> float:
    """The white level: a few stray pixels do not set it."""
    return float(np.quantile(values, 0.9995) if np.quantile(values, 0.9995) > 0 else abs(values).max()) or 1.0


def save_image(image: Image, path: PathLike, *, wavelengths_m: Any = None, title: str = "") -> None:
    """`.npz` and `.mat` keep every value. A video shows every frame at the first wavelength.

    A picture shows the first frame, at up to twelve wavelengths on one scale from zero.
    """
    suffix = check_suffix(path, IMAGE_SUFFIXES)
    if suffix in ARRAYS:
        return image.save(path, **({} if wavelengths_m is None else {"wavelengths_m": wavelengths_m}))
    from sigvox.report import figures

    most = _MOST_PANELS if suffix in PICTURES else 1
    stack = (
        Image(framewise(lambda v: v[..., None, :, :], image.values), image.grid) if image.values.ndim == 3 else image
    )
    flat = stack.raster()
    first = to_numpy(flat.values[0])
    shown = np.unique(np.linspace(0, len(first) - 1, most).round().astype(int))
    figure, axes = figures.panels(
        len(shown), figures.aspect_of(flat.grid), height=6 if len(shown) < 3 else 4, columns=4
    )
    top = top_of(np.nan_to_num(first[shown]))
    for panel, index in zip(axes, shown, strict=True):
        colour = "" if wavelengths_m is None else f"{wavelengths_m[index] * 1e9:.5g} nm"
        label = ", ".join(filter(None, [title if len(shown) < 3 else "", colour]))
        picture = figures.draw(panel, first[index], flat.grid, label, vmin=0, vmax=top)
    figure.colorbar(picture, ax=axes, label="initial pressure")
    if suffix in PICTURES:
        return figures.save(figure, path)
    return video.save(figures.animate(picture, (frame[0] for frame in flat.values)), path, _PLAYBACK_HZ)


def save_maps(maps: Haemoglobin, path: PathLike) -> None:
    """`.npz` and `.mat` keep every map. A picture shows the first frame's total haemoglobin and sO2."""
    if check_suffix(path, MAP_SUFFIXES) in ARRAYS:
        return maps.save(path)
    from sigvox.report import figures

    layers = np.stack([maps.total[0], np.where(maps.tissue[0], maps.so2[0], np.nan)])
    flat = Image(layers, maps.grid).raster()
    figure, (left, right) = figures.panels(2, figures.aspect_of(flat.grid))
    total = figures.draw(left, flat.values[0], flat.grid, "Total haemoglobin", vmin=0, vmax=top_of(maps.total[0]))
    title = f"sO2, mean {maps.mean_so2[0]:.2f}" if maps.tissue[0].any() else "sO2: no tissue was found"
    so2 = figures.draw(
        right, flat.values[1], flat.grid, title, vmin=0, vmax=1, cmap="coolwarm", interpolation="nearest"
    )
    figure.colorbar(total)
    figure.colorbar(so2)
    return figures.save(figure, path)
