"""Keep the real length of each padded tensor, and of each shape that was read from one.

A padded tensor's shape is a constant at load, with the greatest length in place of the real one.
So such a constant has a mark for each of its numbers: 0 if the number is right as it is, the
number of a count if it stands for that count, or `_UNKNOWN` if it was computed from one.
"""

from collections.abc import Callable, Sequence

import numpy as np
import onnx

from engine.errors import ModelError
from engine.formats.importing.operators.padded import Length
from engine.formats.importing.values import Value, binary
from engine.formats.onnx.layer import OnnxLayer
from engine.formats.onnx.lengths.rules import MIXES_ROWS, length_of_result
from engine.formats.onnx.nodes import SourceNode
from engine.graph.ops import Array
from engine.graph.ops.base import require

_UNKNOWN = -1
_MOVING = {
    "Cast": 1, "Concat": None, "Gather": 1, "Identity": 1, "Reshape": 1, "Slice": 1, "Split": 1,
    "Squeeze": 1, "Unsqueeze": 1,
}  # fmt: skip
"""The operators that only move numbers, and how many of their first inputs those are."""
_SIZED_BY = {"ConstantOfShape": 0, "Expand": 1, "Range": 1, "Reshape": 1, "Slice": 2}
"""The operators that may take a count as a size, and the input in which they do."""
_COMPUTES_WITH_COUNT = "it computes with a length that depends on the data"


class LengthTracker:
    def __init__(self) -> None:
        self.lengths: dict[str, Length] = {}
        """The real length of each padded tensor."""
        self.marks: dict[str, Array] = {}
        """The marks of each constant that was computed from a padded tensor's shape."""
        self.producers: dict[str, SourceNode] = {}
        """The node that computes each of those tensors."""
        self._counts: list[Value] = []

    def affects(self, names: Sequence[str]) -> bool:
        """Return whether any of these tensors is padded, or was computed from such a shape."""
        return any(name in self.lengths or name in self.marks for name in names)

    def of_inputs(self, node: onnx.NodeProto) -> list[Length | None]:
        return [self.lengths.get(name) for name in node.input]

    def require_unmarked(self, names: Sequence[str]) -> None:
        require(self.marks.keys().isdisjoint(names), _COMPUTES_WITH_COUNT)

    def set_length(self, name: str, y: Value, length: Length | None) -> None:
        if length:
            # An axis of one row cannot be told from the other axes of length 1.
            require(y.shape[length.axis] > 1, "a length that depends on the data must exceed 1")
            self.lengths[name] = length

    def follow(
        self,
        layer: OnnxLayer,
        results: Sequence[Value],
        fold: Callable[[dict[str, Array]], list[Array]],
    ) -> None:
        """Record the lengths or marks of a node's results, which were imported as if none varied.

        `fold` computes the node for other constant inputs.
        """
        node = layer.node
        outputs = list(zip(filter(None, node.output), results, strict=True))
        lengths = self.of_inputs(node)
        if node.op_type in ("Shape", "Size"):
            if lengths[0]:
                self.marks[node.output[0]] = self._marks_of_shape(layer, lengths[0])
            return
        size_at = _SIZED_BY.get(node.op_type, len(node.input))
        size_name = "".join(node.input[size_at : size_at + 1])
        if any(lengths) or size_name in self.marks:
            self.require_unmarked([name for name in node.input if name != size_name])
            for name, y in outputs:
                self.set_length(name, y, self._length(layer, y, self.marks.get(size_name)))
            return
        require(all(isinstance(y, np.ndarray) for y in results), _COMPUTES_WITH_COUNT)
        moved = self._moved_marks(layer, fold)
        for index, (name, y) in enumerate(outputs):
            marks = np.broadcast_to(moved[index] if moved else _UNKNOWN, y.shape).astype(np.int64)
            if marks.any():
                self.marks[name] = marks

    def _marks_of_shape(self, layer: OnnxLayer, length: Length) -> Array:
        if layer.node.op_type == "Size":
            return np.array(_UNKNOWN)
        self._counts.append(length.count)
        marks = np.zeros(layer.x.ndim, np.int64)
        marks[length.axis] = len(self._counts)
        return marks[layer.integer("start", 0) : layer.integer("end", layer.x.ndim)]

    def _moved_marks(
        self, layer: OnnxLayer, fold: Callable[[dict[str, Array]], list[Array]]
    ) -> list[Array] | None:
        """Return the marks of a node's constant results, or None if they are all unknown."""
        node = layer.node
        values = {name: layer.constant(at, "input") for at, name in enumerate(node.input) if name}
        marks = {
            name: self.marks.get(name, np.zeros(x.shape, np.int64)) for name, x in values.items()
        }
        if node.op_type in _MOVING or node.op_type == "Where":
            data = (
                node.input[1:] if node.op_type == "Where" else node.input[: _MOVING[node.op_type]]
            )
            if any(name in self.marks for name in values if name not in data):
                return None
            return fold(values | {name: marks[name] for name in data})
        unmarked = [x for name, x in values.items() if name not in self.marks]
        if len(values) != 2 or len(unmarked) != 1:
            return None
        (own,) = (marks[name] for name in values if name in self.marks)
        if node.op_type == "Add" and not unmarked[0].any():
            return [own]
        # PyTorch's `expand` asks of each size whether it is -1, which no count is.
        if node.op_type == "Equal" and (unmarked[0] < 0).all():
            return [np.minimum(own, 0)]
        return None

    def _length(self, layer: OnnxLayer, y: Value, size_marks: Array | None) -> Length:
        """Return the real length of a result that is padded, or that is sized by a count."""
        operator = layer.node.op_type
        lengths = self.of_inputs(layer.node)
        if operator == "Slice":
            return self._sliced(layer, y, size_marks)
        stated = None
        if size_marks is not None:
            marks = size_marks.ravel()
            require(np.count_nonzero(marks) == 1 and marks.max() > 0, _COMPUTES_WITH_COUNT)
            axis = y.ndim - len(marks) + int(marks.argmax())
            stated = Length(axis, self._counts[marks.max() - 1])
        if operator == "Range":
            starts_at_zero = layer.scalar_input(0, "start") == 0
            require(starts_at_zero and layer.scalar_input(2, "step") == 1, _COMPUTES_WITH_COUNT)
        if stated and not any(lengths):
            is_stretched = (
                operator != "Expand" or _size_from_end(layer.x, y.ndim - stated.axis) == 1
            )
            require(operator != "Reshape" and is_stretched, MIXES_ROWS)
            return stated
        length = length_of_result(layer, lengths, y)
        require(not stated or stated.axis == length.axis, MIXES_ROWS)
        if operator == "Reshape" and not stated:
            require(layer.integers("shape", at=1)[length.axis] in (0, -1), MIXES_ROWS)
        return length

    def _sliced(self, layer: OnnxLayer, y: Value, end_marks: Array | None) -> Length:
        """Return the length of a slice.

        Along the variable axis, it may only take the first rows.
        """
        length = self.lengths.get(layer.node.input[0])
        starts = layer.integers("starts", at=1)
        ends = layer.integers("ends", at=2)
        axes = layer.axes(at=3) or range(len(starts))
        steps = layer.integers("steps", at=4) or [1] * len(starts)
        marks = [0] * len(starts) if end_marks is None else end_marks.tolist()
        for axis, start, end, step, mark in zip(axes, starts, ends, steps, marks, strict=True):
            if not mark and not (length and axis == length.axis):
                continue
            is_prefix = start == 0 and step == 1 and end > 0 and mark != _UNKNOWN
            require(is_prefix and (not length or axis == length.axis), MIXES_ROWS)
            limit = self._counts[mark - 1] if mark else y.shape[axis]
            count = length.count if length else np.array(y.shape[axis])
            length = Length(axis, binary("min", count, limit))
        if not length:
            raise ModelError(MIXES_ROWS)
        return length


def _size_from_end(x: Value, distance: int) -> int:
    return x.shape[-distance] if distance <= x.ndim else 1


def gives_nothing(branch: onnx.GraphProto) -> bool:
    """Return whether a branch consists of empty constants alone."""
    nodes = [node for node in branch.node if node.op_type != "Identity"]
    if any(node.op_type != "Constant" for node in nodes):
        return False
    constants = [*branch.initializer, *(node.attribute[0].t for node in nodes)]
    return bool(constants) and all(0 in constant.dims for constant in constants)
