"""Make an 8-bit graph of a float one, from the ranges that its tensors were seen to have."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from engine.graph import ops
from engine.graph.graph import Graph, Node
from engine.graph.ops import Array
from engine.graph.ops.movement import Movement
from engine.graph.passes.editing import builder_like, rebuilt
from engine.graph.passes.fusion import VIEWS, fuse
from engine.graph.passes.patterns import with_patterns
from engine.graph.passes.quantised import simplified
from engine.graph.types import TensorType

SWITCHES = "(switches)"
_CLIPS = ("relu", "relu6", "clip")
_FLAT_BELOW = {"silu": -7.0, "mish": -7.0, "gelu": -3.5, "gelu_tanh": -3.5, "hardswish": -3.0}
"""Where these activations have come so close to zero that no step need be spent below."""
_ANY_GRID = TensorType("uint8", (1.0,), (0,))


class Statistics(NamedTuple):
    """Of one tensor, as means over the pictures."""

    low: float
    high: float
    means: Array
    """Along the axis that a layer sums over, if one does."""


def folded(graph: Graph) -> Graph:
    """With the batch norms, factors and shifts after its products in their weights."""
    nodes = {node.name: node for node in graph.nodes}
    for group in fuse(graph).groups:
        outputs = [node.output for node in group.nodes]
        if not (isinstance(group.op, ops.Conv | ops.Dense) and group.value in outputs):
            continue
        taken = group.nodes[: outputs.index(group.value) + 1]
        head = next(node for node in taken if isinstance(node.op, ops.Weighted))
        if len(taken) > 1 and not any(isinstance(node.op, VIEWS) for node in taken):
            weight = group.op.weight if group.gain is None else (group.op.weight.T * group.gain).T
            for node in taken:
                nodes[node.name] = replace(
                    head,
                    op=replace(group.op, weight=weight),
                    inputs=group.inputs,
                    output=group.value,
                )
            for node in taken[:-1]:
                del nodes[node.name]
    return rebuilt(graph, list(nodes.values()))


@dataclass(frozen=True)
class Product:
    """A layer that could run in integers."""

    node: Node
    result: str | None
    """The tensor that its sums are rounded as. None if they are only decoded, and stay floats."""
    floor: float = -np.inf


def products(graph: Graph) -> list[Product]:
    """Less those that decode, as a detector's convolution over a softmax does."""
    decoded, decoding = decoding_of(graph)
    readers: dict[str, list[Node]] = defaultdict(list)
    for node in with_patterns(graph).nodes:
        for name in set(node.inputs):
            readers[name].append(node)
    found = []
    for node in graph.nodes:
        op = node.op
        plain = isinstance(op, ops.Conv | ops.Dense) or (
            isinstance(op, ops.ConvTranspose) and op.groups == 1
        )
        if plain and node.name not in decoding and node.inputs[0] not in graph.constants:
            after = readers[node.output]
            kind = after[0].op.kind if len(after) == 1 else ""
            result = after[0].output if kind in _CLIPS else node.output
            found.append(
                Product(
                    node, None if node.output in decoded else result, _FLAT_BELOW.get(kind, -np.inf)
                )
            )
    return found


def decoding_of(graph: Graph) -> tuple[list[str], set[str]]:
    """The outputs of the last layers with weights, and the layers between them and the end."""
    makers = {name: node for node in graph.nodes for name in node.outputs}
    needed, last, layers = set(graph.outputs), [], set()
    for node in reversed(graph.nodes):
        if needed.intersection(node.outputs):
            if isinstance(node.op, ops.Weighted) and not takes_softmax(node, makers):
                last.append(node.output)
            else:
                layers.add(node.name)
                needed.update(node.inputs)
    return last, layers


def takes_softmax(node: Node, makers: Mapping[str, Node]) -> bool:
    """YOLOv8 weighs a distribution over distances with a convolution. That is decoding."""
    source = makers.get(node.inputs[0])
    while source and isinstance(source.op, Movement | ops.Quantize):
        source = makers.get(source.inputs[0])
    return source is not None and isinstance(source.op, ops.Softmax)


def quantised(graph: Graph, chosen: Collection[Product], seen: Mapping[str, Statistics]) -> Graph:
    """Layers that only move a rounded tensor keep it so: its sources are rounded in its place."""
    makers = {node.output: node for node in graph.nodes}
    grids: dict[str, ops.Quantize] = {}
    for each in chosen:
        if each.result:
            grids[each.result] = _grid(seen[each.result], each.floor)
    for each in chosen:
        sources = _moved_from(each.node.inputs[0], makers)
        name = next((name for name in sources if name in grids), sources[-1])
        grids.setdefault(name, _grid(seen[name]))
    grids = {name: grid for name, grid in grids.items() if name not in graph.outputs}

    builder, layers = builder_like(graph), {each.node.name for each in chosen}
    names = {x: builder.add(f"{x}/quantize", grids[x], x) for x in graph.inputs if x in grids}
    for node in graph.nodes:
        op, inputs = node.op, [names.get(name, name) for name in node.inputs]
        if node.name in layers:
            if not builder.types[inputs[0]].per_tensor:  # It is one of the model's outputs too.
                inputs[0] = builder.add(
                    f"{node.name}/input", _grid(seen[node.inputs[0]]), inputs[0]
                )
            op = _in_integers(op, builder.types[inputs[0]].scale[0], seen[node.inputs[0]].means)
        builder.layer(node.name, op, inputs, node.outputs)
        for name in grids.keys() & node.outputs:
            names[name] = builder.add(f"{node.name}/quantize", grids[name], name)
    return simplified(replace(builder.build(graph.outputs, graph.tail), declared=graph.declared))


def tensors_to_calibrate(graph: Graph, found: Collection[Product]) -> list[str]:
    """The tensors whose ranges `quantised` may ask for."""
    makers, names = {node.output: node for node in graph.nodes}, list[str]()
    for each in found:
        names += each.result or each.node.output, *_moved_from(each.node.inputs[0], makers)
    return list(dict.fromkeys(names))


def switchable(graph: Graph, found: Collection[Product], seen: Mapping[str, Statistics]) -> Graph:
    """A last input has a 0 or a 1 for each product, which then runs in float or in integers.

    The outputs are those of the last layers with weights.
    """
    builder, places = (
        builder_like(graph),
        {each.node.name: (n, each) for n, each in enumerate(found)},
    )
    builder.input(SWITCHES, (len(found),))
    for node in graph.nodes:
        if node.name not in places:
            builder.layer(node.name, node.op, node.inputs, node.outputs)
            continue
        (place, each), name, (x,) = places[node.name], node.name, node.inputs
        grid, exact = _grid(seen[x]), builder.add(name, node.op, x, output=f"{node.output}/float")
        rough = builder.add(
            f"{name}/int8",
            _in_integers(node.op, grid.scale[0], seen[x].means),
            builder.add(f"{name}/input", grid, x),
        )
        if each.result:
            rough = builder.add(f"{name}/output", _grid(seen[each.result], each.floor), rough)
        switch = builder.add(f"{name}/switch", ops.Slice((range(place, place + 1),)), SWITCHES)
        error = builder.add(f"{name}/error", ops.Binary("sub"), rough, exact)
        error = builder.add(f"{name}/on", ops.Binary("mul"), error, switch)
        builder.add(f"{name}/sum", ops.Binary("add"), exact, error, output=node.output)
    return builder.build(decoding_of(graph)[0])


def _moved_from(name: str, makers: Mapping[str, Node]) -> list[str]:
    """A tensor, and those before it of which it is only a rearrangement."""
    names = [name]
    while (maker := makers.get(names[-1])) and _only_moves(maker):
        names.append(maker.inputs[0])
    return names


def _only_moves(node: Node) -> bool:
    return len(node.inputs) == 1 and node.op.types(_ANY_GRID) == (_ANY_GRID,)


def _grid(seen: Statistics, floor: float = -np.inf) -> ops.Quantize:
    low, high = max(min(seen.low, 0.0), floor), max(seen.high, 0.0)
    scale = np.float32(max((high - low) / 255, 1e-12))
    return ops.Quantize(np.array([scale]), np.array([round(-low / scale)]), 0, 255)


def _in_integers(op: ops.Op, input_scale: float, means: Array) -> ops.Weighted:
    """A scale for each filter. The bias makes up for the mean effect of rounding the weights."""
    assert isinstance(op, ops.Conv | ops.ConvTranspose | ops.Dense)
    rows = op.filters.reshape(len(op.filters), -1)
    bias = np.zeros(len(rows)) if op.bias is None else op.bias.astype(np.float64)
    least = np.maximum(np.abs(bias) / input_scale / 2**28, 1e-12)  # The bias must fit int32.
    steps = np.maximum(np.abs(rows).max(axis=1) / 127, least).astype(np.float32)
    weight = (np.rint(rows / steps[:, None]) * steps[:, None]).reshape(op.filters.shape)
    if isinstance(op, ops.ConvTranspose):
        weight = np.ascontiguousarray(weight.swapaxes(0, 1))
    else:
        groups = getattr(op, "groups", 1)
        errors = (weight - op.weight).reshape(groups, len(rows) // groups, op.weight.shape[1], -1)
        bias = bias - np.einsum("gfct,gc->gf", errors, means.reshape(groups, -1)).ravel()
    unit = np.float32(input_scale) * steps
    return replace(
        op, weight=weight, bias=(np.rint(bias / unit) * unit).astype(np.float32), scales=steps
    )
