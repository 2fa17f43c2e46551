"""From a PyTorch module to ONNX."""

import copy
import logging
import warnings
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from sigvox.core.errors import require


def to_onnx(module: nn.Module, examples: Mapping[str, Tensor], free_axes: Mapping[str, Sequence[int]]) -> bytes:
    """The module's graph, with the examples' names for its inputs. Along the free axes, any size will do."""
    require("onnxscript", extra="train", purpose="ONNX export")
    shapes = {name: dict.fromkeys(free_axes.get(name, ()), torch.export.Dim.AUTO) for name in examples}
    log = logging.getLogger("torch.onnx")
    level = log.level
    with warnings.catch_warnings(action="ignore"):
        log.setLevel(logging.ERROR)  # it lists every operator of torchvision that it does not need
        try:
            program = torch.onnx.export(
                copy.deepcopy(module).cpu().eval(),
                kwargs=dict(examples),
                dynamic_shapes=shapes,
                opset_version=18,
                verbose=False,
            )
        finally:
            log.setLevel(level)
    assert program is not None
    model = program.model_proto
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        del part.metadata_props[:]  # these hold stack traces, and so the paths of the exporting machine
    return model.SerializeToString()
