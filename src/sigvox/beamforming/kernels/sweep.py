"""Delays a tile of pixels for every frame and transmit, a strip at a time, and hands the samples to a method.

The IQ phase is a receive factor times a transmit factor, so the inner loop has no sine.
"""

from typing import NamedTuple

import numpy as np

from sigvox.beamforming.kernels.block import Block
from sigvox.beamforming.kernels.maths import Lanes, Pointer, turn, zero
from sigvox.beamforming.kernels.strip import Geometry, Strip, Tile, carve, look, pixels
from sigvox.core.jit import inline, kernel, routine
from sigvox.core.lanes import (
    LANES,
    NO_DENORMALS,
    accumulate,
    as_complexes,
    as_floats,
    at,
    call,
    every,
    fill,
    float_mode,
    fma,
    greater,
    lesser,
    neighbours,
    prefetch,
    some,
    split,
    where,
)

_AHEAD = 2
"""Nearby elements hear a pixel at about the same time, so the trace this many elements on is fetched early."""


class _Wave(NamedTuple):
    """One transmit's record, the rows that it lights, and its earliest and latest arrival among them."""

    record: Pointer
    first: int
    last: int
    earliest: Lanes
    latest: Lanes


@routine
def _aim(
    strip: Strip, traces: np.ndarray, frame: int, t: int, tile: Tile, column: int, cycles: float, weighted: bool
) -> _Wave:
    """Fill the strip's arrivals, and its factors: the transmit's phase, times its strength if `weighted`."""
    first, last = 0, strip.rows
    while first < last and not some(pixels(tile.strengths, t, first, column) > 0.0):
        first += 1
    while first < last and not some(pixels(tile.strengths, t, last - 1, column) > 0.0):
        last -= 1
    if tile.halo and first < last:
        first, last = 0, strip.rows
    earliest, latest = fill(np.inf), fill(-np.inf)
    for row in range(first, last):
        strip.arrivals[row] = arrival = pixels(tile.arrivals, t, row, column)
        strength = pixels(tile.strengths, t, row, column) if weighted else fill(1.0)
        strip.factors[row] = turn(arrival * cycles) * strength
        earliest, latest = lesser(arrival, earliest), greater(arrival, latest)
    record = at(as_floats(traces), 2 * (frame * traces.shape[1] + t) * strip.elements * strip.length)
    return _Wave(record, first, last, earliest, latest)


@inline
def _locate(strip: Strip, wave: _Wave, e: int, factors: Pointer) -> tuple[range, Pointer]:
    """Find an element's samples in its trace. Returns the rows to visit, and the factor for each.

    Those are the given factors or, if a sample lies outside the record, a copy with zeros there.
    """
    rows = range(max(strip.reach[2 * e], wave.first), min(strip.reach[2 * e + 1], wave.last))
    times, end = at(strip.times, e * strip.rows), strip.length - 1
    if every((wave.earliest + strip.bounds[2 * e] >= 0.0) & (wave.latest + strip.bounds[2 * e + 1] < end)):
        for row in rows:
            strip.fractions[row] = split(strip.arrivals[row] + times[row], at(strip.wholes, row * LANES))
        return rows, factors
    for row in rows:
        time = strip.arrivals[row] + times[row]
        inside = (time >= 0.0) & (time < end)
        strip.fractions[row] = split(where(inside, time, 0.0), at(strip.wholes, row * LANES))
        strip.masked[row] = where(inside, factors[row], 0.0)
    return rows, strip.masked


@inline
def _sample(strip: Strip, wave: _Wave, e: int, row: int) -> Lanes:
    trace, wholes = at(wave.record, 2 * e * strip.length), at(strip.wholes, row * LANES)
    left, right = neighbours(trace, wholes)
    prefetch(at(at(trace, 2 * _AHEAD * strip.length), 2 * (wholes[0] & 0xFFFFFFFF)))
    return fma(right - left, strip.fractions[row], left)


@routine
def _add_wave(strip: Strip, wave: _Wave, totals: Pointer, total_step: int, factors: Pointer, factor_step: int) -> None:
    """totals[e * total_step + row] += sample * factors[e * factor_step + row]: a step of zero sums the elements."""
    for e in range(strip.elements):
        rows, own = _locate(strip, wave, e, at(factors, e * factor_step))
        total = at(totals, e * total_step)
        for row in rows:
            total[row] = fma(_sample(strip, wave, e, row), own[row], total[row])


@routine
def _delay(strip: Strip, wave: _Wave) -> None:
    """Fill the strip's samples from one transmit."""
    for e in range(strip.elements):
        rows, phases = _locate(strip, wave, e, at(strip.phases, e * strip.rows))
        for row in rows:
            strip.samples[row * strip.pitch + e] = _sample(strip, wave, e, row) * (phases[row] * strip.factors[row])


@inline
def _clear(values: Pointer, count: int) -> None:
    for i in range(count):
        values[i] = zero()


@routine
def _prepare(
    strip: Strip, traces: np.ndarray, frame: int, transmits: np.ndarray, tile: Tile, column: int, cycles: float, t: int
) -> tuple[int, int]:
    """Fill the strip's samples from transmit t, or from the sum of all if t is negative. Returns the rows filled."""
    if t >= 0:
        wave = _aim(strip, traces, frame, t, tile, column, cycles, False)
        if wave.first < wave.last:
            _delay(strip, wave)
        return wave.first, wave.last
    _clear(strip.sums, strip.elements * strip.rows)
    for each in transmits:
        wave = _aim(strip, traces, frame, each, tile, column, cycles, True)
        if wave.first < wave.last:
            _add_wave(strip, wave, strip.sums, strip.rows, strip.factors, 0)
    for e in range(strip.elements):
        for row in range(strip.reach[2 * e], strip.reach[2 * e + 1]):
            strip.samples[row * strip.pitch + e] = strip.sums[e * strip.rows + row] * strip.phases[e * strip.rows + row]
    return 0, strip.rows


@inline
def _add(image: np.ndarray, frame: int, row: int, column: int, value: Lanes) -> None:
    """Add to the pixels of a complex64 (frames, rows, columns) image."""
    accumulate(value, as_floats(image), 2 * ((frame * image.shape[1] + row) * image.shape[2] + column))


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
    mode = float_mode(NO_DENORMALS)
    strip = carve(memory, image.shape[1], traces.shape[2], traces.shape[3])
    for column in range(0, image.shape[2], LANES):
        look(strip, geometry, tile, column, 1 / scale, True)
        for frame in range(len(traces)):
            for t in transmits:
                wave = _aim(strip, traces, frame, t, tile, column, geometry.cycles_per_sample, True)
                if wave.first < wave.last:
                    _clear(strip.out, strip.rows)
                    _add_wave(strip, wave, strip.out, 0, strip.phases, strip.rows)
                    for row in range(wave.first, wave.last):
                        _add(image, frame, row, column, strip.out[row] * strip.factors[row] * scale)
    float_mode(mode)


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
    mode = float_mode(NO_DENORMALS)
    strip, cycles = carve(memory, image.shape[1], traces.shape[2], traces.shape[3]), geometry.cycles_per_sample
    _clear(strip.samples, strip.rows * strip.pitch)  # an idle element's sample gets a weight of zero, so must be finite
    for column in range(0, image.shape[2], LANES):
        look(strip, geometry, tile, column, 1 / scale, False)
        for frame in range(len(traces)):
            for slot in range(1 if summed else len(transmits)):
                t = -1 if summed else transmits[slot]
                first, last = _prepare(strip, traces, frame, transmits, tile, column, cycles, t)
                start, stop = max(first, tile.start), min(last, tile.stop)
                if start >= stop:
                    continue
                block = Block(
                    strip.samples,
                    strip.weights,
                    strip.spans,
                    strip.out,
                    as_floats(settings),
                    as_complexes(scratch),
                    strip.elements,
                    strip.pitch,
                    strip.rows,
                    tile.top,
                    start,
                    stop,
                    tile.halo,
                    scale,
                )
                call(method, block)
                for row in range(start, stop):
                    strength = fill(1.0) if summed else pixels(tile.strengths, t, row, column)
                    _add(image, frame, row, column, strip.out[row] * strength * scale)
    float_mode(mode)


@kernel
def export(
    traces: np.ndarray, transmits: np.ndarray, geometry: Geometry, tile: Tile, memory: np.ndarray, t: int
) -> np.ndarray:
    """Delayed samples, (frames, rows, columns, elements), for methods with no kernel. t is as in `_prepare`."""
    _, rows, columns = tile.points.shape
    strip = carve(memory, rows, traces.shape[2], traces.shape[3])
    out, parts = np.empty((len(traces), rows, columns, strip.elements), np.complex64), as_floats(strip.samples)
    for column in range(0, columns, LANES):
        look(strip, geometry, tile, column, 1.0, False)
        for frame in range(len(traces)):
            _clear(strip.samples, rows * strip.pitch)
            _prepare(strip, traces, frame, transmits, tile, column, geometry.cycles_per_sample, t)
            for row in range(rows):
                for lane in range(LANES):
                    for e in range(strip.elements):
                        place = 2 * (row * strip.pitch + e) * LANES + lane
                        out[frame, row, column + lane, e] = complex(parts[place], parts[place + LANES])
    return out
