"""ONNX nodes to the host operators of the graph, and back."""

import inspect
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from engine.errors import ModelError
from engine.formats.importing.consumption import ignoring
from engine.formats.onnx.harmless import harmless_attributes
from engine.formats.onnx.inputs import declared_shape
from engine.formats.onnx.layer import attributes_of
from engine.formats.onnx.problems import layer_name
from engine.graph import HostTail
from engine.graph.host.tail import OPERATORS, Block, HostNode
from engine.graph.ops import Array

_BECAME_INPUTS = {
    "Clip": ("min", "max"),
    "Pad": ("pads", "value"),
    "Slice": ("starts", "ends", "axes"),
    "Split": ("split",),
    "TopK": ("k",),
    **{name: ("axes",) for name in OPERATORS if name.startswith(("Reduce", "Squeeze", "Unsq"))},
}
"""Attributes of older opsets, in the order of the inputs that they are now."""


def require_host_attributes(node: onnx.NodeProto) -> None:
    """Refuse a node with an attribute that its host operator does not take."""
    harmless = harmless_attributes(node.op_type)
    attributes_of(node).require_consumed({**harmless, **ignoring(" ".join(_taken(node.op_type)))})


def _taken(operator: str) -> list[str]:
    """Return the names of the attributes that the host's version of an operator takes."""
    if operator == "If":
        return ["then_branch", "else_branch"]
    function = OPERATORS.get(operator)
    if not (inspect.isfunction(function) and function.__module__.startswith("engine.")):
        return []  # It is NumPy's own function, which has no attributes.
    return [*inspect.signature(function).parameters, *_BECAME_INPUTS.get(operator, ())]


def read_tail(graph: onnx.GraphProto, opset: int) -> HostTail:
    """The inputs of `graph` are what the device hands over."""
    inputs = {x.name: _type_name(x.type.tensor_type.elem_type) for x in graph.input}
    return HostTail(read_block(graph, opset), inputs, _output_shapes(graph, opset))


def read_block(graph: onnx.GraphProto, opset: int) -> Block:
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    nodes = tuple(made for node in graph.node for made in _read_node(node, opset, constants))
    return Block(nodes, constants, tuple(y.name for y in graph.output))


def _read_node(node: onnx.NodeProto, opset: int, constants: dict[str, Array]) -> Iterator[HostNode]:
    name, operator, inputs, y = layer_name(node), node.op_type, list(node.input), node.output[0]
    attributes = {a.name: _attribute(a, opset) for a in node.attribute}
    if operator == "Constant":
        ((key, value),) = attributes.items()
        constants[y] = np.asarray(value, np.float32 if "float" in key else None)
        return
    if operator not in OPERATORS and operator != "If":
        raise ModelError(
            f"{operator} ('{name}') is not supported in a branch that runs on the host."
        )
    try:
        require_host_attributes(node)
    except ModelError as error:
        raise ModelError(f"{operator} ('{name}'): {error}.") from None
    attributes = {key: value for key, value in attributes.items() if key in _taken(operator)}
    if attributes.keys() & (moved := _BECAME_INPUTS.get(operator, ())):
        for key in moved:
            inputs.append(f"{y}/{key}" if key in attributes else "")
            if key in attributes:
                value = attributes.pop(key)
                constants[inputs[-1]] = (
                    np.array(value, np.float32)
                    if isinstance(value, float)
                    else np.array(value, np.int64, ndmin=1)
                )
    if operator == "Split" and len(inputs) < 2:
        attributes["num_outputs"] = len(node.output)
    if operator == "Cast":
        attributes["to"] = _type_name(attributes["to"])
    if wanted := attributes.pop("output_dtype", 0):
        attributes["output_dtype"] = _type_name(wanted)
    if operator.endswith("Softmax") and opset < 13:  # It took all axes from `axis` on together.
        yield HostNode(
            name, "Flatten", (inputs[0],), (f"{y}/flat",), {"axis": attributes.get("axis", 1)}
        )
        yield HostNode(name, operator, (f"{y}/flat",), (f"{y}/rows",))
        yield HostNode(name, "Shape", (inputs[0],), (f"{y}/shape",))
        yield HostNode(name, "Reshape", (f"{y}/rows", f"{y}/shape"), (y,))
    else:
        yield HostNode(name, operator, tuple(inputs), tuple(node.output), attributes)


def _attribute(attribute: onnx.AttributeProto, opset: int) -> Any:
    match value := helper.get_attribute_value(attribute):
        case onnx.GraphProto():
            return read_block(value, opset)
        case onnx.TensorProto():
            return numpy_helper.to_array(value)
    return value.decode() if isinstance(value, bytes) else value


def _type_name(kind: int) -> str:
    return helper.tensor_dtype_to_np_dtype(kind).name


def _output_shapes(graph: onnx.GraphProto, opset: int) -> dict[str, tuple[int | None, ...]]:
    """What follows from the inputs' sizes, and for the rest what the file declares."""
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
    given = {value.name: value.type for value in graph.input}
    for output in model.graph.output:
        output.ClearField("type")
    inferred = onnx.shape_inference.infer_shapes(model, data_prop=True).graph.output
    shapes = {}
    for written, output in zip(graph.output, inferred, strict=True):
        known = [declared_shape(t) for t in (given.get(output.name, output.type), written.type)]
        first, *others = [shape for shape in known if shape is not None] or [(None,)]
        second = others[0] if others and len(others[0]) == len(first) else first
        shapes[output.name] = tuple(a or b for a, b in zip(first, second, strict=True))
    return shapes


def write_block(block: Block, renamed: dict[str, str]) -> onnx.GraphProto:
    """At opset 20. The tensors in `renamed` are read under their new names."""
    outputs = [helper.make_empty_tensor_value_info(name) for name in block.outputs]
    graph = helper.make_graph([], "tail", [], outputs)
    graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in block.constants.items())
    for node in block.nodes:
        attributes = {}
        for key, value in node.attributes.items():
            if isinstance(value, Block):
                value = write_block(value, renamed)
            elif isinstance(value, np.ndarray):
                value = numpy_helper.from_array(value)
            attributes[key] = (
                helper.np_dtype_to_tensor_dtype(np.dtype(value))
                if key in ("to", "output_dtype")
                else value
            )
        inputs = [renamed.get(name, name) for name in node.inputs]
        name = (
            node.name if all(node.name != other.name for other in graph.node) else node.outputs[0]
        )
        graph.node.append(helper.make_node(node.operator, inputs, node.outputs, name, **attributes))  # type: ignore[arg-type]
    return graph
