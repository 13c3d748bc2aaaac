"""From a checked definition to a model and its settings."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import cast

from engine.errors import ModelError
from engine.formats.definition.document import Definition
from engine.formats.definition.layers import INPUT, Layer, Site
from engine.formats.definition.values import resolve
from engine.formats.settings import Settings
from engine.formats.weights.slots import Slots
from engine.graph import GraphBuilder
from engine.graph.ops import Size
from engine.model import Head, Model, Preprocessing
from engine.vision.heads.classify import ends_in_probabilities

FIRST_SIZE = (480, 640)
"""The height and width of a model of its picture's own size, until it has a picture."""


def build_model(
    definition: Definition, folder: Path, input_size: Size | None, slots: Slots
) -> Model:
    """The model of a definition with `layers`. Its head brings no preprocessing of its own."""
    shape = definition.input.shape or (1 if definition.input.channels == "gray" else 3, *FIRST_SIZE)
    own_size = not (definition.input.shape or input_size)
    if input_size and len(shape) != 3:
        raise ModelError(f"{definition.path.name} takes no image, so it has no input size.")
    if input_size:
        shape = (shape[0], input_size[1], input_size[0])
    builder = GraphBuilder()
    x = builder.input(INPUT, (1, *shape))
    tensors = add_layers(definition.layers, x, builder, slots, folder)
    graph = builder.build(tensors[name] for name in definition.output.sources or [*tensors][-1:])
    unused = [name for name, tensor in tensors.items() if tensor not in graph.shapes]
    notes = tuple(f"No output depends on layer '{name}', so it is not run." for name in unused[-1:])
    kind = definition.output.head or "raw"
    preprocessing = Preprocessing(channels="gray" if shape[0] == 1 else "rgb")
    model = Model(definition.path.stem, graph, preprocessing, remarks=notes, own_size=own_size)
    probabilities = (kind == "classify" and ends_in_probabilities(model)) or None
    return replace(model, head=Head(kind, probabilities=probabilities))


def add_layers(
    layers: Mapping[str, Layer], x: str, builder: GraphBuilder, slots: Slots, folder: Path
) -> dict[str, str]:
    """Append layers that start from the tensor `x`, and return each one's output by its name."""
    tensors = {INPUT: x}
    for name, layer in layers.items():
        inputs = [tensors[source] for source in layer.reads(next(reversed(tensors)))]
        tensors[name] = layer.build(Site(name, inputs, builder, slots, folder))
    return tensors


def settings_of(definition: Definition, folder: Path) -> Settings:
    """What `[input]` and `[output]` say, with a label file looked for in `folder`."""
    settings = {**dict(definition.input), **dict(definition.output)}
    del settings["shape"], settings["sources"]
    if isinstance(settings["labels"], str):
        settings["labels"] = resolve(settings["labels"], folder)
    return cast(Settings, {key: value for key, value in settings.items() if value is not None})
