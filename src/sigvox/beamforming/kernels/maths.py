"""Elementary functions of lanes, as polynomials that are good to about 1e-6."""

import math
from typing import Any, TypeAlias

from sigvox.core.jit import inline
from sigvox.core.lanes import bits, fill, floor, fma, from_bits, greater, pair, where

Lanes: TypeAlias = Any
"""A Real or a Complex."""

Pointer: TypeAlias = Any

TINY = 1e-30


@inline
def zero() -> Lanes:
    return pair(0.0, 0.0)


@inline
def divide(top: Lanes, bottom: Lanes) -> Lanes:
    """top / bottom, and zero where bottom vanishes."""
    return top * where(bottom > TINY, 1.0 / bottom, 0.0)


@inline
def turn(cycles: Lanes) -> Lanes:
    """exp(2 pi j cycles), as the square of Chebyshev fits at half the angle."""
    x = cycles - floor(cycles + 0.5)
    u = x * x
    sine = fma(fma(fma(u, -0.55458527, 2.54187822), u, -5.16714038), u, 3.14158195) * x
    cosine = fma(fma(fma(fma(u, 0.21968217, -1.33187331), u, 4.05841092), u, -4.93479281), u, 0.99999995)
    return pair(cosine, sine) * pair(cosine, sine)


@inline
def log(x: Lanes) -> Lanes:
    """The natural logarithm of a positive Real."""
    exponent = floor(fma(bits(greater(x, TINY)), 2.0**-23, -126.5))
    mantissa = greater(x, TINY) * from_bits((127.0 - exponent) * 2.0**23)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    square = s * s
    series = fma(fma(fma(square, 2 / 7, 2 / 5), square, 2 / 3), square, 2.0)
    return fma(exponent, math.log(2), s * series)


@inline
def exp(x: Lanes) -> Lanes:
    """e to a Real that lies within +-80."""
    whole = floor(fma(x, 1 / math.log(2), 0.5))
    rest, series = fma(whole, -math.log(2), x), fill(1.0)
    for k in (6, 5, 4, 3, 2, 1):
        series = fma(series * rest, 1 / k, 1.0)
    return series * from_bits((whole + 127.0) * 2.0**23)
