"""What an array's values say about it: k-space or images, and where its centre is."""

from enum import Enum

import numpy as np
from scipy import fft

from sigvox.mri.fourier import centre, to_image, to_kspace

_LEAST_SHARE = 0.1
"""Real k-space has over 0.8 of its energy in the central window, and an image about 0.03."""


class Domain(Enum):
    CENTRED = "k-space"
    CORNERS = "k-space with zero frequency in its corners"
    IMAGE = "coil images"
    SPOKES = "spokes"


def domain_of(plane: np.ndarray) -> Domain | None:
    """The domain of (coils, ny, nx) values, or None if their energy does not gather clearly in one."""
    plane = _tamed(plane)
    if not plane.any():
        return None
    power = _power(plane)
    if any(_is_ridge(view) for view in (power, power.T)):
        return Domain.SPOKES
    shares = {
        Domain.CENTRED: _central_share(power, 8),
        Domain.CORNERS: _central_share(fft.fftshift(power), 8),
        Domain.IMAGE: _central_share(_power(to_kspace(plane)), 8),
    }
    *_, second, best = sorted(shares, key=shares.__getitem__)
    return best if shares[best] > max(_LEAST_SHARE, 2 * shares[second]) else None


def is_wrapped(kspace: np.ndarray) -> bool:
    """Whether the object of centred k-space lies in the image's corners."""
    power = _power(to_image(_tamed(kspace)))
    return _central_share(fft.fftshift(power), 2) > _central_share(power, 2)


def unwrap(kspace: np.ndarray, axes: tuple[int, ...] = (-2, -1)) -> np.ndarray:
    """Move the image by half its width, by a phase ramp, so that samples which are zero stay zero."""
    for axis in axes:
        size = kspace.shape[axis]
        ramp = np.exp(2j * np.pi * ((np.arange(size) - size // 2) * (size // 2) % size) / size)
        kspace = np.moveaxis(np.moveaxis(kspace, axis, -1) * ramp.astype(kspace.dtype), -1, axis)
    return kspace


def _tamed(plane: np.ndarray) -> np.ndarray:
    finite = np.where(np.isfinite(plane), plane, 0)
    return finite / (np.abs(finite).max() or 1)


def _power(plane: np.ndarray) -> np.ndarray:
    return (np.abs(plane) ** 2).sum(0)


def _central_share(power: np.ndarray, fraction: int) -> float:
    rows, columns = (centre(size, min(size, max(3, size // fraction))) for size in power.shape)
    return float(power[rows, columns].sum() / power.sum())


def _is_ridge(power: np.ndarray) -> bool:
    """Every row passes through the peak, as the spokes of a radial scan do and Cartesian lines never."""
    rows, middle = power.sum(1), power[:, centre(power.shape[1], max(1, power.shape[1] // 16))].sum(1)
    return len(rows) >= 8 and power.shape[1] >= 32 and rows.max() < 4 * rows.min() and bool((middle > rows / 2).all())
