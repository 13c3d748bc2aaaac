"""Convert ONNX nodes to the host tail's operators for data-dependent shapes, and back."""

import inspect
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from engine.errors import ModelError
from engine.formats.importing.consumption import ignoring
from engine.formats.importing.stated_shapes import PartialShape
from engine.formats.onnx.harmless import harmless_attributes
from engine.formats.onnx.inputs import declared_shape, element_type, type_name
from engine.formats.onnx.layer import attributes_of
from engine.formats.onnx.nodes import layer_name
from engine.graph import HostTail
from engine.graph.host.tail import OPERATORS, Block, HostNode
from engine.graph.ops import Array

HOST_ONLY = {
    "Compress", "ConstantOfShape", "If", "Loop", "NonMaxSuppression", "NonZero", "Range",
    "ScatterElements", "Trilu",
}  # fmt: skip
"""The operators that have no importer, and so may only end a model."""

_BECAME_INPUTS = {
    "Clip": ("min", "max"),
    "Pad": ("pads", "value"),
    "Slice": ("starts", "ends", "axes"),
    "Split": ("split",),
    "TopK": ("k",),
    **{name: ("axes",) for name in OPERATORS if name.startswith(("Reduce", "Squeeze", "Unsq"))},
}
"""The attributes of older opsets, in the order of the inputs that replaced them."""

_TYPE_ATTRIBUTES = ("to", "output_dtype")
"""These hold an element type, which the host's operators take by NumPy's name."""


def require_host_attributes(node: onnx.NodeProto) -> None:
    """Refuse a node with an attribute that its host operator does not take."""
    taken = ignoring(" ".join(_taken_attributes(node.op_type)))
    attributes_of(node).require_consumed({**harmless_attributes(node.op_type), **taken})


@cache
def _taken_attributes(operator: str) -> tuple[str, ...]:
    if operator == "If":
        return "then_branch", "else_branch"
    if operator == "Loop":
        return ("body",)
    function = OPERATORS.get(operator)
    if not (inspect.isfunction(function) and function.__module__.startswith("engine.")):
        return ()  # It is one of NumPy's functions, whose parameters are not attributes.
    return *inspect.signature(function).parameters, *_BECAME_INPUTS.get(operator, ())


def read_tail(graph: onnx.GraphProto, opset: int) -> HostTail:
    """Convert a graph whose inputs are the tensors that the layers before it compute."""
    inputs = {x.name: type_name(x.type.tensor_type.elem_type) for x in graph.input}
    return HostTail(read_block(graph, opset), inputs, _output_shapes(graph, opset))


def read_block(graph: onnx.GraphProto, opset: int) -> Block:
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    nodes = tuple(each for node in graph.node for each in _read_node(node, opset, constants))
    outputs = tuple(y.name for y in graph.output)
    return Block(nodes, constants, outputs, inputs=tuple(x.name for x in graph.input))


def _read_node(node: onnx.NodeProto, opset: int, constants: dict[str, Array]) -> Iterator[HostNode]:
    """Convert a node to opset 20. The constants that this needs are added to `constants`."""
    name = layer_name(node)
    operator = node.op_type
    output = node.output[0]
    attributes = {each.name: _attribute(each, opset) for each in node.attribute}
    if operator == "Constant":
        ((key, value),) = attributes.items()
        constants[output] = np.asarray(value, np.float32 if "float" in key else None)
        return
    if operator not in OPERATORS and operator not in ("If", "Loop"):
        raise ModelError(
            f"{operator} ('{name}') is not supported in a branch that runs on the host."
        )
    try:
        require_host_attributes(node)
    except ModelError as error:
        raise ModelError(f"{operator} ('{name}'): {error}.") from None
    attributes = {key: attributes[key] for key in _taken_attributes(operator) if key in attributes}

    inputs = list(node.input)
    moved = _BECAME_INPUTS.get(operator, ())
    if attributes.keys() & moved:
        for key in moved:
            inputs.append(f"{output}/{key}" if key in attributes else "")
            if key in attributes:
                constants[inputs[-1]] = _as_constant(attributes.pop(key))
    if operator == "Split" and len(inputs) < 2:
        attributes["num_outputs"] = len(node.output)
    for key in _TYPE_ATTRIBUTES:
        kind = attributes.pop(key, None)
        if kind:
            attributes[key] = type_name(kind)
    if operator.endswith("Softmax") and opset < 13:
        yield from _old_softmax(name, operator, inputs[0], output, attributes.get("axis", 1))
    else:
        yield HostNode(name, operator, tuple(inputs), tuple(node.output), attributes)


def _as_constant(value: Any) -> Array:
    if isinstance(value, float):
        return np.array(value, np.float32)
    return np.array(value, np.int64, ndmin=1)


def _old_softmax(name: str, operator: str, x: str, y: str, axis: int) -> Iterator[HostNode]:
    """Before opset 13, a softmax took all the axes from `axis` on together."""
    yield HostNode(name, "Flatten", (x,), (f"{y}/flat",), {"axis": axis})
    yield HostNode(name, operator, (f"{y}/flat",), (f"{y}/rows",))
    yield HostNode(name, "Shape", (x,), (f"{y}/shape",))
    yield HostNode(name, "Reshape", (f"{y}/rows", f"{y}/shape"), (y,))


def _attribute(attribute: onnx.AttributeProto, opset: int) -> Any:
    value = helper.get_attribute_value(attribute)
    if isinstance(value, onnx.GraphProto):
        return read_block(value, opset)
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return value.decode() if isinstance(value, bytes) else value


def _output_shapes(graph: onnx.GraphProto, opset: int) -> dict[str, PartialShape]:
    """Infer the outputs' sizes from the inputs', and take the rest from what the file states."""
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
    inputs = {value.name: value.type for value in graph.input}
    for output in model.graph.output:
        output.ClearField("type")
    inferred = onnx.shape_inference.infer_shapes(model, data_prop=True).graph.output
    shapes = {}
    for stated, output in zip(graph.output, inferred, strict=True):
        ours = declared_shape(inputs.get(output.name, output.type))
        theirs = declared_shape(stated.type)
        if ours is None:
            shapes[output.name] = (None,) if theirs is None else theirs
        elif theirs is None or len(theirs) != len(ours):
            shapes[output.name] = ours
        else:
            shapes[output.name] = tuple(a or b for a, b in zip(ours, theirs, strict=True))
    return shapes


def write_block(block: Block, renamed: dict[str, str]) -> onnx.GraphProto:
    """Write a block at opset 20. The tensors in `renamed` are read under their new names."""
    outputs = [helper.make_empty_tensor_value_info(name) for name in block.outputs]
    graph = helper.make_graph([], "tail", [], outputs)
    graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in block.constants.items())
    names: set[str] = set()
    for node in block.nodes:
        attributes = {key: _written(key, value, renamed) for key, value in node.attributes.items()}
        inputs = [renamed.get(name, name) for name in node.inputs]
        name = node.outputs[0] if node.name in names else node.name
        names.add(name)
        graph.node.append(helper.make_node(node.operator, inputs, node.outputs, name, **attributes))
    return graph


def _written(key: str, value: Any, renamed: dict[str, str]) -> Any:
    """Convert an attribute of a host operator to ONNX."""
    if isinstance(value, Block):
        graph = write_block(value, renamed)
        # A loop's body takes the turn and the condition, and then values of any type.
        for name, kind in zip(value.inputs, (TensorProto.INT64, TensorProto.BOOL), strict=False):
            graph.input.append(helper.make_tensor_value_info(name, kind, ()))
        graph.input.extend(map(helper.make_empty_tensor_value_info, value.inputs[2:]))
        return graph
    if isinstance(value, np.ndarray):
        return numpy_helper.from_array(value)
    return element_type(value) if key in _TYPE_ATTRIBUTES else value
