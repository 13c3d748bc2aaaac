"""Functions that find, gather and scatter elements by their indices."""

import math

import numpy as np

from engine.errors import ModelError
from engine.formats.importing.operators.movement import reverse, take
from engine.formats.importing.values import (
    LARGEST,
    Symbol,
    Value,
    apply,
    apply_all,
    binary,
    positive_axis,
    reshape,
)
from engine.graph import ops
from engine.graph.ops import Array, show
from engine.graph.ops.base import require

_LARGEST_INDEX = 2**24
"""The device holds indices in float32."""

_MOST_UPDATES = 16
"""How often a scatter with a reduction may update one element. Each time takes two layers."""


def top_k(x: Value, k: int, axis: int, largest: bool = True) -> list[Value]:
    """Return the `k` best values along an axis, and their indices."""
    values, indices = apply_all(ops.TopK(positive_axis(axis, x.ndim), k, largest), x)
    return [values, indices if isinstance(indices, Symbol) else indices.astype(np.int64)]


def index_of_best(x: Value, axis: int, largest: bool, keep: bool, last: bool = False) -> Value:
    """Compute ArgMax or ArgMin. A tie goes to the first index, or with `last`, to the last."""
    axis = positive_axis(axis, x.ndim)
    _, y = top_k(reverse(x, [axis]) if last else x, 1, axis, largest)
    if last:
        y = binary("sub", np.array(x.shape[axis] - 1), y)
    return y if keep else reshape(y, y.shape[:axis] + y.shape[axis + 1 :])


def gather(x: Value, indices: Value, axis: int, batch_axes: int = 0) -> Value:
    """Take `indices` along an axis. The first `batch_axes` axes are the same in both inputs."""
    axis = positive_axis(axis, x.ndim)
    if batch_axes < 0:
        batch_axes += indices.ndim
    if not isinstance(indices, Symbol):
        inside = (-x.shape[axis] <= indices) & (indices < x.shape[axis])
        require(inside.all(), f"its indices reach outside {show(x.shape)}")
        if not batch_axes:
            return _gather_fixed(x, indices.astype(np.int64), axis)
    return _gather_computed(x, indices, axis, batch_axes)


def _gather_fixed(x: Value, indices: Array, axis: int) -> Value:
    """Gather constant indices. If they are evenly spaced, that is a slice."""
    flat = np.where(indices < 0, indices + x.shape[axis], indices).ravel()
    steps = np.unique(np.diff(flat)).tolist() or [1]
    if flat.size and len(steps) == 1 and steps[0]:
        y = take(x, {axis: range(int(flat[0]), int(flat[-1]) + steps[0], steps[0])})
    else:
        y = apply(ops.Gather(axis, flat), x)
    return reshape(y, (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


def _gather_computed(x: Value, indices: Value, axis: int, batch_axes: int) -> Value:
    fits = 0 <= batch_axes <= axis and x.shape[:batch_axes] == indices.shape[:batch_axes]
    require(fits, f"{batch_axes} batch axes do not fit its inputs")
    before = math.prod(x.shape[:axis])
    after = math.prod(x.shape[axis + 1 :])
    batch = math.prod(x.shape[:batch_axes])
    count = math.prod(indices.shape[batch_axes:])
    if 1 < batch < before:
        rows = reshape(indices, (batch, 1, count))
        repeated = apply(ops.Expand((batch, before // batch, count)), rows)
        column = reshape(repeated, (before, count, 1))
    else:
        column = reshape(indices, (batch, count, 1))
    spread = apply(ops.Expand((before, count, after)), column)
    y = apply(ops.GatherElements(1), reshape(x, (before, x.shape[axis], after)), spread)
    return reshape(y, (*x.shape[:axis], *indices.shape[batch_axes:], *x.shape[axis + 1 :]))


def gather_elements(x: Value, indices: Value, axis: int) -> Value:
    """Take one element along an axis for each index. The indices may cover only a part of `x`."""
    axis = positive_axis(axis, x.ndim)
    covered = {other: range(length) for other, length in enumerate(indices.shape) if other != axis}
    return apply(ops.GatherElements(axis), take(x, covered), indices)


def gather_nd(x: Value, indices: Value, batch_axes: int = 0) -> Value:
    """Take the parts of `x` whose coordinates lie along the last axis of `indices`."""
    lengths = x.shape[batch_axes : batch_axes + indices.shape[-1]]
    require(math.prod(lengths) <= _LARGEST_INDEX, "it may choose among 2^24 rows at most")
    wrapping = binary("keep", np.array(lengths), binary("greater", np.array(0), indices))
    strides = np.array([math.prod(lengths[axis + 1 :]) for axis in range(len(lengths))])
    terms = binary("mul", binary("add", indices, wrapping), strides)
    flat = apply(ops.Reduce("sum", (indices.ndim - 1,), keep=False), terms)
    shape = (*x.shape[:batch_axes], math.prod(lengths), *x.shape[batch_axes + len(lengths) :])
    if not isinstance(flat, Symbol):
        require(((flat >= 0) & (flat < shape[batch_axes])).all(), "its indices reach outside it")
    return _gather_computed(reshape(x, shape), flat, batch_axes, batch_axes)


def scatter_nd(x: Value, indices: Array, updates: Value, reduction: str = "none") -> Value:
    """Update the parts of `x` whose coordinates lie along the last axis of `indices`.

    This is PyTorch's `y[..., :2] = z`, or with a binary function such as "add" as the
    `reduction`, `y[..., :2] += z`.
    """
    depth = indices.shape[-1]
    rows = math.prod(x.shape[:depth])
    row_shape = x.shape[depth:]
    targets = np.arange(rows).reshape(x.shape[:depth])[tuple(indices.reshape(-1, depth).T)]
    updates = reshape(updates, (1, len(targets), *row_shape))
    if reduction == "none":
        sources = np.arange(rows)
        sources[targets] = rows + np.arange(len(targets))
        both = apply(ops.Concat(1), reshape(x, (1, rows, *row_shape)), updates)
        return reshape(apply(ops.Gather(1, sources), both), x.shape)
    neutral = np.full((1, 1, *row_shape), _neutral(reduction, updates))
    choices = apply(ops.Concat(1), neutral, updates)
    waiting = np.arange(len(targets))
    for _ in range(_MOST_UPDATES):
        # Each turn applies the first waiting update of every row.
        updated, first = np.unique(targets[waiting], return_index=True)
        sources = np.zeros(rows, np.int64)
        sources[updated] = 1 + waiting[first]
        x = binary(reduction, x, reshape(apply(ops.Gather(1, sources), choices), x.shape))
        waiting = np.delete(waiting, first)
        if not waiting.size:
            return x
    raise ModelError(f"it updates an element more than {_MOST_UPDATES} times")


def _neutral(reduction: str, updates: Value) -> float:
    """Return the operand with which a reduction changes nothing. It keeps integers exact."""
    are_integers = not isinstance(updates, Symbol) and updates.dtype.kind in "iu"
    largest = np.iinfo(np.int64).max if are_integers else LARGEST
    return {"add": 0, "sub": 0, "mul": 1, "max": -largest, "min": largest}[reduction]
