"""Trace an output back through a graph, to see which layer computes it and how it is quantised."""

from engine.graph import Graph, Node, ops
from engine.graph.ops.movement import Movement


def last_layer(graph: Graph, tensor: str) -> Node | None:
    """Return the layer that computes a tensor's values, or None if they come from an input.

    Later layers that only move, resize or quantise the values are skipped.
    """
    producers = {name: node for node in graph.nodes for name in node.outputs}
    node = producers.get(tensor)
    while node and _passes_values_on(node):
        node = producers.get(node.inputs[0])
    return node


def _passes_values_on(node: Node) -> bool:
    if node.op.kind == "identity":
        return True
    return isinstance(node.op, Movement | ops.Resize | ops.Quantize) and len(node.inputs) == 1


def finest_scale(graph: Graph, tensor: str) -> float:
    """Return the smallest quantisation scale among a tensor's values, or 0 if some are floats."""
    node = next((node for node in reversed(graph.nodes) if tensor in node.outputs), None)
    if node and isinstance(node.op, ops.Quantize):
        return float(node.op.scale.min())
    if node and (node.op.kind == "identity" or isinstance(node.op, Movement)):
        return min(finest_scale(graph, name) for name in node.inputs)
    return 0.0
