"""Give every input of an ONNX model a fixed shape."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto

from engine.errors import ModelError
from engine.formats.onnx.file import read_tensor
from engine.graph.ops import Shape, Size, show
from engine.graph.types import FLOAT, TensorType

OPEN_SIZE = "The file leaves open the size of input"
_CHANNEL_COUNTS = (1, 2, 3, 4)
_NOT_NUMBERS = (
    TensorProto.UNDEFINED,
    TensorProto.STRING,
    TensorProto.COMPLEX64,
    TensorProto.COMPLEX128,
)


@dataclass(frozen=True)
class Input:
    name: str
    shape: Shape
    type: int
    """One of `TensorProto`'s element types."""
    channels_last: bool
    note: str | None
    """What was assumed about its size."""
    coding: TensorType = FLOAT
    """Its scale and zero point, if it is quantised."""


def declared_shape(kind: onnx.TypeProto) -> tuple[int | None, ...] | None:
    """With None for a dynamic size, or in place of the whole if not even the rank is given."""
    if not kind.tensor_type.HasField("shape"):
        return None
    return tuple(d.dim_value if d.dim_value > 0 else None for d in kind.tensor_type.shape.dim)


def fix_inputs(graph: onnx.GraphProto, size: Size | None) -> list[Input]:
    """The real inputs. A dynamic batch is 1; a dynamic size is `size`, or a default."""
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [_fixed(value, graph, size) for value in graph.input if value.name not in weights]
    if not inputs:
        raise ModelError("The model has no input.")
    return inputs


def with_coding(x: Input, graph: onnx.GraphProto, path: Path) -> Input:
    """An input of 8 bits is quantised if the first layer to compute with it gives it a scale."""
    dtype = "uint8" if x.type == TensorProto.UINT8 else "int8" * (x.type == TensorProto.INT8)
    stored, name = {tensor.name: tensor for tensor in graph.initializer}, x.name
    for node in graph.node if dtype else ():
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            stored[node.output[0]] = node.attribute[0].t
        elif node.input[:1] == [name] and node.op_type in ("Identity", "Reshape", "Transpose"):
            name = node.output[0]
        elif node.input[:1] == [name] and node.op_type.startswith(
            ("Dequantize", "QLinear", "QGemm")
        ):
            tensors = [stored.get(each) for each in node.input[1:3] if each]
            scale, *zero = (np.empty(0) if t is None else read_tensor(t, path) for t in tensors)
            if all(each.size == 1 for each in (scale, *zero)) and 0 < scale.item() < np.inf:
                grid = (float(np.float32(scale.item())),), (int(zero[0].item()) if zero else 0,)
                return replace(x, coding=TensorType("uint8" if dtype == "uint8" else "int8", *grid))
    return x


def is_channels_last(shape: tuple[int | None, ...]) -> bool:
    return len(shape) == 4 and shape[3] in _CHANNEL_COUNTS and shape[1] not in _CHANNEL_COUNTS


def at_size(x: Input, size: Size | None) -> Shape:
    """Its shape for a picture of that size."""
    if not size:
        return x.shape
    if len(x.shape) < 3 and x.shape[-2:] != size[::-1]:
        raise ModelError(f"The model's input of {show(x.shape)} is no picture, so it has no size.")
    return (
        (x.shape[0], *size[::-1], x.shape[3]) if x.channels_last else (*x.shape[:-2], *size[::-1])
    )


def _fixed(value: onnx.ValueInfoProto, graph: onnx.GraphProto, size: Size | None) -> Input:
    if value.type.tensor_type.elem_type in _NOT_NUMBERS:
        raise ModelError(f"Input '{value.name}' is not a tensor of real numbers.")
    if any(d.HasField("dim_value") and not d.dim_value for d in value.type.tensor_type.shape.dim):
        raise ModelError(f"Input '{value.name}' is empty: one of its sizes is 0.")
    declared = declared_shape(value.type)
    lengths = (None,) * 4 if declared is None else declared
    defaults, last, note = (1,) * len(lengths), False, None
    if len(lengths) == 4:
        last = is_channels_last(lengths)
        width, height = size or _default_size(graph)
        defaults = (1, height, width, 3) if last else (1, _channels(value, graph), height, width)
    shape = tuple(length or default for length, default in zip(lengths, defaults, strict=True))
    if None in lengths[1:] and not (size and len(lengths) == 4):
        note = f"{OPEN_SIZE} '{value.name}'; {show(shape)} is assumed."
        note += " Set the input size to change it." if len(lengths) == 4 else ""
    return Input(value.name, shape, value.type.tensor_type.elem_type, last, note)


def _default_size(graph: onnx.GraphProto) -> Size:
    """What most detectors take if an output is a table of candidates, else what classifiers do."""
    ranks = {len(declared_shape(output.type) or ()) for output in graph.output}
    return (640, 640) if 3 in ranks else (224, 224)


def _channels(value: onnx.ValueInfoProto, graph: onnx.GraphProto) -> int:
    """As many as the convolution that reads the input takes, or 3."""
    shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Conv" and node.input[0] == value.name and node.input[1] in shapes:
            groups = next((a.i for a in node.attribute if a.name == "group"), 1)
            return shapes[node.input[1]][1] * groups
    return 3
