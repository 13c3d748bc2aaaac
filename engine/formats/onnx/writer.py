"""Write a model as an ONNX file."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from engine.errors import ModelError
from engine.formats.onnx.exporters import OPSET, add_layers
from engine.formats.onnx.file import MAX_FILE_BYTES
from engine.formats.onnx.inputs import element_type
from engine.formats.onnx.tail import write_block
from engine.formats.own_metadata import metadata_of
from engine.graph import Graph, HostTail
from engine.graph.passes.placement import without_host_layers
from engine.graph.types import TensorType
from engine.model import Model
from engine.overwriting import FileKind, Originals

ONNX_EXPORT = FileKind("onnx", "an ONNX export", (".onnx",))


def write_onnx(model: Model, path: Path, overwrite: bool = False) -> None:
    """Write the model with its labels, head and preprocessing, which opening the file restores."""
    Originals(model.files.paths).check([(path, ONNX_EXPORT)], overwrite)
    data = to_onnx(model).SerializeToString()
    onnx.checker.check_model(data)
    with ONNX_EXPORT.writing(path, overwrite) as draft:
        draft.write_bytes(data)


def to_onnx(model: Model) -> onnx.ModelProto:
    """Convert a model. It computes in float32, and keeps its declared types and fixed shapes."""
    if model.graph.tail and model.graph.tail.items > 1:
        raise ModelError("A model that ends on the host can be exported with a batch of 1 only.")
    graph = without_host_layers(model.graph)
    if 4 * (graph.parameters + sum(c.size for c in graph.constants.values())) >= MAX_FILE_BYTES:
        raise ModelError(f"{model.name} has over 2 GiB of weights, the limit of an ONNX file.")
    proto = onnx.ModelProto(producer_name="Layerscope")
    proto.graph.name = model.name or "model"
    proto.graph.input.extend(_declared(name, graph) for name in graph.inputs)
    proto.graph.initializer.extend(
        numpy_helper.from_array(v, k) for k, v in graph.constants.items()
    )
    add_layers(proto.graph, graph)
    if graph.tail:
        _add_tail(proto.graph, graph, graph.tail)
    else:
        proto.graph.output.extend(_declared(name, graph) for name in graph.outputs)
    _cast_ends(proto.graph, graph)
    proto.opset_import.add(version=OPSET)
    proto.ir_version = helper.find_min_ir_version_for(proto.opset_import)
    helper.set_model_props(proto, metadata_of(model))
    if model.timing_only:
        proto.doc_string = "Timing only: the weights are random, and the outputs mean nothing."
    return proto


def _declared(name: str, graph: Graph) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, graph.shapes[name])


def _cast_ends(target: onnx.GraphProto, graph: Graph) -> None:
    """Give the inputs and outputs that are still float32 the types that the file declared."""
    converted: set[str] = set()
    for value in (*target.input, *target.output):
        name = value.name
        kind = value.type.tensor_type
        if name not in graph.declared or kind.elem_type != TensorProto.FLOAT:
            continue
        if name in converted:  # The input is also an output, and is passed on as it came.
            kind.elem_type = element_type(graph.declared[name])
            continue
        converted.add(name)
        inner = f"{name}/float32"
        for node in target.node:
            for ends in node.input, node.output:
                ends[:] = [inner if each == name else each for each in ends]
        kind.elem_type = element_type(graph.declared[name])
        if name in graph.inputs and graph.type(name).quantised:
            _dequantise_input(target, name, inner, graph.type(name))
        elif name in graph.inputs:
            target.node.insert(0, helper.make_node("Cast", [name], [inner], to=TensorProto.FLOAT))
        else:
            target.node.append(helper.make_node("Cast", [inner], [name], to=kind.elem_type))


def _dequantise_input(target: onnx.GraphProto, name: str, output: str, kind: TensorType) -> None:
    scale = numpy_helper.from_array(np.array(kind.scale[0], np.float32), f"{name}/scale")
    zero = numpy_helper.from_array(np.array(kind.zero[0], kind.dtype), f"{name}/zero")
    target.initializer.extend([scale, zero])
    inputs = [name, scale.name, zero.name]
    target.node.insert(0, helper.make_node("DequantizeLinear", inputs, [output]))


def _add_tail(target: onnx.GraphProto, graph: Graph, tail: HostTail) -> None:
    """Append the host's nodes and the model's outputs."""
    renamed = {name: f"{name}/cast" for name, kind in tail.inputs.items() if kind != "float32"}
    for name, cast in renamed.items():
        target.node.append(
            helper.make_node("Cast", [name], [cast], to=element_type(tail.inputs[name]))
        )
    source = write_block(tail.block, renamed)
    target.node.extend(source.node)
    target.initializer.extend(source.initializer)
    for name, shape in tail.outputs.items():
        kind = "float32" if name in renamed else graph.declared.get(name, "float32")
        target.output.append(helper.make_tensor_value_info(name, element_type(kind), shape))
