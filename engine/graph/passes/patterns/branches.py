"""Recognise a grouped convolution that is written as a split, small convolutions and a concat.

Exporters for TensorFlow write that where the runtime has no groups. Each branch may pad its slice,
and may end in elementwise layers. Those become single layers too, which are fused as usual.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import fields, replace
from typing import cast

import numpy as np

from engine.graph import ops
from engine.graph.graph import Graph, Node
from engine.graph.ops import Array, Op
from engine.graph.passes.fusion import ELEMENTWISE, MAX_OPERANDS

_MOST_ELEMENTWISE_LAYERS = MAX_OPERANDS - 1
"""Fusion must take all of them, since the tensors between them are not the model's."""

_Level = list[Node]
"""The layers at the same position in each branch."""


def with_grouped_convolutions(graph: Graph, keep: Collection[str], fixed: Collection[str]) -> Graph:
    """Replace all such branches, unless they hide a tensor in `keep` or have a layer in `fixed`."""
    readers = Counter([*graph.outputs, *keep, *(x for node in graph.nodes for x in node.inputs)])
    private = {
        node.output: node
        for node in graph.nodes
        if readers[node.output] == 1 and not any(each.name in fixed for each in node.sources)
    }
    nodes = {node.name: [node] for node in graph.nodes}
    shapes = dict(graph.shapes)
    constants = dict(graph.constants)
    for concat in graph.nodes:
        if not (isinstance(concat.op, ops.Concat) and concat.op.axis == 1):
            continue
        levels = None if concat.name in fixed else _levels(graph, private, concat)
        if levels and (merged := _merged(graph, levels, concat)):
            nodes |= {node.name: [] for level in levels for node in level}
            nodes[concat.name], added = merged
            constants |= added
            shapes |= {name: value.shape for name, value in added.items()}
            shapes |= {node.output: shapes[concat.output] for node in nodes[concat.name]}
    flat = tuple(node for each in nodes.values() for node in each)
    return replace(graph, nodes=flat, shapes=shapes, constants=constants)


def _levels(graph: Graph, private: dict[str, Node], concat: Node) -> list[_Level] | None:
    """Walk back through all branches in step, and return their layers from the slices on."""
    levels: list[_Level] = []
    names = list(concat.inputs)
    while not (levels and isinstance(levels[0][0].op, ops.Slice)):
        computed = [name for name in names if name not in graph.constants]
        if len(computed) != len(concat.inputs) or not all(name in private for name in computed):
            return None
        level = [private[name] for name in computed]
        if len({(type(node.op), graph.shapes[node.output]) for node in level}) > 1:
            return None
        levels.insert(0, level)
        names = [name for node in level for name in node.inputs]
    shape = graph.shapes[names[0]]
    if len(shape) != 4 or len(set(names)) > 1 or shape[1] % len(names):
        return None
    width = shape[1] // len(names)
    for index, node in enumerate(levels[0]):
        whole_part = ops.Slice.along(shape, 1, range(index * width, (index + 1) * width))
        if node.op.settings != whole_part.settings:
            return None
    # The slices of a tensor with a scale for each channel are floats, and so are their products.
    return None if graph.type(names[0]).per_channel else levels


def _merged(
    graph: Graph, levels: list[_Level], concat: Node
) -> tuple[list[Node], dict[str, Array]] | None:
    """Return the nodes that replace the branches and their concat, and the constants they read."""
    slices, *rest = levels
    pads = rest.pop(0) if rest and isinstance(rest[0][0].op, ops.Pad) else []
    conv = _grouped(rest.pop(0), pads) if rest else None
    if not conv or len(rest) > _MOST_ELEMENTWISE_LAYERS:
        return None
    name = f"{concat.name} (grouped)"
    sources = tuple(x for level in (*levels, [concat]) for node in level for x in node.sources)
    nodes = [Node(name, conv, slices[0].inputs, f"{name}\0", (), sources)]
    constants: dict[str, Array] = {}
    for number, level in enumerate(rest):
        output = f"{name}\0{number}"
        op = _elementwise(level, graph.shapes[level[0].output][1])
        if not op:
            return None
        inputs = []
        for names in zip(*(node.inputs for node in level), strict=True):
            if graph.constants.keys().isdisjoint(names):
                inputs.append(nodes[-1].output)
                continue
            joined = _joined_constants(graph, names, graph.shapes[level[0].output][1])
            if joined is None:
                return None
            inputs.append(f"{output} constant")
            constants[inputs[-1]] = joined
        nodes.append(Node(output, op, tuple(inputs), output, (), ()))
    nodes[-1] = replace(nodes[-1], output=concat.output)
    return nodes, constants


def _grouped(level: _Level, pads: _Level) -> ops.Conv | None:
    """Return one convolution for those of all branches, with their zero padding in its window."""
    if not isinstance(level[0].op, ops.Conv):
        return None
    convs = [cast(ops.Conv, node.op) for node in level]
    first = convs[0]
    forms = {(c.weight.shape, c.window, c.groups, c.scales is None, c.dynamic) for c in convs}
    if len(forms) > 1 or first.dynamic:
        return None
    window = first.window
    if pads:
        pad = cast(ops.Pad, pads[0].op)
        if not (pad.adds_zeros_around_image and all(x.op.settings == pad.settings for x in pads)):
            return None
        window = window.padded(*pad.pads[2:])
    biases = [np.zeros(len(c.weight), np.float32) if c.bias is None else c.bias for c in convs]
    scales = [c.scales for c in convs if c.scales is not None]
    return ops.Conv(
        np.concatenate([c.weight for c in convs]),
        np.concatenate(biases),
        window,
        first.groups * len(convs),
        scales=np.concatenate(scales) if scales else None,
    )


def _elementwise(level: _Level, channels: int) -> Op | None:
    """Return one operator for the elementwise layers of all branches, each of so many channels."""
    first = level[0].op

    def joined(field: str) -> Array:
        values = (getattr(node.op, field) for node in level)
        return np.concatenate([np.broadcast_to(value, channels) for value in values])

    if isinstance(first, ops.BatchNorm):
        if len({cast(ops.BatchNorm, node.op).eps for node in level}) > 1:
            return None
        gamma, beta, mean, variance = (joined(field.name) for field in fields(first)[:4])
        return ops.BatchNorm(gamma, beta, mean, variance, first.eps)
    if isinstance(first, ops.Quantize):
        roundings = [cast(ops.Quantize, node.op) for node in level]
        if len({(x.low, x.high) for x in roundings}) > 1 or any(x.axis != 1 for x in roundings):
            return None
        if first.type.per_tensor and all(x.type == first.type for x in roundings):
            return first
        return replace(first, scale=joined("scale"), zero=joined("zero"))
    same = isinstance(first, ELEMENTWISE) and all(x.op.settings == first.settings for x in level)
    return first if same else None


def _joined_constants(graph: Graph, names: Sequence[str], channels: int) -> Array | None:
    """Join one constant of each branch, if each is a number or has one for each channel."""
    values = [graph.constants.get(name) for name in names]
    shape = (1, channels, 1, 1)
    vectors = []
    for value in values:
        if value is None or np.broadcast_shapes(value.shape, shape) != shape:
            return None
        vectors.append(np.broadcast_to(value, shape))
    joined = np.concatenate(vectors, axis=1)
    return joined[0, 0, 0, 0, ...] if (joined == joined[:, :1]).all() else joined
