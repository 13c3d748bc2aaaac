"""Nodes whose inputs are all constants are computed at load, by the `onnx` package's references."""

import math
from collections.abc import Mapping

import numpy as np
import onnx
from onnx import helper
from onnx.reference import ReferenceEvaluator

from engine.formats.importing.values import require_room
from engine.formats.onnx.inference import inferred_shapes
from engine.graph.ops import Array


def fold(
    node: onnx.NodeProto, constants: Mapping[str, Array], opset: int, room: int
) -> list[Array]:
    """The outputs of a node whose inputs are all known, if they have at most `room` elements."""
    types = {name: helper.np_dtype_to_tensor_dtype(x.dtype) for name, x in constants.items()}
    for shape in inferred_shapes(node, opset, constants, types).values():
        require_room(math.prod(length or 1 for length in shape), room)
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    evaluator = ReferenceEvaluator(helper.make_graph([node], "", [], outputs), {"": opset})
    with np.errstate(all="ignore"):
        return [np.asarray(result) for result in evaluator.run(None, dict(constants))]
