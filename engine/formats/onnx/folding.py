"""Nodes whose inputs are all constants are computed at load, by the `onnx` package's references."""

import math
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from engine.formats.onnx.inputs import declared_shape
from engine.formats.onnx.layer import require_room
from engine.graph.ops import Array


def fold(
    node: onnx.NodeProto, constants: Mapping[str, Array], opset: int, room: int
) -> list[Array]:
    """The outputs of a node whose inputs are all known, if they have at most `room` elements."""
    types = {name: _type_of(value) for name, value in constants.items()}
    small = {name: numpy_helper.from_array(v) for name, v in constants.items() if v.size <= 64}
    with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        schema = onnx.defs.get_schema(node.op_type, opset)
        for kind in onnx.shape_inference.infer_node_outputs(schema, node, types, small).values():
            size = math.prod(length or 1 for length in declared_shape(kind) or ())
            require_room(size, room)
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    evaluator = ReferenceEvaluator(helper.make_graph([node], "", [], outputs), {"": opset})
    with np.errstate(all="ignore"):
        return [np.asarray(result) for result in evaluator.run(None, dict(constants))]


def _type_of(array: Array) -> onnx.TypeProto:
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
