"""For each operator that keeps rows apart: which axis of its result has the variable length."""

import math
from collections.abc import Callable, Sequence

from engine.errors import ModelError
from engine.formats.importing.operators.padded import Length
from engine.formats.importing.values import Value, scaled
from engine.formats.onnx.importers import elementwise
from engine.formats.onnx.importers.reduce import reduction_settings
from engine.formats.onnx.layer import OnnxLayer
from engine.graph.ops.base import require

Lengths = Sequence[Length | None]
"""The real length of each input that has a variable one."""
Rule = Callable[[OnnxLayer, Lengths, Value], Length]
"""Returns the length of a layer's result, or refuses the layer."""

MIXES_ROWS = "it works along an axis whose length depends on the data"


def length_of_result(layer: OnnxLayer, lengths: Lengths, y: Value) -> Length:
    """Return the real length of a result, for a layer of which some input has a variable one."""
    operator = layer.node.op_type
    if operator not in _RULES:
        raise ModelError("before other layers, it cannot take a length that depends on the data")
    return _RULES[operator](layer, lengths, y)


def _only_first(lengths: Lengths) -> Length:
    first, *others = lengths
    require(not any(others), MIXES_ROWS)
    assert first
    return first


def _broadcasting(layer: OnnxLayer, lengths: Lengths, y: Value) -> Length:
    inputs = [layer.optional(index) for index in range(len(lengths))]
    varying = [(x, length) for x, length in zip(inputs, lengths, strict=True) if length]
    from_end = {x.ndim - length.axis for x, length in varying if x is not None}
    require(len(from_end) == 1, MIXES_ROWS)
    (distance,) = from_end
    for x, length in zip(inputs, lengths, strict=True):
        if x is not None and not length and x.ndim >= distance:
            require(x.shape[-distance] == 1, MIXES_ROWS)
    return Length(y.ndim - distance, varying[0][1].count)


def _as_batch(layer: OnnxLayer, lengths: Lengths, y: Value) -> Length:
    """Pass the length through a layer that treats its first axis as a batch."""
    length = _only_first(lengths)
    require(length.axis == 0 and layer.x.ndim > 1 and y.shape[0] == layer.x.shape[0], MIXES_ROWS)
    require(layer.node.op_type != "Gemm" or not layer.flag("transA"), MIXES_ROWS)
    return length


def _along_later_axis(layer: OnnxLayer, lengths: Lengths, y: Value) -> Length:
    length = _only_first(lengths)
    is_old_softmax = layer.opset < 13 and "Softmax" in layer.node.op_type
    require(length.axis < layer.axis(1 if is_old_softmax else -1), MIXES_ROWS)
    return length


def _reshaped(layer: OnnxLayer, lengths: Lengths, y: Value) -> Length:
    """Pass the length to the axis whose outermost factor the rows become."""
    length = _only_first(lengths)
    room = layer.x.shape[length.axis]
    before = math.prod(layer.x.shape[: length.axis])
    for axis, size in enumerate(y.shape):
        if math.prod(y.shape[:axis]) == before and size % room == 0:
            return Length(axis, scaled(length.count, size // room))
    raise ModelError(MIXES_ROWS)


def _transposed(layer: OnnxLayer, lengths: Lengths, y: Value) -> Length:
    length = _only_first(lengths)
    order = layer.integers("perm") or list(range(y.ndim))[::-1]
    return Length(order.index(length.axis), length.count)


def _expanded(layer: OnnxLayer, lengths: Lengths, y: Value) -> Length:
    length = _only_first(lengths)
    return Length(length.axis + y.ndim - layer.x.ndim, length.count)


def _joined(layer: OnnxLayer, lengths: Lengths, y: Value) -> Length:
    first = lengths[0]
    require(first and all(length and length.axis == first.axis for length in lengths), MIXES_ROWS)
    assert first
    require(len(lengths) == 1 or layer.axis(1) != first.axis, MIXES_ROWS)
    return first


def _split(layer: OnnxLayer, lengths: Lengths, y: Value) -> Length:
    length = _only_first(lengths)
    require(layer.axis(0) != length.axis, MIXES_ROWS)
    return length


def _gathered(layer: OnnxLayer, lengths: Lengths, y: Value) -> Length:
    """Pass on the indices' length, or else that of another axis than the one that they index."""
    data, indices = lengths
    axis = layer.axis(0)
    if indices:
        require(not data or data.axis == axis, MIXES_ROWS)
        return Length(axis + indices.axis, indices.count)
    assert data
    require(data.axis != axis, MIXES_ROWS)
    return data if data.axis < axis else Length(data.axis + layer[1].ndim - 1, data.count)


def _reduced(layer: OnnxLayer, lengths: Lengths, y: Value) -> Length:
    length = _only_first(lengths)
    axes, keep = reduction_settings(layer)
    require(length.axis not in axes, MIXES_ROWS)
    dropped = 0 if keep else sum(axis < length.axis for axis in axes)
    return Length(length.axis - dropped, length.count)


def _one_for_each_box(layer: OnnxLayer, lengths: Lengths, y: Value) -> Length:
    images, boxes, _ = lengths
    require(not images and boxes and boxes.axis == 0, MIXES_ROWS)
    assert boxes
    return boxes


_BATCHED = """AveragePool BatchNormalization Conv ConvTranspose Gemm GlobalAveragePool GlobalMaxPool
    GroupNormalization InstanceNormalization MatMul MaxPool Resize"""
_RULES: dict[str, Rule] = {
    **dict.fromkeys([*elementwise.IMPORTERS, "Identity"], _broadcasting),
    **dict.fromkeys(_BATCHED.split(), _as_batch),
    **dict.fromkeys(("LayerNormalization", "LogSoftmax", "Softmax"), _along_later_axis),
    **dict.fromkeys(("Flatten", "Reshape", "Squeeze", "Unsqueeze"), _reshaped),
    **dict.fromkeys(("ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum"), _reduced),
    "Concat": _joined,
    "Expand": _expanded,
    "Gather": _gathered,
    "RoiAlign": _one_for_each_box,
    "Split": _split,
    "Transpose": _transposed,
}
