"""The few helpers that let one definition run on NumPy arrays and on torch tensors."""

from typing import Any, TypeAlias

import numpy as np
from array_api_compat import array_namespace, device, is_torch_array

Array: TypeAlias = Any
"""A NumPy array or a torch tensor."""


def namespace(*arrays: Array) -> Any:
    """The array-API functions for these arrays. NumPy has them itself, and its wrapper is slow to import."""
    return array_namespace(*arrays) if any(is_torch_array(a) for a in arrays) else np


def like(values: Any, model: Array) -> Array:
    """Real values as the kind of array that `model` is, on its device and at its precision."""
    if isinstance(model, np.ndarray):
        return np.asarray(values, model.real.dtype)
    if is_torch_array(values):
        return values.to(device=model.device, dtype=model.real.dtype)
    return namespace(model).asarray(values, dtype=model.real.dtype, device=device(model))


def to_numpy(values: Any) -> np.ndarray:
    """A NumPy array with no gradient, from any device."""
    return values.numpy(force=True) if is_torch_array(values) else np.asarray(values)


def power(values: Array) -> Array:
    """|z|^2 of complex values, with a gradient at zero."""
    return values.real**2 + values.imag**2


def ratio(top: Array, bottom: Array) -> Array:
    """top / bottom where bottom is positive and zero elsewhere, with no NaN in it or in its gradient."""
    xp = namespace(bottom)
    usable = bottom > 0
    return top * usable / xp.where(usable, bottom, xp.ones_like(bottom))
