"""Ask the `onnx` package for the shapes of a node's outputs."""

import math
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import onnx
from onnx import helper, numpy_helper

from engine.formats.importing.stated_shapes import PartialShape
from engine.formats.importing.values import Value
from engine.formats.onnx.inputs import declared_shape
from engine.formats.onnx.layer import attributes_of

_LARGEST_SHAPE_CONSTANT = 64
"""Only constants of up to this many elements can be shapes, axes or pads."""

_POOLS_FIXED_IN = 22
"""Before this opset, ONNX's inference counted a last window that begins in the padding."""


def is_unreliable(node: onnx.NodeProto) -> bool:
    """Return whether ONNX's inference is known to differ from ONNX Runtime on such a node.

    It rounds a resize by scales in another precision, and misreads a transposed convolution's
    `output_shape` and `auto_pad`. The shapes in a file usually come from that inference.
    """
    attributes = attributes_of(node)
    if node.op_type == "ConvTranspose":
        return "output_shape" in attributes or b"SAME" in attributes.get("auto_pad", b"")
    return node.op_type in ("Resize", "Upsample") and not any(node.input[3:])


def inferred_shapes(
    node: onnx.NodeProto, opset: int, inputs: Mapping[str, Value], types: Mapping[str, int]
) -> dict[str, PartialShape]:
    """Return the output shapes that ONNX can infer. It knows only its standard operators."""
    if node.domain not in ("", "ai.onnx"):
        return {}
    if node.op_type in ("AveragePool", "LpPool", "MaxPool"):
        opset = max(opset, _POOLS_FIXED_IN)
    described = {
        name: helper.make_tensor_type_proto(types[name], x.shape) for name, x in inputs.items()
    }
    constants = {
        name: numpy_helper.from_array(x)
        for name, x in inputs.items()
        if isinstance(x, np.ndarray) and x.size <= _LARGEST_SHAPE_CONSTANT
    }
    try:
        schema = onnx.defs.get_schema(node.op_type, opset)
        outputs = onnx.shape_inference.infer_node_outputs(schema, node, described, constants)
    except (
        onnx.defs.SchemaError,
        onnx.shape_inference.InferenceError,
        onnx.checker.ValidationError,
    ):
        return {}
    shapes = {name: declared_shape(kind) for name, kind in outputs.items()}
    return {name: shape for name, shape in shapes.items() if shape is not None}


def all_shapes(proto: onnx.ModelProto) -> dict[str, PartialShape]:
    """Return the shape of every tensor that ONNX knows or can infer. It strips `proto`'s weights.

    After a layer that is not supported, only ONNX itself knows the shapes.
    """
    shapes: dict[str, PartialShape | None] = {}
    for weight in proto.graph.initializer:
        shapes[weight.name] = tuple(weight.dims)
        if math.prod(weight.dims) > _LARGEST_SHAPE_CONSTANT:
            weight.ClearField("raw_data")
    with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        proto = onnx.shape_inference.infer_shapes(proto)
    for tensor in (*proto.graph.value_info, *proto.graph.output):
        shapes[tensor.name] = declared_shape(tensor.type)
    return {name: shape for name, shape in shapes.items() if shape is not None}
