"""Pooling over any number of spatial axes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from engine.formats.importing.operators.windows import AxisWindow, image_window
from engine.formats.importing.values import Value, apply, reshape
from engine.graph import ops

PoolFunction = Literal["max", "avg"]


def pool(
    function: PoolFunction,
    x: Value,
    windows: Sequence[AxisWindow],
    ceil: bool = False,
    count_pads: bool = False,
) -> Value:
    """Pool as `ops.Pool` does, along each axis from the third on."""
    if len(windows) == 2:
        return apply(ops.Pool(function, image_window(*windows), ceil, count_pads), x)
    # The maximum or the mean of a box can be taken one axis at a time.
    for axis, window in enumerate(windows, 2):
        before = x.shape[:axis]
        after = x.shape[axis + 1 :]
        column = reshape(x, (before[0], math.prod(before[1:]), x.shape[axis], math.prod(after)))
        y = apply(ops.Pool(function, image_window(window, AxisWindow()), ceil, count_pads), column)
        x = reshape(y, (*before, y.shape[2], *after))
    return x


def global_pool(function: PoolFunction, x: Value) -> Value:
    return apply(ops.Reduce("mean" if function == "avg" else "max", tuple(range(2, x.ndim))), x)


def ceil_count(window: AxisWindow, length: int) -> int:
    """Return a pool's output length with `ceil`, where no window may begin in the end's padding."""
    return image_window(window, AxisWindow()).positions(length, 1, ceil=True)[0]


def with_overhang(window: AxisWindow, length: int) -> AxisWindow:
    """Return the window whose padding includes the cells that `ceil` reaches beyond it."""
    reached = (ceil_count(window, length) - 1) * window.stride + window.reach
    return replace(window, after=max(reached - window.before - length, 0))
