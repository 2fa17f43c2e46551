"""One image, or a montage of evenly chosen ones, as a picture."""

from pathlib import Path

import numpy as np

from sigvox.mri.data import Geometry
from sigvox.report import figures

_MOST_PANELS = 16


def write(values: np.ndarray, geometry: Geometry | None, path: Path, *, phase: bool, title: str) -> None:
    """`values` is (..., rows, columns). All panels share one scale."""
    stack, (rows, columns) = values.shape[:-2], values.shape[-2:]
    images = values.reshape(-1, rows, columns)
    count = min(len(images), _MOST_PANELS)
    chosen = ((np.arange(count) + 0.5) * len(images) / count).astype(int)
    down, across = (1.0, 1.0) if geometry is None else geometry.spacing_m[1:] * 1e3
    unit = "pixels" if geometry is None else "mm"
    extent = (*(np.array([0, columns]) - columns // 2 - 0.5) * across, *(np.array([rows, 0]) - rows // 2 - 0.5) * down)
    shown = np.nan_to_num(images[chosen])
    # A few bright vessels would otherwise darken everything else.
    low, high = (-np.pi, np.pi) if phase else (0, np.percentile(shown, 99.8) or shown.max() or 1)

    wide = int(np.ceil(np.sqrt(count)))
    aspect = columns * across / (rows * down)
    figure, panels = figures.panels(count, aspect, height=5.0 if count == 1 else 3.0, columns=wide)
    for slot, (axes, image) in enumerate(zip(panels, shown, strict=True)):
        colours, smoothing = ("twilight", "nearest") if phase else ("gray", "antialiased")
        picture = axes.imshow(image, colours, vmin=low, vmax=high, extent=extent, interpolation=smoothing)
        lowest, leftmost = slot + wide >= count, slot % wide == 0
        axes.set(xlabel=unit if lowest else "", ylabel=unit if leftmost else "")
        axes.tick_params(labelbottom=lowest, labelleft=leftmost)
        if count > 1:
            *outer, number = (int(index) for index in np.unravel_index(chosen[slot], stack))
            volume = f"volume {'.'.join(map(str, outer))}, " if outer else ""
            axes.set_title(f"{volume}slice {number}", fontsize=9)
    figure.colorbar(picture, ax=panels, label="phase (rad)" if phase else "magnitude", shrink=0.8)
    if title:
        figure.suptitle(title, parse_math=False, fontsize=11)
    figures.save(figure, path)
