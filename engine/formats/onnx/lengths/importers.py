"""Importers for the operators that make a variable length, or that must know of one."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from engine.formats.importing.operators import padded
from engine.formats.importing.operators.movement import concat, part
from engine.formats.importing.operators.padded import Length
from engine.formats.importing.operators.reductions import reduce_axes
from engine.formats.importing.values import LARGEST, Symbol, Value, binary, reshape
from engine.formats.onnx.file import read_tensor
from engine.formats.onnx.importers.reduce import reduction_settings
from engine.formats.onnx.layer import OnnxLayer
from engine.formats.onnx.lengths.rules import MIXES_ROWS, Lengths
from engine.graph import ops
from engine.graph.ops.base import require

Padded = tuple[Value, Length | None]
"""A result with its real length, if that varies."""


class File(NamedTuple):
    """The whole model, in which an importer can look ahead."""

    graph: onnx.GraphProto
    path: Path


def _non_zero(layer: OnnxLayer, lengths: Lengths, file: File) -> Padded:
    indices, count = padded.non_zero(layer.x, lengths[0])
    return indices, Length(1, count)


def _suppress(layer: OnnxLayer, lengths: Lengths, file: File) -> Padded:
    """Import an NMS as the graph's operator. Its rows are an image, a class and a box's index."""
    boxes = layer[0]
    scores = layer[1]
    require(scores.shape[:2] == (1, 1), "before other layers, it takes one image and one class")
    require(not lengths[1] or lengths[1].axis == 2, MIXES_ROWS)
    if layer.flag("center_point_box"):
        centres = part(boxes, 0, 2)
        halves = binary("mul", part(boxes, 2, 4), 0.5)
        boxes = concat([binary("sub", centres, halves), binary("add", centres, halves)], -1)

    (most,) = layer.integers("maximum of boxes", at=2) or [0]
    (iou,) = layer.numbers("IoU threshold", at=3) or [0.0]
    (lowest_score,) = layer.numbers("score threshold", at=4) or [-LARGEST]
    most = min(most, scores.shape[2], _rows_used(layer.node.output[0], file) or most)
    op = ops.NonMaxSuppression(most, most, iou, max(lowest_score, -LARGEST))
    indices, count = padded.suppress_padded(op, boxes, scores, lengths[1])
    rows = concat([np.zeros((most, 2), np.float32), reshape(indices, (most, 1))], 1)
    return rows, Length(0, count)


def _rows_used(tensor: str, file: File) -> int | None:
    """Return how many of a tensor's first rows the model uses, if it slices off the others.

    torchvision asks its NMS for every box, and then keeps a fixed number of them.
    """
    graph = file.graph
    graphs = list(_with_subgraphs(graph))
    nodes = [node for each in graphs for node in each.node]
    stored = {constant.name: constant for each in graphs for constant in each.initializer}
    stored |= {n.output[0]: n.attribute[0].t for n in nodes if n.op_type == "Constant"}
    branch_results = {
        y.name: name
        for node in nodes
        if node.op_type == "If"
        for branch in node.attribute
        for y, name in zip(branch.g.output, node.output, strict=False)
    }
    for _ in nodes:  # Each turn follows one layer, so a cycle cannot keep it going.
        readers = [node for node in nodes if tensor in node.input]
        if not readers and tensor in branch_results:
            tensor = branch_results[tensor]
            continue
        is_result = tensor in branch_results or any(y.name == tensor for y in graph.output)
        if len(readers) != 1 or is_result or readers[0].input[0] != tensor:
            return None
        (node,) = readers
        if node.op_type == "Slice":
            if not all(stored.get(name, onnx.TensorProto()).data_type for name in node.input[1:]):
                return None
            numbers = [read_tensor(stored[name], file.path).tolist() for name in node.input[1:]]
            match numbers:
                case [[0], [int(end)], *rest] if end > 0 and rest in ([], [[0]], [[0], [1]]):
                    return end
            return None
        takes_column = node.op_type == "Gather" and any(each.i == 1 for each in node.attribute)
        if not (takes_column or node.op_type in ("Cast", "Identity", "Squeeze")):
            return None
        tensor = node.output[0]
    return None


def _with_subgraphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _with_subgraphs(attribute.g)


def _scatter(layer: OnnxLayer, lengths: Lengths, file: File) -> Padded:
    """Import a scatter of whole rows, whose indices are one column that was expanded."""
    x, indices, updates = layer.all()
    layer.choice("reduction", "none")
    if isinstance(indices, Symbol) and isinstance(indices.op, ops.Expand):
        indices = indices.inputs[0]
    is_column = indices.shape == (updates.shape[0], *[1] * (x.ndim - 1))
    moves_rows = layer.axis(0) == 0 and is_column and updates.shape[1:] == x.shape[1:]
    require(moves_rows, "before other layers, it can only replace whole rows")
    require(all(length.axis == 0 for length in lengths if length), MIXES_ROWS)
    rows = reshape(indices, indices.shape[:1])
    return padded.scatter_rows(x, rows, updates, lengths[1]), lengths[0]


def extreme_of_rows(layer: OnnxLayer, length: Length) -> Value | None:
    """Import a maximum or minimum along the variable axis. Any other layer gives None."""
    function = {"ReduceMax": "max", "ReduceMin": "min"}.get(layer.node.op_type)
    if not function:
        return None
    axes, keep = reduction_settings(layer)
    if length.axis not in axes:
        return None
    return reduce_axes(function, padded.with_repeated_padding(layer.x, length), axes, keep)


IMPORTERS: dict[str, Callable[[OnnxLayer, Lengths, File], Padded]] = {
    "NonMaxSuppression": _suppress,
    "NonZero": _non_zero,
    "ScatterElements": _scatter,
}
"""The operators that otherwise run on the host, for a network that goes on after them."""
