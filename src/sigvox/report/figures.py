"""Figures with millimetre axes. They never touch pyplot, so they need no screen and keep no global state."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from sigvox.core.files import PathLike, atomic
from sigvox.core.grid import Grid

DPI = 130
warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from", module=r"sigvox\.")  # of a file's name in a title


def panels(count: int, aspect: float, *, height: float = 5.0, columns: int = 3) -> tuple[Figure, list[Axes]]:
    """A figure of `count` axes in rows, each `aspect` times as wide as it is high."""
    columns = min(count, columns)
    rows, width = -(-count // columns), (height - 0.9) * float(np.clip(aspect, 0.4, 2.2)) + 0.8
    figure = Figure((columns * width + 0.9, rows * height), DPI, layout="compressed")
    FigureCanvasAgg(figure)
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def aspect_of(grid: Grid) -> float:
    return grid.shape[1] / grid.shape[0]


def draw(axes: Axes, values: np.ndarray, grid: Grid, title: str = "", across: str = "x", **style: Any) -> AxesImage:
    """Show values on a grid of square pixels, as `Image.raster` gives. NaN is transparent, over black."""
    (top, bottom), (left, right) = np.array(grid.spans) * 1e3
    half = max(grid.spacing) * 1e3 / 2 or 0.05
    axes.set(facecolor="black", xlabel=f"{across} (mm)", ylabel="z (mm)")
    if title:
        axes.set_title(title, parse_math=False, fontsize=11)  # a file's name stays text
    extent = (left - half, right + half, bottom + half, top - half)
    return axes.imshow(values, extent=extent, **{"cmap": "gray", "interpolation": "bilinear", **style})


def save(figure: Figure, path: PathLike) -> None:
    with atomic(path) as scratch:
        figure.savefig(scratch, bbox_inches="tight")


def animate(picture: AxesImage, frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """The figure as RGB bytes with each frame in the picture. The axes are drawn only once."""
    canvas: Any = picture.figure.canvas
    picture.set_visible(False)
    canvas.draw()
    background = canvas.copy_from_bbox(picture.figure.bbox)
    picture.set_visible(True)
    for frame in frames:
        canvas.restore_region(background)
        picture.set_data(frame)
        canvas.figure.draw_artist(picture)
        yield np.asarray(canvas.buffer_rgba())[..., :3].copy()


def tiles(rows: Sequence[Mapping[str, np.ndarray]], tops: Sequence[float | None], size: float = 2.6) -> Figure:
    """Rows of titled grey pictures with no axes. Each row shows from zero up to its top, or else each to its peak."""
    columns, shape = max(map(len, rows)), next(iter(rows[0].values())).shape
    height = size * float(np.clip(shape[0] / shape[1], 0.4, 2.2)) + 0.45
    figure = Figure((columns * size, len(rows) * height), DPI * 0.8, layout="constrained")
    for row, (pictures, top) in enumerate(zip(rows, tops, strict=True)):
        for column, (title, values) in enumerate(pictures.items()):
            axes = figure.add_subplot(len(rows), columns, row * columns + column + 1)
            axes.imshow(values, cmap="gray", vmin=0, vmax=top)
            axes.set_title(title, parse_math=False, fontsize=10)
            axes.set_axis_off()
    return figure
