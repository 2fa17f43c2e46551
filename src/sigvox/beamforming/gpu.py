"""The delay step as a Triton kernel. It fuses what the plain definition does in a dozen passes over memory.

Delay-and-sum never stores its samples. Other methods take them, a transmit at a time, into their plain definitions.
"""

from collections.abc import Iterator
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from sigvox.beamforming.aperture import Aperture
from sigvox.beamforming.job import Job, Patch
from sigvox.beamforming.methods import DelayAndSum

PIXELS, ELEMENTS = 32, 32
"""A program's block. Neighbouring pixels read neighbouring samples, so a block's loads share cache lines."""


@triton.jit
def delay(  # type: ignore[no-untyped-def]
    traces,  # (frames, transmits, elements, length, 2)
    chosen,  # (count,) transmits to add
    arrivals,  # (transmits, pixels), in samples
    strengths,  # (transmits, pixels)
    echoes,  # (pixels, elements), in samples
    weights,  # (pixels, elements)
    out,  # (frames, pixels, elements, 2), or if SUM (frames, pixels, blocks of elements, 2)
    count,
    transmits,
    pixels,
    elements,
    length,
    cycles,
    SUM: tl.constexpr,
    PIXELS: tl.constexpr,
    ELEMENTS: tl.constexpr,
):
    frame = tl.program_id(2).to(tl.int64)
    p = tl.program_id(0) * PIXELS + tl.arange(0, PIXELS)
    e = tl.program_id(1) * ELEMENTS + tl.arange(0, ELEMENTS)
    pairs, real = p[:, None] * elements + e[None, :], (p < pixels)[:, None] & (e < elements)[None, :]
    echo, weight = tl.load(echoes + pairs, real, 0.0), tl.load(weights + pairs, real, 0.0)
    wanted = real & (weight > 0) if SUM else real

    i, q = tl.zeros((PIXELS, ELEMENTS), tl.float32), tl.zeros((PIXELS, ELEMENTS), tl.float32)
    for slot in range(count):
        t = tl.load(chosen + slot)
        arrival = tl.load(arrivals + t * pixels + p, p < pixels, 0.0)
        strength = tl.load(strengths + t * pixels + p, p < pixels, 0.0)
        position = arrival[:, None] + echo
        inside = wanted & (position >= 0) & (position < length - 1) & (strength > 0)[:, None]
        whole = tl.floor(position)
        record = traces + 2 * (frame * transmits + t) * elements * length
        sample, fraction = record + 2 * (e[None, :] * length + whole.to(tl.int32)), position - whole
        left_i, left_q = tl.load(sample, inside, 0.0), tl.load(sample + 1, inside, 0.0)
        x = left_i + (tl.load(sample + 2, inside, 0.0) - left_i) * fraction
        y = left_q + (tl.load(sample + 3, inside, 0.0) - left_q) * fraction
        angle = 6.283185307179586 * (arrival * cycles - tl.floor(arrival * cycles))
        cosine, sine = (tl.cos(angle) * strength)[:, None], (tl.sin(angle) * strength)[:, None]
        i += x * cosine - y * sine
        q += x * sine + y * cosine

    angles = 6.283185307179586 * (echo * cycles - tl.floor(echo * cycles))
    i, q = i * tl.cos(angles) - q * tl.sin(angles), i * tl.sin(angles) + q * tl.cos(angles)
    if SUM:
        place = out + 2 * ((frame * pixels + p) * tl.num_programs(1) + tl.program_id(1))
        tl.store(place, tl.sum(i * weight, 1), p < pixels)
        tl.store(place + 1, tl.sum(q * weight, 1), p < pixels)
    else:
        places = out + 2 * (frame * pixels * elements + pairs)
        tl.store(places, i, real)
        tl.store(places + 1, q, real)


def values(job: Job, traces: Tensor, patch: Patch) -> Tensor:
    """As `Job.plain`, for complex64 traces and with no gradient."""
    frames, transmits, elements, length = traces.shape
    times, strengths, echoes, weights = job.tables(patch, traces)
    arrivals, echoes = ((table * job.sampling_hz).contiguous() for table in (times, echoes))
    parts, ones = torch.view_as_real(traces.resolve_conj().contiguous()), torch.ones_like(strengths)
    pixels, blocks = times[0].numel(), triton.cdiv(elements, ELEMENTS)

    def launch(chosen: Tensor, strength: Tensor, window: Tensor, total: bool) -> Tensor:
        out = traces.new_empty((frames, *times.shape[1:], blocks if total else elements))
        tables = (parts, chosen, arrivals, strength.contiguous(), echoes, window.contiguous(), torch.view_as_real(out))
        sizes = (len(chosen), transmits, pixels, elements, length, job.demodulation_hz / job.sampling_hz)
        kernel: Any = delay[triton.cdiv(pixels, PIXELS), blocks, frames]
        with torch.cuda.device(traces.device if traces.is_cuda else -1):
            kernel(*tables, *sizes, SUM=total, PIXELS=PIXELS, ELEMENTS=ELEMENTS)
        return out

    groups = [
        (indices, torch.as_tensor(indices, device=traces.device), weights * torch.as_tensor(mask, device=traces.device))
        for indices, mask in job.groups
    ]
    if type(job.method) is DelayAndSum:
        return torch.stack([launch(chosen, strengths, window, True).sum(-1) for _, chosen, window in groups]).sum(0)

    def apertures() -> Iterator[tuple[Aperture, Tensor]]:
        for indices, chosen, window in groups:
            if job.summed:
                yield Aperture(launch(chosen, strengths, window, False), window, job.halo), ones[0]
            else:
                for slot, t in enumerate(indices):
                    yield Aperture(launch(chosen[slot : slot + 1], ones, window, False), window, job.halo), strengths[t]

    return job.combine(apertures(), patch)
