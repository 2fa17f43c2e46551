"""Raw files list their readouts one by one. This puts them on a grid, for ISMRMRD and twix alike."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sigvox.core.errors import SigvoxError
from sigvox.core.frames import Frames
from sigvox.core.limits import check_bytes, check_range
from sigvox.mri.data import MAX_COILS, MAX_SIDE, KSpace
from sigvox.mri.formats.encoding import Axis, Encoding, Span, intended, without_oversampling
from sigvox.mri.formats.layout import one_at_a_time, stack_of
from sigvox.mri.formats.placement import order_slices, place
from sigvox.mri.fourier import centre, to_image

READOUT = np.dtype(
    [
        ("source", "i8"),  # where the reader finds its samples
        ("coils", "i4"),
        ("samples", "i4"),
        ("discard", "i4", 2),  # at the start and at the end, in the order of acquisition
        ("centre", "i4"),  # the sample at zero frequency, once a reversed readout is turned round
        ("step", "i4", 2),  # the line and the partition, counted from zero frequency
        ("outer", "i4", 5),  # counters that each make another image, from the slowest to the fastest
        ("free", "i4", 5),  # the sequence's own counters
        ("slice", "i4"),
        ("average", "i4"),
        ("reversed", "?"),
        ("calibration", "?"),  # acquired only for calibration
        ("position_m", "f8", 3),
        ("directions", "f8", (3, 3)),  # of the readout, the phase and the slice, in the patient's frame
    ]
)
Fetch = Callable[[np.ndarray], list[np.ndarray]]
"""From rows of `READOUT`, in the file's order, to each one's (coils, samples) values."""

_BATCH = 512
_MOST_NOISE_READOUTS = 1024


@dataclass(frozen=True)
class _Grid:
    """Along one axis: its size, the index of zero frequency, the indices in the plan, and the pixels shown."""

    size: int
    zero: int
    span: Span
    kept: int

    @classmethod
    def around(cls, axis: Axis, low: int, high: int) -> "_Grid":
        """A grid that holds the steps from `low` up to `high`."""
        size = max(axis.size, high - low)
        zero = min(max(size // 2, -low), size - high)
        if abs(zero - size // 2) > 2:  # a peak that is a sample or two off only tilts the phase
            size = 2 * max(-low, high)
            zero = size // 2
        check_range("the matrix size", size, 1, 2 * MAX_SIDE)
        if axis.limits and axis.centre:
            low, high = min(low, axis.limits[0] - axis.centre), max(high, axis.limits[1] - axis.centre)
        return cls(size, zero, (max(0, zero + low), min(size, zero + high)), axis.kept(size))

    @property
    def extent(self) -> Span:
        return intended(self.span, self.size)


def noise_covariance(table: np.ndarray, fetch: Fetch, coils: int) -> np.ndarray | None:
    """E[n n^H] from noise readouts of this many coils, if they are enough to give it full rank."""
    table = table[table["coils"] == coils][:_MOST_NOISE_READOUTS]
    if table["samples"].sum() < 2 * coils:
        return None
    noise = np.concatenate(fetch(table), axis=1).astype(complex)
    covariance = noise @ noise.conj().T / noise.shape[1]
    return covariance if np.isfinite(covariance).all() and np.linalg.eigvalsh(covariance)[0] > 0 else None


def assemble(table: np.ndarray, fetch: Fetch, encoding: Encoding, noise: tuple[np.ndarray, Fetch], name: str) -> KSpace:
    """Rows are phase lines and columns the readout. In 3-D, rows are lines and columns are partitions."""
    if table["calibration"].all():
        raise SigvoxError("holds no imaging readouts: it may be a noise or calibration scan")
    table, notes = _with_usable_calibration(table, fetch, encoding)
    coils = int(check_range("the number of coils", table["coils"][0], 1, MAX_COILS))
    first, stop = _reach(table)
    if (table["coils"] != coils).any() or (stop <= first).any():
        raise SigvoxError("is damaged, or joins different scans: its readouts differ in coils, or some are empty")
    low, high = table["step"].min(0), table["step"].max(0) + 1
    if high[0] - low[0] == 1:
        raise SigvoxError("all its readouts have the same line counter: it is not a Cartesian image, or is unlabelled")
    solid = bool(high[1] - low[1] > 1)
    read = _Grid.around(encoding.axes[0], int(first.min()), int(stop.max()))
    phase = _Grid.around(encoding.axes[1], int(low[0]), int(high[0]))
    part = _Grid.around(encoding.axes[2], int(low[1]), int(high[1])) if solid else _Grid(1, -int(low[1]), (0, 1), 1)
    line = (table["step"][:, 0] + phase.zero) * part.size + table["step"][:, 1] + part.zero
    first, stop = first + read.zero, stop + read.zero

    rank, slices = order_slices(table)
    counters = [np.unique(column, return_inverse=True)[1] for column in table["outer"].T]
    counters = [_variants(table), *counters, rank]
    sizes = [int(counter.max()) + 1 for counter in counters]
    count = math.prod(sizes)
    if count > len(table):
        raise SigvoxError(f"is damaged: its counters make {count:,} images out of {len(table):,} readouts")
    owner = np.ravel_multi_index(counters, sizes)
    chosen = _imaging_first(owner * phase.size * part.size + line, table["calibration"])
    members = [np.flatnonzero(chosen & (owner == index)) for index in range(count)]

    # Cutting the field of view blurs samples into a gap, so a partial echo stays oversampled until it is filled.
    whole = bool((first == 0).all() and (stop == read.size).all())
    width = read.kept if whole or solid else read.size
    held = [np.unique(line[rows]) for rows in members]
    most = max(map(len, held))
    check_bytes(8 * coils * max(most * read.size, phase.size * max(part.size, width)), "one image", "check the header")
    check_bytes(count * phase.size * (part.size * width), "the mask", "split the scan")

    def lines_of(index: int) -> np.ndarray:
        rows = members[index]
        lines = _average(table[rows], fetch, np.searchsorted(held[index], line[rows]), first[rows], coils, read)
        for start in range(0, len(lines), _BATCH):  # in place, as a volume can fill most of the memory
            batch = lines[start : start + _BATCH]
            batch[..., :width] = (
                to_image(batch, (2,))[..., centre(read.size, width)] if solid else without_oversampling(batch, width, 2)
            )
        return lines[..., :width]

    mask = np.zeros((count, phase.size * part.size, 1 if solid else width), bool)
    for row in np.flatnonzero(chosen):
        mask[owner[row], line[row], slice(None) if whole or solid else slice(first[row], stop[row])] = True
    across = part.size if solid else width
    volume = one_at_a_time(lines_of) if solid else lines_of

    def problem(index: int) -> np.ndarray:
        index, position = divmod(index, width if solid else 1)
        values = volume(index)[..., position, None] if solid else volume(index)
        out = np.zeros((coils, phase.size * part.size, values.shape[2]), np.complex64)
        out[:, held[index]] = values.transpose(1, 0, 2)
        return out.reshape(coils, phase.size, across)

    mask = mask.reshape(count, phase.size, across)
    grids = (read, phase, part)
    geometry, remarks = place(slices, encoding, [grid.size for grid in grids], [grid.kept for grid in grids])
    covariance = noise_covariance(*noise, coils)
    facts = {
        f"3-D: each of the {width} positions along the readout is a 2-D problem": solid,
        f"readout oversampling removed: {read.size} to {width} samples": width < read.size,
        "the echo is partial or padded, and is zero-filled": solid and not whole,
        "the echo is partial or padded, so any oversampling is cut from the image instead": not (solid or whole),
        "repeated lines are averaged": chosen.sum() > sum(map(len, held)),
        "reversed readouts are turned round, with no phase correction": table["reversed"].any(),
        "coil noise is known from a noise scan": covariance is not None,
    }
    return KSpace(
        Frames(problem, (count * (width if solid else 1), coils, phase.size, across), np.dtype(np.complex64)),
        mask=mask[0] if (mask == mask[0]).all() else np.repeat(mask, width if solid else 1, axis=0),
        extent=(phase.extent, part.extent if solid else (0, width) if whole else read.extent),
        stack=stack_of(sizes, width) if solid else stack_of(sizes[:-1], sizes[-1]),
        image_shape=(phase.kept, part.kept if solid else read.kept),
        geometry=geometry,
        noise_covariance=covariance,
        notes=(name, *(fact for fact, holds in facts.items() if holds), *notes, *remarks),
        lines_are_rows=True,
    )


def _variants(table: np.ndarray) -> np.ndarray:
    """A sequence's own counters may only count its shots. They make images where nothing else tells readouts apart."""
    variants = np.zeros(len(table), int)
    if np.ptp(table["free"], axis=0).any():
        keys = np.column_stack([table[name] for name in ("step", "outer", "slice", "average", "calibration")])
        if len(np.unique(keys, axis=0)) < len(np.unique(np.hstack([keys, table["free"]]), axis=0)):
            variants = np.unique(table["free"], axis=0, return_inverse=True)[1].ravel()
    return variants


def _reach(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each readout's kept samples start and stop, counted from zero frequency."""
    before, after = np.where(table["reversed"], table["discard"].T[::-1], table["discard"].T)
    return before - table["centre"], table["samples"] - after - table["centre"]


def _average(
    table: np.ndarray, fetch: Fetch, slots: np.ndarray, first: np.ndarray, coils: int, read: _Grid
) -> np.ndarray:
    """(lines, coils, samples): the mean of the readouts in each slot."""
    total = np.zeros((slots.max(initial=-1) + 1, coils, read.size), np.complex64)
    counts = np.zeros((len(total), 1, read.size), np.float32)
    for start in range(0, len(table), _BATCH):
        for at, values in enumerate(fetch(table[start : start + _BATCH]), start):
            before, after = table["discard"][at]
            kept = values[:, before : values.shape[1] - after][:, :: -1 if table["reversed"][at] else 1]
            where = (slots[at], slice(None), slice(first[at], first[at] + kept.shape[1]))
            total[where] += kept
            counts[where] += 1
    total /= np.maximum(counts, 1)
    return total


def _imaging_first(keys: np.ndarray, calibration: np.ndarray) -> np.ndarray:
    """Calibration readouts count only on lines that no imaging readout covers."""
    return ~(calibration & np.isin(keys, keys[~calibration]))


def _with_usable_calibration(table: np.ndarray, fetch: Fetch, encoding: Encoding) -> tuple[np.ndarray, list[str]]:
    """Lines of another contrast would corrupt the image, so a separate scan's must agree with it where both exist."""
    imaging, extra = table[~table["calibration"]], table[table["calibration"]]
    if not len(extra):
        return table, []
    alike = all(np.isin(extra[name], imaging[name]).all() for name in ("coils", "samples", "slice"))
    if alike and encoding.separate_calibration:
        shared = extra[np.argsort(np.abs(extra["step"]).sum(1), kind="stable")][:64]
        pairs = (
            (line, twin)
            for line in shared
            for twin in imaging[(imaging["step"] == line["step"]).all(1) & (imaging["slice"] == line["slice"])][:1]
        )
        pair = next(pairs, None)
        alike = False
        if pair is not None:
            ours, theirs = (fetch(np.array([row], READOUT))[0].astype(complex) for row in pair)
            alike = bool(np.linalg.norm(ours - theirs) < 0.25 * np.linalg.norm(theirs))
    if alike:
        return table, ["calibration lines fill the lines that the scan skipped"]
    return imaging, ["the separate calibration scan does not match the image's own lines, and is left out"]
