"""Give every input of an ONNX model a fixed shape."""

from dataclasses import dataclass

import onnx

from engine.errors import ModelError
from engine.graph.ops import Shape, show

Size = tuple[int, int]
"""Width and height."""

_CHANNEL_COUNTS = (1, 2, 3, 4)


@dataclass(frozen=True)
class Input:
    name: str
    shape: Shape
    type: int
    """One of `onnx.TensorProto`'s element types."""
    channels_last: bool
    note: str | None
    """What was assumed about its size."""


def declared_shape(kind: onnx.TypeProto) -> tuple[int | None, ...] | None:
    """With None for a dynamic size, or in place of the whole if not even the rank is given."""
    if not kind.tensor_type.HasField("shape"):
        return None
    return tuple(d.dim_value if d.dim_value > 0 else None for d in kind.tensor_type.shape.dim)


def fix_inputs(graph: onnx.GraphProto, asked: Size | None, usual: Size | None) -> list[Input]:
    """The real inputs. A dynamic batch is 1; a dynamic size is `asked`, `usual` or a default."""
    weights = {tensor.name for tensor in graph.initializer}
    values = [value for value in graph.input if value.name not in weights]
    if not values:
        raise ModelError("The model has no input.")
    inputs = [_fixed(value, graph, asked or usual) for value in values]
    first = inputs[0]
    size = first.shape[1:3] if first.channels_last else first.shape[2:]
    if asked and size != asked[::-1]:
        raise ModelError(
            f"The model's input is fixed at {show(first.shape)}, so it cannot take {show(asked)}. "
            "Leave the input size out, or export the model at that size or with dynamic axes."
        )
    return inputs


def _fixed(value: onnx.ValueInfoProto, graph: onnx.GraphProto, size: Size | None) -> Input:
    if not value.type.HasField("tensor_type"):
        raise ModelError(f"Input '{value.name}' is not a tensor, and only tensors are supported.")
    declared = declared_shape(value.type)
    lengths = (None,) * 4 if declared is None else declared
    defaults, last, note = (1,) * len(lengths), False, None
    if len(lengths) == 4:
        last = lengths[3] in _CHANNEL_COUNTS and lengths[1] not in _CHANNEL_COUNTS
        width, height = size or _default_size(graph)
        defaults = (1, height, width, 3) if last else (1, _channels(value, graph), height, width)
    shape = tuple(length or default for length, default in zip(lengths, defaults, strict=True))
    if None in lengths[1:] and not (size and len(lengths) == 4):
        note = f"The file leaves the size of input '{value.name}' open; {show(shape)} is assumed."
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
