"""Append the nodes and constants of one layer to an ONNX graph, each under a unique name."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from engine.graph import Node
from engine.graph.ops import Array, Shape
from engine.graph.types import TensorType

Operand = str | Array | Sequence[int] | float | None
"""A tensor's name, float32 weights, int64 numbers, a float32 scalar, or None for an omitted input.
"""


@dataclass(frozen=True)
class LayerWriter:
    """Appends the ONNX nodes of one layer to `target`. Calling it adds a node."""

    target: onnx.GraphProto
    node: Node
    input_shape: Shape
    output_shape: Shape
    input_type: TensorType

    @property
    def x(self) -> str:
        return self.node.inputs[0]

    def __call__(self, operator: str, *inputs: Operand, **attributes: Any) -> str:
        name = f"{self.node.output}/{operator}{len(self.target.node)}"
        names = [self._operand(x, f"{name}/{index}") for index, x in enumerate(inputs)]
        self.target.node.append(helper.make_node(operator, names, [name], name, **attributes))
        return name

    def another_output(self, role: str) -> str:
        """Give the last node one more output, and return its name."""
        outputs = self.target.node[-1].output
        outputs.append(f"{outputs[0]}/{role}")
        return outputs[-1]

    def name_output(self, index: int) -> None:
        """Make the last node's result one of the layer's later outputs."""
        self.target.node[-1].output[0] = self.node.outputs[index]

    def stored(self, array: Array) -> str:
        """Add a constant that keeps its element type, and return its name."""
        name = f"{self.node.output}/constant{len(self.target.initializer)}"
        self.target.initializer.append(numpy_helper.from_array(np.asarray(array, order="C"), name))
        return name

    def _operand(self, value: Operand, name: str) -> str:
        if value is None or isinstance(value, str):
            return value or ""
        dtype = np.int64 if isinstance(value, Sequence) else np.float32
        self.target.initializer.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name
