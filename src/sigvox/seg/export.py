"""One ONNX file for a device."""

from __future__ import annotations

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np

from sigvox.core.files import PathLike, atomic, check_suffix
from sigvox.seg import graph
from sigvox.seg.quantising import PICTURES, check_enough
from sigvox.seg.segmenter import Segmenter


def export(model: Segmenter | PathLike, path: PathLike, *, int8: Sequence[np.ndarray] | None = None) -> None:
    """Write the model with its preprocessing and its card. It takes a uint8 (z, x) `image`, and gives its `mask`.

    int8: uint8 (z, x) scans like those to come. They set the ranges for a file that also computes in 8 bits.
    """
    check_suffix(path, (".onnx",))
    model = Segmenter.load(model)
    proto = graph.onnx().load_from_string(model.graph if int8 is None else _in_integers(model.graph, int8))
    proto.metadata_props.add(
        key="sigvox_card", value=json.dumps({key: value for key, value in model.card.items() if key != "fingerprints"})
    )
    with atomic(path) as scratch:
        scratch.write_bytes(proto.SerializeToString())


def _in_integers(content: bytes, pictures: Sequence[np.ndarray]) -> bytes:
    """Weights keep to 7 bits, so that sums of products cannot saturate on a CPU without VNNI (onnxruntime 14642)."""
    from onnxruntime import quantization

    check_enough(pictures)
    onnx = graph.onnx()
    proto = onnx.load_from_string(content)
    if expanding := [node for node in proto.graph.node if node.output[0].endswith(graph.EXPANDED)]:
        names = [node.output[0] for node in expanding[1::2]]
        kept = [tensor for tensor in proto.graph.initializer if not tensor.name.endswith(graph.STORED)]
        kept += map(onnx.numpy_helper.from_array, graph.piece(proto, expanding, {}, names), names)
        graph.rebuild(proto, [node for node in proto.graph.node if not node.output[0].endswith(graph.EXPANDED)], kept)
    for node in proto.graph.node:
        node.name = node.output[0]
    # Depthwise layers and the gates round them are where 8 bits hurt, and they are little of the work.
    dense = [
        n.name
        for n in proto.graph.node
        if n.op_type == "Conv" and all(a.i == 1 for a in n.attribute if a.name == "group")
    ]
    feeds = ({"image": picture} for picture in pictures[:PICTURES])
    with TemporaryDirectory() as folder:
        logging.disable(logging.WARNING)  # it advises, on the root logger, steps that were taken already
        try:
            quantization.quantize_static(
                proto,
                result := Path(folder, "model.onnx"),
                SimpleNamespace(get_next=lambda: next(feeds, None)),
                per_channel=True,
                reduce_range=True,
                activation_type=quantization.QuantType.QUInt8,
                nodes_to_quantize=dense[1:],
                op_types_to_quantize=["Conv"],
            )
        finally:
            logging.disable(logging.NOTSET)
        return result.read_bytes()
