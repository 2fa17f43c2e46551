"""Runs a job on PyTorch tensors: the plain definition, with Triton's kernels on CUDA."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from sigvox.beamforming.job import Job, Patch, safe_scale
from sigvox.core.devices import takes_triton
from sigvox.core.progress import Advance

_CPU_NUMBERS, _GPU_NUMBERS = 2**23, 2**27
"""Complex numbers that one patch may hold. On CUDA they follow the card's memory."""


def _numbers(device: torch.device) -> int:
    if device.type != "cuda":
        return _CPU_NUMBERS if device.type == "cpu" else _GPU_NUMBERS
    spare = (
        torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    )
    return min(1 << (spare // 24).bit_length() - 1, 2**31)


def _needs_graph(tensors: Sequence[object]) -> bool:
    return torch.is_grad_enabled() and any(isinstance(x, Tensor) and x.requires_grad for x in tensors)


def needs_plain(tensors: Sequence[Tensor]) -> bool:
    """Whether a gradient or double precision is wanted, neither of which the kernels give."""
    return _needs_graph(tensors) or any(x.ndim == 4 and x.dtype in (torch.float64, torch.complex128) for x in tensors)


def batches(job: Job, traces: Iterable[Tensor], frames: int, progress: Advance) -> Iterator[Tensor]:
    """The image of each batch of IQ traces."""
    for batch in traces:
        yield run(job, batch, progress, len(batch) / frames).reshape(-1, *job.grid.shape)


def run(job: Job, traces: Tensor, progress: Advance, share: float = 1.0, *, triton: bool | None = None) -> Tensor:
    """(frames, rows, columns). The backward pass redoes each patch, so that its graph is never held for all."""
    frames, transmits, elements, _ = traces.shape
    graph = _needs_graph([traces, job.receiver.medium.sound_speed_m_s, *job.method.parameters()])
    if triton is None:
        triton = takes_triton(traces) and not graph
    scale = safe_scale(float(traces.detach().abs().max())) if job.method.homogeneous else 1.0
    traces, numbers = traces / scale, _numbers(traces.device)

    def work(patch: Patch) -> Tensor:
        if triton:
            from sigvox.beamforming.gpu import delays

            return delays.values(job, traces, patch, numbers)
        if graph:
            return checkpoint(lambda given: job.plain(given, patch), traces, use_reentrant=False)
        return job.plain(traces, patch)

    each = frames * job.method.footprint(elements, job.halo, triton) * (transmits if graph else 1)
    pixels = max(1, numbers // (max(each, job.method.footprint(elements, job.halo)) + 4 * transmits))
    height = min(job.shape[0], max(math.isqrt(pixels), 6 * job.halo, pixels // job.shape[1]))
    bands: dict[int, list[Tensor]] = {}
    for patch in job.patches(height, max(1, pixels // height)):
        bands.setdefault(patch.rows.start, []).append(values := work(patch))
        progress(share * values[0].numel() / job.grid.size)
    return torch.cat([torch.cat(band, dim=2) for band in bands.values()], dim=1) * scale
