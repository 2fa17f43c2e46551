"""Runs a job on the CPU kernels, a tile to a thread."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor

import numpy as np

from sigvox.beamforming.aperture import WINDOWS, Aperture
from sigvox.beamforming.job import Job, Patch, safe_scale
from sigvox.beamforming.kernels import strip, sweep
from sigvox.beamforming.kernels.block import BLOCK
from sigvox.beamforming.methods import DelayAndSum
from sigvox.core.jit import callback
from sigvox.core.lanes import LANES, allocate
from sigvox.core.parallel import thread_count

_STRIP_ENTRIES = 4096
"""Rows times elements of a strip, whose tables then fit a core's second-level cache."""

_FEWEST_ROWS = 24
"""A strip any shorter spends its time starting loops."""

_TILE_SAMPLES = (2**21, 2**25)
"""Delayed samples a tile: enough to hide Python's share, and few enough for progress and Ctrl-C to be prompt."""

_EXPORT_SAMPLES = 2**18
"""Delayed samples that a method with no kernel is given at once."""


class Compiled:
    """A job's tables and each thread's scratch, which last from one batch of frames to the next."""

    def __init__(self, job: Job, tile: tuple[int, int] | None = None) -> None:
        self.job, self._tile = job, tile
        elements, receiver, medium = len(job.receiver.positions_m), job.receiver, job.receiver.medium
        most = tile[0] if tile else max(_STRIP_ENTRIES // elements, _FEWEST_ROWS, 6 * job.halo, min(32 * job.halo, 64))
        self._height = math.ceil(job.shape[0] / math.ceil(job.shape[0] / most))
        rows = min(self._height + 2 * job.halo, job.shape[0])
        self._kernel = job.method.kernel(elements, job.halo)
        self._exports = not (self._kernel or type(job.method) is DelayAndSum)
        self._address = callback(self._kernel.function, BLOCK).address if self._kernel else 0
        self._rooms = strip.room(rows, elements), 2 * self._kernel.scratch if self._kernel else 0
        self._local = threading.local()
        geometry = strip.Geometry(
            np.hstack([receiver.positions_m, receiver.normals]).astype(np.float32),
            receiver.gains,
            tuple(receiver.center_m.tolist()),
            receiver.steered,
            float(receiver.f_number),
            *WINDOWS[receiver.window],
            job.sampling_hz / medium.sound_speed_m_s,
            job.sampling_hz / medium.lens_speed_m_s,
            float(medium.lens_thickness_m),
            job.demodulation_hz / job.sampling_hz,
        )
        self._groups = [
            (transmits, geometry._replace(gains=(geometry.gains * mask).astype(np.float32)))
            for transmits, mask in job.groups
        ]

    @property
    def tile(self) -> tuple[int, int]:
        """The rows and columns of a tile, where they were given. The rows are evened out over the grid."""
        return self._height, LANES * math.ceil((self._tile or (0, LANES))[1] / LANES)

    def run(self, traces: np.ndarray, peak: float, pool: Executor, advance: Callable[[int], None]) -> np.ndarray:
        """(frames, rows, columns) from contiguous complex64 traces whose largest part is `peak`.

        `advance` is told how many values each tile adds.
        """
        job = self.job
        image = np.empty((len(traces), *job.shape), np.complex64)

        def work(patch: Patch) -> int:
            image[:, patch.rows, patch.columns] = values = self.values(traces, peak, patch)
            return values.size

        for count in pool.map(work, job.patches(self._height, self._width(traces))):
            advance(count)
        return image

    def _width(self, traces: np.ndarray) -> int:
        if self._tile:
            return self.tile[1]
        if self._exports:
            return LANES * max(1, _EXPORT_SAMPLES // (self._height * traces.shape[2] * LANES))
        rows, columns = self.job.shape
        work = columns * self._height * math.prod(traces.shape[:3]) * (8 if self.job.halo else 1)
        # A band of rows is cut into equal tiles, and into enough of them that the threads finish together.
        bands, (least, most) = math.ceil(rows / self._height), _TILE_SAMPLES
        cuts = max(work / most, min(8 * thread_count() / bands, work / least), columns / 512)
        return LANES * math.ceil(columns / math.ceil(cuts) / LANES)

    def _memory(self) -> tuple[np.ndarray, np.ndarray]:
        if not hasattr(self._local, "memory"):
            self._local.memory = tuple(allocate(room) for room in self._rooms)
        return self._local.memory

    def _geometry(self, patch: Patch) -> strip.Tile:
        points = self.job.points_m(patch, LANES).transpose(2, 0, 1).astype(np.float32, order="C")
        times, strengths = self.job.arrivals(points.reshape(3, -1).T)
        times = (times * self.job.sampling_hz).astype(np.float32, copy=False).reshape(-1, *points.shape[1:])
        strengths = np.full((len(times), times[0].size), strengths, np.float32).reshape(times.shape)
        return strip.Tile(
            points, times, strengths, patch.padded.start, patch.wanted.start, patch.wanted.stop, self.job.halo
        )

    def _chosen(self, only: int | None) -> list[tuple[np.ndarray, strip.Geometry]]:
        if only is None:
            return self._groups
        return [(np.array([only]), geometry) for transmits, geometry in self._groups if only in transmits]

    def values(self, traces: np.ndarray, peak: float, patch: Patch, only: int | None = None) -> np.ndarray:
        """A patch's values, (frames, rows, columns), from all transmits or from `only` one."""
        job, width = self.job, patch.columns.stop - patch.columns.start
        if self._exports:
            parts = (self.apertures(frame[None], patch, only) for frame in traces)
            return np.concatenate([job.combine(apertures, patch) for apertures in parts])
        tile, (memory, scratch) = self._geometry(patch), self._memory()
        image = np.zeros((len(traces), *tile.points.shape[1:]), np.complex64)
        for transmits, geometry in self._chosen(only):
            shared = (traces, safe_scale(peak), transmits, geometry, tile, memory, image)
            if self._kernel:
                sweep.sweep(*shared, job.summed, self._address, self._kernel.settings, scratch)
            else:
                sweep.delay_and_sum(*shared)
        return image[:, patch.wanted, :width]

    def apertures(
        self, traces: np.ndarray, patch: Patch, only: int | None = None
    ) -> Iterator[tuple[Aperture, np.ndarray]]:
        """As `Job.apertures`, from all transmits or from `only` one."""
        job, tile, memory = self.job, self._geometry(patch), self._memory()[0]
        real = slice(patch.columns.stop - patch.columns.start)
        weights = job.receiver.look(np.moveaxis(tile.points, 0, 2)[:, real])[1]
        for transmits, geometry in self._chosen(only):
            window = weights * (geometry.gains > 0)
            for t in [-1] if job.summed else transmits:
                strength = np.ones_like(window[..., 0]) if t < 0 else tile.strengths[t, :, real]
                samples = sweep.export(traces, transmits, geometry, tile, memory, t)[:, :, real]
                yield Aperture(samples, window, job.halo), strength
