"""Eight Fourier transforms side by side, for the solver, whose fields are too small to repay a library call a step."""

import math
from typing import Any

import numpy as np

from sigvox.core.jit import inline, routine
from sigvox.core.lanes import at, fma, imag, pair, real

_SINE_OF_THIRD = math.sin(math.tau / 3)
_COS, _SIN = (tuple(function(math.tau * n / 5) for n in (1, 2)) for function in (math.cos, math.sin))


def twiddles(size: int) -> np.ndarray:
    """exp(-2 pi i n / size), as (size, 2)."""
    return np.exp(-2j * np.pi * np.arange(size) / size).astype(np.complex64).view(np.float32).reshape(size, 2)


@inline
def _turn(table: Any, index: int) -> Any:
    return pair(table[np.uint64(index), 0], table[np.uint64(index), 1])


@inline
def _across(left: Any, right: Any) -> Any:
    """left - i right, and left + i right."""
    return pair(real(left) + imag(right), imag(left) - real(right)), pair(
        real(left) - imag(right), imag(left) + real(right)
    )


@inline
def _two(x: Any, y: Any, apart: int, stride: int, table: Any, start: int) -> None:
    one = _turn(table, start)
    for q in range(stride):
        a, b = x[q], x[q + apart]
        y[q], y[q + stride] = a + b, (a - b) * one


@inline
def _three(x: Any, y: Any, apart: int, stride: int, table: Any, start: int) -> None:
    one, two = _turn(table, start), _turn(table, 2 * start)
    for q in range(stride):
        a, b, c = x[q], x[q + apart], x[q + 2 * apart]
        first, second = _across(fma(b + c, -0.5, a), (b - c) * _SINE_OF_THIRD)
        y[q], y[q + stride], y[q + 2 * stride] = a + (b + c), first * one, second * two


@inline
def _four(x: Any, y: Any, apart: int, stride: int, table: Any, start: int) -> None:
    one, two, three = _turn(table, start), _turn(table, 2 * start), _turn(table, 3 * start)
    for q in range(stride):
        a, b, c, d = x[q], x[q + apart], x[q + 2 * apart], x[q + 3 * apart]
        first, third = _across(a - c, b - d)
        y[q], y[q + 2 * stride] = (a + c) + (b + d), ((a + c) - (b + d)) * two
        y[q + stride], y[q + 3 * stride] = first * one, third * three


@inline
def _five(x: Any, y: Any, apart: int, stride: int, table: Any, start: int) -> None:
    for q in range(stride):
        a, b, c, d, e = x[q], x[q + apart], x[q + 2 * apart], x[q + 3 * apart], x[q + 4 * apart]
        outer, inner, wide, narrow = b + e, c + d, b - e, c - d
        first, fourth = _across(fma(outer, _COS[0], fma(inner, _COS[1], a)), fma(wide, _SIN[0], narrow * _SIN[1]))
        second, third = _across(fma(outer, _COS[1], fma(inner, _COS[0], a)), fma(wide, _SIN[1], narrow * -_SIN[0]))
        y[q] = a + outer + inner
        y[q + stride] = first * _turn(table, start)
        y[q + 2 * stride] = second * _turn(table, 2 * start)
        y[q + 3 * stride], y[q + 4 * stride] = third * _turn(table, 3 * start), fourth * _turn(table, 4 * start)


@inline
def _stages(butterfly: Any, radix: int, source: Any, spare: Any, table: Any, stride: int, left: int) -> Any:
    apart = len(table) // radix
    while left % radix == 0:
        left //= radix
        for index in range(left):
            start = index * stride
            butterfly(at(source, start), at(spare, radix * start), apart, stride, table, start)
        source, spare, stride = spare, source, stride * radix
    return source, spare, stride, left


@routine
def transform(source: Any, spare: Any, table: Any) -> Any:
    """Stockham's FFT, between two buffers of Complexes. Returns the one that holds the result, then the other.

    The length has no prime factor over 5. Done twice, the transform reverses a signal and multiplies it by its
    length, so it serves as its own inverse.
    """
    source, spare, stride, left = _stages(_four, 4, source, spare, table, 1, len(table))
    source, spare, stride, left = _stages(_three, 3, source, spare, table, stride, left)
    source, spare, stride, left = _stages(_five, 5, source, spare, table, stride, left)
    return _stages(_two, 2, source, spare, table, stride, left)[:2]
