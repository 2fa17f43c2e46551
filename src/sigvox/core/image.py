"""Values on a grid, and their stored form."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from sigvox.core.arrayfile import ArrayFile
from sigvox.core.arrays import Array, to_numpy
from sigvox.core.errors import SigvoxError, blame, check_version
from sigvox.core.files import PathLike
from sigvox.core.frames import framewise
from sigvox.core.grid import Grid, points_across
from sigvox.core.saving import write_arrays

FORMAT_VERSION = 1
_MOST_RASTER_STEPS = 2047


@dataclass(frozen=True, eq=False)
class Image:
    """`values` is (frames, ..., *grid.shape): an array, a tensor or `Frames`."""

    values: Array
    grid: Grid

    def __post_init__(self) -> None:
        shape = tuple(self.values.shape)
        if shape[1:][-len(self.grid.shape) :] != self.grid.shape:
            raise SigvoxError(f"values of shape {shape} are not frames on a grid of {self.grid.shape}")

    def save(self, path: PathLike, **more: Any) -> None:
        """Write `values`, the grid, its axes and any further arrays as `.npz` or `.mat`."""
        axes = dict(zip(self.grid.axis_names, self.grid.axes, strict=True))
        header = {"format_version": FORMAT_VERSION, "grid": self.grid.to_json()}
        write_arrays(path, {"values": self.values, **axes, **header, **more})

    @classmethod
    def load(cls, path: PathLike) -> Image:
        with blame(path, "is not an image that sigvox wrote"):
            file = ArrayFile(path)
            if not is_image(file):
                raise SigvoxError("is not an image that sigvox wrote")
            check_version(file.number("format_version"), FORMAT_VERSION)
            return cls(file.read("values"), Grid.from_json(file.text("grid")))

    def plane(self, across: str = "x_m") -> Image:
        """A volume's middle plane along x or y. A flat image is its own."""
        if len(self.grid.shape) == 2:
            return self
        kept, cut = (2, 1) if across == "x_m" else (1, 2)
        grid = Grid.cartesian(self.grid.spans[kept], self.grid.spans[0], (self.grid.shape[0], self.grid.shape[kept]))
        return Image(framewise(lambda v: np.take(v, self.grid.shape[cut] // 2, cut - 3), self.values), grid)

    def raster(self, outside: float = np.nan) -> Image:
        """A flat image of real values, interpolated linearly onto square pixels. This is scan conversion."""
        grid = self.grid
        rows, columns = grid.shape
        corners = grid.positions_m(rows=np.array([0, rows - 1]))
        x_m, z_m = ((corners[..., k].min(), corners[..., k].max()) for k in (0, 2))
        steps = [step for step in grid.spacing[: 1 if grid.kind == "polar" else 2] if step] or [1e-4]
        step = max(min(steps), max(np.ptp(x_m), np.ptp(z_m)) / _MOST_RASTER_STEPS)
        nz, nx = points_across(z_m, step), points_across(x_m, step)
        target = Grid.cartesian((x_m[0], x_m[0] + step * (nx - 1)), (z_m[0], z_m[0] + step * (nz - 1)), (nz, nx))

        z, x = np.meshgrid(*target.axes, indexing="ij")
        if grid.kind == "polar":
            x, z = x - grid.apex_m[0], z - grid.apex_m[1]
            z, x = np.hypot(x, z), np.arctan2(x, z)
        i, j = ((v - span[0]) / (d or 1) for v, span, d in zip((z, x), grid.spans, grid.spacing, strict=True))
        inside = (i > -0.5) & (i < rows) & (j > -0.5) & (j < columns - (0.5 if grid.kind == "polar" else 0))
        (i, down), (j, right) = (np.divmod(np.clip(v, 0, n - 1), 1) for v, n in ((i, rows), (j, columns)))
        i, j, down, right = i.astype(int), j.astype(int), down.astype(np.float32), right.astype(np.float32)
        below, beside = np.minimum(i + 1, rows - 1), np.minimum(j + 1, columns - 1)

        def convert(values: Array) -> np.ndarray:
            v = to_numpy(values)
            upper, lower = (v[..., r, j] * (1 - right) + v[..., r, beside] * right for r in (i, below))
            return np.where(inside, upper * (1 - down) + lower * down, outside)

        return Image(framewise(convert, self.values), target)


def is_image(file: ArrayFile) -> bool:
    return all(key in file for key in ("format_version", "grid", "values"))
