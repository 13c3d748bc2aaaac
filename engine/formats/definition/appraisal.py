"""Check a definition that is being edited, and work out its shapes, parameters and weights.

Unlike loading, this goes on after a mistake, so that the editor can show every layer.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args, get_origin

from pydantic import ValidationError

from engine.errors import ModelError
from engine.formats.definition.building import PLACEHOLDER_SIZE
from engine.formats.definition.document import TYPES, Input, read_definition
from engine.formats.definition.draft import Draft
from engine.formats.definition.layers import INPUT, Site
from engine.formats.problems import collecting
from engine.formats.weights import check_weights, count_floats
from engine.formats.weights.slots import Slots
from engine.graph import GraphBuilder
from engine.graph.graph import MAX_LAYERS
from engine.graph.listing import Lister, Listing


@dataclass(frozen=True)
class Key:
    """A key that a type of layer accepts, as the editor needs it to build a form."""

    name: str
    default: Any
    """The default value, or None if there is none or it depends on other keys."""
    choices: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Appraisal:
    """Everything that could be worked out about a draft."""

    listing: Listing
    """A row for the input, and then one for each of the draft's layers."""
    problems: tuple[str, ...]
    """The reasons why loading would refuse the draft."""
    needs: int | None
    """The number of floats that the layers' weights need. It is None if there are problems."""
    has: int | None = None
    """The number of floats in the draft's weight file, if it has one."""
    unfit: str = ""
    """The reason why the weight file cannot be used, if there is one."""


def keys_of(kind: str) -> list[Key]:
    """Return the keys that a type of layer accepts besides `type`. An unknown type has none."""
    if kind not in TYPES:
        return []
    keys = []
    for name, field in TYPES[kind].model_fields.items():
        if name == "type":
            continue
        choices: tuple[Any, ...] = ()
        if field.annotation is bool:
            choices = True, False
        elif get_origin(field.annotation) is Literal:
            choices = get_args(field.annotation)
        default = None if field.is_required() or field.default == () else field.default
        keys.append(Key(field.alias or name, default, choices))
    return keys


def appraise(draft: Draft) -> Appraisal:
    """Build as many of a draft's layers as its mistakes allow, without reading any weights."""
    if len(draft.layers) > MAX_LAYERS:
        raise ModelError(f"It has more than {MAX_LAYERS:,} layers, which is the limit.")
    problems: list[str] = []
    with collecting(problems):
        read_definition(draft.path or draft.folder / "The draft", draft.text)

    builder = GraphBuilder()
    slots = Slots(hollow=True)
    tensors: dict[str, str] = {}  # This holds the output of each layer that could be built.
    with suppress(ValidationError), collecting(problems):
        shape = Input.model_validate({"shape": draft.setting("input", "shape")}).shape
        tensors[INPUT] = builder.input(INPUT, (1, *(shape or (3, *PLACEHOLDER_SIZE))))
    lister = Lister()
    lister.add(INPUT, "input", (), [INPUT], shape=builder.shapes.get(INPUT))

    previous = INPUT
    for number, (name, values) in enumerate(zip(draft.names, draft.layers, strict=True), 1):
        kind = str(values.get("type", ""))
        sources: tuple[str, ...] = (previous,)
        layer_problems = _problems_of_layer(problems, number)
        if not layer_problems:
            with suppress(KeyError, ValidationError), collecting(layer_problems):
                layer = TYPES[kind].model_validate(values)
                sources = layer.reads(previous)
                if all(source in tensors for source in sources):
                    inputs = [tensors[source] for source in sources]
                    tensors[name] = layer.build(Site(name, inputs, builder, slots, draft.folder))
            problems += layer_problems
        attributes = [f"{key} {values[key]}" for key in values if key not in ("type", "name")]
        lister.add(
            name,
            kind,
            sources,
            [name],
            shape=builder.shapes.get(tensors.get(name, "")),
            attributes=", ".join(attributes),
            problem=" ".join(layer_problems),
        )
        previous = name

    appraisal = Appraisal(_with_costs(lister.listing, builder, tensors), tuple(problems), None)
    return appraisal if problems else _with_weights(appraisal, draft, slots)


def _problems_of_layer(problems: list[str], number: int) -> list[str]:
    """Pick out the problems that start with "FILE, layer NUMBER (NAME): ", and drop that prefix."""
    return [problem.partition("): ")[2] for problem in problems if f", layer {number} (" in problem]


def _with_costs(listing: Listing, builder: GraphBuilder, tensors: dict[str, str]) -> Listing:
    """Return the listing with each layer's parameters and FLOPs.

    A layer may consist of several nodes in a row, the last of which computes its output.
    """
    graph = builder.build(tensors.values())
    layer_of_tensor = {tensor: name for name, tensor in tensors.items()}
    costs = {}
    parameters = flops = 0
    for node in graph.nodes:
        parameters += node.op.parameters
        flops += graph.flops(node)
        if node.output in layer_of_tensor:
            costs[layer_of_tensor[node.output]] = parameters, flops
            parameters = flops = 0
    rows = []
    for row in listing:
        if row.name in costs:
            parameters, flops = costs[row.name]
            row = replace(row, parameters=parameters, flops=flops)
        rows.append(row)
    return tuple(rows)


def _with_weights(appraisal: Appraisal, draft: Draft, slots: Slots) -> Appraisal:
    """Return the appraisal with the size of the weights, and with any problem of their file."""
    appraisal = replace(appraisal, needs=slots.count)
    try:
        file = draft.weights
        if file:
            appraisal = replace(appraisal, has=count_floats(file))
            check_weights(file, slots)
    except ModelError as error:
        return replace(appraisal, unfit=str(error))
    return appraisal
