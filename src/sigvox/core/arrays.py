"""The few helpers that let one definition run on NumPy arrays and on torch tensors."""

import sys
from typing import Any, TypeAlias

import numpy as np
from array_api_compat import array_namespace

Array: TypeAlias = Any
"""A NumPy array or a torch tensor."""


def is_tensor(value: Any) -> bool:
    """Never imports PyTorch: if nothing else has, there are no tensors."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def namespace(*arrays: Array) -> Any:
    """The array-API functions for these arrays. NumPy has them itself, and its wrapper is slow to import."""
    return array_namespace(*arrays) if any(is_tensor(a) for a in arrays) else np


def like(values: Any, model: Array) -> Array:
    """Real values as the kind of array that `model` is, on its device and at its precision."""
    if isinstance(model, np.ndarray):
        return np.asarray(values, model.real.dtype)
    if is_tensor(values):
        return values.to(device=model.device, dtype=model.real.dtype)
    return namespace(model).asarray(values, dtype=model.real.dtype, device=model.device)


def to_numpy(values: Any) -> np.ndarray:
    """A NumPy array with no gradient, from any device."""
    return values.numpy(force=True) if is_tensor(values) else np.asarray(values)


def power(values: Array) -> Array:
    """|z|^2 of complex values, with a gradient at zero."""
    return values.real**2 + values.imag**2


def ratio(top: Array, bottom: Array) -> Array:
    """top / bottom where bottom is positive and zero elsewhere, with no NaN in it or in its gradient."""
    xp = namespace(bottom)
    usable = bottom > 0
    return top * usable / xp.where(usable, bottom, xp.ones_like(bottom))


def linalg(name: str, *arrays: Array) -> Any:
    """A function of `linalg`. Only the CPU and CUDA have it for complex matrices, so other devices borrow the CPU."""
    function, device = getattr(namespace(*arrays).linalg, name), arrays[0].device
    if not is_tensor(arrays[0]) or device.type in ("cpu", "cuda"):
        return function(*arrays)
    result = function(*(array.cpu() for array in arrays))
    return tuple(part.to(device) for part in result) if isinstance(result, tuple) else result.to(device)
