"""Operators that move elements, and those that read a shape."""

import math
from collections.abc import Mapping
from itertools import accumulate, pairwise

import numpy as np

from engine.errors import ModelError
from engine.formats.importing.values import (
    LARGEST,
    Symbol,
    Value,
    apply,
    binary,
    reshape,
    transpose,
)
from engine.formats.onnx.importers.selection import gather
from engine.formats.onnx.layer import Importer, Layer
from engine.graph import ops
from engine.graph.ops import Array, show
from engine.graph.ops.base import require

_NEUTRAL = {"add": 0.0, "sub": 0.0, "mul": 1.0, "max": -LARGEST, "min": LARGEST}
_MOST_UPDATES = 16
"""How often a scatter with a reduction may update one element. Each time takes two layers."""


def _reshape(n: Layer) -> Value:
    target, size = n.integers("shape", at=1), math.prod(n.x.shape)
    if not n.integer("allowzero", 0):
        target = [length or n.x.shape[axis] for axis, length in enumerate(target)]
    if target.count(-1) == 1 and (known := -math.prod(target)) > 0 and size % known == 0:
        target[target.index(-1)] = size // known
    return reshape(n.x, target)


def _flatten(n: Layer) -> Value:
    axis = n.integer("axis", 1)
    return reshape(n.x, (math.prod(n.x.shape[:axis]), math.prod(n.x.shape[axis:])))


def _squeeze(n: Layer) -> Value:
    axes = n.axes(at=1) or [axis for axis, length in enumerate(n.x.shape) if length == 1]
    return reshape(n.x, [length for axis, length in enumerate(n.x.shape) if axis not in axes])


def _unsqueeze(n: Layer) -> Value:
    shape = list(n.x.shape)
    for axis in sorted(n.axes(at=1, rank=n.x.ndim + len(n.integers("axes", at=1)))):
        shape.insert(axis, 1)
    return reshape(n.x, shape)


def _expand(x: Value, shape: tuple[int, ...]) -> Value:
    return x if shape == x.shape else apply(ops.Expand(shape), x)


def _tile(n: Layer) -> Value:
    x = n.x
    for axis, count in zip(range(x.ndim), n.integers("repeats", at=1), strict=True):
        if count != 1:
            before, (length, *after) = x.shape[:axis], x.shape[axis:]
            y = _expand(reshape(x, (*before, 1, length, *after)), (*before, count, length, *after))
            x = reshape(y, (*before, count * length, *after))
    return x


def _concat(n: Layer) -> Value:
    parts = [part for part in n.all() if 0 not in part.shape]
    axis = n.axis(1, parts[0].ndim)
    return parts[0] if len(parts) == 1 else apply(ops.Concat(axis), *parts)


def _take(x: Value, taken: Mapping[int, range]) -> Value:
    ranges = tuple(taken.get(axis, range(length)) for axis, length in enumerate(x.shape))
    if not all(ranges):
        return np.empty(tuple(map(len, ranges)), np.float32)
    return x if ranges == tuple(map(range, x.shape)) else apply(ops.Slice(ranges), x)


def _slice(n: Layer) -> Value:
    starts, ends = n.integers("starts", at=1), n.integers("ends", at=2)
    axes, steps = n.axes(at=3) or range(len(starts)), n.integers("steps", at=4) or [1] * len(starts)
    taken = {}
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Unlike Python, ONNX moves a start that lies before the first element onto it.
        taken[axis] = range(n.x.shape[axis])[max(start, -n.x.shape[axis]) : end : step]
    return _take(n.x, taken)


def _split(n: Layer) -> list[Value]:
    axis, count = n.axis(0), len(n.node.output)
    require(n.integer("num_outputs", count) == count, "num_outputs is not its number of outputs")
    length = n.x.shape[axis]
    even = -(-length // count)
    sizes = n.integers("split", at=1) or [even] * (count - 1) + [length - even * (count - 1)]
    fits = sum(sizes) == length and min(sizes) >= 0
    require(fits, f"parts of {sizes} do not add up to its input of {show(n.x.shape)}")
    return [_take(n.x, {axis: range(*ends)}) for ends in pairwise(accumulate(sizes, initial=0))]


def _gather(n: Layer) -> Value:
    x, axis, indices = n.x, n.axis(0), n[1]
    if isinstance(indices, Symbol):
        return gather(x, indices, axis)
    flat = np.where(indices < 0, indices + x.shape[axis], indices).ravel()
    steps = np.unique(np.diff(flat)).tolist() or [1]
    if flat.size and len(steps) == 1 and steps[0]:
        y = _take(x, {axis: range(int(flat[0]), int(flat[-1]) + steps[0], steps[0])})
    else:
        y = apply(ops.Gather(axis, flat), x)
    return reshape(y, (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


def _scatter(n: Layer) -> Value:
    reduction = n.choice("reduction", "none", "add", "mul", "max", "min")
    return scatter(n.x, n.constant(1, "indices"), n[2], reduction)


def scatter(x: Value, indices: Array, updates: Value, reduction: str = "none") -> Value:
    """Compute ScatterND for constant indices, as a choice among the rows of `x` and `updates`.

    It is PyTorch's `y[..., :2] = z`, or with a reduction such as "add", `y[..., :2] += z`.
    """
    depth = indices.shape[-1]
    rows, row = math.prod(x.shape[:depth]), x.shape[depth:]
    numbers = np.arange(rows).reshape(x.shape[:depth])
    targets = numbers[tuple(indices.reshape(-1, depth).T)]
    updates = reshape(updates, (1, len(targets), *row))
    if reduction == "none":
        sources = np.arange(rows)
        sources[targets] = rows + np.arange(len(targets))
        both = apply(ops.Concat(1), reshape(x, (1, rows, *row)), updates)
        return reshape(apply(ops.Gather(1, sources), both), x.shape)
    neutral = np.full((1, 1, *row), _NEUTRAL[reduction], np.float32)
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


def _pad(n: Layer) -> Value:
    x, axes, amounts = n.x, n.axes(at=3) or range(n.x.ndim), n.integers("pads", at=1)
    pads = [(0, 0)] * x.ndim
    for axis, before, after in zip(axes, amounts[: len(axes)], amounts[len(axes) :], strict=True):
        pads[axis] = (before, after)
    kept = [range(-min(a, 0), size + min(b, 0)) for (a, b), size in zip(pads, x.shape, strict=True)]
    x, added = _take(x, dict(enumerate(kept))), tuple((max(a, 0), max(b, 0)) for a, b in pads)
    (value,) = n.numbers("value", at=2) or [0.0]
    op = ops.Pad(added, n.choice("mode", "constant", "edge", "reflect", "wrap"), value)
    return apply(op, x) if any(map(any, added)) else x


def _depth_to_space(n: Layer) -> Value:
    (batch, channels, height, width), side = n.x.shape, n.integer("blocksize", 1)
    depth = channels // side**2
    if n.choice("mode", "DCR", "CRD") == "DCR":
        y = transpose(reshape(n.x, (batch, side, side, depth, height, width)), (0, 3, 4, 1, 5, 2))
    else:
        y = transpose(reshape(n.x, (batch, depth, side, side, height, width)), (0, 1, 4, 2, 5, 3))
    return reshape(y, (batch, depth, height * side, width * side))


def _space_to_depth(n: Layer) -> Value:
    (batch, channels, height, width), side = n.x.shape, n.integer("blocksize", 1)
    y = reshape(n.x, (batch, channels, height // side, side, width // side, side))
    order = (0, 3, 5, 1, 2, 4) if n.choice("mode", "DCR", "CRD") == "DCR" else (0, 1, 3, 5, 2, 4)
    return reshape(transpose(y, order), (batch, channels * side**2, height // side, width // side))


def _shape(n: Layer) -> Value:
    return np.array(n.x.shape[n.integer("start", 0) : n.integer("end", n.x.ndim)], np.int64)


IMPORTERS: dict[str, Importer] = {
    "Concat": _concat,
    "DepthToSpace": _depth_to_space,
    "Expand": lambda n: _expand(n.x, np.broadcast_shapes(n.x.shape, n.integers("shape", at=1))),
    "Flatten": _flatten,
    "Gather": _gather,
    "Pad": _pad,
    "Reshape": _reshape,
    "ScatterND": _scatter,
    "Shape": _shape,
    "Size": lambda n: np.array(math.prod(n.x.shape), np.int64),
    "Slice": _slice,
    "SpaceToDepth": _space_to_depth,
    "Split": _split,
    "Squeeze": _squeeze,
    "Tile": _tile,
    "Transpose": lambda n: transpose(n.x, n.integers("perm") or range(n.x.ndim)[::-1]),
    "Unsqueeze": _unsqueeze,
}
