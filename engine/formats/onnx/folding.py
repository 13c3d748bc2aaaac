"""Compute the nodes whose inputs are all constants, with the `onnx` package's references."""

import copy
import math
from collections.abc import Mapping

import numpy as np
import onnx
from onnx import helper

from engine.formats.importing.consumption import ignoring
from engine.formats.importing.values import require_room
from engine.formats.onnx.inference import inferred_shapes
from engine.formats.onnx.layer import attributes_of
from engine.graph.ops import Array

_FIRST_QUANTIZE_REFERENCE = 21
"""The `onnx` package has no reference for the QuantizeLinear of earlier opsets."""


def can_fold(operator: str) -> bool:
    """Return whether an operator is standard, deterministic and sure to end."""
    is_random = operator == "Bernoulli" or "Random" in operator
    return onnx.defs.has(operator) and operator not in ("Loop", "Scan") and not is_random


def fold(
    node: onnx.NodeProto, constants: Mapping[str, Array], opset: int, room: int
) -> list[Array]:
    """Compute a node's outputs. It is refused if one would have more than `room` elements."""
    from onnx.reference import ReferenceEvaluator  # It is slow to import, and often not needed.

    # The reference knows the attributes of the operator's newest version too.
    schemas = [onnx.defs.get_schema(node.op_type)]
    if onnx.defs.has(node.op_type, opset):
        schemas.append(onnx.defs.get_schema(node.op_type, opset))
    known = " ".join(name for schema in schemas for name in schema.attributes)
    attributes_of(node).require_consumed(ignoring(known))
    if node.op_type == "QuantizeLinear":
        opset = max(opset, _FIRST_QUANTIZE_REFERENCE)
        node = copy.copy(node)
        node.domain = ""  # ONNX Runtime has the same operator in its own domain.

    types = {name: helper.np_dtype_to_tensor_dtype(x.dtype) for name, x in constants.items()}
    for shape in inferred_shapes(node, opset, constants, types).values():
        require_room(math.prod(length or 1 for length in shape), room)
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    evaluator = ReferenceEvaluator(helper.make_graph([node], "", [], outputs), {"": opset})
    return [np.asarray(result) for result in evaluator.run(None, dict(constants))]
