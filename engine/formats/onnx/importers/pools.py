"""Pooling, over any number of spatial axes."""

import math
from dataclasses import replace
from typing import Literal

from engine.formats.importing.values import Value, apply, binary, reshape, scaled, unary
from engine.formats.onnx.importers.windows import Sweep, auto_pad, sweeps, window
from engine.formats.onnx.layer import Importer, Layer
from engine.graph import ops
from engine.graph.ops.base import require


def _pool(
    n: Layer,
    function: Literal["max", "avg"],
    x: Value,
    count_pads: bool = False,
    count_overhang: bool = False,
) -> Value:
    """With `count_overhang`, an average also counts the cells that `ceil_mode` adds."""
    axes = sweeps(n, n.integers("kernel_shape"))
    ceil = bool(n.integer("ceil_mode", 0)) and not auto_pad(n).startswith("SAME")
    if ceil and count_overhang:
        axes = [_with_overhang(*pair) for pair in zip(axes, x.shape[2:], strict=True)]
        ceil = False
    # ONNX's test cases and ONNX Runtime divide such a window's sum by different counts.
    disputed = ceil and count_pads and any(sweep.dilation > 1 for sweep in axes)
    require(not disputed, "dilations with ceil_mode and count_include_pad have no agreed meaning")
    if len(axes) == 2:
        return apply(ops.Pool(function, window(*axes), ceil, count_pads), x)
    # A box's maximum and mean can be taken one axis at a time.
    for axis, sweep in enumerate(axes, 2):
        before, after = x.shape[:axis], x.shape[axis + 1 :]
        column = reshape(x, (before[0], math.prod(before[1:]), x.shape[axis], math.prod(after)))
        y = apply(ops.Pool(function, window(sweep, Sweep()), ceil, count_pads), column)
        x = reshape(y, (*before, y.shape[2], *after))
    return x


def _with_overhang(sweep: Sweep, length: int) -> Sweep:
    """Add the cells that `ceil_mode` reaches past the padding to the padding."""
    count = window(sweep, Sweep()).positions(length, 1, ceil=True)[0]
    reached = (count - 1) * sweep.stride + sweep.reach - sweep.before - length
    return replace(sweep, after=max(reached, 0))


def quantised_average_pool(n: Layer) -> Value:
    """Unlike AveragePool, QLinearAveragePool divides by the whole window if it counts padding."""
    count_pads = bool(n.integer("count_include_pad", 0))
    return _pool(n, "avg", n.x, count_pads, count_overhang=count_pads)


def _global(function: str, x: Value) -> Value:
    return apply(ops.Reduce(function, tuple(range(2, x.ndim))), x)


def _lp_pool(n: Layer) -> Value:
    p, kernel = n.integer("p", 2), n.integers("kernel_shape")
    powers = binary("pow", unary("abs", n.x), p)
    if kernel:
        mean = _pool(n, "avg", powers, count_pads=True, count_overhang=True)
        total = scaled(mean, math.prod(kernel))
    else:
        total = _global("sum", powers)
    return binary("pow", total, 1 / p)


IMPORTERS: dict[str, Importer] = {
    "AveragePool": lambda n: _pool(n, "avg", n.x, bool(n.integer("count_include_pad", 0))),
    "GlobalAveragePool": lambda n: _global("mean", n.x),
    "GlobalLpPool": _lp_pool,
    "GlobalMaxPool": lambda n: _global("max", n.x),
    "LpPool": _lp_pool,
    "MaxPool": lambda n: _pool(n, "max", n.x),
}
