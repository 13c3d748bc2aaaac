"""What a draft comes to, as far as its mistakes allow: shapes, parameters and weights."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args, get_origin

from pydantic import ValidationError

from engine.errors import ModelError
from engine.formats.definition.building import FIRST_SIZE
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
    """A key of a type of layer."""

    name: str
    default: Any
    """None if it has none, or if that depends on other keys."""
    choices: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Appraisal:
    listing: Listing
    """The input, and then the draft's layers."""
    problems: tuple[str, ...]
    """Why it would be refused."""
    needs: int | None
    """How many floats its weights must hold, if every layer is sound."""
    has: int | None = None
    unfit: str = ""
    """Why its weight file cannot be used."""


def keys_of(kind: str) -> list[Key]:
    keys = []
    for name, field in TYPES[kind].model_fields.items() if kind in TYPES else ():
        choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
        default = None if field.is_required() or field.default == () else field.default
        keys.append(
            Key(
                field.alias or name, default, (True, False) if field.annotation is bool else choices
            )
        )
    return keys[1:]


def appraise(draft: Draft) -> Appraisal:
    problems: list[str] = []
    if len(draft.layers) > MAX_LAYERS:
        raise ModelError(f"It has more than {MAX_LAYERS:,} layers, which is the limit.")
    with collecting(problems):
        read_definition(draft.path or draft.folder / "The draft", draft.text)
    builder, slots, tensors = GraphBuilder(), Slots(hollow=True), dict[str, str]()
    with suppress(ValidationError), collecting(problems):
        shape = Input.model_validate({"shape": draft.setting("input", "shape")}).shape
        tensors[INPUT] = builder.input(INPUT, (1, *(shape or (3, *FIRST_SIZE))))
    lister = Lister()
    lister.add(INPUT, "input", (), [INPUT], shape=builder.shapes.get(INPUT))
    for n, (name, values) in enumerate(zip(draft.names, draft.layers, strict=True)):
        previous, kind = draft.names[n - 1] if n else INPUT, str(values.get("type", ""))
        own = [p.partition("): ")[2] for p in problems if f", layer {n + 1} (" in p]
        reads: tuple[str, ...] = (previous,)
        if not own:
            with suppress(KeyError, ValidationError), collecting(own):
                layer = TYPES[kind].model_validate(values)
                reads = layer.reads(previous)
                if tensors.keys() >= set(reads):
                    site = Site(name, [tensors[x] for x in reads], builder, slots, draft.folder)
                    tensors[name] = layer.build(site)
            problems += own
        attributes = (f"{k} {v}" for k, v in values.items() if k not in ("type", "name"))
        lister.add(
            name, kind, reads, [name], shape=builder.shapes.get(tensors.get(name, "")),
            attributes=", ".join(attributes), problem=" ".join(own),
        )  # fmt: skip
    found = Appraisal(_with_costs(lister.listing, builder, tensors), tuple(problems), None)
    return found if problems else _with_weights(found, draft, slots)


def _with_costs(listing: Listing, builder: GraphBuilder, tensors: dict[str, str]) -> Listing:
    """A layer may be several nodes, of which the last makes its tensor."""
    graph, owners = builder.build(tensors.values()), {y: name for name, y in tensors.items()}
    costs, parameters, flops = {}, 0, 0
    for node in graph.nodes:
        parameters, flops = parameters + node.op.parameters, flops + graph.flops(node)
        if node.output in owners:
            costs[owners[node.output]], parameters, flops = (parameters, flops), 0, 0
    return tuple(
        replace(x, parameters=costs[x.name][0], flops=costs[x.name][1]) if x.name in costs else x
        for x in listing
    )


def _with_weights(found: Appraisal, draft: Draft, slots: Slots) -> Appraisal:
    found = replace(found, needs=slots.count)
    try:
        if file := draft.weights:
            found = replace(found, has=count_floats(file))
            check_weights(file, slots)
    except ModelError as error:
        return replace(found, unfit=str(error))
    return found
