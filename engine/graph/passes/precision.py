"""Find the tensors that must stay float32 in fp16, because they need its range or its digits."""

import numpy as np

from engine.graph import ops
from engine.graph.graph import Graph, Node
from engine.graph.types import INT32

_LARGE = 2.0**13
"""A few sums or a small factor take a constant of this size past 65,504, the largest float16."""

_WIDENING = ("exp", "pow", "reciprocal", "log", "reducesum", "reduceprod")
_BOUNDED = (
    "sigmoid", "hardsigmoid", "tanh", "softsign", "erf", "relu6", "sin", "cos", "sign", "greater",
    "equal",
)  # fmt: skip
_PRODUCTS = (ops.Weighted, ops.MatMul, ops.Attention)
_NORMS = (ops.Normalize, ops.LayerNorm, ops.GroupNorm, ops.Softmax)
_BODY = (ops.ChannelsLast, ops.Recurrent, ops.Reduce, *_PRODUCTS, *_NORMS)
"""The layers after the last of these operators decode: they turn offsets into coordinates."""


def exact_tensors(graph: Graph) -> set[str]:
    """Return the names of the tensors that must stay float32.

    The inputs of convolutions and matrix products stay float16 for the fast kernels, unless an
    operator lists them in its `exact_inputs`.
    """
    multiplied = {
        name for node in graph.nodes if isinstance(node.op, _PRODUCTS) for name in node.inputs[:3]
    }
    statistics = {node.output for node in graph.nodes if isinstance(node.op, ops.Reduce)}
    integers = {name for name, kind in graph.types.items() if kind == INT32}
    return (
        (_wide(graph) | statistics | _decoding(graph, multiplied)) - multiplied
        | integers
        | _asked_for(graph)
    )


def _wide(graph: Graph) -> set[str]:
    """Find squares, sums and the like, and what follows until a layer bounds the range."""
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
    """Return whether a layer's output is small even if its input is large."""
    op = node.op
    if op.kind == "div":  # A tensor over its norm.
        return node.inputs[1] in wide
    if isinstance(op, ops.Unary) and op.kind == "clip":
        return max(abs(op.alpha), abs(op.beta)) < _LARGE
    return op.kind in _BOUNDED or isinstance(op, (*_PRODUCTS, *_NORMS))


def _decoding(graph: Graph, multiplied: set[str]) -> set[str]:
    """Find the tensors between the network's body and its outputs."""
    found = set(graph.outputs)
    for node in reversed(graph.nodes):
        if node.output in found and not isinstance(node.op, _BODY):
            found.update(name for name in node.inputs if name not in multiplied)
    return found


def _asked_for(graph: Graph) -> set[str]:
    """Find the layers' `exact_inputs` and their sources, back to a convolution or the like."""
    exact: set[str] = set()
    for node in reversed(graph.nodes):
        exact.update(node.inputs[index] for index in node.op.exact_inputs)
        if node.output in exact and not isinstance(node.op, ops.ChannelsLast):
            exact.update(node.inputs)
    return exact
