"""Binning and its adjoint as one Triton kernel, for CUDA. `waves.rings` defines both."""

from collections.abc import Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from sigvox.pat.waves.autograd import Linear

PIXELS = 128


@triton.jit(do_not_specialize=["pixels", "columns", "count", "bins"])
def exchange(  # type: ignore[no-untyped-def]
    images,  # (images, pixels)
    fine,  # (images, count, bins)
    z,
    x,
    sensors,  # (count, 3)
    shape,
    tilts,  # (count, 3)
    pixels,
    columns,
    count,
    bins,
    GATHER: tl.constexpr,
    PIXELS: tl.constexpr,
):
    image = (tl.program_id(0) // tl.cdiv(pixels, PIXELS)).to(tl.int64)
    p = tl.program_id(0) % tl.cdiv(pixels, PIXELS) * PIXELS + tl.arange(0, PIXELS)
    real, own = p < pixels, images + image * pixels + p
    own_z, own_x = tl.load(z + p // columns, real, 0.0), tl.load(x + p % columns, real, 0.0)
    first, last, slowing = tl.load(shape), tl.load(shape + 1), tl.load(shape + 2)
    centre_z, centre_x, scale_z, scale_x = (
        tl.load(shape + 3),
        tl.load(shape + 4),
        tl.load(shape + 5),
        tl.load(shape + 6),
    )
    value = tl.zeros((PIXELS,), tl.float32) if GATHER else tl.load(own, real, 0.0)
    for s in range(count):
        sensor_z, sensor_x, height = (
            tl.load(sensors + 3 * s),
            tl.load(sensors + 3 * s + 1),
            tl.load(sensors + 3 * s + 2),
        )
        down, across = own_z - sensor_z, own_x - sensor_x
        distance = tl.sqrt(down * down + across * across + height * height)
        if slowing != 0:
            start_z, start_x = (sensor_z - centre_z) * scale_z, (sensor_x - centre_x) * scale_x
            step_z, step_x = down * scale_z, across * scale_x
            square = step_z * step_z + step_x * step_x + 1e-20
            middle = -(start_z * step_z + start_x * step_x) / square
            half = tl.sqrt(tl.maximum(middle * middle - (start_z * start_z + start_x * start_x - 1) / square, 0.0))
            distance *= 1 + slowing * (tl.clamp(middle + half, 0.0, 1.0) - tl.clamp(middle - half, 0.0, 1.0))
        place = tl.minimum(distance - first, last)
        below, share = fine + (image * count + s) * bins + place.to(tl.int32), place - tl.floor(place)
        weight = tl.load(tilts + 3 * s) + tl.load(tilts + 3 * s + 1) * own_z + tl.load(tilts + 3 * s + 2) * own_x
        if GATHER:
            value += weight * (tl.load(below, real, 0.0) * (1 - share) + tl.load(below + 1, real, 0.0) * share)
        else:
            tl.atomic_add(below, weight * value * (1 - share), real, "relaxed")
            tl.atomic_add(below + 1, weight * value * share, real, "relaxed")
    if GATHER:
        tl.store(own, value, real)


def binned(values: Tensor, tables: Sequence[Tensor], bins: int, *, gather: bool) -> Tensor:
    """Images to (images, sensors, fine bins), or back, with gradients. The tables are the layout and the tilts."""
    rows, columns, sensors = map(len, tables[:3])

    def launch(images: Tensor, fine: Tensor, gather: bool) -> Tensor:
        kernel: Any = exchange[(len(images) * triton.cdiv(rows * columns, PIXELS),)]
        with torch.cuda.device_of(images):
            kernel(images, fine, *tables, rows * columns, columns, sensors, bins, gather, PIXELS)
        return images if gather else fine

    def inward(images: Tensor) -> Tensor:
        return launch(images.contiguous(), images.new_zeros(len(images), sensors, bins), False)

    def outward(fine: Tensor) -> Tensor:
        return launch(fine.new_empty(len(fine), rows, columns), fine.contiguous(), True)

    return Linear.apply(values, *((outward, inward) if gather else (inward, outward)))
