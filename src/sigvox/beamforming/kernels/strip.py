"""A strip of pixels, LANES columns wide, with tables of receive delays and phases for all frames and transmits."""

from typing import NamedTuple

import numpy as np

from sigvox.beamforming.aperture import EDGE, LEAST_WEIGHT
from sigvox.beamforming.kernels.maths import Lanes, Pointer, divide, turn
from sigvox.core.jit import inline, routine
from sigvox.core.lanes import (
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


class Geometry(NamedTuple):
    """`aperture.Receiver` in numbers. Times are in samples, and elements are rows of position and normal."""

    elements: np.ndarray
    gains: np.ndarray
    center: tuple[float, float, float]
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
    The columns are a multiple of LANES. The first row is the image's row `top`.
    """

    points: np.ndarray
    arrivals: np.ndarray
    strengths: np.ndarray
    top: int
    start: int
    stop: int
    halo: int


class Strip(NamedTuple):
    """A thread's working memory.

    times, phases and sums are (elements, rows): an element's trace is read once, in order, down the strip.
    weights and samples are (rows, pitch), as methods read them. spans holds each row's first active element and
    one past its last. reach holds the same for each element's rows, and bounds its earliest and latest time.
    The rest have one entry a row.
    """

    times: Pointer
    phases: Pointer
    sums: Pointer
    weights: Pointer
    samples: Pointer
    spans: Pointer
    reach: Pointer
    bounds: Pointer
    arrivals: Pointer
    factors: Pointer
    fractions: Pointer
    wholes: Pointer
    masked: Pointer
    out: Pointer
    rows: int
    elements: int
    pitch: int
    length: int


def room(rows: int, elements: int) -> int:
    """The Reals that `carve` needs."""
    return 8 * rows * (elements + 1) + 3 * elements + 10 * rows


@inline
def carve(memory: np.ndarray, rows: int, elements: int, length: int) -> Strip:
    pitch = elements | 1  # with a power of two, a column would fall in one cache set
    tables, size = as_reals(memory), rows * pitch
    by_element = at(tables, 8 * size)
    by_row = at(by_element, 3 * elements)
    return Strip(
        times=tables,
        phases=as_complexes(at(tables, size)),
        sums=as_complexes(at(tables, 3 * size)),
        weights=at(tables, 5 * size),
        samples=as_complexes(at(tables, 6 * size)),
        spans=as_ints(by_row),
        reach=as_ints(by_element),
        bounds=at(by_element, elements),
        arrivals=at(by_row, rows),
        factors=as_complexes(at(by_row, 2 * rows)),
        fractions=at(by_row, 4 * rows),
        wholes=as_ints(at(by_row, 5 * rows)),
        masked=as_complexes(at(by_row, 6 * rows)),
        out=as_complexes(at(by_row, 8 * rows)),
        rows=rows,
        elements=elements,
        pitch=pitch,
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


@inline
def _view(g: Geometry, tile: Tile, row: int, column: int, element: Pointer) -> tuple[Lanes, Lanes]:
    """The travel time and the window between an element and a row's pixels."""
    x, y = pixels(tile.points, 0, row, column), pixels(tile.points, 1, row, column)
    z = pixels(tile.points, 2, row, column)
    dx, dy, dz = x - element[0], y - element[1], z - element[2]
    square = fma(dx, dx, fma(dy, dy, dz * dz))
    distance = sqrt(square)
    time = distance * g.slowness
    if not (g.lens_thickness or g.f_number):
        return time, fill(1.0)
    ahead = fma(dx, element[3], fma(dy, element[4], dz * element[5]))
    if g.lens_thickness:
        cosine = divide(ahead, distance)
        inside = sqrt(greater(g.lens_slowness**2 - (1.0 - cosine * cosine) * g.slowness**2, 0.0))
        time += (inside - cosine * g.slowness) * g.lens_thickness
    if not g.f_number:
        return time, fill(1.0)
    if g.steered:
        x, y, z = x - g.center[0], y - g.center[1], z - g.center[2]
        along = divide(fma(dx, x, fma(dy, y, dz * z)), sqrt(fma(x, x, fma(y, y, z * z))))
        ahead = where(ahead > 0.0, along, 0.0)
    return time, _weigh(g, ahead, square)


@routine
def look(strip: Strip, g: Geometry, tile: Tile, column: int, gain: float, windowed: bool) -> None:
    """Fill the strip's tables, as `Receiver.look` does. The window goes into the phases, or else into the weights.

    With a halo, an element that is active for any row is read for all of them.
    """
    rows, scratch, cycles = strip.rows, strip.fractions, fill(g.cycles_per_sample)
    for row in range(rows):
        strip.spans[2 * row], strip.spans[2 * row + 1] = 0, 0
    for e in range(strip.elements):
        times, phases, own = at(strip.times, e * rows), at(strip.phases, e * rows), fill(g.gains[e])
        for row in range(rows):
            times[row], weight = _view(g, tile, row, column, at(as_floats(g.elements), 6 * e))
            scratch[row] = weight * own
        first, last = 0, rows
        while first < last and not some(scratch[first] > 0.0):
            first += 1
        while first < last and not some(scratch[last - 1] > 0.0):
            last -= 1
        if not windowed:
            for row in range(rows):
                strip.weights[row * strip.pitch + e], scratch[row] = scratch[row], fill(1.0)
            for row in range(first, last):
                if not strip.spans[2 * row + 1]:
                    strip.spans[2 * row] = e
                strip.spans[2 * row + 1] = e + 1
        if tile.halo and first < last:
            first, last = 0, rows
        earliest, latest = fill(np.inf), fill(-np.inf)
        for row in range(first, last):
            earliest, latest = lesser(times[row], earliest), greater(times[row], latest)
            phases[row] = turn(times[row] * cycles) * (scratch[row] * gain)
        strip.reach[2 * e], strip.reach[2 * e + 1] = first, last
        strip.bounds[2 * e], strip.bounds[2 * e + 1] = earliest, latest
