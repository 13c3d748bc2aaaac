"""Turn a finished translation into a graph whose tensors and layers have the file's names."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

from engine.formats.importing.values import Symbol, Value
from engine.formats.onnx.inputs import Input
from engine.formats.onnx.order import reads
from engine.formats.onnx.problems import layer_name
from engine.formats.onnx.tail import read_tail
from engine.formats.onnx.translate import Translation
from engine.graph import Graph, GraphBuilder, HostTail, ops
from engine.graph.passes.quantised import simplified


def assemble(
    translation: Translation, inputs: Sequence[Input], outputs: Sequence[onnx.ValueInfoProto]
) -> Graph:
    tail, handed = None, [output.name for output in outputs]
    if translation.on_host:
        tail, handed = _tail(translation, outputs)
    results = {output.name for output in outputs}
    values = {
        name: (translation.value if name in results else translation.as_stored)(name)
        for name in handed
    }
    writer = _Writer({x: name for name, x in reversed(values.items()) if isinstance(x, Symbol)})
    for x in inputs:
        writer.names[id(translation.value(x.name))] = writer.builder.input(
            x.name, x.shape, x.coding
        )
    for node, made in translation.on_device:
        for index, (output, result) in enumerate(zip(node.output, made, strict=False)):
            if output and isinstance(result, Symbol):
                layer = f"{layer_name(node)}:{index}" if index else layer_name(node)
                taken = values.get(output, result) is not result
                writer.write(result, layer, f"{output}/real" if taken else output)
    for name, value in values.items():
        if (source := writer.write(value, name, f"{name}/value")) != name:
            writer.builder.add(name, ops.Unary("identity"), source, output=name)
    return simplified(writer.builder.build(handed, tail))


class _Writer:
    def __init__(self, output_names: dict[Symbol, str]) -> None:
        self.builder, self.output_names = GraphBuilder(), output_names
        self.names: dict[int, str] = {}
        self.outputs: dict[str, tuple[str, ...]] = {}
        """All of a layer's, by its first."""

    def write(self, value: Value, layer: str, output: str) -> str:
        """Add a value and what it needs, once. The steps of one node are named after it."""
        if id(value) in self.names:
            return self.names[id(value)]
        if isinstance(value, Symbol) and value.beside:
            first, place = value.beside
            name = self.outputs[self.write(first, layer, f"{output}/values")][place]
        elif isinstance(value, Symbol) and value.op:
            if isinstance(value.op, ops.Quantize) and id(value.inputs[0]) not in self.names:
                self.write(value.inputs[0], layer, f"{output}/real")  # What it rounds has the name.
                layer = f"{layer}/quantize"
            sources = [
                self.write(x, f"{layer}/{_role(x)}", f"{output}/{_role(x)}") for x in value.inputs
            ]
            node = self.builder.layer(
                layer, value.op, sources, [self.output_names.get(value, output)]
            )
            name, self.outputs[node.output] = node.output, node.outputs
        else:
            name = self.builder.constant(output, np.asarray(value, order="C"))
        self.names[id(value)] = name
        return name


def _role(value: Value) -> str:
    return value.op.kind if isinstance(value, Symbol) and value.op else "constant"


def _tail(
    translation: Translation, outputs: Sequence[onnx.ValueInfoProto]
) -> tuple[HostTail, list[str]]:
    """The host's nodes, and the names of the tensors that they take from the device."""
    graph = helper.make_graph(translation.on_host, "tail", [], outputs)
    needed = [*(name for node in graph.node for name in reads(node)), *(y.name for y in outputs)]
    for name in dict.fromkeys(needed):
        if name not in translation.host_tensors:
            value = translation.value(name)
            if isinstance(value, Symbol):
                kind = translation.types[name]
                graph.input.append(helper.make_tensor_value_info(name, kind, value.shape))
            else:
                graph.initializer.append(numpy_helper.from_array(value, name))
    return read_tail(graph, translation.opset), [value.name for value in graph.input]
