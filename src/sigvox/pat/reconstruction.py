"""From a recording to an image."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sigvox.core.arrays import Array, is_tensor, namespace, to_numpy
from sigvox.core.devices import find_device
from sigvox.core.errors import SigvoxError, check_kind
from sigvox.core.frames import joined
from sigvox.core.grid import Grid
from sigvox.core.image import Image
from sigvox.core.limits import check_bytes
from sigvox.core.parallel import one_blas_thread, spread
from sigvox.core.progress import Advance, quiet
from sigvox.pat import medium
from sigvox.pat.data import Recording
from sigvox.pat.grids import default_grid
from sigvox.pat.methods import Backprojection, Method, TimeReversal
from sigvox.pat.offsets import has_offset, without_drift, without_spike
from sigvox.pat.problem import Problem
from sigvox.pat.waves.geometry import Solver
from sigvox.pat.waves.model import WaveModel

_IMAGES_AT_ONCE, _VALUES_AT_ONCE = 8, 2**23
"""The kernels take eight images side by side, unless they are too large."""

_GPU_GROUPS = 4
"""A GPU takes this many such groups as one, as it mostly waits for its next order."""


def reconstruct(
    recording: Recording,
    grid: Grid | None = None,
    method: Method | None = None,
    *,
    solver: Solver | None = None,
    lazy: bool = False,
    device: str | None = None,
    threads: int | None = None,
    progress: Advance = quiet,
) -> Image:
    """The initial pressure, as (frames, z, x) or (frames, wavelengths, z, x), on the scale of the traces.

    grid: `default_grid(recording)` if absent.
    method: back-projection if absent, or time reversal with a sound-speed map.
    solver: invert the k-space solver with these settings, even at one speed.
    lazy: keep the image in a temporary file, and return its values as `Frames`.
    device: where PyTorch should do the work, such as "cuda". Tensors are worked on where they are.

    If the traces or the sound speed are tensors, so is the image, with their gradients.
    """
    check_kind(recording, Recording, "a recording: open a file with pat.load")
    method = (TimeReversal() if solver else usual_method(recording)) if method is None else method
    if not isinstance(method, Method):
        raise SigvoxError(f"{method!r} is not a method: give one such as pat.Tikhonov() or pat.Unrolled.load()")
    check_kind(grid, Grid | None, "the grid, which is the second argument: give a method as method=")
    grid, traces, speed = grid or default_grid(recording), recording.traces, recording.sound_speed_m_s
    stack = tuple(traces.shape[:-2])
    check_bytes(4 * grid.size * math.prod(stack[lazy:]), "the image", "use fewer frames or pixels, or lazy=True")
    tensors = [values for values in (traces, speed) if is_tensor(values)]
    place = find_device(device or tensors[0].device) if tensors or device not in (None, "cpu") else None
    batches = _batches(traces, *unit_model(recording, grid, threads, solver), method, place, progress)
    if tensors:
        return Image(namespace(*tensors).concat(list(batches)), grid)
    return Image(joined(map(to_numpy, batches), (*stack, *grid.shape), np.float32, lazy), grid)


def usual_method(recording: Recording) -> Method:
    return TimeReversal() if medium.is_map(recording.sound_speed_m_s) else Backprojection()


def unit_model(
    recording: Recording, grid: Grid, threads: int | None, solver: Solver | None = None
) -> tuple[WaveModel, float]:
    """The model to invert, with its impulse response scaled to a peak of one, and the scale that was taken out."""
    response, band = recording.impulse_response, recording.band_hz
    if response is None and medium.nominal(recording.sound_speed_m_s) > 0.9 * max(grid.spacing) * recording.sampling_hz:
        response = np.ones(1)  # it ends at half the sampling rate, so that the pixels' finer waves do not alias
    gain = 1.0 if response is None else float(abs(response).max())
    if not (band and band[0]):
        first = to_numpy(recording.traces[0]).reshape(-1, recording.traces.shape[-1])
        if first.dtype.kind == "u" or has_offset(first[:: len(first) // 64 + 1].astype(float)):
            recording = without_drift(recording)
    scaled = replace(recording, impulse_response=None if response is None else response / gain)
    return WaveModel.of(scaled, grid, solver=solver, threads=threads), gain


def _batches(
    traces: Array, model: WaveModel, gain: float, method: Method, place: Any, progress: Advance
) -> Iterator[Array]:
    """Whole frames at a time. Threads take a group of images each, or share each group's work if groups are few."""
    grid, threads = model.grid, model.threads
    solo, each = WaveModel.on(model.geometry, 1), math.prod(traces.shape[1:-2])
    size = int(np.clip(_VALUES_AT_ONCE // max(4 * grid.size, math.prod(model.traces_shape)), 1, _IMAGES_AT_ONCE))
    if place is not None and place.type != "cpu":
        size, threads = _GPU_GROUPS * size, 1
    step = max(size * threads // each, 1)
    for start in range(0, len(traces), step):
        frames = traces[start : start + step]
        images = frames.reshape(-1, *model.traces_shape)
        if place is not None:
            import torch

            images = images.to(place) if is_tensor(images) else torch.tensor(np.float32(images), device=place)
        groups = [images[n : n + size] for n in range(0, len(images), size)]
        apart = place is None and len(groups) >= threads and start > 0  # the first fills the tables, once
        with one_blas_thread():
            done = spread(partial(_solve, solo if apart else model, method), groups, threads if apart else 1)
        yield (namespace(*done).concat(done) / gain).reshape(*frames.shape[:-2], *grid.shape)
        progress(len(frames) / len(traces))


def _solve(model: WaveModel, method: Method, traces: Array) -> Array:
    """Every method works on traces with a peak of one, so that no unit can overflow single precision."""
    xp = namespace(traces)
    traces = traces if xp.isdtype(traces.dtype, "real floating") else xp.astype(traces, xp.float32)
    traces = without_spike(traces, model.geometry)
    peaks = xp.max(xp.abs(traces.detach() if is_tensor(traces) else traces), axis=(1, 2), keepdims=True)
    if not xp.all(xp.isfinite(peaks)):
        raise SigvoxError("the traces hold values that are not finite: replace them, or leave those sensors out")
    scaled = traces / xp.where(peaks > 0, peaks, xp.ones_like(peaks))
    precise = is_tensor(traces) and traces.dtype == xp.float64
    return method(Problem(model, scaled if precise else xp.astype(scaled, xp.float32, copy=False))) * peaks
