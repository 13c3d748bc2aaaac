"""Pooling, over any number of spatial axes."""

import math
from typing import Literal

from engine.formats.onnx.importers.windows import Sweep, auto_pad, sweeps, window
from engine.formats.onnx.layer import Importer, Layer, Value, apply, binary, reshape, scaled, unary
from engine.graph import ops
from engine.graph.ops.base import require


def _pool(n: Layer, function: Literal["max", "avg"], x: Value, count_pads: bool = False) -> Value:
    axes = sweeps(n, n.integers("kernel_shape"))
    ceil = bool(n.integer("ceil_mode", 0)) and not auto_pad(n).startswith("SAME")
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


def _global(function: str, x: Value) -> Value:
    return apply(ops.Reduce(function, tuple(range(2, x.ndim))), x)


def _lp_pool(n: Layer) -> Value:
    require(not n.integer("ceil_mode", 0), "ceil_mode is not supported")
    p, kernel = n.integer("p", 2), n.integers("kernel_shape")
    powers = binary("pow", unary("abs", n.x), p)
    if kernel:
        total = scaled(_pool(n, "avg", powers, count_pads=True), math.prod(kernel))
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
