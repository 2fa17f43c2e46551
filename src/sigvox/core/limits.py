"""Bounds on sizes and physical quantities, set well beyond what real scans hold."""

import math

from sigvox.core.errors import SigvoxError

MAX_PIXELS = 2**27
"""Of one frame: a 512-cubed volume."""

MAX_ARRAY_BYTES = 2**32
"""Of any one array that is held in memory whole."""

MAX_EXTENT_M = 5.0
"""No coordinate is farther from the origin. Past it, millimetres were almost surely given as metres."""

SOUND_SPEEDS_M_S = (200.0, 20000.0)


def check_bytes(size: float, what: str, fix: str) -> None:
    """Refuse an array before it is allocated."""
    if size > MAX_ARRAY_BYTES:
        raise SigvoxError(
            f"{what} would take {size / 2**30:,.1f} GiB, over the limit of {MAX_ARRAY_BYTES >> 30} GiB: {fix}"
        )


def check_range(name: str, value: float | None, low: float, high: float, unit: str = "") -> float:
    """Return the value as a float, if it is there and lies in [low, high]."""
    if value is None:
        raise SigvoxError(f"{name} is missing")
    try:
        number = float(value.item() if hasattr(value, "item") else value)  # MATLAB's scalars are 1 x 1
    except (TypeError, ValueError, RuntimeError):
        raise SigvoxError(f"{name} must be one number") from None
    if not (math.isfinite(number) and low <= number <= high):
        unit, hint = (f" {unit}", ": check its unit") if unit else ("", "")
        raise SigvoxError(f"{name} is {number:g}{unit}, outside {low:g} to {high:g}{unit}{hint}")
    return number
