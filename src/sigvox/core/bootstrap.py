"""Percentile bootstrap intervals."""

from functools import lru_cache

import numpy as np

DRAWS = 1000


@lru_cache(maxsize=16)
def resamples(count: int, seed: int = 0) -> np.ndarray:
    """(DRAWS, count) indices. Equal counts get equal draws, so scores of the same items stay paired."""
    return np.random.default_rng([seed, count]).integers(count, size=(DRAWS, count))


def interval(draws: np.ndarray) -> tuple[float, float]:
    """The middle 95% of a statistic's values on the resamples."""
    low, high = np.percentile(draws, [2.5, 97.5])
    return float(low), float(high)
