"""K-space as a stack of 2-D problems, and where its images lie."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sigvox.core.errors import SigvoxError
from sigvox.core.frames import Frames
from sigvox.core.limits import check_range

MAX_COILS = 256
MAX_SIDE = 4096

Extent = tuple[tuple[int, int], tuple[int, int]]
"""(start, stop) of the rows, then of the columns."""


@dataclass(frozen=True, eq=False)
class Geometry:
    """`affine_m` (4, 4) takes an image's (slice, row, column, 1) to DICOM's patient frame (LPS), in metres.

    `placed` is false where the header gives only the spacing.
    """

    affine_m: np.ndarray
    placed: bool = True

    @property
    def spacing_m(self) -> np.ndarray:
        """Between slices, rows and columns."""
        return np.linalg.norm(self.affine_m[:3, :3], axis=0)


@dataclass(frozen=True, eq=False)
class KSpace:
    """A Cartesian scan. Each problem's coil images are the centred, orthonormal inverse FFT of its samples.

    samples: (problems, coils, ny, nx), complex, zero where not sampled; an array or `Frames`. Zero frequency is at
        (ny // 2, nx // 2). A 3-D scan is transformed along its readout, and each position there is a problem.
    mask: (ny, nx) or (problems, ny, nx), true where sampled. If absent, zeros in all coils are taken as missing.
    extent: the part of k-space that was meant to be there, with any partial Fourier gap. The rest is padding, and
        stays zero. If absent, it follows from the mask's margins.
    stack: the problems' own shape, such as (echoes, slices). Slices come last. () is a single slice.
    image_shape: what the image is cut to about its centre, to drop phase oversampling.
    noise_covariance: (coils, coils), E[n n^H], from a noise scan.
    notes: how the file was read, for `sigvox info`. files: what it was read from.
    lines_are_rows: the phase-encoding lines, which undersampling drops, are rows and not columns.
    """

    samples: np.ndarray | Frames
    mask: np.ndarray | None = None
    extent: Extent | None = None
    stack: tuple[int, ...] | None = None
    image_shape: tuple[int, int] | None = None
    geometry: Geometry | None = None
    noise_covariance: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    lines_are_rows: bool = False

    def __post_init__(self) -> None:
        shape = tuple(self.samples.shape)
        if len(shape) != 4 or 0 in shape or np.dtype(self.samples.dtype).kind != "c":
            raise SigvoxError(
                f"k-space must be complex and (problems, coils, ny, nx), not {self.samples.dtype} {shape}"
            )
        check_range("the number of coils", shape[1], 1, MAX_COILS)
        check_range("the matrix size", max(shape[2:]), 1, MAX_SIDE)
        object.__setattr__(self, "stack", shape[:1] if self.stack is None else tuple(self.stack))
        if math.prod(self.stack or ()) != shape[0]:
            raise SigvoxError(f"a stack of {self.stack} does not hold {shape[0]} problems")
        if self.mask is not None:
            try:
                object.__setattr__(self, "mask", np.broadcast_to(np.asarray(self.mask) != 0, (shape[0], *shape[2:])))
            except ValueError:
                raise SigvoxError(f"the mask is {np.shape(self.mask)}, but the matrix is {shape[2:]}") from None

    def __len__(self) -> int:
        return self.samples.shape[0]


@dataclass(frozen=True, eq=False)
class Result:
    """A reconstruction, at the input's scale. Each array starts with the input's stack, so a slice has none.

    kspace: (..., coils, ny, nx), completed. image: (..., rows, columns), the coil images' root sum of squares.
    phase: like `image`, in radians, of the coil images combined by their sensitivities.
    rank: an int for a slice, else an array. It is 0 where there was nothing to fill in.
    singular_values: (..., n), of the completed k-space's Hankel matrix.
    sensitivities: (..., coils, rows, columns), of unit norm. support: (..., rows, columns), true inside the object.
    """

    kspace: np.ndarray
    image: np.ndarray
    phase: np.ndarray
    rank: int | np.ndarray
    singular_values: np.ndarray
    sensitivities: np.ndarray
    support: np.ndarray
    geometry: Geometry | None = None
