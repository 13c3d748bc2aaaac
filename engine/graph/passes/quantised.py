"""Simplify a quantised graph, and decide which of its layers can work on 8-bit values."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from engine.graph import ops
from engine.graph.graph import Graph, Node
from engine.graph.ops import Op, is_dynamic
from engine.graph.ops.movement import Movement
from engine.graph.passes.editing import builder_like
from engine.graph.types import TensorType


def multiplies_integers(op: Op | None, inputs: Sequence[TensorType]) -> bool:
    """Return whether both factors of a product are 8-bit, with scales that leave its sum."""
    if isinstance(op, ops.MatMul):
        return all(x.per_tensor for x in inputs)
    if not isinstance(op, ops.Conv | ops.ConvTranspose | ops.Dense) or op.scales is None:
        return False
    x = inputs[0]
    depthwise = isinstance(op, ops.Conv) and op.depthwise
    takes = op.dynamic or x.per_tensor or (x.per_channel and depthwise)
    return bool(takes) and op.integers is not None


def reads_quantised_values(op: Op | None, inputs: Sequence[TensorType]) -> bool:
    """Return whether an operator's kernel reads 8-bit inputs as they are stored.

    `op` is None for a group of elementwise layers.
    """
    match op:
        case None | ops.Unary() | ops.Binary() | ops.BatchNorm() | ops.Quantize() | ops.Resize():
            return True
        case ops.Pool():
            return not (op.count_pads and any(op.window.pads) and inputs[0].per_channel)
        case ops.Reduce() if op.function in ("mean", "max", "min"):
            return inputs[0].per_tensor
        case ops.TopK(k=1):
            return inputs[0].per_tensor
        case Movement():
            return not any(x.per_channel for x in inputs)
    return multiplies_integers(op, inputs) and not is_dynamic(op)


def simplified(graph: Graph) -> Graph:
    """Quantise tensors as early as gives the same values, and never twice to the same type."""
    if not graph.quantised:
        return graph
    graph = _rebuilt(graph, _without_run_time_scales(graph))
    return _rebuilt(graph, _hoisted(graph))


def _without_run_time_scales(graph: Graph) -> list[Node]:
    """Rewrite (sums / s) x (s x c), which ONNX's dynamic quantisation leaves, as sums x c."""
    makers = {node.output: node for node in graph.nodes}
    nodes = []
    for node in graph.nodes:
        pair = [makers.get(name) for name in node.inputs] if node.op.kind == "mul" else []
        for quotient, product in (pair, pair[::-1]) if pair else ():
            if quotient and product and (quotient.op.kind, product.op.kind) == ("div", "mul"):
                sums, scale = quotient.inputs
                rest = [name for name in product.inputs if name != scale]
                if len(rest) == 1 and graph.shapes[sums] == graph.shapes[node.output]:
                    node = replace(node, inputs=(sums, *rest))
        nodes.append(node)
    return nodes


def _hoisted(graph: Graph) -> list[Node]:
    """Move each `Quantize` ahead of layers that only move floats, so that those move bytes."""
    readers = Counter([*graph.outputs, *(name for node in graph.nodes for name in node.inputs)])
    makers = {node.output: node for node in graph.nodes}
    placed = {node.name: [node] for node in graph.nodes}

    def hoist(rounding: Node) -> bool:
        (tensor,) = rounding.inputs
        mover = makers.get(tensor)
        if not mover or readers[tensor] > 1 or graph.type(tensor).quantised:
            return False
        kind = rounding.op.types()[0]
        if not (kind.per_tensor and mover.op.types(*[kind] * len(mover.inputs)) == (kind,)):
            return False
        if isinstance(mover.op, ops.Slice | ops.Gather) or graph.constants.keys() & mover.inputs:
            return False
        earlier = [
            Node(f"{rounding.name}/{n}", rounding.op, (name,), f"{rounding.output}/{n}")
            for n, name in enumerate(mover.inputs)
        ]
        moved = replace(mover, inputs=tuple(x.output for x in earlier), output=rounding.output)
        placed[mover.name] = [*(x for x in earlier if not hoist(x)), moved]
        return True

    for node in graph.nodes:
        if isinstance(node.op, ops.Quantize) and hoist(node):
            placed[node.name] = []
    return [node for nodes in placed.values() for node in nodes]


def _rebuilt(graph: Graph, nodes: Sequence[Node]) -> Graph:
    """Build the graph without quantising a tensor to a type that it or a copy already has."""
    builder = builder_like(graph)
    names = dict[str, str]()
    rounded = dict[object, str]()
    for node in nodes:
        op = node.op
        inputs = [names.get(name, name) for name in node.inputs]
        if (
            isinstance(op, ops.Quantize)
            and op.type.quantised
            and (op.low, op.high) == op.type.limits
        ):
            rounded[inputs[0], builder.types[inputs[0]].unsigned] = inputs[0]
            same = rounded.setdefault((inputs[0], op.type.unsigned), node.output)
            if same != node.output and node.output not in graph.outputs:
                names[node.output] = same
                continue
            if same != node.output:
                op = ops.Unary("identity")
                inputs = [same]
        made = builder.layer(node.name, op, inputs, node.outputs)
        names |= zip(node.outputs, made.outputs, strict=True)
    return replace(builder.build(graph.outputs, graph.tail), declared=graph.declared)


def saturated(op: ops.Quantize, x: np.ndarray) -> int:
    """Count the values that lie more than one step outside the quantised range.

    A range that ends at 0 or 6 acts as a ReLU or ReLU6, so values beyond that end are not counted.
    """
    quantised, zero, scale = (
        op.unsaturated(x),
        *(op.broadcast(v, x.ndim) for v in (op.zero, op.scale)),
    )
    below = (quantised < op.low - 1) & (zero > op.low)
    above = (quantised > op.high + 1) & (np.abs((op.high - zero) * scale - 6) > scale)
    return int(np.count_nonzero(below | above))
