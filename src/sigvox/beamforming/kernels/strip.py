"""A strip of pixels, LANES columns wide, with tables of receive delays and phases for all frames and transmits."""

from typing import NamedTuple

import numpy as np

from sigvox.beamforming.aperture import EDGE, LEAST_WEIGHT
from sigvox.beamforming.kernels.lanes import (
    as_complexes,
    as_floats,
    as_ints,
    as_reals,
    at,
    every,
    fill,
    fma,
    greater,
    lesser,
    load,
    real,
    some,
    sqrt,
    where,
)
from sigvox.beamforming.kernels.maths import Lanes, Pointer, divide, turn
from sigvox.core.jit import inline, routine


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


class Strip(NamedTuple):
    """A thread's working memory.

    By row and element: times, weights, phases and samples. By row: out, bounds (the earliest and latest
    time) and spans (the first active element, and one past the last). By element: fractions, wholes and masked.
    """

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
    """The Reals that `carve` needs."""
    return 6 * rows * elements + 5 * rows + 4 * elements


@inline
def carve(memory: np.ndarray, rows: int, elements: int, length: int) -> Strip:
    table, size = as_reals(memory), rows * elements
    by_row = at(table, 6 * size)
    by_element = at(by_row, 5 * rows)
    return Strip(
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
def pixels(table: np.ndarray, layer: int, row: int, column: int) -> Lanes:
    return load(as_floats(table), (layer * table.shape[1] + row) * table.shape[2] + column)


@inline
def _weigh(g: Geometry, ahead: Lanes, square: Lanes) -> Lanes:
    """The window, from the distance along the aperture's axis and the squared distance."""
    aside = square - ahead * ahead
    keep = (ahead > 0.0) & (aside < ahead * ahead * (EDGE / (2 * g.f_number)) ** 2)
    flat = aside < ahead * ahead * ((1 - g.taper) / (2 * g.f_number)) ** 2
    if g.edge == 1 or every(flat) or not some(keep):
        return where(keep, 1.0, 0.0)
    offset = sqrt(greater(aside, 0.0)) * (2 * g.f_number) / ahead
    fall = lesser(greater(fma(offset - 1.0, 1 / g.taper, 1.0), 0.0), 1.0)
    height = fma(real(turn(fall * 0.5)), (1 - g.edge) / 2, (1 + g.edge) / 2)
    return where(keep, greater(height, LEAST_WEIGHT), 0.0)


@routine
def look(strip: Strip, g: Geometry, tile: Tile, column: int, gain: float, windowed: bool, shared: bool) -> None:
    """Fill the strip's tables, as `Receiver.look` does. If `shared`, all rows take the widest row's span."""
    count, rows = strip.elements, tile.points.shape[1]
    table, gains, slowness = as_floats(g.elements), as_floats(g.gains), fill(g.slowness)
    widest_low, widest_high = count, 0
    for row in range(rows):
        x, y = pixels(tile.points, 0, row, column), pixels(tile.points, 1, row, column)
        z = pixels(tile.points, 2, row, column)
        beam_x, beam_y, beam_z = x - g.center[0], y - g.center[1], z - g.center[2]
        beam_scale = divide(1.0, sqrt(beam_x * beam_x + beam_y * beam_y + beam_z * beam_z))
        times, weights = at(strip.times, row * count), at(strip.weights, row * count)
        for e in range(count):
            element = at(table, 6 * e)
            dx, dy, dz = x - element[0], y - element[1], z - element[2]
            square = fma(dx, dx, fma(dy, dy, dz * dz))
            distance, weight = sqrt(square), fill(gains[e])
            time = distance * slowness
            if g.lens_thickness or g.f_number:
                ahead = fma(dx, element[3], fma(dy, element[4], dz * element[5]))
                if g.lens_thickness:
                    cosine = divide(ahead, distance)
                    inside = sqrt(greater(g.lens_slowness**2 - (1.0 - cosine * cosine) * g.slowness**2, 0.0))
                    time += (inside - cosine * slowness) * g.lens_thickness
                if g.steered:
                    ahead = where(ahead > 0.0, fma(dx, beam_x, fma(dy, beam_y, dz * beam_z)) * beam_scale, 0.0)
                if g.f_number:
                    weight *= _weigh(g, ahead, square)
            times[e], weights[e] = time, weight
        low, high = 0, count
        while low < high and not some(weights[low] > 0.0):
            low += 1
        while low < high and not some(weights[high - 1] > 0.0):
            high -= 1
        strip.spans[2 * row], strip.spans[2 * row + 1] = low, high
        if low < high:
            widest_low, widest_high = min(widest_low, low), max(widest_high, high)
    cycles, level = fill(g.cycles_per_sample), fill(gain)
    for row in range(rows):
        if shared:
            strip.spans[2 * row], strip.spans[2 * row + 1] = min(widest_low, widest_high), widest_high
        earliest, latest = fill(np.inf), fill(-np.inf)
        for i in range(row * count + strip.spans[2 * row], row * count + strip.spans[2 * row + 1]):
            time = strip.times[i]
            earliest, latest = lesser(time, earliest), greater(time, latest)
            strip.phases[i] = turn(time * cycles) * (strip.weights[i] * level if windowed else level)
        strip.bounds[2 * row], strip.bounds[2 * row + 1] = earliest, latest
