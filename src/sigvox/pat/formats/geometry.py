"""From a file's axes to the image's, in which the plane of the sensors is y = 0 and flat arrays look into +z."""

import numpy as np

from sigvox.core.errors import SigvoxError

_FLATNESS = 1e-4
"""Of the array's size. It is far below a wavelength, and above the rounding of printed positions."""


def in_image_axes(positions_m: np.ndarray, facing: np.ndarray | None = None) -> tuple[np.ndarray, list[str]]:
    """(sensors, 3) positions as (x, z) if they lie in the plane that they image, and otherwise as (x, y, z).

    `facing` is (sensors, 3), the direction in which each looks. Also returns notes on what was changed.
    """
    if not np.isfinite(positions_m).all():
        raise SigvoxError("the sensor positions are not all finite")
    if len(positions_m) < 3:
        return positions_m, []
    centred = positions_m - positions_m.mean(axis=0)
    directions = np.linalg.svd(centred, full_matrices=False)[2]
    extents = np.ptp(centred @ directions.T, axis=0)
    spanned = int((extents > _FLATNESS * extents.max()).sum())
    looks = np.zeros(3) if facing is None else facing.mean(axis=0)
    if spanned in (0, 3):
        return positions_m, ["the sensors are not in one plane: the image lies in the file's y = 0"]
    if spanned == 1:
        across = _tidied(directions[0])
        axes = [across, _square_to(across, [looks, *np.eye(3)[[2, 0]]])]
    else:
        normal = _tidied(directions[2])
        across = _square_to(normal, list(np.eye(3)))
        second = _tidied(np.cross(normal, across))
        axes = [across, second]
        # A matrix array also lies in a plane, but it looks out of it.
        if abs(looks @ normal) > 0.9 or _is_lattice(centred @ np.transpose(axes), _FLATNESS * extents.max()):
            axes.append(normal if looks @ normal >= 0 else -normal)
    ours, theirs = ("x", "z") if len(axes) == 2 else ("x", "y", "z"), tuple(map(_name, axes))
    notes = [] if ours == theirs else [f"the image's ({', '.join(ours)}) are the file's ({', '.join(theirs)})"]
    return positions_m @ np.transpose(axes), notes


def _tidied(direction: np.ndarray) -> np.ndarray:
    """A unit vector whose largest part is positive, and which lies exactly along an axis if it nearly does."""
    direction = np.where(np.abs(direction) < _FLATNESS, 0, direction)
    return direction / np.linalg.norm(direction) * np.sign(direction[np.abs(direction).argmax()])


def _square_to(axis: np.ndarray, wishes: list[np.ndarray]) -> np.ndarray:
    """The first of the wished-for directions that is well off `axis`, made square to it."""
    rests = (wish - (wish @ axis) * axis for wish in wishes)
    rest = next(rest for rest in rests if np.linalg.norm(rest) > 0.5)
    return _tidied(rest) * np.sign(rest[np.abs(rest).argmax()])


def _is_lattice(points: np.ndarray, tolerance: float) -> bool:
    rows, columns = (1 + (np.diff(np.sort(values)) > tolerance).sum() for values in points.T)
    return bool(min(rows, columns) > 2 and rows * columns == len(points))


def _name(direction: np.ndarray) -> str:
    parts = (
        f"{'-' if part < 0 else '+'}{'' if abs(part) == 1 else f'{abs(part):.3f} '}{axis}"
        for part, axis in zip(direction, "xyz", strict=True)
        if part
    )
    return " ".join(parts).removeprefix("+")
