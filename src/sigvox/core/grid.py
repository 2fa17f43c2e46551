"""Where an image's pixels lie."""

from __future__ import annotations

import json
import math
from dataclasses import asdict, dataclass
from typing import Literal

import numpy as np

from sigvox.core.errors import SigvoxError
from sigvox.core.limits import MAX_EXTENT_M, MAX_PIXELS

Span = tuple[float, float]


@dataclass(frozen=True)
class Grid:
    """Evenly spaced pixels, end points included. Build one with `cartesian` or `polar`.

    The axes are (z, x), (z, y, x) or (radius, angle): the first always runs away from the probe.
    """

    kind: Literal["cartesian", "polar"]
    spans: tuple[Span, ...]
    shape: tuple[int, ...]
    apex_m: Span = (0.0, 0.0)

    def __post_init__(self) -> None:
        if len(self.shape) != len(self.spans) or any(n != int(n) or n < 1 for n in self.shape):
            raise SigvoxError(f"the grid's shape {self.shape} must be {len(self.spans)} positive integers")
        object.__setattr__(self, "shape", tuple(int(n) for n in self.shape))
        object.__setattr__(self, "spans", tuple((float(low), float(high)) for low, high in self.spans))
        for name, (low, high), count in zip(self.axis_names, self.spans, self.shape, strict=True):
            if not math.isfinite(high - low) or high < low or (high == low and count > 1):
                raise SigvoxError(f"the grid's {name} runs from {low:g} to {high:g}: give low, then high")
            limit, unit = (2 * math.pi, "radians") if name == "angle_rad" else (MAX_EXTENT_M, "metres")
            if max(-low, high) > limit:
                raise SigvoxError(f"the grid's {name} runs from {low:g} to {high:g}: is that in {unit}?")
        if self.kind == "polar" and self.spans[0][0] < 0:
            raise SigvoxError("the grid's radius_m must not be negative")
        if self.size > MAX_PIXELS:
            raise SigvoxError(
                f"a grid of {' x '.join(map(str, self.shape))} is too large for memory (the limit is "
                f"{MAX_PIXELS:,} pixels): use a coarser spacing or a smaller region"
            )

    @classmethod
    def cartesian(
        cls,
        x_m: Span,
        z_m: Span,
        shape: tuple[int, ...] | None = None,
        *,
        y_m: Span | None = None,
        spacing_m: float | None = None,
    ) -> Grid:
        """A (z, x) plane, or with `y_m` a (z, y, x) volume. Give its shape or its largest spacing."""
        spans = (z_m, x_m) if y_m is None else (z_m, y_m, x_m)
        if shape is None:
            if spacing_m is None:
                raise SigvoxError("a grid needs a shape or a spacing_m")
            shape = tuple(points_across(span, spacing_m) for span in spans)
        return cls("cartesian", spans, shape)

    @classmethod
    def polar(cls, radius_m: Span, angle_rad: Span, shape: tuple[int, ...], apex_m: Span = (0.0, 0.0)) -> Grid:
        """A (radius, angle) fan about the (x, z) point `apex_m`. Angles turn from +z toward +x."""
        return cls("polar", (radius_m, angle_rad), shape, (float(apex_m[0]), float(apex_m[1])))

    @classmethod
    def from_json(cls, text: str) -> Grid:
        stored = json.loads(text)
        return cls(**stored | {"apex_m": tuple(stored["apex_m"])})

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def axis_names(self) -> tuple[str, ...]:
        if self.kind == "polar":
            return ("radius_m", "angle_rad")
        return ("z_m", "x_m") if len(self.spans) == 2 else ("z_m", "y_m", "x_m")

    @property
    def axes(self) -> tuple[np.ndarray, ...]:
        """The coordinates along each axis, in the order of `axis_names`."""
        return tuple(np.linspace(*span, count) for span, count in zip(self.spans, self.shape, strict=True))

    @property
    def spacing(self) -> tuple[float, ...]:
        """The step along each axis; zero where there is a single point."""
        return tuple(
            (high - low) / (count - 1) if count > 1 else 0.0
            for (low, high), count in zip(self.spans, self.shape, strict=True)
        )

    @property
    def x_m(self) -> np.ndarray:
        return self._axis("x_m")

    @property
    def y_m(self) -> np.ndarray:
        return self._axis("y_m")

    @property
    def z_m(self) -> np.ndarray:
        return self._axis("z_m")

    def _axis(self, name: str) -> np.ndarray:
        if name not in self.axis_names:
            raise SigvoxError(f"this grid's axes are {', '.join(self.axis_names)}: it has no {name}")
        return self.axes[self.axis_names.index(name)]

    def positions_m(self, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> np.ndarray:
        """(rows, columns, 3) positions (x, y, z), of all pixels or of those at the given indices.

        A row is an index on the first axis, and a column is an index into the other axes, flattened.
        """
        rows = np.arange(self.shape[0]) if rows is None else rows
        columns = np.arange(self.size // self.shape[0]) if columns is None else columns
        indices = (rows[:, None], *np.unravel_index(columns, self.shape[1:]))
        depth, *across = (
            low + step * index for (low, _), step, index in zip(self.spans, self.spacing, indices, strict=True)
        )
        out = np.zeros((len(rows), len(columns), 3))
        if self.kind == "polar":
            out[..., 0] = self.apex_m[0] + depth * np.sin(across[0])
            out[..., 2] = self.apex_m[1] + depth * np.cos(across[0])
        else:
            out[..., 0], out[..., 2] = across[-1], depth
            if len(across) == 2:
                out[..., 1] = across[0]
        return out


def points_across(span: Span, spacing: float) -> int:
    """The fewest points that cover a span, end points included, no farther apart than `spacing`."""
    steps = abs(span[1] - span[0]) / spacing if spacing > 0 else math.nan
    if not math.isfinite(steps):
        raise SigvoxError(f"cannot cover {span[0]:g} to {span[1]:g} in steps of {spacing:g}")
    return math.ceil(steps - 1e-9) + 1
