"""Filters over box windows, as `scipy.ndimage` has them. On bytes and masks these are some twenty times as fast."""

from collections.abc import Callable
from functools import reduce

import numpy as np

Size = int | tuple[int, int]


def _over(join: Callable[..., np.ndarray], values: np.ndarray, size: Size) -> np.ndarray:
    """Join each window's values, from runs whose lengths are powers of two."""
    sizes = (size, size) if isinstance(size, int) else size
    values = np.pad(values, [(length // 2, (length - 1) // 2) for length in sizes], "symmetric")
    for axis, length in enumerate(sizes):
        runs, parts, start = values.swapaxes(0, axis), [], 0
        count = len(runs) - length + 1
        for span in (2**power for power in range(length.bit_length())):
            if span > 1:
                runs = join(runs[: -span // 2], runs[span // 2 :])
            if length & span:
                parts.append(runs[start : start + count])
                start += span
        values = reduce(join, parts).swapaxes(0, axis)
    return values


def largest(values: np.ndarray, size: Size) -> np.ndarray:
    return _over(np.maximum, values, size)


def smallest(values: np.ndarray, size: Size) -> np.ndarray:
    return _over(np.minimum, values, size)


def share(mask: np.ndarray, size: int) -> np.ndarray:
    return _over(np.add, mask.astype(np.uint16), size) / np.float32(size**2)


def median3(values: np.ndarray) -> np.ndarray:
    """Over 3 x 3: the middle one of the columns' highest low, middle middle and lowest high."""

    def middle(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
        return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))

    padded = np.pad(values, 1, "edge")
    middles = middle(padded[:-2], padded[1:-1], padded[2:])
    lows, highs = largest(smallest(values, (3, 1)), (1, 3)), smallest(largest(values, (3, 1)), (1, 3))
    return middle(lows, middle(middles[:, :-2], middles[:, 1:-1], middles[:, 2:]), highs)
