"""Storing every convolution's weights in 8 or 4 bits, with no retraining."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sigvox.core.errors import SigvoxError
from sigvox.core.files import PathLike
from sigvox.core.progress import Advance, quiet
from sigvox.seg import graph, rounding
from sigvox.seg.formats.loading import load, scans_in
from sigvox.seg.segmenter import Segmenter
from sigvox.seg.splits import Table

PICTURES, _MOST_PIXELS, _SAMPLES = 64, 64 * 192**2, 4096


def quantize(
    model: Segmenter | PathLike,
    pictures: Sequence[np.ndarray] = (),
    *,
    bits: int = 4,
    method: str = "calibrated",
    progress: Advance = quiet,
) -> Segmenter:
    """The model with integer weights and one step for each output channel. ONNX Runtime expands them as it loads.

    pictures: uint8 (z, x) scans like those to come, with no masks. Up to 64 are used, and "nearest" needs none.
    method: "calibrated" or "nearest", as in `rounding`.
    """
    if bits not in (4, 8) or method not in ("calibrated", "nearest"):
        raise SigvoxError(f"cannot quantise to {bits} bits by '{method}': use 4 or 8, and calibrated or nearest")
    model, onnx = Segmenter.load(model), graph.onnx()
    if "quantisation" in model.card:
        raise SigvoxError("the model is quantised already: start from the one that training wrote")
    proto = onnx.load_from_string(model.graph)
    nodes = graph.network_nodes(proto)
    stream = _Streams(proto, nodes, pictures) if method == "calibrated" else None
    constants, expanding = {tensor.name: tensor for tensor in proto.graph.initializer}, []

    def store(name: str, values: np.ndarray) -> str:
        constants[name] = onnx.numpy_helper.from_array(values, name)
        return name

    for node in nodes:
        if node.op_type == "Conv":
            weights, name = onnx.numpy_helper.to_array(constants[node.input[1]]), node.output[0]
            bias = onnx.numpy_helper.to_array(constants[node.input[2]]) if len(node.input) > 2 else np.float32(0)
            options = {option.name: onnx.helper.get_attribute_value(option) for option in node.attribute}
            rows = weights.reshape(options.get("group", 1), -1, weights[0].size)
            if stream:
                true, seen = (_patches(values, weights.shape, options) for values in stream.values[node.input[0]])
                levels, steps = rounding.calibrated(rows, bits, true, seen)
                shift = rows @ true.mean(-1, keepdims=True) - levels * steps @ seen.mean(-1, keepdims=True)
                bias = bias + shift.ravel()
                stream.run(node, (levels * steps).reshape(weights.shape), bias)
            else:
                levels, steps = rounding.nearest(rows, bits)
            kind = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4 if bits == 4 else onnx.TensorProto.INT8)
            stored = store(f"{name}/levels", levels.reshape(weights.shape).astype(np.int8).astype(kind))
            step = store(f"{name}/steps", steps.reshape(-1, 1, 1, 1).astype(np.float32))
            # Not DequantizeLinear, which ONNX Runtime would work out anew for every picture.
            expanding.append(onnx.helper.make_node("Cast", [stored], [f"{name}/real"], to=onnx.TensorProto.FLOAT))
            expanding.append(onnx.helper.make_node("Mul", [f"{name}/real", step], [f"{name}/weights"]))
            node.input[1:] = [f"{name}/weights", store(f"{name}/bias", np.resize(bias, len(weights)))]
        elif stream:
            stream.run(node)
        progress(1 / len(nodes))

    graph.rebuild(proto, [*expanding, *proto.graph.node], list(constants.values()))
    # The scores were the exact model's.
    card = {("scores_before_quantising" if key == "scores" else key): value for key, value in model.card.items()}
    card["quantisation"] = {"bits": bits, "method": method, "pictures": stream.count if stream else 0}
    return Segmenter(card, proto.SerializeToString())


def calibration_pictures(source: PathLike, table: PathLike | None = None) -> list[np.ndarray]:
    """Up to 64 frames, spread over the scans at `source`. Those that a `splits.Table` holds out are passed over."""
    rows, rng = Table(table) if table else None, np.random.default_rng(0)
    paths = [path for name, path in scans_in(source).items() if not (rows and rows.row(name, path).held_out)]
    chosen = []
    for index in rng.permutation(len(paths))[:PICTURES]:
        frames = load(paths[index]).frames
        chosen += [frames[int(frame)] for frame in rng.permutation(len(frames))[: -(-PICTURES // len(paths))]]
    return chosen


def check_enough(pictures: Sequence[np.ndarray]) -> None:
    if len(pictures) < 8:
        raise SigvoxError(f"calibration needs at least 8 pictures, and has {len(pictures)}: give more scans")


class _Streams:
    """The calibration pictures on their way through the exact network and the rounded one, a node at a time."""

    def __init__(self, proto: Any, nodes: list[Any], pictures: Sequence[np.ndarray]) -> None:
        check_enough(pictures)
        before = list(proto.graph.node)[: list(proto.graph.node).index(nodes[0])]
        squares = []
        for index in np.random.default_rng(0).permutation(len(pictures))[:PICTURES]:
            squares.append(graph.piece(proto, before, {"image": pictures[index]}, ["square"])[0][index % 2])
            if len(squares) >= max(8, _MOST_PIXELS // squares[0].size):
                break
        self.proto, self.count, self.values = proto, len(squares), {"square": [np.stack(squares)] * 2}
        self._uses = Counter(name for node in nodes for name in node.input)

    def run(self, node: Any, *rounded: np.ndarray) -> None:
        """`rounded` are the weights and bias that stand in for a convolution's own in the second stream."""
        feeds = [{name: self.values[name][side] for name in node.input if name in self.values} for side in (0, 1)]
        other = type(node)()
        other.CopyFrom(node)
        if rounded:
            other.input[1:] = ["weights", "bias"]
            feeds[1] |= {name: values.astype(np.float32) for name, values in zip(other.input[1:], rounded, strict=True)}
        results = [
            graph.piece(self.proto, [n], feed, list(node.output)) for n, feed in zip((node, other), feeds, strict=True)
        ]
        self.values |= {name: list(pair) for name, *pair in zip(node.output, *results, strict=True)}
        self._uses.subtract(node.input)
        self.values = {name: pair for name, pair in self.values.items() if self._uses[name]}


def _patches(features: np.ndarray, shape: tuple[int, ...], options: dict[str, Any]) -> np.ndarray:
    """(groups, inputs, samples): what a convolution sees at some of its places, the same ones on every call."""
    top, left, bottom, right = options.get("pads", (0, 0, 0, 0))
    down, across = options.get("strides", (1, 1))
    padded = np.pad(features, ((0, 0), (0, 0), (top, bottom), (left, right)))
    windows = sliding_window_view(padded, shape[2:], (2, 3))[:, :, ::down, ::across].transpose(0, 2, 3, 1, 4, 5)
    places = int(np.prod(windows.shape[:3]))
    chosen = np.sort(np.random.default_rng(0).choice(places, min(places, _SAMPLES), replace=False))
    flat = windows[np.unravel_index(chosen, windows.shape[:3])].reshape(len(chosen), options.get("group", 1), -1)
    return np.ascontiguousarray(flat.transpose(1, 2, 0))
