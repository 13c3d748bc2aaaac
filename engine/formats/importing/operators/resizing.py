"""Resizing along any axes."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from engine.formats.importing.values import Value, apply, reshape, transpose
from engine.graph import ops
from engine.graph.ops import Array


class Target(NamedTuple):
    """The new length of an axis, and the scale at which it is sampled."""

    length: int
    scale: float


def resize(x: Value, method: ops.Resize, targets: Mapping[int, Target]) -> Value:
    """Resize the axes in `targets`. `method` has every setting but the size and the scales."""
    wanted = [targets.get(axis, Target(length, 1.0)) for axis, length in enumerate(x.shape)]
    changed = {axis for axis, target in enumerate(wanted) if target != (x.shape[axis], 1.0)}
    if x.ndim == 4 and changed and changed <= {2, 3}:
        return _resize_image(x, method, wanted[2], wanted[3])
    if x.ndim == 4 and changed == {1, 2}:
        y = _resize_image(transpose(x, (0, 3, 1, 2)), method, wanted[1], wanted[2])
        return transpose(y, (0, 2, 3, 1))
    for axis in sorted(changed):
        before = x.shape[:axis]
        after = x.shape[axis + 1 :]
        column = reshape(x, (1, math.prod(before), x.shape[axis], math.prod(after)))
        y = _resize_image(column, method, wanted[axis], Target(math.prod(after), 1.0))
        x = reshape(y, (*before, y.shape[2], *after))
    return x


def scaled_length(length: int, scale: float) -> int:
    """Return the length after scaling. Runtimes compute it in float32, where 10 x 0.7 is 7."""
    return int(np.float32(scale) * length)


def nearest_resize(x: Value, op: ops.Resize, rows: Array, columns: Array) -> Value:
    """Resize an image by taking the rows and columns that its own runtime would take.

    Runtimes round differently where a cell lies midway. `op` is used if it takes the same cells.
    """
    taken = [op.taps(axis, x.shape[2 + axis])[0].ravel() for axis in (0, 1)]
    if np.array_equal(taken[0], rows) and np.array_equal(taken[1], columns):
        return apply(op, x)
    return apply(ops.Gather(3, columns), apply(ops.Gather(2, rows), x))


def _resize_image(x: Value, method: ops.Resize, down: Target, across: Target) -> Value:
    size = down.length, across.length
    scales = down.scale, across.scale
    are_implied = scales == (size[0] / x.shape[2], size[1] / x.shape[3])
    return apply(replace(method, size=size, scales=None if are_implied else scales), x)
