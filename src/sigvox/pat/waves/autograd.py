"""A compiled linear operator as a PyTorch function. Its backward pass is its adjoint."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sigvox.core.arrays import to_numpy

Operator = Callable[[Tensor], Tensor]


class Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, operator: Operator, adjoint: Operator) -> Tensor:
        context.pair = adjoint, operator
        return operator(values)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return Linear.apply(gradients[0], *context.pair), None, None


def on_tensors(operator: Callable[[np.ndarray, int], np.ndarray], threads: int) -> Operator:
    return lambda values: torch.from_numpy(np.ascontiguousarray(operator(to_numpy(values), threads), np.float32))
