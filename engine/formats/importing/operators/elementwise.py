"""Elementwise functions that are made of the graph's `Unary` and `Binary` operators.

On the device, false and true are 0 and 1.
"""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from engine.formats.importing.values import LARGEST, Symbol, Value, binary, scaled, unary


def fold_left(function: str, *inputs: Value) -> Value:
    """Apply a binary function to any number of inputs, from left to right."""
    return reduce(partial(binary, function), inputs)


def square(x: Value) -> Value:
    return binary("mul", x, x)


def power(x: Value, exponent: Value) -> Value:
    if not isinstance(exponent, Symbol) and exponent.size == 1 and exponent.ndim <= x.ndim:
        if exponent.item() == 2:
            return square(x)
        if exponent.item() == 0.5:
            return unary("sqrt", x)
    return binary("pow", x, exponent)


def clip(x: Value, low: float, high: float) -> Value:
    """Clip to a range. The ranges of ReLU and ReLU6 become those functions."""
    if not isinstance(x, Symbol) and x.dtype.kind in "iu":
        return np.asarray(x.clip(low, high), x.dtype)
    low = max(low, -LARGEST)
    high = min(high, LARGEST)
    named = {(0.0, 6.0): "relu6", (0.0, LARGEST): "relu"}.get((low, high))
    return unary(named, x) if named else unary("clip", x, low, high)


def swish(x: Value, beta: float) -> Value:
    return binary("mul", x, unary("sigmoid", scaled(x, beta)))


def logical_not(x: Value) -> Value:
    return binary("sub", np.array(1), x)


def not_equal(a: Value, b: Value) -> Value:
    return logical_not(binary("equal", a, b))


def greater_or_equal(a: Value, b: Value) -> Value:
    return binary("max", binary("greater", a, b), binary("equal", a, b))


def where(condition: Value, a: Value, b: Value) -> Value:
    """Take `a` where the condition holds, and `b` elsewhere."""
    return binary("add", binary("keep", a, condition), binary("keep", b, logical_not(condition)))


PREDICATES: dict[str, Callable[..., Value]] = {
    "and": partial(binary, "mul"),
    "equal": partial(binary, "equal"),
    "greater": partial(binary, "greater"),
    "greater_or_equal": greater_or_equal,
    "is_nan": lambda x: not_equal(x, x),
    "less": lambda a, b: binary("greater", b, a),
    "less_or_equal": lambda a, b: greater_or_equal(b, a),
    "not": logical_not,
    "not_equal": not_equal,
    "or": partial(binary, "max"),
    "xor": not_equal,
}
"""The comparisons and logical functions, by name."""
