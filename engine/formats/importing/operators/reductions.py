"""Reductions and normalisations."""

import math
from collections.abc import Iterable

from engine.formats.importing.operators.elementwise import square
from engine.formats.importing.values import (
    Symbol,
    Value,
    apply,
    binary,
    constant,
    floats,
    positive_axis,
    reshape,
    unary,
)
from engine.graph import ops


def sorted_axes(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    """Return axes as the graph's operators take them: positive, sorted, and each only once."""
    return tuple(sorted({positive_axis(axis, rank) for axis in axes}))


def reduce_axes(function: str, x: Value, axes: tuple[int, ...], keep: bool = True) -> Value:
    """Reduce with a function of `ops.Reduce`, or with the norm "l1" or "l2". Axes may be none."""
    if function == "l1":
        return reduce_axes("sum", unary("abs", x), axes, keep)
    if function == "l2":
        return unary("sqrt", reduce_axes("sum", square(x), axes, keep))
    return apply(ops.Reduce(function, axes, keep), x) if axes else x


def per_channel(value: Value, x: Value) -> Value:
    """Reshape a parameter so that its axes line up with those of `x` from the second on."""
    return reshape(value, value.shape + (1,) * (x.ndim - 1 - value.ndim))


def affine(x: Value, scale: Value, shift: Value | None) -> Value:
    y = binary("mul", x, scale)
    return y if shift is None else binary("add", y, shift)


def batch_norm(x: Value, parameters: list[Value], epsilon: float) -> Value:
    """Apply a batch norm at inference. `parameters` are its scale, shift, mean and variance."""
    if x.ndim > 1 and not any(isinstance(each, Symbol) or each.ndim > 1 for each in parameters):
        gamma, beta, mean, variance = (floats(constant(each, "weights")) for each in parameters)
        return apply(ops.BatchNorm(gamma, beta, mean, variance, epsilon), x)
    scale, shift, centre, spread = (per_channel(each, x) for each in parameters)
    factor = binary("div", scale, unary("sqrt", binary("add", spread, epsilon)))
    return affine(binary("sub", x, centre), factor, shift)


def normalised_groups(x: Value, groups: int, epsilon: float) -> Value:
    """Normalise each group of channels. The result has the shape batch x groups x the rest."""
    rows = reshape(x, (x.shape[0], groups, math.prod(x.shape[1:]) // groups))
    return apply(ops.Normalize((2,), epsilon), rows)
