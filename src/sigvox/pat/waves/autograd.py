"""A compiled linear operator as a PyTorch function. Its backward pass is its adjoint."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sigvox.core.arrays import to_numpy

Operator = Callable[[np.ndarray], np.ndarray]


class Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, operator: Operator, adjoint: Operator) -> Tensor:
        context.pair = adjoint, operator
        return torch.from_numpy(np.ascontiguousarray(operator(to_numpy(values)), np.float32))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return Linear.apply(gradients[0], *context.pair), None, None
