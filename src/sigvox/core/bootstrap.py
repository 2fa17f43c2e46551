"""Percentile bootstrap intervals."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

DRAWS = 1000


@lru_cache(maxsize=16)
def resamples(count: int, seed: int = 0) -> np.ndarray:
    """(DRAWS, count) indices. Equal counts get equal draws, so scores of the same items stay paired."""
    return np.random.default_rng([seed, count]).integers(count, size=(DRAWS, count))


def interval(draws: np.ndarray) -> tuple[float, float]:
    """The middle 95% of a statistic's values on the resamples."""
    low, high = np.percentile(draws, [2.5, 97.5])
    return float(low), float(high)


def of_mean(values: ArrayLike, groups: ArrayLike | None = None) -> tuple[float, float] | None:
    """The mean's interval. Whole groups are drawn, as their members are alike; one group alone gives none."""
    values = np.asarray(values, float)
    members = np.arange(len(values)) if groups is None else np.unique(groups, return_inverse=True)[1]
    sums, counts = np.bincount(members, values), np.bincount(members)
    draws = resamples(len(counts))
    return interval(sums[draws].sum(1) / counts[draws].sum(1)) if len(counts) > 1 else None


def of_share(count: int, total: int) -> tuple[float, float]:
    """Wilson's interval. Resampling would call a share of all or of none certain."""
    middle, half = count + 1.96**2 / 2, 1.96 * (count * (total - count) / total + 1.96**2 / 4) ** 0.5
    return max((middle - half) / (total + 1.96**2), 0.0), min((middle + half) / (total + 1.96**2), 1.0)
