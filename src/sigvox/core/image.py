"""Values on a grid, and their `.npz` form."""

from __future__ import annotations

import json
import zipfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from sigvox.core.arrays import Array, to_numpy
from sigvox.core.errors import SigvoxError
from sigvox.core.files import PathLike, atomic
from sigvox.core.frames import Frames, framewise
from sigvox.core.grid import Grid, points_across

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
        """Write `values`, the grid, its axes and any further arrays as an `.npz`."""
        axes = dict(zip(self.grid.axis_names, self.grid.axes, strict=True))
        header = {"format_version": FORMAT_VERSION, "grid": json.dumps(asdict(self.grid))}
        write_npz(path, {"values": self.values, **axes, **header, **more})

    @classmethod
    def load(cls, path: PathLike) -> Image:
        try:
            with np.load(path) as file:
                version, grid, values = (
                    int(file["format_version"]),
                    json.loads(str(file["grid"])),
                    file["values"],
                )
        except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
            raise SigvoxError(f"{path}: is not an image that sigvox wrote ({error})") from error
        if version > FORMAT_VERSION:
            raise SigvoxError(f"{path}: has format version {version}: upgrade sigvox to open it")
        return cls(values, Grid(grid["kind"], grid["spans"], grid["shape"], tuple(grid["apex_m"])))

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


def write_npz(path: PathLike, arrays: Mapping[str, Any]) -> None:
    """As `numpy.savez`, but atomic, and `Frames` are written one at a time."""
    with atomic(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                if isinstance(values, Frames):
                    header = {
                        "descr": np.dtype(values.dtype).str,
                        "fortran_order": False,
                        "shape": values.shape,
                    }
                    np.lib.format.write_array_header_1_0(member, header)
                    for frame in values:
                        member.write(frame.tobytes())
                else:
                    np.lib.format.write_array(member, to_numpy(values), allow_pickle=False)
