"""Making raw traces into pressures."""

from sigvox.pat.data import Recording


def find_polarity(recording: Recording) -> int:
    return 1
