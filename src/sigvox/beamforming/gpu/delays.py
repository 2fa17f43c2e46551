"""The delay step, which fuses what the plain definition does in a dozen passes over memory.

Delay-and-sum never stores its samples. Other methods take them, many transmits at a time, into their plain definitions.
"""

from collections.abc import Iterator
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from sigvox.beamforming.aperture import Aperture
from sigvox.beamforming.gpu.pairs import add_product, load, packed, store
from sigvox.beamforming.gpu.variance import minimum_variance
from sigvox.beamforming.job import Job, Patch
from sigvox.beamforming.methods import DelayAndSum

BLOCK = {"ELEMENTS": 8, "PIXELS": 128, "num_warps": 4}
"""A thread has one pixel. Neighbouring pixels read neighbouring samples, so a warp's loads share cache lines."""


@triton.jit
def _phase(samples, cycles):  # type: ignore[no-untyped-def]
    """The conjugate of the carrier."""
    angle = 6.283185307179586 * (samples * cycles - tl.floor(samples * cycles))
    return tl.cos(angle), -tl.sin(angle)


@triton.jit(do_not_specialize=["count", "transmits", "pixels", "elements", "length"])
def delay(  # type: ignore[no-untyped-def]
    traces,  # (frames, transmits, elements, length)
    chosen,  # (count,) transmits
    arrivals,  # (transmits, pixels), in samples
    strengths,  # (transmits, pixels)
    echoes,  # (elements, pixels), in samples
    weights,  # (elements, pixels)
    out,
    count,
    transmits,
    pixels,
    elements,
    length,
    cycles,
    KEEP: tl.constexpr,  # what `out` has between frames and pixels: "both", "elements" or "blocks" of elements
    ELEMENTS: tl.constexpr,
    PIXELS: tl.constexpr,
):
    across, blocks = tl.cdiv(pixels, PIXELS), tl.cdiv(elements, ELEMENTS)
    block, frame = tl.program_id(0) // across % blocks, (tl.program_id(0) // across // blocks).to(tl.int64)
    p = (tl.program_id(0) % across * PIXELS + tl.arange(0, PIXELS))[None, :]
    e = (block * ELEMENTS + tl.arange(0, ELEMENTS))[:, None]
    pairs, real = e * pixels + p, (e < elements) & (p < pixels)
    echo, weight = tl.load(echoes + pairs, real, 0.0), tl.load(weights + pairs, real, 0.0)
    wanted = real & (weight > 0) if KEEP == "blocks" else real
    echo_i, echo_q = _phase(echo, cycles)

    i, q = tl.zeros((ELEMENTS, PIXELS), tl.float32), tl.zeros((ELEMENTS, PIXELS), tl.float32)
    for slot in range(count):
        t = tl.load(chosen + slot)
        arrival = tl.load(arrivals + t * pixels + p, p < pixels, 0.0)
        strength = (
            tl.full(p.shape, 1, tl.float32) if KEEP == "both" else tl.load(strengths + t * pixels + p, p < pixels, 0.0)
        )
        position = arrival + echo
        inside, whole = wanted & (position >= 0) & (position < length - 1) & (strength > 0), tl.floor(position)
        sample = traces + (frame * transmits + t) * elements * length + (e * length + whole.to(tl.int32))
        left_i, left_q = load(sample, inside)
        right_i, right_q = load(sample + 1, inside)
        x, y = left_i + (right_i - left_i) * (position - whole), left_q + (right_q - left_q) * (position - whole)
        wave_i, wave_q = _phase(arrival, cycles)
        if KEEP == "both":
            x, y = add_product(0.0, 0.0, x, y, wave_i, wave_q)
            x, y = add_product(0.0, 0.0, x, y, echo_i, echo_q)
            store(out + (frame * count + slot) * elements * pixels + pairs, x, y, real)
        else:
            i, q = add_product(i, q, x, y, wave_i * strength, wave_q * strength)

    i, q = add_product(0.0, 0.0, i, q, echo_i, echo_q)
    if KEEP == "elements":
        store(out + frame * elements * pixels + pairs, i, q, real)
    if KEEP == "blocks":
        i, q = tl.sum(i * weight, 0, keep_dims=True), tl.sum(q * weight, 0, keep_dims=True)
        store(out + (frame * blocks + block) * pixels + p, i, q, p < pixels)


def values(job: Job, traces: Tensor, patch: Patch, numbers: int) -> Tensor:
    """As `Job.plain`, for complex64 traces and with no gradient. It holds about so many complex `numbers`."""
    frames, transmits, elements, length = traces.shape
    times, strengths, echoes, weights = job.tables(patch, traces)
    arrivals, echoes = ((table * job.sampling_hz).contiguous() for table in (times, echoes.movedim(-1, 0)))
    strengths, weights, pixels = strengths.contiguous(), weights.movedim(-1, 0).contiguous(), times[0].numel()
    blocks, sizes = triton.cdiv(elements, BLOCK["ELEMENTS"]), (transmits, pixels, elements, length)

    def launch(chosen: Tensor, window: Tensor, keep: str) -> Tensor:
        """(frames, transmits or 1, elements or blocks, rows, columns)."""
        middle = {"both": (len(chosen), elements), "elements": (1, elements), "blocks": (1, blocks)}[keep]
        out = traces.new_empty((frames, *middle, *times.shape[1:]))
        tables = (packed(traces), chosen, arrivals, strengths, echoes, window, packed(out))
        kernel: Any = delay[(triton.cdiv(pixels, BLOCK["PIXELS"]) * blocks * frames,)]
        with torch.cuda.device_of(out):
            kernel(*tables, len(chosen), *sizes, job.demodulation_hz / job.sampling_hz, keep, **BLOCK)
        return out

    def parts() -> Iterator[Tensor]:
        at_once = max(1, numbers // (frames * pixels * job.method.footprint(elements, job.halo, fused=True)))
        for group in job.groups:
            indices, mask = (torch.as_tensor(part, device=traces.device) for part in group)
            window = weights * mask[:, None, None]
            if type(job.method) is DelayAndSum:
                yield launch(indices, window, "blocks").sum((1, 2))
                continue
            for chosen in [indices] if job.summed else indices.split(at_once):
                samples = launch(chosen, window, "elements" if job.summed else "both").movedim(2, -1)
                result = job.method(Aperture(samples, window.movedim(0, -1), job.halo, minimum_variance))
                yield (result if job.summed else result * strengths[chosen]).sum(1)

    total: Any = sum(parts())
    return total[:, patch.wanted]
