"""Delays a tile of pixels for every frame and transmit, and hands the samples to a method.

A tile is worked in strips, LANES columns wide. A strip's receive delays and phases go into tables that serve
all frames and transmits. The IQ phase is a receive factor times a transmit factor, so the inner loop has no sine.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from sigvox.beamforming.aperture import EDGE, LEAST_WEIGHT
from sigvox.beamforming.kernels import lanes
from sigvox.beamforming.kernels.lanes import (
    LANES,
    as_complexes,
    as_floats,
    as_ints,
    as_reals,
    at,
    call,
    every,
    fill,
    flush_denormals,
    fma,
    greater,
    imag,
    lesser,
    load,
    neighbours,
    pair,
    real,
    some,
    split,
    sqrt,
    where,
)
from sigvox.beamforming.kernels.maths import Lanes, Pointer, divide, turn, zero
from sigvox.core.jit import inline, kernel, routine


class Block(NamedTuple):
    """A method kernel's argument: it fills out[start:stop] from `rows` rows of a strip.

    samples and weights are (rows, elements), and spans is (rows, 2): the elements outside a row's span are
    inactive in all its lanes. The samples are scaled to a peak near one; times `scale`, they are as recorded.
    """

    samples: Pointer
    weights: Pointer
    spans: Pointer
    out: Pointer
    settings: Pointer
    scratch: Pointer
    elements: int
    rows: int
    start: int
    stop: int
    halo: int
    scale: float


BLOCK = types.NamedTuple(
    [lanes.Complexes, lanes.Reals, lanes.Ints, lanes.Complexes, lanes.Floats, lanes.Complexes]
    + [types.intp] * 5
    + [types.float64],
    Block,
)


class Geometry(NamedTuple):
    """`aperture.Receiver` in numbers. Times are in samples, and elements are rows of position and normal."""

    elements: np.ndarray
    gains: np.ndarray
    center: np.ndarray
    steered: bool
    f_number: float
    taper: float
    edge: float
    slowness: float
    lens_slowness: float
    lens_thickness: float
    cycles_per_sample: float


class Tile(NamedTuple):
    """Pixels in rows and columns, of which rows start to stop are wanted and the others are their halo.

    points is (3, rows, columns). arrivals, in samples, and strengths are (transmits, rows, columns).
    The columns are a multiple of LANES.
    """

    points: np.ndarray
    arrivals: np.ndarray
    strengths: np.ndarray
    start: int
    stop: int
    halo: int


class _Strip(NamedTuple):
    times: Pointer
    weights: Pointer
    phases: Pointer
    samples: Pointer
    out: Pointer
    bounds: Pointer
    spans: Pointer
    fractions: Pointer
    wholes: Pointer
    masked: Pointer
    elements: int
    length: int


def room(rows: int, elements: int) -> int:
    """The Reals that `sweep` and `export` need for their tables."""
    return 6 * rows * elements + 6 * rows + 4 * elements


@inline
def _carve(memory: np.ndarray, rows: int, elements: int, length: int) -> _Strip:
    table, size = as_reals(memory), rows * elements
    by_row = at(table, 6 * size)
    by_element = at(by_row, 6 * rows)
    return _Strip(
        times=table,
        weights=at(table, size),
        phases=as_complexes(at(table, 2 * size)),
        samples=as_complexes(at(table, 4 * size)),
        out=as_complexes(by_row),
        bounds=at(by_row, 2 * rows),
        spans=as_ints(at(by_row, 4 * rows)),
        fractions=by_element,
        wholes=as_ints(at(by_element, elements)),
        masked=as_complexes(at(by_element, 2 * elements)),
        elements=elements,
        length=length,
    )


@inline
def _pixels(table: np.ndarray, layer: int, row: int, column: int) -> Lanes:
    return load(as_floats(table), (layer * table.shape[1] + row) * table.shape[2] + column)


@routine
def _look(
    strip: _Strip, g: Geometry, tile: Tile, column: int, gain: float, windowed: bool, shared: bool
) -> None:
    """Fill the strip's tables, as `Receiver.look` does. If `shared`, all rows take the widest row's span."""
    count, rows = strip.elements, tile.points.shape[1]
    widest_low, widest_high = count, 0
    for row in range(rows):
        x, y = _pixels(tile.points, 0, row, column), _pixels(tile.points, 1, row, column)
        z = _pixels(tile.points, 2, row, column)
        beam_x, beam_y, beam_z = x - g.center[0], y - g.center[1], z - g.center[2]
        beam_scale = divide(1.0, sqrt(beam_x * beam_x + beam_y * beam_y + beam_z * beam_z))
        low, high = count, 0
        for e in range(count):
            dx, dy, dz = x - g.elements[e, 0], y - g.elements[e, 1], z - g.elements[e, 2]
            square = fma(dx, dx, fma(dy, dy, dz * dz))
            distance = sqrt(square)
            ahead = fma(dx, g.elements[e, 3], fma(dy, g.elements[e, 4], dz * g.elements[e, 5]))
            time = distance * g.slowness
            if g.lens_thickness:
                cosine = divide(ahead, distance)
                inside = sqrt(greater(g.lens_slowness**2 - (1.0 - cosine * cosine) * g.slowness**2, 0.0))
                time += (inside - cosine * g.slowness) * g.lens_thickness
            weight = fill(g.gains[e])
            if g.f_number:
                facing = ahead > 0.0
                if g.steered:
                    ahead = fma(dx, beam_x, fma(dy, beam_y, dz * beam_z)) * beam_scale
                aside = square - ahead * ahead
                keep = facing & (ahead > 0.0) & (aside < ahead * ahead * (EDGE / (2 * g.f_number)) ** 2)
                if some(keep) and g.edge < 1:
                    offset = sqrt(greater(aside, 0.0)) * (2 * g.f_number) / ahead
                    fall = lesser(greater(fma(offset - 1.0, 1 / g.taper, 1.0), 0.0), 1.0)
                    height = fma(real(turn(fall * 0.5)), (1 - g.edge) / 2, (1 + g.edge) / 2)
                    weight *= greater(height, LEAST_WEIGHT)
                weight = where(keep, weight, 0.0)
            strip.times[row * count + e], strip.weights[row * count + e] = time, weight
            if some(weight > 0.0):
                low, high = min(low, e), e + 1
        strip.spans[2 * row], strip.spans[2 * row + 1] = min(low, high), high
        widest_low, widest_high = min(widest_low, low), max(widest_high, high)
    for row in range(rows):
        if shared:
            strip.spans[2 * row], strip.spans[2 * row + 1] = min(widest_low, widest_high), widest_high
        earliest, latest = fill(np.inf), fill(-np.inf)
        for i in range(row * count + strip.spans[2 * row], row * count + strip.spans[2 * row + 1]):
            time = strip.times[i]
            earliest, latest = lesser(time, earliest), greater(time, latest)
            strip.phases[i] = turn(time * g.cycles_per_sample) * (
                strip.weights[i] * gain if windowed else fill(gain)
            )
        strip.bounds[2 * row], strip.bounds[2 * row + 1] = earliest, latest


@inline
def _locate(strip: _Strip, row: int, arrival: Lanes, factors: Pointer, step: int) -> tuple[Any, ...]:
    """Find a row's samples in one transmit's record. Returns its span, and what to multiply the samples by.

    That is factors[element * step] or, where a sample lies outside the record, a copy of them with zeros.
    """
    low, high = np.intp(strip.spans[2 * row]), np.intp(strip.spans[2 * row + 1])
    times, last = at(strip.times, row * strip.elements), strip.length - 1
    if every((arrival + strip.bounds[2 * row] >= 0.0) & (arrival + strip.bounds[2 * row + 1] < last)):
        for e in range(low, high):
            strip.fractions[e] = split(arrival + times[e], at(strip.wholes, e * LANES))
        return low, high, factors, step
    for e in range(low, high):
        time = arrival + times[e]
        inside = (time >= 0.0) & (time < last)
        strip.fractions[e] = split(where(inside, time, 0.0), at(strip.wholes, e * LANES))
        strip.masked[e] = where(inside, factors[e * step], 0.0)
    return low, high, strip.masked, 1


@inline
def _sample(strip: _Strip, record: Pointer, element: int) -> Lanes:
    left, right = neighbours(at(record, 2 * element * strip.length), at(strip.wholes, element * LANES))
    return fma(right - left, strip.fractions[element], left)


@routine
def _sum_row(strip: _Strip, record: Pointer, row: int, arrival: Lanes) -> Lanes:
    """Delay-and-sum, but for the transmit's phase."""
    low, high, phases, _ = _locate(strip, row, arrival, at(strip.phases, row * strip.elements), 1)
    by_cosine, by_sine = zero(), zero()  # apart, so that no multiply-add waits for another
    for e in range(low, high):
        value = _sample(strip, record, e)
        by_cosine, by_sine = fma(value, real(phases[e]), by_cosine), fma(value, imag(phases[e]), by_sine)
    return by_cosine + pair(-imag(by_sine), real(by_sine))


@routine
def _delay_row(strip: _Strip, record: Pointer, row: int, arrival: Lanes, phase: Lanes, out: Pointer) -> None:
    low, high, phases, _ = _locate(strip, row, arrival, at(strip.phases, row * strip.elements), 1)
    for e in range(low, high):
        out[e] = _sample(strip, record, e) * phases[e] * phase


@routine
def _add_row(strip: _Strip, record: Pointer, row: int, arrival: Lanes, factor: Lanes) -> None:
    """Add one transmit to the row's samples, but for the receive phase."""
    strip.out[row] = factor
    low, high, factors, step = _locate(strip, row, arrival, at(strip.out, row), 0)
    out = at(strip.samples, row * strip.elements)
    for e in range(low, high):
        out[e] = fma(_sample(strip, record, e), factors[e * step], out[e])


@inline
def _record(traces: np.ndarray, frame: int, transmit: int) -> Pointer:
    return at(as_floats(traces), 2 * (frame * traces.shape[1] + transmit) * traces.shape[2] * traces.shape[3])


@inline
def _lit(tile: Tile, transmit: int, column: int, start: int, stop: int) -> bool:
    for row in range(start, stop):  # noqa: SIM110 (Numba has no generator expressions)
        if some(_pixels(tile.strengths, transmit, row, column) > 0.0):
            return True
    return False


@routine
def _sum_transmits(
    strip: _Strip,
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
            arrival, strength = (
                _pixels(tile.arrivals, t, row, column),
                _pixels(tile.strengths, t, row, column),
            )
            if some(strength > 0.0):
                _add_row(strip, _record(traces, frame, t), row, arrival, turn(arrival * cycles) * strength)
    for row in range(rows):
        for e in range(strip.spans[2 * row], strip.spans[2 * row + 1]):
            strip.samples[row * strip.elements + e] *= strip.phases[row * strip.elements + e]


@inline
def _add(image: np.ndarray, frame: int, row: int, column: int, value: Lanes) -> None:
    """image is (frames, rows, strips) of Complexes."""
    as_complexes(image)[(frame * image.shape[1] + row) * image.shape[2] + column // LANES] += value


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
    """Add the weighted sum over `transmits` and elements of complex64 traces, over `scale`, to the image."""
    flush_denormals()
    frames, _, elements, length = traces.shape
    _, rows, columns = tile.points.shape
    strip = _carve(memory, rows, elements, length)
    for column in range(0, columns, LANES):
        _look(strip, geometry, tile, column, 1 / scale, True, False)
        for frame in range(frames):
            for t in transmits:
                for row in range(rows):
                    strength = _pixels(tile.strengths, t, row, column)
                    if some(strength > 0.0):
                        arrival = _pixels(tile.arrivals, t, row, column)
                        factor = turn(arrival * geometry.cycles_per_sample) * strength
                        _add(
                            image,
                            frame,
                            row,
                            column,
                            _sum_row(strip, _record(traces, frame, t), row, arrival) * factor,
                        )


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
    strip, cycles = _carve(memory, rows, elements, length), geometry.cycles_per_sample
    batch = rows if summed or tile.halo else 1  # rows that stand alone go one by one, and stay in cache
    for column in range(0, columns, LANES):
        _look(strip, geometry, tile, column, 1 / scale, False, tile.halo > 0)
        for frame in range(frames):
            for t in transmits[: 1 if summed else len(transmits)]:
                for first in range(0, rows, batch):
                    start, stop = max(first, tile.start), min(first + batch, tile.stop)
                    if summed:
                        _sum_transmits(strip, traces, frame, transmits, tile, column, cycles)
                    elif _lit(tile, t, column, start, stop):
                        for row in range(first, first + batch):
                            arrival = _pixels(tile.arrivals, t, row, column)
                            out = at(strip.samples, (row - first) * elements)
                            _delay_row(
                                strip, _record(traces, frame, t), row, arrival, turn(arrival * cycles), out
                            )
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
                        strength = fill(1.0) if summed else _pixels(tile.strengths, t, row, column)
                        _add(image, frame, row, column, strip.out[row] * strength)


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
    strip, cycles = _carve(memory, rows, elements, length), geometry.cycles_per_sample
    out = np.zeros((frames, 1 if summed else len(transmits), rows, columns, elements), np.complex64)
    for column in range(0, columns, LANES):
        _look(strip, geometry, tile, column, 1.0, False, tile.halo > 0)
        for frame in range(frames):
            for slot in range(out.shape[1]):
                if summed:
                    _sum_transmits(strip, traces, frame, transmits, tile, column, cycles)
                for row in range(rows):
                    samples, t = at(strip.samples, row * elements), transmits[slot]
                    if not summed:
                        arrival = _pixels(tile.arrivals, t, row, column)
                        _delay_row(
                            strip, _record(traces, frame, t), row, arrival, turn(arrival * cycles), samples
                        )
                    parts = as_floats(samples)
                    for lane in range(LANES):
                        for e in range(strip.spans[2 * row], strip.spans[2 * row + 1]):
                            value = complex(parts[2 * e * LANES + lane], parts[(2 * e + 1) * LANES + lane])
                            out[frame, slot, row, column + lane, e] = value
    return out
