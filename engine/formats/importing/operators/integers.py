"""Integer arithmetic. The device holds integers in float32, which is exact up to 2^24."""

import math
from typing import Literal

import numpy as np

from engine.formats.importing.values import Symbol, Value, apply, binary, unary
from engine.graph import ops
from engine.graph.ops.base import require
from engine.graph.ops.movement import Movement

Overflow = Literal["wrap", "saturate"]
"""What happens to a value that is outside the range of its integer type."""

_UNBOUNDED = (-math.inf, math.inf)
_SEARCH_DEPTH = 6
"""How many layers back `_bounds` looks for a clip or the like."""


def truncated_quotient(a: Value, b: Value) -> Value:
    """Divide integers and round toward zero, as C does."""
    if not isinstance(a, Symbol) and not isinstance(b, Symbol):
        return np.asarray((a - np.fmod(a, b)) // b)
    # A device's division may be slightly inexact. Adding a half keeps the quotient off integers.
    numerator = binary("add", a, binary("mul", unary("sign", a), 0.5))
    return unary("trunc", binary("div", numerator, b))


def floor_quotient(a: Value, b: Value) -> Value:
    """Divide integers and round down, as Python does."""
    if not isinstance(a, Symbol) and not isinstance(b, Symbol):
        return np.asarray(a // b)
    half = binary("mul", unary("sign", b), 0.5)
    if not isinstance(half, Symbol) and (half == 0.5).all():
        half = np.array(0.5)
    return unary("floor", binary("div", binary("add", a, half), b))


def truncated_mean(x: Value, axes: tuple[int, ...], keep: bool) -> Value:
    """Take the mean of integers, rounded toward zero."""
    count = np.array(math.prod(x.shape[axis] for axis in axes))
    if not isinstance(x, Symbol):
        return truncated_quotient(x.sum(axes, keepdims=keep), count)
    return truncated_quotient(apply(ops.Reduce("sum", axes, keep), x), count) if axes else x


def power(x: Value, exponent: Value) -> Value:
    """Raise integers to a power."""
    is_natural = not isinstance(exponent, Symbol) and ((exponent >= 0) & (exponent % 1 == 0)).all()
    require(is_natural, "on integers, its exponent must be a constant natural number")
    if not isinstance(x, Symbol) and not isinstance(exponent, Symbol):
        return np.asarray(x ** exponent.astype(x.dtype))
    return unary("round", binary("pow", x, exponent))


def cast(x: Value, source: np.dtype, target: np.dtype, overflow: Overflow = "wrap") -> Value:
    """Convert between element types. All floats are float32, and false and true are 0 and 1."""
    if target.kind not in "iub":
        return x if isinstance(x, Symbol) else x.astype(np.float32)
    if target.kind == "b":
        if not isinstance(x, Symbol):
            return x.astype(bool)
        return x if source.kind == "b" else binary("sub", np.array(1), binary("equal", x, 0))
    if not isinstance(x, Symbol):
        return in_range(x, target, overflow)
    if source.kind not in "iub":
        x = unary("trunc", x)
    return x if np.can_cast(source, target) else in_range(x, target, overflow)


def in_range(x: Value, dtype: np.dtype, overflow: Overflow) -> Value:
    """Bring integers into the range of their type. This only matters for 8 and 16 bits."""
    limits = np.iinfo(dtype)
    if not isinstance(x, Symbol):
        if overflow == "saturate" and limits.bits <= 32:
            x = x.astype(np.float64).clip(limits.min, limits.max)
        return np.asarray(x).astype(np.int64).astype(dtype)
    low, high = _bounds(x, _SEARCH_DEPTH)
    if limits.bits > 16 or (limits.min <= low and high <= limits.max):
        return x
    if overflow == "saturate":
        return unary("clip", x, float(limits.min), float(limits.max))
    if limits.min == 0:
        return binary("mod", x, 2**limits.bits)
    return binary("add", binary("mod", binary("sub", x, limits.min), 2**limits.bits), limits.min)


def _bounds(x: Value, depth: int) -> tuple[float, float]:
    """Return limits on a tensor's values, as far as the layers just before it show them."""
    if not isinstance(x, Symbol):
        return (float(x.min()), float(x.max())) if x.size else _UNBOUNDED
    if x.output_of and isinstance(x.output_of[0].op, ops.TopK):
        return 0, x.output_of[0].inputs[0].shape[x.output_of[0].op.axis] - 1
    if not depth or not x.op:
        return _UNBOUNDED
    lows, highs = zip(*(_bounds(source, depth - 1) for source in x.inputs), strict=True)
    match x.op:
        case ops.Unary("clip", low, high):
            return low, high
        case ops.Unary("round" | "trunc" | "floor" | "ceil"):
            return float(np.floor(lows[0])), float(np.ceil(highs[0]))
        case ops.Binary("greater" | "equal"):
            return 0, 1
        case ops.Binary("max"):
            return max(lows), max(highs)
        case ops.Binary("min"):
            return min(lows), min(highs)
        case ops.Binary("mod") if lows[1] > 0:
            return 0, highs[1] - 1
        case Movement() if not isinstance(x.op, ops.Pad):
            return min(lows), max(highs)
    return _UNBOUNDED
