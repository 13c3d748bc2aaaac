"""Recognise normalisations in the various forms that exporters write."""

import numpy as np

from engine.graph import ops
from engine.graph.graph import Node
from engine.graph.passes.patterns.matching import Matcher, both_orders

_MEANS = ("reducemean", "globalavg")
_LONGEST_ROW = 8192
"""Longer rows are the planes of a group norm, which are too large for one work-group."""


def layer_norm(matcher: Matcher, last: Node) -> tuple[ops.Op, list[str]] | None:
    """Match a `Normalize` over one axis, with any product and sum with vectors along that axis."""
    node: Node | None = last
    rank = len(matcher.graph.shapes[last.output])
    affine = dict[str, ops.Array]()
    for kind in "add", "mul":
        if node and node.op.kind == kind:
            pair = next((p for p in both_orders(node) if p[1] in matcher.graph.constants), None)
            if not pair:
                return None
            affine[kind] = matcher.graph.constants[pair[1]]
            node = matcher.through(pair[0], "mul", "normalize")
    if not (node and isinstance(node.op, ops.Normalize) and len(node.op.axes) == 1):
        return None
    (axis,) = node.op.axes
    shape = matcher.graph.shapes[node.output]
    along = (((1,) * rank + v.shape)[axis - rank] == v.size for v in affine.values())
    fits = 1 < shape[axis] <= _LONGEST_ROW and shape == matcher.graph.shapes[last.output]
    if not (fits and all(along)):
        return None
    gamma, beta = (
        np.broadcast_to(np.ravel(affine.get(kind, neutral)), shape[axis]).astype(np.float32)
        for kind, neutral in (("mul", 1), ("add", 0))
    )
    return ops.LayerNorm(axis, gamma, beta, node.op.eps), [node.inputs[0]]


def normalize(matcher: Matcher, last: Node) -> tuple[ops.Op, list[str]] | None:
    """Match (x - mean) / sqrt(variance + eps)."""
    if last.op.kind == "div":
        centred = last.inputs[0]
        spread = _root(matcher, last.inputs[1])
    elif last.op.kind == "mul":
        pairs = ((a, _inverse_root(matcher, b)) for a, b in both_orders(last))
        centred, spread = next((pair for pair in pairs if pair[1]), ("", None))
    else:
        return None
    padded = matcher.with_number(spread, "add") if spread else None
    if not padded:
        return None
    variance = matcher.through(padded[0], *_MEANS)
    square = variance and matcher.through(variance.inputs[0], "mul")
    if not (variance and square and square.inputs[0] == square.inputs[1]):
        return None
    found = _centred(matcher, centred)
    assert isinstance(variance.op, ops.Reduce)
    if (
        found
        and found == _centred(matcher, square.inputs[0])
        and (variance.op.axes, variance.op.keep) == (found[1], True)
    ):
        return ops.Normalize(found[1], padded[1]), [found[0]]
    return None


def _root(matcher: Matcher, name: str) -> str | None:
    node = matcher.through(name, "sqrt")
    return node.inputs[0] if node else None


def _inverse_root(matcher: Matcher, name: str) -> str | None:
    if power := matcher.with_number(name, "pow"):
        return power[0] if power[1] == -0.5 else None
    node = matcher.through(name, "reciprocal", "div")
    inverts = node and (node.op.kind == "reciprocal" or matcher.number(node.inputs[0]) == 1)
    return _root(matcher, node.inputs[-1]) if node and inverts else None


def _centred(matcher: Matcher, name: str) -> tuple[str, tuple[int, ...]] | None:
    """Match a tensor minus its mean, and return that tensor and the axes of the mean."""
    difference = matcher.through(name, "sub")
    mean = difference and matcher.through(difference.inputs[1], *_MEANS)
    if difference and mean and isinstance(mean.op, ops.Reduce) and mean.op.keep:
        return (mean.inputs[0], mean.op.axes) if mean.inputs[0] == difference.inputs[0] else None
    return None
