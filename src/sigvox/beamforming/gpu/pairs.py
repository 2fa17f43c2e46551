"""Complex numbers in Triton, which has none: 64 bits in memory, and a real and an imaginary part in registers."""

import torch
import triton
import triton.language as tl
from torch import Tensor


def packed(values: Tensor) -> Tensor:
    """Complex64 values as the kernels take them. It is a view, if they are contiguous."""
    return values.resolve_conj().contiguous().view(torch.int64)


@triton.jit
def load(places, wanted):  # type: ignore[no-untyped-def]
    bits = tl.load(places, wanted, 0)
    return bits.to(tl.int32).to(tl.float32, bitcast=True), (bits >> 32).to(tl.int32).to(tl.float32, bitcast=True)


@triton.jit
def store(places, real, imaginary, wanted):  # type: ignore[no-untyped-def]
    low, high = real.to(tl.uint32, bitcast=True).to(tl.int64), imaginary.to(tl.uint32, bitcast=True).to(tl.int64)
    tl.store(places, low | (high << 32), wanted)


@triton.jit
def add_product(real, imaginary, a_real, a_imaginary, b_real, b_imaginary):  # type: ignore[no-untyped-def]
    """The first number plus a conj(b)."""
    return real + a_real * b_real + a_imaginary * b_imaginary, imaginary + a_imaginary * b_real - a_real * b_imaginary
