"""The centred, orthonormal Fourier transform."""

from collections.abc import Sequence

import numpy as np
from scipy import fft


def to_image(kspace: np.ndarray, axes: Sequence[int] = (-2, -1)) -> np.ndarray:
    return fft.fftshift(fft.ifftn(fft.ifftshift(kspace, axes), axes=axes, norm="ortho"), axes)


def to_kspace(image: np.ndarray, axes: Sequence[int] = (-2, -1)) -> np.ndarray:
    return fft.fftshift(fft.fftn(fft.ifftshift(image, axes), axes=axes, norm="ortho"), axes)


def centre(size: int, part: int) -> slice:
    """The `part` indices about size // 2, which stays their own middle."""
    start = size // 2 - part // 2
    return slice(start, start + part)


def root_sum_of_squares(kspace: np.ndarray) -> np.ndarray:
    """The magnitude image of (..., coils, ny, nx) k-space."""
    peak = np.abs(kspace).max() or 1  # squares of raw scanner values can leave float32's range
    return np.linalg.norm(to_image(kspace / peak), axis=-3) * peak
