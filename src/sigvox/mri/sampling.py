"""Sampling patterns: making them, and reading what a scan's own means."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from sigvox.core.errors import SigvoxError, check_choice
from sigvox.core.frames import framewise
from sigvox.core.limits import check_range
from sigvox.mri.data import Extent, KSpace
from sigvox.mri.fourier import centre

PATTERNS = ("vd2d", "line1d", "rand2d", "regular")
_PEAK_LINES = 3
_ROUNDING = 2e-7
"""Of the peak: the most that single precision leaves where k-space was zero."""


def make_mask(
    pattern: str, shape: tuple[int, ...], acceleration: float = 3.0, calibration: int = 0, seed: int = 0
) -> np.ndarray:
    """One sample in `acceleration`: points denser in the middle (vd2d), whole columns likewise (line1d), uniform
    points (rand2d), or evenly spaced columns (regular). The `calibration` middle lines, or square, are added.
    """
    check_choice("pattern", pattern, PATTERNS)
    check_range("the acceleration", acceleration, 1, min(shape) / 2)
    calibration = int(check_range("the calibration size", calibration, 0, min(shape)))
    lines = pattern in ("line1d", "regular")
    places = np.meshgrid(*(np.linspace(-1, 1, size) for size in shape[lines:]), indexing="ij")
    odds = np.exp(-2.2 * sum(place**2 for place in places) * (pattern != "rand2d"))
    mask = np.zeros(odds.shape, bool)
    if pattern == "regular":
        taken = len(mask) // 2 + np.rint(acceleration * np.arange(-len(mask), len(mask))).astype(int)
        mask[taken[(taken >= 0) & (taken < len(mask))]] = True
    else:
        if lines:  # as on any scanner: nothing can stand in for the lines through the peak
            odds[centre(len(odds), _PEAK_LINES)] = 1e9
        count = round(odds.size / acceleration)
        mask.flat[np.random.default_rng(seed).choice(odds.size, count, False, odds.ravel() / odds.sum())] = True
    mask[tuple(centre(size, calibration) for size in shape[lines:])] = True
    return np.broadcast_to(mask, shape).copy()


def undersample(
    data: KSpace, pattern: str = "vd2d", acceleration: float = 3.0, calibration: int = 0, seed: int = 0
) -> KSpace:
    """The scan with one `make_mask` pattern over its extent, in every slice. Whole lines are phase encodings."""
    extent = extent_of(data)
    mask = np.zeros(data.samples.shape[2:], bool)
    inside = mask[window(extent)].T if data.lines_are_rows else mask[window(extent)]
    inside[...] = make_mask(pattern, inside.shape, acceleration, calibration, seed)
    masks = np.stack([sampled(data, index) & mask for index in range(len(data))])
    return replace(data, samples=framewise(lambda values: values * mask, data.samples), mask=masks, extent=extent)


def window(extent: Extent) -> tuple[slice, slice]:
    return slice(*extent[0]), slice(*extent[1])


def present(samples: np.ndarray) -> np.ndarray:
    """Where any of the (coils, ny, nx) is not zero. What a pair of FFTs leaves of zeros counts as zero."""
    level = np.abs(samples).max(axis=0)
    rounding, faint = (level <= share * level.max() for share in (_ROUNDING, 10 * _ROUNDING))
    apart = np.isfinite(level.max()) and faint.sum() < 1.01 * rounding.sum()
    return ~rounding if apart else level != 0


def sampled(data: KSpace, index: int, samples: np.ndarray | None = None) -> np.ndarray:
    """Where one problem was sampled. With no mask, a stray zero among full sampling is a sample like any other."""
    if data.mask is not None:
        return data.mask[index]
    mask = present(data.samples[index] if samples is None else samples)
    lines = np.outer(*_lines(mask))
    return lines if mask.sum() > 0.995 * lines.sum() else mask


def overall_mask(data: KSpace) -> np.ndarray:
    """Where any problem was sampled. With no mask, a few of them speak for all."""
    if data.mask is not None:
        return np.asarray(data.mask.any(axis=0))
    some = np.unique(np.linspace(0, len(data) - 1, 5).round().astype(int))
    mask = reduce(np.logical_or, (sampled(data, int(index)) for index in some))
    return mask if mask.any() else reduce(np.logical_or, (sampled(data, index) for index in range(len(data))))


def _lines(mask: np.ndarray) -> list[np.ndarray]:
    """Which rows, and which columns, hold a sample."""
    return [np.asarray(mask.any(axis=axis)) for axis in (1, 0)]


def _margins(lines: np.ndarray) -> tuple[int, int]:
    """The empty lines at each end, or zero where chance could have left them, as it left the gaps inside."""
    taken = np.flatnonzero(lines)
    gap = int(np.diff(taken).max(initial=1)) - 1
    first, last = (int(width) if width > 2 * gap + 1 else 0 for width in (taken[0], len(lines) - 1 - taken[-1]))
    return first, last


def extent_of(data: KSpace) -> Extent:
    """The header's extent. With none, a margin of zeros on both sides is padding, unless a mask calls it missing."""
    if not (mask := overall_mask(data)).any():
        raise SigvoxError("the mask is empty: no sample was acquired")
    if data.extent is not None:
        return data.extent
    filled = mask if data.mask is None else overall_mask(replace(data, mask=None))
    spans = []
    for lines, claimed in zip(_lines(filled if filled.any() else mask), _lines(mask), strict=True):
        first, last = _margins(lines)
        even = min(first, last) * (data.mask is None or _margins(claimed | lines) != (first, last))
        spans.append((first, len(lines) - last) if even and abs(first - last) <= 2 else (even, len(lines) - even))
    return spans[0], spans[1]


def is_partial_fourier(mask: np.ndarray) -> bool:
    """Whether one side of k-space is empty, over at least a sixteenth of it more than the other."""
    return bool(mask.any()) and any(abs(np.subtract(*_margins(lines))) >= len(lines) / 16 for lines in _lines(mask))


def check_completable(mask: np.ndarray) -> None:
    """On a lattice the aliased image explains the samples as well as the true one, so nothing can be filled in."""
    places = np.argwhere(mask)
    steps = places - places[0]
    some = steps[:: max(1, len(steps) // 61)]
    for period in (2, 3, 5, 7, 11, 13):
        for factors in product(range(period), repeat=2):
            if any(factors) and not (some @ factors % period).any() and not (steps @ factors % period).any():
                raise SigvoxError(
                    "the sampling is regular and has no calibration lines, so its aliasing cannot be undone: add "
                    "lines at the centre of k-space (--acs, if the file keeps them apart), or sample at random"
                )


def check_centred(mask: np.ndarray) -> None:
    """No pattern is denser at the edges of k-space than in its middle, so such a mask is in the FFT's order."""
    plane = mask.reshape(-1, *mask.shape[-2:])[0]
    plane = plane[:1] if (plane == plane[:1]).all() else plane[:, :1] if (plane == plane[:, :1]).all() else plane
    quarter = tuple(centre(size, -(-size // 4)) for size in plane.shape)
    middle, corners = int(plane[quarter].sum()), int(np.fft.fftshift(plane)[quarter].sum())
    if corners > 2 * middle and corners - middle > 3.5 * (corners + middle) ** 0.5:
        raise SigvoxError("the mask is densest in its corners: centre it with fftshift, and mark the acquired samples")


def find_centre(kspace: np.ndarray, mask: np.ndarray) -> tuple[int, int]:
    """Zero frequency: the middle, unless the samples clearly peak elsewhere."""
    level, middle = np.linalg.norm(kspace, axis=0), (mask.shape[0] // 2, mask.shape[1] // 2)
    y, x = map(int, np.unravel_index(level.argmax(), level.shape))
    elsewhere = level[y, x] > 2 * level[middle] if mask[middle] else max(abs(y - middle[0]), abs(x - middle[1])) > 5
    return (y, x) if elsewhere else middle


def facts(data: KSpace) -> dict[str, Any]:
    """What the scan holds and how its zeros are read, for scripts."""
    extent = extent_of(data)
    mask = overall_mask(data)[window(extent)]
    return dict(zip(("slices", "coils", "rows", "columns"), data.samples.shape, strict=True)) | {
        "extent": extent,
        "padded": mask.shape != data.samples.shape[2:],
        "sampled": float(mask.mean()),
        "partial_fourier": is_partial_fourier(mask),
        "spacing_m": data.geometry and data.geometry.spacing_m.tolist(),
        "notes": list(data.notes),
    }


def describe(data: KSpace) -> dict[str, str]:
    """The same, for people."""
    known = facts(data)
    (top, bottom), (left, right) = known["extent"]
    padding = f"all but rows {top} to {bottom - 1} and columns {left} to {right - 1}, which stays zero"
    return {
        "Read as": "; ".join(data.notes) or "arrays",
        "K-space": "{slices} x {coils} x {rows} x {columns} (slices x coils x rows x columns)".format(**known),
        "Sampled": f"{known['sampled']:.1%}" + (", with a partial Fourier gap" if known["partial_fourier"] else ""),
        "Padding": padding if known["padded"] else "none",
        "Spacing": " x ".join(f"{step * 1e3:.3g} mm" for step in known["spacing_m"] or ()) or "not stated",
        "Noise scan": "no" if data.noise_covariance is None else "yes, so the coils are whitened for the solve",
    }
