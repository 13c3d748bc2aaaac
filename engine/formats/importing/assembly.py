"""Turn a translation into a model, whose layers and tensors have the file's names."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from engine.formats.huggingface.configuration import hub_config
from engine.formats.importing.translation import Translation
from engine.formats.importing.values import Symbol, Value
from engine.formats.metadata import with_input_clues
from engine.formats.problems import Refusal
from engine.graph import Graph, GraphBuilder, ops, with_size
from engine.graph.ops import Size
from engine.graph.passes.placement import with_host_layers
from engine.graph.passes.quantised import simplified
from engine.input_settings import Preprocessing
from engine.model import Files, Model
from engine.origins import DEFAULT
from engine.progress import Progress


def build_model(
    translation: Translation,
    size: Size | None,
    progress: Progress,
    metadata: Mapping[str, str] | None = None,
) -> Model:
    """Run a translation, and return the model for images of `size`. It has no head yet."""
    translation.run(progress)
    source = translation.source
    assumptions = [x.assumption for x in source.inputs if x.assumption]
    problems = translation.problems.sentences()
    if problems:
        if translation.problems.may_depend_on_size:
            problems += assumptions
        sizes = [length for y in source.outputs for length in source.shapes.get(y, ()) if length]
        raise Refusal(problems, sizes, translation.listing())

    declared = {x: dtype for x, dtype in translation.declared_types().items() if dtype != "float32"}
    graph = with_host_layers(simplified(replace(_assemble(translation), declared=declared)))
    first = source.inputs[0]
    if first.at_size(size) != graph.input_shape:
        graph = with_size(graph, first.at_size(size))
    model = Model(
        _model_name(source.path),
        graph,
        Preprocessing(channels_last=first.channels_last),
        files=Files(network=source.path),
        origins={"input_size": DEFAULT} if assumptions else {},
    )
    return with_input_clues(model, metadata or {}, takes_floats="float" in first.dtype)


def _model_name(path: Path) -> str:
    """Return the name of the model in a file.

    The networks in a Hugging Face folder are all called `model`, so those take its name.
    """
    config = hub_config(path) if path.stem.split("_")[0] == "model" else None
    return config.parent.name + path.stem.removeprefix("model") if config else path.stem


def _assemble(translation: Translation) -> Graph:
    tail = translation.host_tail()
    names = list(tail.inputs) if tail else translation.source.outputs
    outputs = {name: translation.graph_output(name) for name in names}
    writer = _GraphWriter(outputs)
    for x in translation.source.inputs:
        writer.names[id(translation.value(x.name))] = writer.builder.input(x.name, x.shape, x.type)
    for layer, tensors, values in translation.imported:
        writer.file_layer = layer
        for index, (tensor, value) in enumerate(zip(tensors, values, strict=False)):
            if tensor and isinstance(value, Symbol):
                # An output that is handed over as quantised integers keeps the name for those.
                is_taken = outputs.get(tensor, value) is not value
                writer.write(
                    value,
                    f"{layer}:{index}" if index else layer,
                    f"{tensor}/real" if is_taken else tensor,
                )
    for name, value in outputs.items():
        written = writer.write(value, name, f"{name}/value")
        if written != name:
            writer.builder.add(name, ops.Unary("identity"), written, output=name)
    return writer.builder.build(names, tail)


class _GraphWriter:
    """Adds symbols to a graph. The layers within one layer of the file are named after it."""

    def __init__(self, outputs: Mapping[str, Value]) -> None:
        self.builder = GraphBuilder()
        self._outputs = outputs
        self.file_layer = ""
        """The name of the file's layer that is being written."""
        self.names: dict[int, str] = {}
        """The tensor that each value became, by the value's identity."""
        self._siblings: dict[str, tuple[str, ...]] = {}
        """All outputs of each layer, by the name of its first."""
        self._output_names: dict[tuple[Symbol, int], str] = {
            value.output_of or (value, 0): name
            for name, value in reversed(list(outputs.items()))
            if isinstance(value, Symbol)
        }

    def write(self, value: Value, layer: str, tensor: str) -> str:
        """Add a value and all that it depends on, unless it is there, and return its name."""
        if id(value) in self.names:
            return self.names[id(value)]
        if isinstance(value, Symbol) and value.output_of:
            first, index = value.output_of
            if isinstance(first.op, ops.NonMaxSuppression):
                # The device's decoding is named after this, and not after what the host does next.
                written = self.write(first, f"{self.file_layer}/nms", f"{self.file_layer}/nms")
            else:
                written = self.write(first, layer, f"{tensor}/values")
            name = self._siblings[written][index]
        elif isinstance(value, Symbol):
            name = self._write_layer(value, layer, tensor)
        else:
            name = self.builder.constant(tensor, np.asarray(value, order="C"))
        self.names[id(value)] = name
        return name

    def _write_layer(self, value: Symbol, layer: str, tensor: str) -> str:
        assert value.op
        if isinstance(value.op, ops.Quantize) and id(value.inputs[0]) not in self.names:
            # The layer whose result is quantised does the work, so it gets the name.
            self.write(value.inputs[0], layer, f"{tensor}/real")
            layer = f"{layer}/quantize"
        inputs = [
            self.write(x, f"{layer}/{_role(x)}", f"{tensor}/{_role(x)}") for x in value.inputs
        ]
        count = len(value.op.shapes(*(x.shape for x in value.inputs)))
        defaults = [tensor, *(f"{layer}:{index}" for index in range(1, count))]
        outputs = [self._tensor_name(value, index, name) for index, name in enumerate(defaults)]
        node = self.builder.layer(layer, value.op, inputs, outputs)
        self._siblings[node.output] = node.outputs
        return node.output

    def _tensor_name(self, first: Symbol, index: int, default: str) -> str:
        """Name an output of a layer. An inner tensor must not take the name of a model's output."""
        if (first, index) in self._output_names:
            return self._output_names[first, index]
        return f"{default}/inner" if default in self._outputs else default


def _role(value: Value) -> str:
    """Return the word that names an input within the name of the layer that reads it."""
    return value.op.kind if isinstance(value, Symbol) and value.op else "constant"
