"""Minimum variance: each pixel's covariance by recurrence, and then its Cholesky factor, two columns at a time.

A program takes a run of pixels, each with its own N and M, and keeps their matrices in a scratch of its own.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from sigvox.beamforming.aperture import Subapertures
from sigvox.beamforming.gpu.pairs import add_product, load, packed, store

BLOCK = {"ROWS": 8, "PIXELS": 64, "num_warps": 2}
PROGRAMS_A_CORE = 8
_SCRATCH_NUMBERS = 2**27


@triton.jit
def _covariance(x, matrix, shares, p, shifts, length, scale, loading, pixels, elements, size, halo, ROWS: tl.constexpr):  # type: ignore[no-untyped-def]
    """The lower triangle, a few diagonals d at a time. Below it go a row of ones and the conjugate of the mean."""
    step, most = p.shape[1], tl.max(shifts)
    for top in range(0, size, ROWS):
        d = top + tl.arange(0, ROWS)[:, None]
        zero = tl.zeros((ROWS, p.shape[1]), tl.float32)
        real, imaginary, mean_real, mean_imaginary = zero, zero, zero, zero
        for row in range(2 * halo + 1):
            for shift in range(most):
                here = x + (row * elements + shift) * step
                a_real, a_imaginary = load(here + d * step, (d < length) & (shift < shifts))
                b_real, b_imaginary = load(here, shift < shifts)
                real, imaginary = add_product(real, imaginary, a_real, a_imaginary, b_real, b_imaginary)
        for shift in range(most):
            a_real, a_imaginary = load(x + (halo * elements + shift + d) * step, (d < length) & (shift < shifts))
            share = tl.load(shares + shift * pixels + p, shift < shifts, 0.0)
            mean_real, mean_imaginary = mean_real + share * a_real, mean_imaginary - share * a_imaginary
        store(matrix + (d * (size + 2) + size) * step, (d < length).to(tl.float32), zero, d < size)
        store(matrix + (d * (size + 2) + size + 1) * step, mean_real, mean_imaginary, d < size)

        for j in range(size - top):
            gain = tl.where(j + d < length, scale, 0.0)
            loaded = real * gain + tl.where(d == 0, loading, 0.0)
            store(matrix + (j * (size + 3) + d) * step, loaded, imaginary * gain, j + d < size)
            for row in range(2 * halo + 1):  # the next entry down a diagonal gains one product and loses another
                here = x + (row * elements + j) * step
                a_real, a_imaginary = load(here + (shifts + d) * step, j + d + 1 < length)
                b_real, b_imaginary = load(here + shifts * step, j + 1 < length)
                real, imaginary = add_product(real, imaginary, a_real, a_imaginary, b_real, b_imaginary)
                a_real, a_imaginary = load(here + d * step, j + d + 1 < length)
                b_real, b_imaginary = load(here, j + 1 < length)
                real, imaginary = add_product(real, imaginary, a_real, a_imaginary, -b_real, -b_imaginary)


@triton.jit
def _factor(matrix, size, ROWS: tl.constexpr):  # type: ignore[no-untyped-def]
    """In place, but for the 2 x 2 blocks on the diagonal. The two last rows become conj(L^-1 1) and conj(L^-1 m)."""
    step = matrix.shape[1]
    for k in range(0, size, 2):
        left, right = matrix + k * (size + 2) * step, matrix + (k + 1) * (size + 2) * step
        for top in range(k + 2, size + 2, ROWS):
            i = top + tl.arange(0, ROWS)[:, None]
            first, _ = load(left + k * step, True)
            second, _ = load(right + (k + 1) * step, True)
            link_real, link_imaginary = load(left + (k + 1) * step, True)
            u_real, u_imaginary = load(left + i * step, i < size + 2)
            v_real, v_imaginary = load(right + i * step, i < size + 2)
            for j in range(k):
                column = matrix + j * (size + 2) * step
                x_real, x_imaginary = load(column + i * step, i < size + 2)
                a_real, a_imaginary = load(column + k * step, True)
                b_real, b_imaginary = load(column + (k + 1) * step, True)
                u_real, u_imaginary = add_product(u_real, u_imaginary, x_real, x_imaginary, -a_real, -a_imaginary)
                v_real, v_imaginary = add_product(v_real, v_imaginary, x_real, x_imaginary, -b_real, -b_imaginary)
                link_real, link_imaginary = add_product(
                    link_real, link_imaginary, b_real, b_imaginary, -a_real, -a_imaginary
                )
                first = first - a_real * a_real - a_imaginary * a_imaginary
                second = second - b_real * b_real - b_imaginary * b_imaginary
            first = tl.rsqrt(tl.maximum(first, 1e-12))
            u_real, u_imaginary, link_real, link_imaginary = (
                u_real * first,
                u_imaginary * first,
                link_real * first,
                link_imaginary * first,
            )
            second = tl.rsqrt(tl.maximum(second - link_real * link_real - link_imaginary * link_imaginary, 1e-12))
            v_real, v_imaginary = add_product(v_real, v_imaginary, u_real, u_imaginary, -link_real, -link_imaginary)
            store(left + i * step, u_real, u_imaginary, i < size + 2)
            store(right + i * step, v_real * second, v_imaginary * second, i < size + 2)
        tl.debug_barrier()


@triton.jit(do_not_specialize=["images", "pixels", "columns", "elements", "halo", "room"])
def solve(  # type: ignore[no-untyped-def]
    samples,  # (images, elements, pixels)
    order,  # (elements, pixels)
    counts,  # (pixels,)
    lengths,  # (pixels,)
    shares,  # (shifts, pixels)
    loadings,  # (pixels,)
    scales,  # (images, pixels), or None
    scratch,  # (programs, room, PIXELS)
    out,  # (images, pixels)
    sharpness,  # (images, pixels)
    images,
    pixels,
    columns,
    elements,
    halo,
    room,
    ROWS: tl.constexpr,
    PIXELS: tl.constexpr,
):
    lanes, across = tl.arange(0, PIXELS)[None, :], tl.cdiv(pixels, PIXELS)
    x = scratch + tl.program_id(0) * room * PIXELS + lanes
    matrix = x + (2 * halo + 1) * elements * PIXELS
    for task in range(tl.program_id(0), images * across, tl.num_programs(0)):
        image, p = tl.cast(task // across, tl.int64), tl.minimum(task % across * PIXELS + lanes, pixels - 1)
        count, length = tl.load(counts + p), tl.load(lengths + p)
        shifts, size, trace = count - length + 1, (tl.max(length) + 1) // 2 * 2, tl.zeros((ROWS, PIXELS), tl.float32)
        for top in range(0, tl.max(count), ROWS):
            n = top + tl.arange(0, ROWS)[:, None]
            source = samples + (image * elements + tl.load(order + n * pixels + p, n < count, 0)) * pixels
            uses = tl.minimum(tl.minimum(n + 1, count - n), tl.minimum(length, shifts))
            for row in range(2 * halo + 1):
                near = p + (row - halo) * columns
                real, imaginary = load(source + near, (n < count) & (near >= 0) & (near < pixels))
                store(x + (row * elements + n) * PIXELS, real, imaginary, n < count)
                trace += (real * real + imaginary * imaginary) * uses
        if scales is None:
            total = tl.sum(trace, 0, keep_dims=True)
            scale = tl.where(total > 1e-36, 1 / tl.maximum(total, 1e-36), 0.0)
        else:
            scale = tl.load(scales + image * pixels + p)
        tl.debug_barrier()
        _covariance(
            x, matrix, shares, p, shifts, length, scale, tl.load(loadings + p), pixels, elements, size, halo, ROWS
        )
        tl.debug_barrier()
        _factor(matrix, size, ROWS)

        top_real, top_imaginary, bottom = tl.zeros_like(scale), tl.zeros_like(scale), tl.zeros_like(scale)
        for k in range(size):
            a_real, a_imaginary = load(matrix + (k * (size + 2) + size) * PIXELS, True)
            b_real, b_imaginary = load(matrix + (k * (size + 2) + size + 1) * PIXELS, True)
            top_real, top_imaginary = add_product(top_real, top_imaginary, a_real, a_imaginary, b_real, b_imaginary)
            bottom += a_real * a_real + a_imaginary * a_imaginary
        store(out + image * pixels + p, top_real / bottom, top_imaginary / bottom, True)
        tl.store(sharpness + image * pixels + p, bottom)
        tl.debug_barrier()


def minimum_variance(samples: Tensor, halo: int, parts: Subapertures, scale: Tensor | None) -> tuple[Tensor, Tensor]:
    """An `aperture.Solver`."""
    *_, rows, columns, elements = samples.shape

    def table(values: Tensor, kind: torch.dtype) -> Tensor:
        return values.expand(rows, columns, -1).movedim(-1, 0).to(kind).contiguous()

    out, sharpness = samples.new_empty(samples.shape[:-1]), samples.real.new_empty(samples.shape[:-1])
    images, room = out.numel() // (rows * columns), (2 * halo + 1) * elements + (parts.longest + 3) ** 2
    cores = torch.cuda.get_device_properties(samples.device).multi_processor_count if samples.is_cuda else 1
    tasks, fit = images * triton.cdiv(rows * columns, BLOCK["PIXELS"]), _SCRATCH_NUMBERS // (room * BLOCK["PIXELS"])
    programs = max(1, min(tasks, fit, cores * PROGRAMS_A_CORE))
    tables = (
        packed(samples.movedim(-1, -3)),
        *(table(values, torch.int32) for values in (parts.order, parts.count, parts.length)),
        *(table(values, torch.float32) for values in (parts.shares, parts.loading)),
        None if scale is None else scale.contiguous(),
        packed(samples.new_empty(programs * room * BLOCK["PIXELS"])),
    )
    kernel: Any = solve[(programs,)]
    with torch.cuda.device_of(out):
        kernel(*tables, packed(out), sharpness, images, rows * columns, columns, elements, halo, room, **BLOCK)
    return out, sharpness
