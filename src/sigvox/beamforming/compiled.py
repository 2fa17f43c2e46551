"""Runs a job on the CPU kernels, a tile to a thread."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor

import numpy as np

from sigvox.beamforming.aperture import WINDOWS, Aperture
from sigvox.beamforming.job import Job, Patch
from sigvox.beamforming.kernels import sweep
from sigvox.beamforming.kernels.lanes import LANES, allocate
from sigvox.beamforming.methods import DelayAndSum
from sigvox.core.jit import callback

_STRIP_ENTRIES = 4096
"""Rows times elements of a strip, whose tables then fit a core's second-level cache."""

_TILE_SAMPLES = 2**25
"""Delayed samples a tile: enough to hide Python's share, and few enough to spread over the cores."""

_EXPORT_SAMPLES = 2**18
"""Delayed samples that a method with no kernel is given at once."""


class Compiled:
    """A job's tables and each thread's scratch, which last from one batch of frames to the next."""

    def __init__(self, job: Job, tile: tuple[int, int] | None = None) -> None:
        self.job, self._tile = job, tile
        elements, receiver, medium = len(job.receiver.positions_m), job.receiver, job.receiver.medium
        most = tile[0] if tile else max(_STRIP_ENTRIES // elements, 8, 6 * job.halo)
        self._height = math.ceil(job.shape[0] / math.ceil(job.shape[0] / most))
        rows = min(self._height + 2 * job.halo, job.shape[0])
        self._kernel = job.method.kernel(elements, job.halo, rows)
        self._address = callback(self._kernel.function, sweep.BLOCK).address if self._kernel else 0
        self._rooms = sweep.room(rows, elements), 2 * self._kernel.scratch if self._kernel else 0
        self._local = threading.local()
        geometry = sweep.Geometry(
            np.hstack([receiver.positions_m, receiver.normals]).astype(np.float32),
            receiver.gains,
            receiver.center_m,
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

    def run(
        self, traces: np.ndarray, peak: float, pool: Executor, advance: Callable[[float], None]
    ) -> np.ndarray:
        """(frames, rows, columns) from contiguous complex64 traces whose largest part is `peak`."""
        job = self.job
        image = np.empty((len(traces), *job.shape), np.complex64)
        # A power of two rounds nothing, and keeps squares of very small or large samples within float32.
        scale = 2.0 ** math.frexp(peak)[1]
        compiled = self._kernel or type(job.method) is DelayAndSum

        def work(patch: Patch) -> float:
            out = image[:, patch.rows, patch.columns]
            values = self._compiled(traces, scale, patch) if compiled else self._exported(traces, patch)
            out[...] = values[:, patch.wanted, : out.shape[2]]
            return out[0].size / job.grid.size

        for share in pool.map(work, job.patches(self._height, self._width(traces))):
            advance(share)
        return image

    def _width(self, traces: np.ndarray) -> int:
        if self._tile:
            return LANES * math.ceil(self._tile[1] / LANES)
        per_column = self._height * math.prod(traces.shape[:3])
        if not (self._kernel or type(self.job.method) is DelayAndSum):
            columns = _EXPORT_SAMPLES / (self._height * traces.shape[2])
        else:
            samples = min(_TILE_SAMPLES, per_column * self.job.grid.size / self._height / 16)
            columns = samples / per_column / (8 if self.job.halo else 1)
        return LANES * max(1, int(min(columns, 512) / LANES))

    def _memory(self) -> tuple[np.ndarray, np.ndarray]:
        if not hasattr(self._local, "memory"):
            self._local.memory = tuple(allocate(room) for room in self._rooms)
        return self._local.memory

    def _geometry(self, patch: Patch) -> sweep.Tile:
        points = self.job.points_m(patch, LANES).astype(np.float32)
        times, strengths = self.job.arrivals(points.reshape(-1, 3))
        tables = np.empty((2, *times.shape), np.float32)
        np.multiply(times, self.job.sampling_hz, out=tables[0])
        tables[1] = strengths
        return sweep.Tile(
            np.ascontiguousarray(np.moveaxis(points, 2, 0)),
            *tables.reshape(2, -1, *points.shape[:2]),
            patch.wanted.start,
            patch.wanted.stop,
            self.job.halo,
        )

    def _compiled(self, traces: np.ndarray, scale: float, patch: Patch) -> np.ndarray:
        tile, (memory, scratch) = self._geometry(patch), self._memory()
        frames, (_, rows, columns) = len(traces), tile.points.shape
        image = allocate(2 * frames * rows * columns // LANES).reshape(frames, rows, -1, 2, LANES)
        for transmits, geometry in self._groups:
            shared = (traces, scale, transmits, geometry, tile, memory, image)
            if self._kernel:
                sweep.sweep(*shared, self.job.summed, self._address, self._kernel.settings, scratch)
            else:
                sweep.delay_and_sum(*shared)
        values = np.empty((frames, rows, columns // LANES, LANES), np.complex64)
        values.real, values.imag = image[..., 0, :], image[..., 1, :]
        return values.reshape(frames, rows, columns) * scale

    def apertures(self, traces: np.ndarray, patch: Patch) -> Iterator[tuple[Aperture, np.ndarray]]:
        """As `Job.apertures`, with the columns padded to a multiple of LANES."""
        job, tile, memory = self.job, self._geometry(patch), self._memory()[0]
        weights = job.receiver.look(np.moveaxis(tile.points, 0, 2))[1]
        for transmits, geometry in self._groups:
            window = weights * (geometry.gains > 0)
            for chosen in [transmits] if job.summed else transmits[:, None]:
                samples = sweep.export(traces, chosen, geometry, tile, memory, job.summed)[:, 0]
                yield Aperture(samples, window, job.halo), tile.strengths[chosen[0]] ** (not job.summed)

    def _exported(self, traces: np.ndarray, patch: Patch) -> np.ndarray:
        frames = [
            sum(self.job.method(aperture) * weight for aperture, weight in self.apertures(frame[None], patch))
            for frame in traces
        ]
        return np.concatenate(frames)
