"""Sizes in one plane from masks, and how far two masks agree. With no pixel size, lengths are in pixels."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sigvox.seg.data import checked_pixel


@dataclass(frozen=True)
class Shape:
    """width, height: of the bounding box. circumference: of the ellipse with the moments of the largest part."""

    area: float
    width: float
    height: float
    circumference: float
    unit: str


def _cropped(*masks: np.ndarray) -> list[np.ndarray]:
    """The masks within the box that holds them all, which is often a small part of the picture."""
    from scipy.ndimage import find_objects

    (box,) = find_objects(np.any(masks, 0).astype(np.uint8)) or [np.s_[:1, :1]]
    return [np.asarray(mask, bool)[box] for mask in masks]


def measure(mask: np.ndarray, pixel_m: Any = None) -> Shape:
    from scipy.ndimage import label

    (mask,) = _cropped(mask)
    sizes, places = checked_pixel(pixel_m), np.argwhere(mask)
    steps, unit = np.array(sizes or (1.0, 1.0)), "m" if sizes else "px"
    if not len(places):
        return Shape(0.0, 0.0, 0.0, 0.0, unit)
    height, width = mask.shape * steps
    parts = label(mask, np.ones((3, 3)))[0][mask]
    largest = places[parts == np.bincount(parts).argmax()]
    minor, major = 2 * np.sqrt(np.linalg.eigvalsh(np.cov((largest * steps).T, bias=True) + np.diag(steps**2) / 12))
    flat = 3 * ((major - minor) / (major + minor)) ** 2
    around = math.pi * (major + minor) * (1 + flat / (10 + math.sqrt(4 - flat)))  # Ramanujan's second formula
    return Shape(float(len(places) * steps.prod()), float(width), float(height), float(around), unit)


def dice(mask: np.ndarray, truth: np.ndarray) -> float:
    """Where there is nothing to find, it is one only if nothing is drawn."""
    total = np.count_nonzero(mask) + np.count_nonzero(truth)
    return 2 * np.count_nonzero(np.logical_and(mask, truth)) / total if total else 1.0


def surface_distances(mask: np.ndarray, truth: np.ndarray, pixel_m: Any = None) -> tuple[float, float]:
    """The mean and the 95th percentile of the distances from each outline to the other. NaN if either is empty."""
    from scipy.ndimage import binary_erosion
    from scipy.spatial import KDTree

    steps = checked_pixel(pixel_m) or (1, 1)
    ours, theirs = (np.argwhere(m & ~binary_erosion(m)) * steps for m in _cropped(mask, truth))
    if not len(ours) or not len(theirs):
        return math.nan, math.nan
    distances = np.r_[KDTree(theirs).query(ours)[0], KDTree(ours).query(theirs)[0]]
    return float(distances.mean()), float(np.percentile(distances, 95))
