"""Quantise a float graph to 8 bits, using the ranges that its tensors had in calibration."""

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
"""Below these inputs an activation is nearly zero, so the quantised range can end there."""
_ANY_QUANTISED_TYPE = TensorType("uint8", (1.0,), (0,))


class Statistics(NamedTuple):
    """What calibration measured of one tensor, averaged over the images."""

    low: float
    high: float
    means: Array
    """The mean at each index of the axis that the next layer sums over, if there is one."""


def folded(graph: Graph) -> Graph:
    """Fold the batch norms, factors and shifts after each convolution or dense layer into it."""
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
    """A convolution or dense layer that could run in integers."""

    node: Node
    result: str | None
    """The tensor at which its result is quantised, or None if the result stays float for decoding.
    """
    floor: float = -np.inf
    """The lowest value that its quantised result needs to hold."""


def products(graph: Graph) -> list[Product]:
    """Find the layers that could run in integers. Those that decode a detector's boxes are left
    out.
    """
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
    """Return the outputs of the last layers with weights, and the names of later layers."""
    makers = {name: node for node in graph.nodes for name in node.outputs}
    needed = set(graph.outputs)
    last = []
    layers = set()
    for node in reversed(graph.nodes):
        if needed.intersection(node.outputs):
            if isinstance(node.op, ops.Weighted) and not takes_softmax(node, makers):
                last.append(node.output)
            else:
                layers.add(node.name)
                needed.update(node.inputs)
    return last, layers


def takes_softmax(node: Node, makers: Mapping[str, Node]) -> bool:
    """Return whether a layer reads a softmax, as the one that decodes YOLOv8's boxes does."""
    source = makers.get(node.inputs[0])
    while source and isinstance(source.op, Movement | ops.Quantize):
        source = makers.get(source.inputs[0])
    return source is not None and isinstance(source.op, ops.Softmax)


def quantised(
    graph: Graph, chosen: Collection[Product], statistics: Mapping[str, Statistics]
) -> Graph:
    """Return the graph with the `chosen` layers in integers.

    If a layer's input only rearranges an earlier tensor, that earlier tensor is quantised.
    """
    makers = {node.output: node for node in graph.nodes}
    quantisers: dict[str, ops.Quantize] = {}
    for each in chosen:
        if each.result:
            quantisers[each.result] = _quantisation(statistics[each.result], each.floor)
    for each in chosen:
        sources = _moved_from(each.node.inputs[0], makers)
        name = next((name for name in sources if name in quantisers), sources[-1])
        quantisers.setdefault(name, _quantisation(statistics[name]))
    quantisers = {
        name: quantiser for name, quantiser in quantisers.items() if name not in graph.outputs
    }

    builder = builder_like(graph)
    layers = {each.node.name for each in chosen}
    names = {
        x: builder.add(f"{x}/quantize", quantisers[x], x) for x in graph.inputs if x in quantisers
    }
    for node in graph.nodes:
        op = node.op
        inputs = [names.get(name, name) for name in node.inputs]
        if node.name in layers:
            if not builder.types[inputs[0]].per_tensor:  # It is one of the model's outputs too.
                inputs[0] = builder.add(
                    f"{node.name}/input", _quantisation(statistics[node.inputs[0]]), inputs[0]
                )
            op = _in_integers(
                op, builder.types[inputs[0]].scale[0], statistics[node.inputs[0]].means
            )
        builder.layer(node.name, op, inputs, node.outputs)
        for name in quantisers.keys() & node.outputs:
            names[name] = builder.add(f"{node.name}/quantize", quantisers[name], name)
    return simplified(replace(builder.build(graph.outputs, graph.tail), declared=graph.declared))


def tensors_to_calibrate(graph: Graph, found: Collection[Product]) -> list[str]:
    """Return the names of the tensors whose statistics `quantised` may need."""
    makers = {node.output: node for node in graph.nodes}
    names = list[str]()
    for each in found:
        names += each.result or each.node.output, *_moved_from(each.node.inputs[0], makers)
    return list(dict.fromkeys(names))


def switchable(
    graph: Graph, found: Collection[Product], statistics: Mapping[str, Statistics]
) -> Graph:
    """Return a graph in which each product can be switched between float and integers.

    A new last input holds a 0 or a 1 for each product. The outputs are those of the last layers
    with weights.
    """
    builder = builder_like(graph)
    switches = {each.node.name: (n, each) for n, each in enumerate(found)}
    builder.input(SWITCHES, (len(found),))
    for node in graph.nodes:
        if node.name not in switches:
            builder.layer(node.name, node.op, node.inputs, node.outputs)
            continue
        (index, each) = switches[node.name]
        name = node.name
        (x,) = node.inputs
        quantiser = _quantisation(statistics[x])
        exact = builder.add(name, node.op, x, output=f"{node.output}/float")
        approximate = builder.add(
            f"{name}/int8",
            _in_integers(node.op, quantiser.scale[0], statistics[x].means),
            builder.add(f"{name}/input", quantiser, x),
        )
        if each.result:
            approximate = builder.add(
                f"{name}/output", _quantisation(statistics[each.result], each.floor), approximate
            )
        switch = builder.add(f"{name}/switch", ops.Slice((range(index, index + 1),)), SWITCHES)
        error = builder.add(f"{name}/error", ops.Binary("sub"), approximate, exact)
        error = builder.add(f"{name}/on", ops.Binary("mul"), error, switch)
        builder.add(f"{name}/sum", ops.Binary("add"), exact, error, output=node.output)
    return builder.build(decoding_of(graph)[0])


def _moved_from(name: str, makers: Mapping[str, Node]) -> list[str]:
    """Return a tensor's name, and those of the earlier tensors that it only rearranges."""
    names = [name]
    while (maker := makers.get(names[-1])) and _only_moves(maker):
        names.append(maker.inputs[0])
    return names


def _only_moves(node: Node) -> bool:
    return len(node.inputs) == 1 and node.op.types(_ANY_QUANTISED_TYPE) == (_ANY_QUANTISED_TYPE,)


def _quantisation(statistics: Statistics, floor: float = -np.inf) -> ops.Quantize:
    """Return the uint8 quantisation that covers a tensor's range, and zero."""
    low = max(min(statistics.low, 0.0), floor)
    high = max(statistics.high, 0.0)
    scale = np.float32(max((high - low) / 255, 1e-12))
    return ops.Quantize(np.array([scale]), np.array([round(-low / scale)]), 0, 255)


def _in_integers(op: ops.Op, input_scale: float, means: Array) -> ops.Weighted:
    """Quantise weights with a scale for each filter, and correct the bias for the mean error."""
    assert isinstance(op, ops.Conv | ops.ConvTranspose | ops.Dense)
    rows = op.filters.reshape(len(op.filters), -1)
    bias = np.zeros(len(rows)) if op.bias is None else op.bias.astype(np.float64)
    least = np.maximum(np.abs(bias) / input_scale / 2**28, 1e-12)  # The bias must fit int32.
    scales = np.maximum(np.abs(rows).max(axis=1) / 127, least).astype(np.float32)
    weight = (np.rint(rows / scales[:, None]) * scales[:, None]).reshape(op.filters.shape)
    if isinstance(op, ops.ConvTranspose):
        weight = np.ascontiguousarray(weight.swapaxes(0, 1))
    else:
        groups = getattr(op, "groups", 1)
        errors = (weight - op.weight).reshape(groups, len(rows) // groups, op.weight.shape[1], -1)
        bias = bias - np.einsum("gfct,gc->gf", errors, means.reshape(groups, -1)).ravel()
    unit = np.float32(input_scale) * scales
    return replace(
        op, weight=weight, bias=(np.rint(bias / unit) * unit).astype(np.float32), scales=scales
    )
