"""Drawing training examples from scans: a fixed number at a time, whatever the scans' size."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sigvox.beamforming.compiled import Compiled
from sigvox.beamforming.job import Job, Patch, safe_scale
from sigvox.beamforming.methods import Method
from sigvox.beamforming.networks import Compact, Published
from sigvox.core.errors import SigvoxError
from sigvox.core.grid import Grid
from sigvox.core.parallel import one_blas_thread, thread_pool
from sigvox.us.able import Able
from sigvox.us.data import ChannelData
from sigvox.us.demodulation import Demodulator
from sigvox.us.imaging import plan

TILE = (32, 8)
_HELD_TILES, _HELD_SCANS = 7, 5
"""One in this many is held out: scans if there are that many, and otherwise tiles of each image."""

_MOST_FRAMES = 12
_MOST_TRANSMITS = {"compact": 16, "published": 128}


@dataclass(frozen=True)
class Source:
    """A scan that is opened only while it is drawn from."""

    name: str
    digest: str
    open: Callable[[], ChannelData]

    @classmethod
    def of(cls, opener: Callable[[], ChannelData]) -> Source:
        data = opener()
        first = data.select(frames=0, transmits=0).in_memory().samples
        setting = (data.samples.shape, data.sampling_hz, data.center_hz, data.sound_speed_m_s, data.pulse_peak_s)
        digest = hashlib.sha256(np.asarray(first).tobytes() + repr(setting).encode()).hexdigest()[:16]
        return cls(data.files[0].name if data.files else "arrays", digest, opener)


@dataclass(frozen=True, eq=False)
class Lesson:
    """Pixels of one frame. inputs (from the network's `prepare`) and strengths are (pixels, transmits, ...).

    targets holds the teacher's values, (pixels,), and floor the level at which one no longer shows in the image.
    """

    inputs: tuple[np.ndarray, ...]
    strengths: np.ndarray
    targets: np.ndarray
    floor: float


@dataclass(frozen=True, eq=False)
class Syllabus:
    """What to learn from. Each drawn frame takes one of `f_numbers` and one of `modes` (true is summed)."""

    sources: Sequence[Source]
    network: Compact | Published
    teacher: Method
    grid_of: Callable[[ChannelData], Grid]
    f_numbers: Sequence[float]
    modes: Sequence[bool]
    window: str | None
    seed: int
    threads: int | None

    @property
    def held_sources(self) -> Sequence[Source]:
        return self.sources[_HELD_SCANS - 1 :: _HELD_SCANS]

    def held_tiles(self, levels: np.ndarray) -> np.ndarray:
        """Which of an image's tiles are held out, given their peaks. The brightest sets the scale, so never is."""
        if (count := len(levels)) < 3:
            raise SigvoxError(f"the grid is too small to hold pixels out: give at least 3 tiles of {TILE} pixels")
        held = np.random.default_rng([self.seed, count]).permutation(count) < max(2, count // _HELD_TILES)
        held[levels.argmax()] = False
        return held

    def frame(self, source: Source, rng: np.random.Generator | None = None) -> ChannelData:
        """A random frame, or else the first, with its transmits thinned evenly if there are many."""
        data = source.open()
        step = math.ceil(len(data.transmits) / _MOST_TRANSMITS[self.network.name])
        frame, first = (int(rng.integers(n)) for n in (data.frame_count, step)) if rng else (0, step // 2)
        return data.select(frames=frame, transmits=slice(first, None, step)).in_memory()

    def draw(self, turn: int, apertures: int, held_out: bool = False) -> list[Lesson]:
        """About this many apertures. The same `turn` gives the same ones."""
        rng = np.random.default_rng([self.seed, turn, held_out])
        sources = [source for source in self.sources if (source in self.held_sources) == held_out]
        sources = sources if self.held_sources else list(self.sources)
        views = [(source, f, summed) for source in sources for f in self.f_numbers for summed in self.modes]
        frames = sources[0].open().frame_count if len(sources) == 1 else _MOST_FRAMES
        chosen = np.resize(rng.permutation(len(views)), min(_MOST_FRAMES, len(views) * frames))
        lessons = [self._lesson(*views[k], rng, apertures // len(chosen), held_out) for k in chosen]
        if not any(lessons):
            raise SigvoxError("the scans' images are blank, so there is nothing to learn from")
        return [lesson for lesson in lessons if lesson]

    def _lesson(
        self, source: Source, f_number: float, summed: bool, rng: np.random.Generator, apertures: int, held_out: bool
    ) -> Lesson | None:
        data, pool = self.frame(source, rng), thread_pool(self.threads)
        demodulator = Demodulator(data)
        job = plan(demodulator, self.grid_of(data), f_number=f_number, window=self.window, summed=summed)
        traces, peak = demodulator.traces(slice(0, 1), pool)
        teacher = Compiled(replace(job, method=self.teacher), TILE)
        pupil = Compiled(replace(job, method=Able.untrained(self.network)), TILE)
        tiles = list(zip(teacher.job.patches(*teacher.tile), pupil.job.patches(*pupil.tile), strict=True))
        levels = _levels(job, traces, peak, [tile for tile, _ in tiles], self.threads)
        top = int(levels.argmax())
        brightest = float(np.abs(teacher.values(traces, peak, tiles[top][0])).max())
        if not brightest:
            return None

        # Tiles that show in the image are drawn more often, and the brightest most, as they set its scale.
        odds = 0.1 + (levels > levels[top] * 10**-2.5) + 4 * (levels > levels[top] / 3)
        if not self.held_sources:
            odds *= self.held_tiles(levels) == held_out
        whole = isinstance(self.network, Published)  # it learns from the compounded image
        waves = 1 if summed else len(data.transmits)
        count = max(2, apertures // (math.prod(TILE) * (waves if whole else 1)))
        picks = [(k, t) for k in np.flatnonzero(odds).tolist() for t in ([None] if whole or summed else range(waves))]
        shares = odds[[k for k, _ in picks]]
        picks = [picks[k] for k in rng.choice(len(picks), min(count, len(picks)), False, shares / shares.sum())]
        if whole and (top, None) not in picks and odds[top]:
            picks[0] = (top, None)
        scale = safe_scale(peak) if self.network.homogeneous else 1.0

        def examples(pick: tuple[Any, int | None]) -> list[np.ndarray]:
            (own, padded), only = tiles[pick[0]], pick[1]
            waves = [
                [
                    part[padded.wanted]
                    for part in (*(x[0] for x in self.network.prepare(_over(aperture, scale))), weight)
                ]
                for aperture, weight in pupil.apertures(traces, padded, only)
            ]
            parts = [np.stack(part, axis=2) for part in zip(*waves, strict=True)]
            parts.append(teacher.values(traces, peak, own, only)[0] / scale)
            lit = parts[-1] != 0
            return [part[lit].astype(np.complex64 if np.iscomplexobj(part) else np.float32) for part in parts]

        with one_blas_thread():
            *inputs, strengths, targets = map(np.concatenate, zip(*pool.map(examples, picks), strict=True))
        # What each transmit adds at random reaches the display's floor together.
        floor = brightest / scale * 10**-2.5 / math.sqrt(1 if whole else waves)
        return Lesson(tuple(inputs), strengths, targets, floor) if len(targets) else None


def _over(aperture: Any, scale: float) -> Any:
    return replace(aperture, samples=aperture.samples / np.float32(scale))


def _levels(job: Job, traces: np.ndarray, peak: float, tiles: Sequence[Patch], threads: int | None) -> np.ndarray:
    """Each tile's peak in the delay-and-sum image."""
    image = np.abs(Compiled(job).run(traces, peak, thread_pool(threads), lambda count: None)[0])
    return np.array([image[tile.rows, tile.columns].max() for tile in tiles])
