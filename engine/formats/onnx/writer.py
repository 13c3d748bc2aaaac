"""A model as an ONNX file."""

from pathlib import Path

import onnx
from onnx import TensorProto, helper, numpy_helper

from engine.errors import ModelError, OutputError
from engine.formats.onnx.exporters import OPSET, Writer, export
from engine.formats.onnx.file import MAX_FILE_BYTES
from engine.formats.onnx.metadata import metadata_of
from engine.graph import Graph
from engine.model import Model
from engine.storage import replacing


def write_onnx(model: Model, path: Path) -> None:
    """Write the model with its labels, head and preprocessing, which opening the file restores."""
    if path.suffix.lower() != ".onnx":
        raise OutputError(f"The name of an ONNX file ends in .onnx, and {path.name} does not.")
    if path.resolve() in {source.resolve() for source in model.files.paths}:
        raise OutputError(f"The model was read from {path}. Export it under another name.")
    data = to_onnx(model).SerializeToString()
    onnx.checker.check_model(data)
    with replacing(path) as draft:
        draft.write_bytes(data)


def to_onnx(model: Model) -> onnx.ModelProto:
    """In float32, with the graph's own fixed shapes."""
    graph = model.graph
    if 4 * (graph.parameters + sum(c.size for c in graph.constants.values())) >= MAX_FILE_BYTES:
        raise ModelError(f"{model.name} has over 2 GiB of weights, the limit of an ONNX file.")
    proto = onnx.ModelProto(producer_name="Layerscope")
    proto.graph.name = model.name or "model"
    proto.graph.input.extend(_declared(name, graph) for name in graph.inputs)
    proto.graph.initializer.extend(
        numpy_helper.from_array(v, k) for k, v in graph.constants.items()
    )
    _add_layers(proto.graph, graph)
    if graph.tail:
        opset = _add_tail(proto.graph, graph)
    else:
        opset = OPSET
        proto.graph.output.extend(_declared(name, graph) for name in graph.outputs)
    proto.opset_import.add(version=opset)
    proto.ir_version = helper.find_min_ir_version_for(proto.opset_import)
    helper.set_model_props(proto, metadata_of(model))
    if model.timing_only:
        proto.doc_string = "Timing only: the weights are random, and the outputs mean nothing."
    return proto


def _declared(name: str, graph: Graph) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, graph.shapes[name])


def _add_layers(target: onnx.GraphProto, graph: Graph) -> None:
    for node in graph.nodes:
        shapes = graph.shapes[node.inputs[0]], graph.shapes[node.output]
        try:
            export(node.op, Writer(target, node, *shapes))
        except ModelError as error:
            where = f"Layer '{node.name}' ({node.op.kind})"
            raise ModelError(f"{where} cannot be exported: {error}.") from None
        target.node[-1].name, target.node[-1].output[0] = node.name, node.output


def _add_tail(target: onnx.GraphProto, graph: Graph) -> int:
    """Append the host's nodes and the model's outputs. Returns the opset that they need."""
    from engine.formats.onnx.host import Tail

    if not isinstance(graph.tail, Tail):
        raise ModelError("A model that ends on the host can be exported with a batch of 1 only.")
    opset = max(OPSET, graph.tail.opset)
    source = onnx.version_converter.convert_version(graph.tail.model, opset).graph
    renamed = {}
    for value in source.input:
        if (kind := value.type.tensor_type.elem_type) != TensorProto.FLOAT:
            renamed[value.name] = f"{value.name}/cast"
            target.node.append(
                helper.make_node("Cast", [value.name], [renamed[value.name]], to=kind)
            )
    for node in source.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
    target.node.extend(source.node)
    target.initializer.extend(source.initializer)
    for output in source.output:
        kind = TensorProto.FLOAT if output.name in renamed else output.type.tensor_type.elem_type
        target.output.append(
            helper.make_tensor_value_info(output.name, kind, graph.results[output.name])
        )
    return opset
