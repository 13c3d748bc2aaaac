"""Build a model and its settings from a definition that has been checked."""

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
from engine.input_settings import FurtherInput, Preprocessing
from engine.model import Model
from engine.output_settings import Head
from engine.vision.heads.classify import ends_in_probabilities
from engine.vision.preprocessing.fitting import check_preprocessing
from engine.vision.preprocessing.roles import for_input, roles
from engine.wording import listed

PLACEHOLDER_SIZE = (480, 640)
"""The height and width of a model that runs at each image's own size, until it is given one."""


def build_model(
    definition: Definition, folder: Path, input_size: Size | None, slots: Slots
) -> Model:
    """Return the model of a definition that lists its layers.

    The layers' weights are added to `slots`, and are still empty. Unlike an exported network, the
    model does not take on the usual preprocessing for its head.
    """
    shape = definition.input.shape
    own_size = not (shape or input_size)
    if not shape:
        shape = (1 if definition.input.channels == "gray" else 3, *PLACEHOLDER_SIZE)
    if input_size:
        if len(shape) != 3:
            raise ModelError(f"{definition.path.name} takes no image, so it has no input size.")
        width, height = input_size
        shape = (shape[0], height, width)

    builder = GraphBuilder()
    input_tensor = builder.input(INPUT, (1, *shape))
    tensors = add_layers(definition.layers, input_tensor, builder, slots, folder)
    output_layers = definition.output.sources or list(tensors)[-1:]
    graph = builder.build(tensors[name] for name in output_layers)
    unused = [name for name, tensor in tensors.items() if tensor not in graph.shapes]
    notes = (f"No output depends on layer '{unused[-1]}', so it is not run.",) if unused else ()

    preprocessing = Preprocessing(channels="gray" if shape[0] == 1 else "rgb")
    model = Model(definition.path.stem, graph, preprocessing, remarks=notes, own_size=own_size)
    kind = definition.output.head or "raw"
    probabilities = True if kind == "classify" and ends_in_probabilities(model) else None
    return replace(model, head=Head(kind, probabilities=probabilities))


def add_layers(
    layers: Mapping[str, Layer], first_input: str, builder: GraphBuilder, slots: Slots, folder: Path
) -> dict[str, str]:
    """Add layers to a graph, starting from a tensor. Return each layer's output by its name."""
    tensors = {INPUT: first_input}
    previous = INPUT
    for name, layer in layers.items():
        inputs = [tensors[source] for source in layer.reads(previous)]
        tensors[name] = layer.build(Site(name, inputs, builder, slots, folder))
        previous = name
    return tensors


def settings_of(definition: Definition, folder: Path) -> Settings:
    """Return the settings that a definition gives. A label file is relative to `folder`."""
    settings = {**dict(definition.input), **dict(definition.output)}
    settings |= definition.top.model_dump(include={"tile", "tile_overlap", "track"})
    del settings["shape"], settings["sources"]
    settings["anchors"] = definition.anchors and definition.anchors.scheme()
    if isinstance(settings["labels"], str):
        settings["labels"] = resolve(settings["labels"], folder)
    return cast(Settings, {key: value for key, value in settings.items() if value is not None})


def with_further_inputs(model: Model, definition: Definition, folder: Path) -> Model:
    """Return the model with what the definition's `[inputs.NAME]` tables say."""
    names = model.graph.inputs[1:]
    further = {}
    for name, table in definition.further_inputs.items():
        if name not in names:
            others = f"The others are {listed(names)}." if names else "It has no other."
            raise ModelError(
                f"{definition.path.name}: [inputs.{name}] must name an input after the model's "
                f"first, which has [input]. {others}"
            )
        file = resolve(table.file, folder) if table.file else None
        pixels = table.model_dump(exclude_none=True, exclude={"role", "file", "value"})
        further[name] = FurtherInput(table.role, file, table.value, pixels)
    if not further:
        return model
    files = replace(model.files, inputs=tuple(x.file for x in further.values() if x.file))
    model = replace(model, further_inputs=further, files=files)
    for name, role in roles(model).items():
        problems = check_preprocessing(for_input(model, name))
        if role in ("size", "scale") and model.graph.shapes[name][-1:] != (2,):
            problems.append(f"An input with the role '{role}' must hold two numbers.")
        if problems and name in further:
            raise ModelError(f"{definition.path.name}, [inputs.{name}]: {problems[0]}")
    return model
