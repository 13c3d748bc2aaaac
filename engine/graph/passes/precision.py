"""Which tensors fp16 must leave in float32: those that can leave a half's range, or need digits."""

import numpy as np

from engine.graph import ops
from engine.graph.graph import Graph, Node
from engine.graph.types import INT32

_LARGE = 2.0**13
"""A few sums or a small factor take a constant of this size past 65,504."""

_WIDENING = ("exp", "pow", "reciprocal", "log", "reducesum", "reduceprod")
_BOUNDED = (
    "sigmoid", "hardsigmoid", "tanh", "softsign", "erf", "relu6", "sin", "cos", "sign", "greater",
    "equal",
)  # fmt: skip
_PRODUCTS = (ops.Weighted, ops.MatMul, ops.Attention)
_NORMS = (ops.Normalize, ops.LayerNorm, ops.Softmax)
_BODY = (ops.ChannelsLast, ops.Reduce, *_PRODUCTS, *_NORMS)
"""After the last of these, the layers decode: they turn small offsets into coordinates."""


def exact_tensors(graph: Graph) -> set[str]:
    """A product's inputs stay halves for the fast kernels, unless an operator asks otherwise."""
    multiplied = {
        name for node in graph.nodes if isinstance(node.op, _PRODUCTS) for name in node.inputs[:3]
    }
    statistics = {node.output for node in graph.nodes if isinstance(node.op, ops.Reduce)}
    whole = {name for name, kind in graph.types.items() if kind == INT32}
    return (
        (_wide(graph) | statistics | _decoding(graph, multiplied)) - multiplied
        | whole
        | _asked_for(graph)
    )


def _wide(graph: Graph) -> set[str]:
    """Squares, sums and the like, and what follows from them until something bounds it again."""
    wide = {name for name, value in graph.constants.items() if np.abs(value).max() > _LARGE}
    for node in graph.nodes:
        if _widens(node) or (wide.intersection(node.inputs) and not _bounds(node, wide)):
            wide.add(node.output)
    return wide


def _widens(node: Node) -> bool:
    op = node.op
    squares = op.kind == "mul" and node.inputs[0] == node.inputs[1]
    return squares or op.kind in _WIDENING or (isinstance(op, ops.Pad) and abs(op.value) > _LARGE)


def _bounds(node: Node, wide: set[str]) -> bool:
    op = node.op
    if op.kind == "div":  # A tensor over its norm.
        return node.inputs[1] in wide
    if isinstance(op, ops.Unary) and op.kind == "clip":
        return max(abs(op.alpha), abs(op.beta)) < _LARGE
    return op.kind in _BOUNDED or isinstance(op, (*_PRODUCTS, *_NORMS))


def _decoding(graph: Graph, multiplied: set[str]) -> set[str]:
    found = set(graph.outputs)
    for node in reversed(graph.nodes):
        if node.output in found and not isinstance(node.op, _BODY):
            found.update(name for name in node.inputs if name not in multiplied)
    return found


def _asked_for(graph: Graph) -> set[str]:
    """The layers' `exact_inputs` and their sources, back to a convolution's output or the like."""
    exact: set[str] = set()
    for node in reversed(graph.nodes):
        exact.update(node.inputs[index] for index in node.op.exact_inputs)
        if node.output in exact and not isinstance(node.op, ops.ChannelsLast):
            exact.update(node.inputs)
    return exact
