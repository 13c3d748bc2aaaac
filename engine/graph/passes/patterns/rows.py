"""Recognise rolls, pads and window partitions that only put whole rows in another order."""

import math
from dataclasses import replace

import numpy as np

from engine.graph import ops
from engine.graph.graph import Node
from engine.graph.ops import Array, Op, Shape
from engine.graph.passes.patterns.matching import Matcher

_SHORTEST_ROW = 16
_MOST_LAYERS = 32


def rearrangement(matcher: Matcher, last: Node) -> tuple[Op, list[str]] | None:
    """Match a run of such layers that strides cannot express, so that it becomes one copy."""
    shapes = matcher.graph.shapes
    nodes = dict[str, Node]()
    sources = set[str]()
    waiting = [last.output]
    rank = len(shapes[last.output])
    if rank < 3 or shapes[last.output][-1] < _SHORTEST_ROW:
        return None
    while waiting and len(nodes) <= _MOST_LAYERS:
        name = waiting.pop()
        node = matcher.makers.get(name)
        if node and _on_numbers(node.op, shapes[node.inputs[0]], shapes[name]):
            if name not in nodes:
                waiting += node.inputs
            nodes[name] = node
        else:
            sources.add(name)
    if waiting or len(sources) != 1 or len(nodes) < 2:
        return None
    (source,) = sources
    if not _lies_in_rows(matcher, source):
        return None
    count = math.prod(shapes[source][:-1])
    known = {source: np.arange(1, count + 1, dtype=np.int32).reshape(*shapes[source][:-1], 1)}

    def numbers(name: str) -> Array:
        if name not in known:
            node = nodes[name]
            op = _on_numbers(node.op, shapes[node.inputs[0]], shapes[name])
            assert op
            known[name] = op.reference(*map(numbers, node.inputs))
        return known[name]

    rows = numbers(last.output)[..., 0] - 1
    if rows.min() >= 0 and _is_strided(rows):
        return None
    matcher.nodes += nodes.values()
    return ops.Rearrange(rows), [source]


def _on_numbers(op: Op, x: Shape, y: Shape) -> Op | None:
    """Adapt an operator to rows of one element, or return None unless it moves whole rows."""
    last = len(x) - 1
    if not x or x[-1:] != y[-1:]:
        return None
    match op:
        case ops.Reshape():
            return ops.Reshape((*y[:-1], 1))
        case ops.Slice() if op.ranges[-1] == range(x[-1]):
            return replace(op, ranges=(*op.ranges[:-1], range(1)))
        case ops.Transpose() if op.order[-1] == last:
            return op
        case ops.Concat() | ops.Gather() if op.axis != last:
            return op
        case ops.Pad() if op.value == 0:
            return op
    return None


def _lies_in_rows(matcher: Matcher, name: str) -> bool:
    """Return whether a tensor's last axis is contiguous in memory. An image's width is not."""
    rank = len(matcher.graph.shapes[name])
    while (node := matcher.makers.get(name)) and isinstance(node.op, ops.Unary | ops.Binary):
        name = max(node.inputs, key=lambda each: math.prod(matcher.graph.shapes[each]))
    return bool(node and node.op.channel_axis(rank) == rank - 1)


def _is_strided(rows: Array) -> bool:
    steps = (np.diff(rows, axis=axis) for axis in range(rows.ndim) if rows.shape[axis] > 1)
    return all(step.min() == step.max() for step in steps)
