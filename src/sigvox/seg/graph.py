"""A segmenter as one ONNX graph: `image` to `square`, through the network to `logits` and `present`, then to `mask`."""

from __future__ import annotations

from typing import Any

from sigvox.core.errors import require

BLACK = 8
"""Rows and columns at a picture's edges that are no brighter than this are not part of the scan."""

STORED, EXPANDED = ("/levels", "/steps"), ("/real", "/weights")
"""How the names of a quantised layer's constants end, and those of what is made from them."""

OPSET = 21
_HEADER = f'<ir_version: 10, opset_import: ["" : {OPSET}]>'
# A pair of the picture and its mirror image goes through the network, and the two answers are averaged.
_BEFORE = """before (uint8[height, width] image) => (float[2, 1, SIDE, SIDE] square) <
    float black = {BLACK}, float white = {255}, int64[1] first = {0}, int64[1] one = {1}, int64[1] back = {-1},
    int64[1] past = {-1000000}, int64[2] leading = {0, 1}, int64[4] size = {1, 1, SIDE, SIDE}> {
    levels = Cast<to = 1>(image)
    row_peaks = ReduceMax<keepdims = 0>(levels, one)
    column_peaks = ReduceMax<keepdims = 0>(levels, first)
    rows_lit = Greater(row_peaks, black)
    columns_lit = Greater(column_peaks, black)
    rows = Cast<to = 1>(rows_lit)
    columns = Cast<to = 1>(columns_lit)
    top = ArgMax(rows)
    left = ArgMax(columns)
    bottom = ArgMax<select_last_index = 1>(rows)
    right = ArgMax<select_last_index = 1>(columns)
    starts = Concat<axis = 0>(top, left)
    lasts = Concat<axis = 0>(bottom, right)
    ends = Add(lasts, one)
    cropped = Slice(levels, starts, ends)
    scan = Unsqueeze(cropped, leading)
    resized = Resize<mode = "linear", antialias = 1>(scan, , , size)
    upright = Div(resized, white)
    mirrored = Slice(upright, back, past, back, back)
    square = Concat<axis = 0>(upright, mirrored)
}"""
_AFTER = """after (uint8[height, width] image) => (uint8[height, width] mask, float presence) <
    float zero = {0}, float gate = {GATE}> {
    logits_upright, logits_mirrored = Split<axis = 0, num_outputs = 2>(logits)
    logits_back = Slice(logits_mirrored, back, past, back, back)
    logits_mean = Mean(logits_upright, logits_back)
    present_mean = ReduceMean<keepdims = 0>(present)
    belief = Sigmoid(present_mean)
    any_lit = ReduceMax<keepdims = 0>(rows)
    presence = Mul(belief, any_lit)
    scan_size = Shape(scan)
    enlarged = Resize<mode = "linear">(logits_mean, , , scan_size)
    plane = Squeeze(enlarged, leading)
    whole = Shape(image)
    margins = Sub(whole, ends)
    pads = Concat<axis = 0>(starts, margins)
    padded = Pad(plane, pads)
    passed = Greater(presence, gate)
    drawn = Greater(padded, zero)
    kept = And(drawn, passed)
    mask = Cast<to = 2>(kept)
}"""
_MANUAL = (
    "image: grey levels of any size. mask: 1 inside and 0 outside, at that size. "
    "presence: from 0 to 1, whether there is anything to outline. Research use only."
)


def onnx() -> Any:
    return require("onnx", extra="train", purpose="making and changing models")


def wrapped(network: bytes, side: int, gate: float) -> bytes:
    """Put the pre- and postprocessing round a network from `square` to its two outputs.

    gate: the mask is blank unless the presence is over this.
    """
    library = onnx()
    inner = library.load_from_string(network)
    names = dict(zip((output.name for output in inner.graph.output), ("logits", "present"), strict=True))
    names["square"] = "square"
    for node in inner.graph.node:
        for ends in (node.input, node.output):
            ends[:] = [name and names.get(name, f"net/{name}") for name in ends]
    for tensor in inner.graph.initializer:
        tensor.name = f"net/{tensor.name}"
    before, after = (
        library.parser.parse_model(
            _HEADER + text.replace("SIDE", str(side)).replace("BLACK", str(BLACK)).replace("GATE", str(gate))
        )
        for text in (_BEFORE, _AFTER)
    )
    graph = before.graph
    for part in (inner.graph, after.graph):
        graph.node.extend(part.node)
        graph.initializer.extend(part.initializer)
    del graph.output[:], graph.value_info[:]
    graph.output.extend(after.graph.output)
    graph.name, before.doc_string, before.producer_name = "segmenter", _MANUAL, "sigvox"
    return before.SerializeToString()


def network_nodes(model: Any) -> list[Any]:
    return [
        node
        for node in model.graph.node
        if node.output[0].startswith("net/") or node.output[0] in ("logits", "present")
    ]


def rebuild(model: Any, nodes: list[Any], constants: list[Any]) -> None:
    """Give a model these nodes, and those of the constants that they use."""
    old, used = model.graph, {name for node in nodes for name in node.input}
    kept = [tensor for tensor in constants if tensor.name in used]
    old.CopyFrom(onnx().helper.make_graph(nodes, old.name, old.input, old.output, kept))


def piece(model: Any, nodes: list[Any], inputs: dict[str, Any], outputs: list[str]) -> Any:
    """Run some of a model's nodes on these arrays, and return the named values."""
    import onnxruntime

    library, used = onnx(), {name for node in nodes for name in node.input}
    helper = library.helper
    given = [
        helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), None) for k, v in inputs.items()
    ]
    constants = [tensor for tensor in model.graph.initializer if tensor.name in used - inputs.keys()]
    graph = helper.make_graph(nodes, "piece", given, [library.ValueInfoProto(name=name) for name in outputs], constants)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level, options.enable_cpu_mem_arena = 1, 3, False
    whole = helper.make_model(graph, ir_version=model.ir_version, opset_imports=model.opset_import)
    return onnxruntime.InferenceSession(whole.SerializeToString(), options, ["CPUExecutionProvider"]).run(None, inputs)
