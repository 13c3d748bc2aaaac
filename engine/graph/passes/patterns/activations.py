"""Recognise activations that have a faster formula than the layers that they are written as."""

from collections.abc import Iterator
from math import isclose

from engine.graph import ops
from engine.graph.graph import Node
from engine.graph.passes.patterns.matching import Matcher, both_orders

_CLOSE = 3e-4
"""The relative error of a constant that was rounded to float16."""


def silu(matcher: Matcher, last: Node) -> tuple[ops.Op, list[str]] | None:
    """Match x * sigmoid(x)."""
    for x, gate in both_orders(last) if last.op.kind == "mul" else ():
        node = matcher.makers.get(gate)
        if node and node.op.kind == "sigmoid" and node.inputs == (x,):
            matcher.nodes.append(node)
            return ops.Unary("silu"), [x]
    return None


def gelu(matcher: Matcher, last: Node) -> tuple[ops.Op, list[str]] | None:
    """Match x / 2 * (1 + erf(x / sqrt(2))), with the factors in any order."""
    if last.op.kind not in ("mul", "div"):
        return None
    tensors, number = matcher.factors(last)
    for x, gate in _pairs(tensors) if number == 0.5 else ():
        if not (raised := matcher.with_number(gate, "add")):
            continue
        erf = matcher.through(raised[0], "erf")
        scaled = erf and matcher.with_number(erf.inputs[0], "mul", "div")
        same = matcher.graph.shapes[x] == matcher.graph.shapes[last.output]
        if scaled and same and (raised[1], scaled[0]) == (1, x):
            return (
                (ops.Unary("gelu"), [x]) if isclose(scaled[1], 0.5**0.5, rel_tol=_CLOSE) else None
            )
        break
    return None


def _pairs(tensors: list[str]) -> Iterator[tuple[str, str]]:
    if len(tensors) == 2:
        yield from ((tensors[0], tensors[1]), (tensors[1], tensors[0]))
