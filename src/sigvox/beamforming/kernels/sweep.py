"""Delays a tile of pixels for every frame and transmit, a strip at a time, and hands the samples to a method.

The IQ phase is a receive factor times a transmit factor, so the inner loop has no sine.
"""

from typing import Any

import numpy as np

from sigvox.beamforming.kernels.block import Block
from sigvox.beamforming.kernels.lanes import (
    LANES,
    accumulate,
    as_complexes,
    as_floats,
    at,
    call,
    every,
    fill,
    flush_denormals,
    fma,
    imag,
    neighbours,
    pair,
    real,
    some,
    split,
    where,
)
from sigvox.beamforming.kernels.maths import Lanes, Pointer, turn, zero
from sigvox.beamforming.kernels.strip import Geometry, Strip, Tile, carve, look, pixels
from sigvox.core.jit import inline, kernel, routine


@inline
def _locate(strip: Strip, row: int, arrival: Lanes, factors: Pointer, step: int) -> tuple[Any, ...]:
    """Find a row's samples in one transmit's record. Returns the elements to visit, and the samples' factors.

    Those are factors[element * step] or, where a sample lies outside the record, a copy of them with zeros.
    """
    active = range(strip.spans[2 * row], strip.spans[2 * row + 1])
    times, last = at(strip.times, row * strip.elements), strip.length - 1
    if every((arrival + strip.bounds[2 * row] >= 0.0) & (arrival + strip.bounds[2 * row + 1] < last)):
        for e in active:
            strip.fractions[e] = split(arrival + times[e], at(strip.wholes, e * LANES))
        return active, factors, step
    for e in active:
        time = arrival + times[e]
        inside = (time >= 0.0) & (time < last)
        strip.fractions[e] = split(where(inside, time, 0.0), at(strip.wholes, e * LANES))
        strip.masked[e] = where(inside, factors[e * step], 0.0)
    return active, strip.masked, 1


@inline
def _sample(strip: Strip, record: Pointer, element: int) -> Lanes:
    left, right = neighbours(at(record, 2 * element * strip.length), at(strip.wholes, element * LANES))
    return fma(right - left, strip.fractions[element], left)


@routine
def _sum_row(strip: Strip, record: Pointer, row: int, arrival: Lanes, factor: Lanes) -> None:
    """Add one transmit's delay-and-sum to the row's output."""
    elements, phases, _ = _locate(strip, row, arrival, at(strip.phases, row * strip.elements), 1)
    by_cosine, by_sine = zero(), zero()  # apart, so that no multiply-add waits for another
    for e in elements:
        value = _sample(strip, record, e)
        by_cosine, by_sine = fma(value, real(phases[e]), by_cosine), fma(value, imag(phases[e]), by_sine)
    strip.out[row] = fma(by_cosine + pair(-imag(by_sine), real(by_sine)), factor, strip.out[row])


@routine
def _add_row(strip: Strip, record: Pointer, row: int, arrival: Lanes, factor: Lanes) -> None:
    """Add one transmit to the row's samples, but for the receive phase."""
    strip.out[row] = factor
    elements, factors, step = _locate(strip, row, arrival, at(strip.out, row), 0)
    out = at(strip.samples, row * strip.elements)
    for e in elements:
        out[e] = fma(_sample(strip, record, e), factors[e * step], out[e])


@routine
def _delay_row(strip: Strip, record: Pointer, row: int, arrival: Lanes, phase: Lanes, out: Pointer) -> None:
    phases = at(strip.phases, row * strip.elements)
    elements, phases, _ = _locate(strip, row, arrival, phases, 1)
    for e in elements:
        out[e] = _sample(strip, record, e) * phases[e] * phase


@inline
def _record(traces: np.ndarray, frame: int, transmit: int) -> Pointer:
    return at(as_floats(traces), 2 * (frame * traces.shape[1] + transmit) * traces.shape[2] * traces.shape[3])


@inline
def _lit(tile: Tile, transmit: int, column: int, start: int, stop: int) -> bool:
    for row in range(start, stop):  # noqa: SIM110 (Numba has no generator expressions)
        if some(pixels(tile.strengths, transmit, row, column) > 0.0):
            return True
    return False


@routine
def _sum_transmits(
    strip: Strip,
    traces: np.ndarray,
    frame: int,
    transmits: np.ndarray,
    tile: Tile,
    column: int,
    cycles: float,
) -> None:
    """Fill the strip's samples with the transmit-summed aperture."""
    rows = tile.points.shape[1]
    for i in range(rows * strip.elements):
        strip.samples[i] = zero()
    for t in transmits:
        for row in range(rows):
            arrival, strength = pixels(tile.arrivals, t, row, column), pixels(tile.strengths, t, row, column)
            if some(strength > 0.0):
                _add_row(strip, _record(traces, frame, t), row, arrival, turn(arrival * cycles) * strength)
    for row in range(rows):
        for e in range(strip.spans[2 * row], strip.spans[2 * row + 1]):
            strip.samples[row * strip.elements + e] *= strip.phases[row * strip.elements + e]


@inline
def _add(image: np.ndarray, frame: int, row: int, column: int, value: Lanes, scale: float) -> None:
    """Add to the pixels of a complex64 (frames, rows, columns) image."""
    accumulate(value * scale, as_floats(image), 2 * ((frame * image.shape[1] + row) * image.shape[2] + column))


@kernel
def delay_and_sum(
    traces: np.ndarray,
    scale: float,
    transmits: np.ndarray,
    geometry: Geometry,
    tile: Tile,
    memory: np.ndarray,
    image: np.ndarray,
) -> None:
    """Add the weighted sum over `transmits` and elements to the image. The traces peak near `scale`."""
    flush_denormals()
    frames, _, elements, length = traces.shape
    _, rows, columns = tile.points.shape
    strip = carve(memory, rows, elements, length)
    for column in range(0, columns, LANES):
        look(strip, geometry, tile, column, 1 / scale, True, False)
        for frame in range(frames):
            for row in range(rows):
                strip.out[row] = zero()
            for t in transmits:
                for row in range(rows):
                    arrival, strength = pixels(tile.arrivals, t, row, column), pixels(tile.strengths, t, row, column)
                    if some(strength > 0.0):
                        factor = turn(arrival * geometry.cycles_per_sample) * strength
                        _sum_row(strip, _record(traces, frame, t), row, arrival, factor)
            for row in range(rows):
                _add(image, frame, row, column, strip.out[row], scale)


@kernel
def sweep(
    traces: np.ndarray,
    scale: float,
    transmits: np.ndarray,
    geometry: Geometry,
    tile: Tile,
    memory: np.ndarray,
    image: np.ndarray,
    summed: bool,
    method: int,
    settings: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Add what the `method` at an address makes of each transmit, or of their sum, to the image."""
    flush_denormals()
    frames, _, elements, length = traces.shape
    _, rows, columns = tile.points.shape
    strip, cycles = carve(memory, rows, elements, length), geometry.cycles_per_sample
    batch = rows if summed or tile.halo else 1  # rows that stand alone go one by one, and stay in cache
    for column in range(0, columns, LANES):
        look(strip, geometry, tile, column, 1 / scale, False, tile.halo > 0)
        for frame in range(frames):
            for t in transmits[: 1 if summed else len(transmits)]:
                for first in range(0, rows, batch):
                    start, stop = max(first, tile.start), min(first + batch, tile.stop)
                    if summed:
                        _sum_transmits(strip, traces, frame, transmits, tile, column, cycles)
                    elif _lit(tile, t, column, start, stop):
                        for row in range(first, first + batch):
                            arrival = pixels(tile.arrivals, t, row, column)
                            out = at(strip.samples, (row - first) * elements)
                            _delay_row(strip, _record(traces, frame, t), row, arrival, turn(arrival * cycles), out)
                    else:
                        continue
                    block = Block(
                        strip.samples,
                        at(strip.weights, first * elements),
                        at(strip.spans, 2 * first),
                        at(strip.out, first),
                        as_floats(settings),
                        as_complexes(scratch),
                        elements,
                        batch,
                        start - first,
                        stop - first,
                        tile.halo,
                        scale,
                    )
                    call(method, block)
                    for row in range(start, stop):
                        strength = fill(1.0) if summed else pixels(tile.strengths, t, row, column)
                        _add(image, frame, row, column, strip.out[row] * strength, scale)


@kernel
def export(
    traces: np.ndarray,
    transmits: np.ndarray,
    geometry: Geometry,
    tile: Tile,
    memory: np.ndarray,
    summed: bool,
) -> np.ndarray:
    """The delayed samples as (frames, transmits or 1, rows, columns, elements), for methods with no kernel."""
    frames, _, elements, length = traces.shape
    _, rows, columns = tile.points.shape
    strip, cycles = carve(memory, rows, elements, length), geometry.cycles_per_sample
    out = np.zeros((frames, 1 if summed else len(transmits), rows, columns, elements), np.complex64)
    for column in range(0, columns, LANES):
        look(strip, geometry, tile, column, 1.0, False, tile.halo > 0)
        for frame in range(frames):
            for slot in range(out.shape[1]):
                if summed:
                    _sum_transmits(strip, traces, frame, transmits, tile, column, cycles)
                for row in range(rows):
                    samples, t = at(strip.samples, row * elements), transmits[slot]
                    if not summed:
                        arrival = pixels(tile.arrivals, t, row, column)
                        _delay_row(strip, _record(traces, frame, t), row, arrival, turn(arrival * cycles), samples)
                    parts = as_floats(samples)
                    for lane in range(LANES):
                        for e in range(strip.spans[2 * row], strip.spans[2 * row + 1]):
                            value = complex(parts[2 * e * LANES + lane], parts[(2 * e + 1) * LANES + lane])
                            out[frame, slot, row, column + lane, e] = value
    return out
