"""Importers of pools."""

import math

from engine.formats.importing.operators.pools import PoolFunction, global_pool, pool, with_overhang
from engine.formats.importing.operators.reductions import reduce_axes
from engine.formats.importing.values import Value, binary, scaled, unary
from engine.formats.onnx.importers.windows import padding_of, windows_of
from engine.formats.onnx.layer import Importer, OnnxLayer
from engine.graph.ops.base import require


def _pool(
    layer: OnnxLayer,
    function: PoolFunction,
    x: Value,
    count_pads: bool = False,
    count_overhang: bool = False,
) -> Value:
    """Pool `x`. With `count_overhang`, an average counts the cells that `ceil_mode` adds too."""
    padding = padding_of(layer)
    windows = windows_of(layer, layer.integers("kernel_shape"), padding)
    ceil = layer.flag("ceil_mode") and not padding.startswith("same")
    if ceil and count_overhang:
        windows = [with_overhang(*pair) for pair in zip(windows, x.shape[2:], strict=True)]
        ceil = False
    # ONNX's test cases and ONNX Runtime divide such a window's sum by different counts.
    disputed = ceil and count_pads and any(window.dilation > 1 for window in windows)
    require(not disputed, "dilations with ceil_mode and count_include_pad have no agreed meaning")
    return pool(function, x, windows, ceil, count_pads)


def quantised_average_pool(layer: OnnxLayer) -> Value:
    """Unlike AveragePool, QLinearAveragePool divides by the whole window if it counts padding."""
    count_pads = layer.flag("count_include_pad")
    return _pool(layer, "avg", layer.x, count_pads, count_overhang=count_pads)


def _lp_pool(layer: OnnxLayer) -> Value:
    p = layer.integer("p", 2)
    kernel = layer.integers("kernel_shape")
    powers = binary("pow", unary("abs", layer.x), p)
    if kernel:
        mean = _pool(layer, "avg", powers, count_pads=True, count_overhang=True)
        total = scaled(mean, math.prod(kernel))
    else:
        total = reduce_axes("sum", powers, tuple(range(2, powers.ndim)))
    return binary("pow", total, 1 / p)


IMPORTERS: dict[str, Importer] = {
    "AveragePool": lambda layer: _pool(layer, "avg", layer.x, layer.flag("count_include_pad")),
    "GlobalAveragePool": lambda layer: global_pool("avg", layer.x),
    "GlobalLpPool": _lp_pool,
    "GlobalMaxPool": lambda layer: global_pool("max", layer.x),
    "LpPool": _lp_pool,
    "MaxPool": lambda layer: _pool(layer, "max", layer.x),
}
