"""Recognise attention: two matrix products with a softmax between them."""

import math

import numpy as np

from engine.graph import ops
from engine.graph.graph import Node
from engine.graph.ops import Array, Shape
from engine.graph.passes.patterns.matching import Matcher, both_orders

WIDEST_HEAD = 256
_MOST_BIAS = 2**24
_MOST_LAYERS = 8
"""The most layers that may lie between the first product and the softmax."""


def attention(matcher: Matcher, last: Node) -> tuple[ops.Op, list[str]] | None:
    """Match softmax(scale x queries x keys + biases) x values."""
    if last.op.kind != "matmul":
        return None
    shapes = matcher.graph.shapes
    values = last.inputs[1]
    softmax = matcher.through(_before_reshapes(matcher, last.inputs[0]), "softmax")
    if not (softmax and isinstance(softmax.op, ops.Softmax)) or softmax.op.log:
        return None
    scores = shapes[last.inputs[0]]
    if softmax.op.axes != (len(shapes[softmax.output]) - 1,):
        return None
    name = softmax.inputs[0]
    scale = 1.0
    computed = list[str]()
    biases: list[tuple[Array, Shape]] = []
    for _ in range(_MOST_LAYERS):
        name = _before_reshapes(matcher, name)
        if scaled := matcher.with_number(name, "mul", "div"):
            name = scaled[0]
            scale = scale * scaled[1]
        elif node := matcher.through(name, "add"):
            name, addend = max(both_orders(node), key=lambda pair: _is_scores(matcher, pair[0]))
            if shapes[name] != shapes[node.output]:
                return None
            if addend in matcher.graph.constants:
                biases.append((matcher.graph.constants[addend] * scale, shapes[name]))
            elif computed or scale != 1 or shapes[name] != scores:
                return None
            else:
                computed.append(addend)
    if not (product := matcher.through(name, "matmul")):
        return None
    if all(matcher.graph.type(name).per_tensor for name in product.inputs):
        return None  # It is a product of integers.
    inputs = []
    for name in product.inputs:
        scaled = None if name in matcher.shared else matcher.with_number(name, "mul", "div")
        inputs.append(scaled[0] if scaled else name)
        scale *= scaled[1] if scaled else 1
    inputs.append(values)
    alike = all(shapes[name][:-2] == scores[:-2] for name in inputs)
    if not alike or max(shapes[inputs[0]][-1], shapes[values][-1]) > WIDEST_HEAD:
        return None
    period = math.lcm(*(math.prod(_varying(bias, shape)[:-2]) for bias, shape in biases))
    if biases and period * math.prod(scores[-2:]) > _MOST_BIAS:
        return None
    return ops.Attention(scale, _summed(biases, period)), inputs + computed


def _before_reshapes(matcher: Matcher, name: str) -> str:
    """Follow a tensor back through the reshapes that only regroup its leading axes."""
    shapes = matcher.graph.shapes
    while (node := matcher.makers.get(name)) and node.op.kind in ("reshape", "identity"):
        if shapes[node.inputs[0]][-2:] != shapes[name][-2:]:
            break
        matcher.nodes.append(node)
        name = node.inputs[0]
    return name


def _is_scores(matcher: Matcher, name: str) -> bool:
    """Return whether a tensor comes from a matrix product, through arithmetic and reshapes."""
    for _ in range(_MOST_LAYERS):
        node = matcher.makers.get(name)
        if not node or node.op.kind not in ("add", "mul", "div", "reshape"):
            return bool(node and node.op.kind == "matmul")
        name = max(node.inputs, key=lambda each: each not in matcher.graph.constants)
    return False


def _varying(bias: Array, shape: Shape) -> Shape:
    """Return the last axes of `shape`, from the first one along which the bias varies."""
    first = next((axis for axis, size in enumerate(bias.shape) if size > 1), bias.ndim)
    return shape[-max(bias.ndim - first, 2) :]


def _summed(biases: list[tuple[Array, Shape]], period: int) -> Array | None:
    """Add up the biases, as `period` matrices that repeat over the leading axes."""
    total = None
    for bias, shape in biases:
        own = _varying(bias, shape)
        matrices = np.broadcast_to(bias.reshape(bias.shape[-len(own) :]), own).reshape(
            -1, *own[-2:]
        )
        # A mask of minus infinity would meet itself in a difference.
        repeated = np.tile(matrices.clip(-1e30), (period // len(matrices), 1, 1))
        total = repeated if total is None else total + repeated
    return total
