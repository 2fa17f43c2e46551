"""The transducer: where its elements are, which way they face, and its lens."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from sigvox.core.errors import SigvoxError
from sigvox.core.limits import check_range
from sigvox.core.parallel import lazy

MAX_ELEMENTS = 16384
_FLAT_M = 1e-6


@dataclass(frozen=True)
class Lens:
    """A layer on the face of the probe. Depth is measured from the elements, so it includes the layer."""

    thickness_m: float
    sound_speed_m_s: float

    def __post_init__(self) -> None:
        check_range("the lens's thickness", self.thickness_m, 0, 0.02, "m")
        check_range("the lens's sound speed", self.sound_speed_m_s, 300, 20000, "m/s")


@dataclass(frozen=True, eq=False)
class Probe:
    """Element centres `positions_m` and unit `normals`, both (elements, 3) as (x, y, z), with z into the body.

    Elements are listed in their order along the array. Normals that are left out follow from the surface
    that the elements lie on.
    """

    positions_m: np.ndarray
    normals: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))
    element_width_m: float | None = None
    lens: Lens | None = None

    def __post_init__(self) -> None:
        positions = np.array(self.positions_m, float)
        if positions.ndim != 2 or positions.shape[1] != 3 or not np.isfinite(positions).all():
            raise SigvoxError(f"element positions must be finite and (elements, 3), not {positions.shape}")
        check_range("the number of elements", len(positions), 1, MAX_ELEMENTS)
        if np.abs(positions).max() > 1:
            raise SigvoxError(
                f"an element lies {np.abs(positions).max():g} m from the origin: give positions in metres, "
                "not millimetres"
            )
        object.__setattr__(self, "positions_m", positions)
        if len(positions) > 1 and self.pitch_m < 2e-6:
            raise SigvoxError(f"the elements are {self.pitch_m:g} m apart: give their positions in metres")
        normals = np.array(self.normals, float) if np.size(self.normals) else _surface_normals(positions)
        if normals.shape != positions.shape or not (np.linalg.norm(normals, axis=1) > 0).all():
            raise SigvoxError(f"element normals must be non-zero and {positions.shape}, like the positions")
        object.__setattr__(self, "normals", normals / np.linalg.norm(normals, axis=1, keepdims=True))

    @classmethod
    def at(cls, x_m: ArrayLike) -> Probe:
        """A straight array with its elements at these x."""
        return cls(np.outer(np.asarray(x_m, float), (1.0, 0.0, 0.0)))

    @classmethod
    def linear(cls, elements: int, pitch_m: float) -> Probe:
        """A linear or phased array, centred on the origin."""
        return cls.at(_centred(elements) * pitch_m)

    @classmethod
    def curved(cls, elements: int, pitch_m: float, radius_m: float) -> Probe:
        """A convex array whose crown is at the origin. The pitch is measured along the arc."""
        angles = _centred(elements) * pitch_m / check_range("the probe's radius", radius_m, 1e-4, 1, "m")
        normals = np.stack([np.sin(angles), 0 * angles, np.cos(angles)], axis=1)
        return cls(radius_m * (normals - (0, 0, 1)), normals)

    @classmethod
    def matrix(cls, columns: int, rows: int, pitch_m: float) -> Probe:
        """A flat array of `columns` along x by `rows` along y, listed row by row."""
        check_range("the number of elements", columns * rows, 1, MAX_ELEMENTS)
        x, y = np.meshgrid(_centred(columns), _centred(rows))
        return cls(np.stack([x, y, 0 * x], axis=-1).reshape(-1, 3) * pitch_m)

    def __len__(self) -> int:
        return len(self.positions_m)

    @lazy
    def pitch_m(self) -> float:
        """The usual distance from an element to its nearest neighbour; zero for a single element."""
        some = self.positions_m[:: max(1, len(self) // 16)]
        distances = np.sort(np.linalg.norm(some[:, None] - self.positions_m, axis=2), axis=1)
        return float(np.median(distances[:, min(1, len(self) - 1)]))

    @property
    def center_m(self) -> np.ndarray:
        return self.positions_m.mean(axis=0)

    @lazy
    def width_m(self) -> float:
        """The larger of the array's extents in x and y."""
        return float(np.ptp(self.positions_m[:, :2], axis=0).max())

    @lazy
    def kind(self) -> str:
        """`linear` (which includes phased), `curved` or `matrix`."""
        if np.ptp(self.positions_m[:, 1]) > _FLAT_M:
            return "matrix"
        return "curved" if np.ptp(self.normals[:, 0]) > 1e-3 else "linear"


def _centred(count: int) -> np.ndarray:
    check_range("the number of elements", count, 1, MAX_ELEMENTS)
    return np.arange(count) - (count - 1) / 2


def _surface_normals(positions: np.ndarray) -> np.ndarray:
    """Normals of the plane through the elements or, if they bend, of the circle or sphere through them."""
    p = positions - positions.mean(axis=0)
    slopes = np.linalg.lstsq(p[:, :2], p[:, 2], rcond=1e-6)[0]
    if np.abs(p[:, :2] @ slopes - p[:, 2]).max() < _FLAT_M:
        return np.tile([*(0.0 - slopes), 1.0], (len(p), 1))
    squares = (p**2).sum(axis=1)
    centre = np.linalg.lstsq(2 * p, squares - squares.mean(), rcond=1e-6)[0]
    convex = centre[2] < -_FLAT_M  # a bowl or a ring faces its centre
    return p - centre if convex else centre - p
