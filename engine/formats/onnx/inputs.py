"""Find an ONNX model's inputs, with their sizes and their quantisation."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto

from engine.errors import ModelError
from engine.formats.importing.inputs import TEXT_LINE_SIZE, ModelInput, fixed_input, usual_size
from engine.formats.importing.stated_shapes import PartialShape
from engine.formats.onnx.file import read_tensor
from engine.graph.ops import Size
from engine.graph.types import FLOAT, TensorType

_NOT_NUMBERS = (
    TensorProto.UNDEFINED,
    TensorProto.STRING,
    TensorProto.COMPLEX64,
    TensorProto.COMPLEX128,
)
_KEEP_VALUES = ("Identity", "Reshape", "Transpose")
_TAKE_A_SCALE = ("Dequantize", "QLinear", "QGemm")
"""The prefixes of the operators whose second and third inputs describe their first."""


def declared_shape(kind: onnx.TypeProto) -> PartialShape | None:
    """Return the shape that a file states, or None if it does not even state the rank."""
    if not kind.tensor_type.HasField("shape"):
        return None
    return tuple(d.dim_value if d.dim_value > 0 else None for d in kind.tensor_type.shape.dim)


def type_name(element_type: int) -> str:
    """Return NumPy's name for one of `TensorProto`'s element types."""
    return onnx.helper.tensor_dtype_to_np_dtype(element_type).name


def element_type(name: str) -> int:
    """Return `TensorProto`'s element type for a NumPy type."""
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(name))


def model_inputs(graph: onnx.GraphProto, size: Size | None, path: Path) -> list[ModelInput]:
    """Return the graph's real inputs. Old files also list their weights as inputs."""
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [_input(x, graph, size, path) for x in graph.input if x.name not in weights]
    if not inputs:
        raise ModelError("The model has no input.")
    return inputs


def _input(
    value: onnx.ValueInfoProto, graph: onnx.GraphProto, size: Size | None, path: Path
) -> ModelInput:
    kind = value.type.tensor_type
    if kind.elem_type in _NOT_NUMBERS:
        raise ModelError(f"Input '{value.name}' is not a tensor of real numbers.")
    if any(dim.HasField("dim_value") and not dim.dim_value for dim in kind.shape.dim):
        raise ModelError(f"Input '{value.name}' is empty: one of its sizes is 0.")
    x = fixed_input(
        value.name,
        type_name(kind.elem_type),
        declared_shape(value.type),
        size,
        _usual_size(graph),
        _channels(value.name, graph),
    )
    return replace(x, type=_quantisation(x, graph, path))


def _usual_size(graph: onnx.GraphProto) -> Size:
    """Return the size for an open input. A lone softmax over a sequence reads a line of text."""
    shapes = [declared_shape(y.type) for y in graph.output]
    if len(shapes) == 1 and len(shapes[0] or ()) == 3:
        name = graph.output[0].name
        for node in reversed(graph.node):
            if name in node.output and node.op_type == "Identity":
                name = node.input[0]
            elif name in node.output and node.op_type in ("Softmax", "LogSoftmax"):
                return TEXT_LINE_SIZE
    return usual_size(shapes)


def _channels(name: str, graph: onnx.GraphProto) -> int:
    """Return how many channels the convolution that reads an input takes, or else 3."""
    shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Conv" and node.input[0] == name and node.input[1] in shapes:
            groups = next((each.i for each in node.attribute if each.name == "group"), 1)
            return shapes[node.input[1]][1] * groups
    return 3


def _quantisation(x: ModelInput, graph: onnx.GraphProto, path: Path) -> TensorType:
    """Return the type of an 8-bit input, if the first layer that computes with it has a scale."""
    if x.dtype not in ("uint8", "int8"):
        return FLOAT
    stored = {tensor.name: tensor for tensor in graph.initializer}
    name = x.name
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            stored[node.output[0]] = node.attribute[0].t
        elif node.input[:1] == [name] and node.op_type in _KEEP_VALUES:
            name = node.output[0]
        elif node.input[:1] == [name] and node.op_type.startswith(_TAKE_A_SCALE):
            tensors = [stored.get(each) for each in node.input[1:3] if each]
            scale, *zero = (np.empty(0) if t is None else read_tensor(t, path) for t in tensors)
            if all(each.size == 1 for each in (scale, *zero)) and 0 < scale.item() < np.inf:
                scales = (float(np.float32(scale.item())),)
                zeros = (int(zero[0].item()) if zero else 0,)
                return TensorType("uint8" if x.dtype == "uint8" else "int8", scales, zeros)
    return FLOAT
