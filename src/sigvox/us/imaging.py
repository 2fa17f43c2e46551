"""From channel data to an image."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from sigvox.beamforming.aperture import WINDOWS, Medium, Receiver
from sigvox.beamforming.compiled import Compiled
from sigvox.beamforming.job import Job
from sigvox.beamforming.methods import Custom, DelayAndSum, Method
from sigvox.core.arrays import Array, is_tensor, namespace, to_numpy
from sigvox.core.devices import find_device
from sigvox.core.errors import SigvoxError, check_choice, check_kind
from sigvox.core.frames import Frames, joined
from sigvox.core.grid import Grid
from sigvox.core.image import Image
from sigvox.core.limits import check_bytes, check_range
from sigvox.core.parallel import thread_pool
from sigvox.core.progress import Advance, quiet
from sigvox.us.arrivals import Arrivals
from sigvox.us.data import ChannelData
from sigvox.us.demodulation import Demodulator
from sigvox.us.grids import default_grid, is_sector, recorded_depths_m
from sigvox.us.probe import Probe


def beamform(
    data: ChannelData,
    grid: Grid | None = None,
    method: Method | Callable[[Array], Array] | None = None,
    *,
    f_number: float = 1.5,
    window: str | None = None,
    summed: bool = False,
    steered: bool | None = None,
    lazy: bool = False,
    device: str | None = None,
    threads: int | None = None,
    progress: Advance = quiet,
) -> Image:
    """The complex image, (frames, *grid.shape): the method's result for each transmit, added up.

    grid: `default_grid(data)` if absent.
    method: delay-and-sum if absent. A plain function takes delayed samples (..., elements) to values (...).
    f_number: F keeps the elements that see a pixel within atan(1 / 2F) of their normal; 0 keeps all.
    window: "tukey" (the default with an f-number), "rectangular" (the default without), "hann" or "hamming".
    summed: add the transmits first and run the method once. Far faster, and less adaptive.
    steered: take the f-number's angle from the beam, not the normal. The default does so for sector scans,
        which would otherwise be black beyond atan(1 / 2F).
    lazy: keep the image in a temporary file, and return its values as `Frames`.
    device: where PyTorch should do the work, such as "cuda". Tensors are worked on where they are.

    If the samples, the sound speed or the method's weights are tensors, so is the image, with their gradients.
    """
    check_kind(data, ChannelData, "channel data: open a file with us.load")
    check_kind(grid, Grid | None, "the grid, which is the second argument: give a method as method=")
    grid = grid or default_grid(data)
    check_bytes(
        8 * grid.size * (1 if lazy else data.frame_count), "the image", "use fewer frames or pixels, or lazy=True"
    )
    demodulator = Demodulator(data)
    aperture: dict[str, Any] = {"f_number": f_number, "window": window, "summed": summed, "steered": steered}
    job = plan(demodulator, grid, method, **aperture)
    tensors: list[Any] = [x for x in (data.samples, data.sound_speed_m_s, *job.method.parameters()) if is_tensor(x)]
    if tensors or device not in (None, "cpu"):
        place = find_device(device or tensors[0].device)
        from sigvox.beamforming import tensors as engine

        if place.type == "cpu" and not engine.needs_plain(tensors):
            plain = replace(data, samples=data.samples if isinstance(data.samples, Frames) else to_numpy(data.samples))
            plain = replace(plain, sound_speed_m_s=to_numpy(data.sound_speed_m_s).item())
            image = beamform(plain, grid, method, **aperture, threads=threads, progress=progress)
            return Image(namespace(*tensors).asarray(image.values), grid)
        parts = engine.batches(job, demodulator.tensors(place, grid.size), data.frame_count, progress)
        if tensors:
            return Image(namespace(*tensors).concat(list(parts)), grid)
        batches: Iterator[np.ndarray] = map(to_numpy, parts)
    else:
        batches = _batches(demodulator, job, threads, progress)
    return Image(joined(batches, (data.frame_count, *grid.shape), np.complex64, lazy), grid)


def medium_of(probe: Probe, sound_speed_m_s: float | Array) -> Medium:
    lens = probe.lens
    return Medium(sound_speed_m_s, lens.thickness_m, lens.sound_speed_m_s) if lens else Medium(sound_speed_m_s)


def plan(
    demodulator: Demodulator,
    grid: Grid,
    method: Method | Callable[[Array], Array] | None = None,
    *,
    f_number: float = 1.5,
    window: str | None = None,
    summed: bool = False,
    steered: bool | None = None,
) -> Job:
    """The job that `beamform` runs, checked."""
    data, probe = demodulator.data, demodulator.data.probe
    f_number = check_range("f_number", f_number, 0, 100)
    window = window or ("tukey" if f_number else "rectangular")
    check_choice("window", window, WINDOWS)
    if isinstance(method, type) or not (method is None or callable(method)):
        raise SigvoxError(f"{method!r} is not a method: give one such as us.MinimumVariance(), or a function")
    if steered is None:
        steered = is_sector(data) or (grid.kind == "polar" and probe.kind == "linear")
    medium = medium_of(probe, data.sound_speed_m_s)
    return Job(
        grid,
        Receiver(probe.positions_m, probe.normals, medium, f_number, window, steered),
        Arrivals(data, medium, f_number),
        method if isinstance(method, Method) else Custom(method) if method else DelayAndSum(),
        sampling_hz=demodulator.sampling_hz,
        demodulation_hz=demodulator.demodulation_hz,
        wavelength_m=data.wavelength_m,
        receiving=np.ones(data.samples.shape[1:3], bool) if data.receiving is None else data.receiving,
        summed=summed,
    )


def _explain_blank(data: ChannelData, grid: Grid) -> None:
    """An image of zeros is an error if the grid misses the record."""
    near, far = recorded_depths_m(data)
    rows, columns = (np.linspace(0, n - 1, 33).astype(int) for n in (grid.shape[0], grid.size // grid.shape[0]))
    points, some = grid.positions_m(rows, columns), data.probe.positions_m[:: max(1, len(data.probe) // 64)]
    ranges = np.linalg.norm(points[..., None, :] - some, axis=-1).min(axis=-1)
    if ranges.min() > far or ranges.max() < near:
        raise SigvoxError(
            f"the grid lies {ranges.min() * 1e3:.4g} to {ranges.max() * 1e3:.4g} mm from the probe, but the record "
            f"covers {near * 1e3:.4g} to {far * 1e3:.4g} mm: check the grid's unit and the scan's timing"
        )


def _batches(demodulator: Demodulator, job: Job, threads: int | None, progress: Advance) -> Iterator[np.ndarray]:
    compiled, pool, total = Compiled(job), thread_pool(threads), demodulator.data.frame_count * job.grid.size
    for frames in demodulator.batches(job.grid.size):
        traces, peak = demodulator.traces(frames, pool)
        values = compiled.run(traces, peak, pool, lambda count: progress(count / total))
        if not (frames.start or values[:, len(values[0]) // 2].any() or values.any()):
            _explain_blank(demodulator.data, job.grid)
        yield values.reshape(-1, *job.grid.shape)
