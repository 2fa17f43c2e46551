"""Where a raw scan's slices lie in the patient."""

from collections.abc import Sequence

import numpy as np

from sigvox.core.limits import MAX_EXTENT_M
from sigvox.mri.data import Geometry
from sigvox.mri.formats.encoding import Encoding, geometry_about, spacing_only

_TOLERANCE_M = 5e-5


def order_slices(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each readout's slice, numbered along the normal, and one readout of each. Scanners count them as acquired."""
    _, first, number = np.unique(table["slice"], return_index=True, return_inverse=True)
    slices = table[first]
    depth = slices["position_m"] @ slices["directions"][0, 2] if _parallel(slices) else np.zeros(len(slices))
    order = np.argsort(depth, kind="stable")
    return np.argsort(order)[number], slices[order]


def place(
    slices: np.ndarray, encoding: Encoding, sizes: Sequence[int], kept: Sequence[int]
) -> tuple[Geometry | None, list[str]]:
    """The geometry, and notes on it. `sizes` and `kept` are the grid and the image along the encoding's axes."""
    solid = sizes[2] > 1
    spacing_m = np.array([axis.encoded_m / size for axis, size in zip(encoding.axes, sizes, strict=True)])
    if not spacing_m[: 3 if solid else 2].all():
        return None, []
    spacing_m[2] = spacing_m[2] or 1e-3
    order = [0, 1, 2] if solid else [2, 1, 0]
    shape = tuple(kept) if solid else (len(slices), kept[1], kept[0])
    positions_m, directions = slices["position_m"], slices["directions"][0]

    def unplaced(reason: str) -> tuple[Geometry, list[str]]:
        return spacing_only(spacing_m[order], shape), [f"{reason}, so only the spacing is kept"]

    if not (np.allclose(directions @ directions.T, np.eye(3), atol=1e-2) and (abs(positions_m) < MAX_EXTENT_M).all()):
        return unplaced("the file gives no orientation")
    steps_m = directions * spacing_m[:, None]
    if encoding.mirrored:
        steps_m[: 3 if solid else 2] *= -1
    if len(slices) > 1:
        gaps_m = np.diff(positions_m, axis=0)
        even = np.allclose(gaps_m, gaps_m.mean(0), atol=_TOLERANCE_M) and gaps_m[0] @ directions[2] > _TOLERANCE_M
        if solid or not (even and _parallel(slices)):
            return unplaced("the slices or slabs are not one evenly spaced stack")
        steps_m[2] = gaps_m.mean(0)
    middle = np.array(shape) // 2 * [solid, 1, 1]
    return geometry_about(steps_m[order].T, positions_m[0], middle), []


def _parallel(slices: np.ndarray) -> bool:
    return np.allclose(slices["directions"], slices["directions"][0], atol=1e-3)
