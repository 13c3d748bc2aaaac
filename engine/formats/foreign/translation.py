"""Read another format as ONNX nodes of its own operators, each of which comes with its meaning."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from engine.formats.importing.values import Symbol, Value
from engine.formats.onnx.exporters import OPSET
from engine.formats.onnx.inputs import Input
from engine.formats.onnx.reader import translated
from engine.formats.onnx.translate import Translation
from engine.graph import ops
from engine.graph.graph import check_shape
from engine.graph.ops import Array, Shape, Size
from engine.graph.ops.base import require
from engine.model import Model
from engine.progress import Progress

PLANES = ":nchw"
"""After the name of a channels-last tensor that the graph has with its channels first."""


@dataclass(frozen=True)
class Stepped:
    """Weights that were integers, with the scales that they were multiplied by."""

    values: Array
    steps: Array


Result = Value | Stepped
Meaning = Callable[[list[Value | None], Array | None], Sequence[Result]]
"""From a layer's inputs, and the steps of its weights, to its outputs."""


@dataclass
class Outline:
    """A file's layers, under its own names for operators and tensors."""

    proto: onnx.ModelProto = field(default_factory=onnx.ModelProto)
    inputs: list[Input] = field(default_factory=list)
    constants: dict[str, Callable[[], Result]] = field(default_factory=dict)
    meanings: dict[str, Meaning] = field(default_factory=dict)
    """By each supported layer's first output."""

    def add(
        self,
        name: str,
        kind: str,
        inputs: Sequence[str],
        outputs: Sequence[str],
        meaning: Meaning | None,
    ) -> None:
        self.proto.graph.node.append(helper.make_node(kind, inputs, outputs, name))
        if meaning:
            self.meanings[outputs[0]] = meaning

    def describe(self, tensor: str, shape: Sequence[int | None]) -> None:
        """Record the shape that the file states for a tensor."""
        self.proto.graph.value_info.append(helper.make_tensor_value_info(tensor, 1, shape))

    def output(self, tensor: str, dtype: str, shape: Sequence[int | None]) -> None:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.proto.graph.output.append(helper.make_tensor_value_info(tensor, kind, shape))

    def model(self, path: Path, size: Size | None, progress: Progress) -> Model:
        return translated(self.proto, self.inputs, _Foreign(path, self), size, progress)


class _Foreign(Translation):
    def __init__(self, path: Path, outline: Outline) -> None:
        super().__init__(path, OPSET, outline.inputs, outline.proto.graph)
        self._outline = outline
        self._values |= {name: np.empty(0) for name in outline.constants}
        self._unread: Mapping[str, Callable[[], Result]] = outline.constants

    def value(self, name: str) -> Value:
        if name not in self._unread:
            return super().value(name)
        return self._without_steps(name, self._unread[name]())

    def holds_codes(self, name: str) -> bool:
        return False

    def _without_steps(self, name: str, result: Result) -> Value:
        if not isinstance(result, Stepped):
            return result if isinstance(result, Symbol) else np.asarray(result)
        self._steps[name] = result.steps
        return result.values

    def _is_stale(self, node: onnx.NodeProto, output: str, shape: Shape) -> bool:
        return False

    def _known_branch(self, node: onnx.NodeProto) -> None:
        return None

    def _supports(self, node: onnx.NodeProto, constant: bool) -> bool:
        return node.output[0] in self._outline.meanings

    def _place(self, node: onnx.NodeProto, names: list[str], constant: bool) -> None:
        inputs = [self.value(name) if name else None for name in node.input]
        steps = next((self._steps[name] for name in node.input[:2] if name in self._steps), None)
        with np.errstate(all="ignore"):
            results = self._outline.meanings[node.output[0]](inputs, steps)
        outputs = {y.name for y in self._outline.proto.graph.output}
        named, shown = helper.make_node(node.op_type, [], [], node.name), []
        for name, result in zip(node.output, results, strict=False):
            if constant and steps is not None:
                self._steps[name] = steps
            self._values[name] = value = self._without_steps(name, result)
            if isinstance(value, Symbol):
                check_shape(value.shape, "its output")
            if (planes := planes_of(value)) is not None and not constant:
                named.output.append(name + PLANES)
                shown.append(planes)
            if planes is None or name in outputs:
                named.output.append(name)
                shown.append(value)
        require(
            not self._needed.intersection(node.output[len(results) :]),
            "only its first output is supported",
        )
        self.on_device.append((named, shown))


def planes_of(x: Value | None) -> Value | None:
    """The image that a channels-last tensor is a transpose of."""
    if isinstance(x, Symbol) and isinstance(x.op, ops.Transpose) and x.op.order == (0, 2, 3, 1):
        return x.inputs[0]
    return None
