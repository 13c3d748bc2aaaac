"""Importers of reductions and softmax."""

from engine.formats.importing.operators.elementwise import square
from engine.formats.importing.operators.reductions import reduce_axes, sorted_axes
from engine.formats.importing.values import LARGEST, Value, apply, binary, reshape, unary
from engine.formats.onnx.layer import Importer, OnnxLayer
from engine.graph import ops


def reduction_settings(layer: OnnxLayer) -> tuple[tuple[int, ...], bool]:
    """Return the axes that a reduction works along, and whether it keeps them."""
    axes = sorted_axes(layer.integers("axes", at=1), layer.x.ndim)
    if not layer.flag("noop_with_empty_axes") and not axes:
        axes = tuple(range(layer.x.ndim))
    return axes, layer.flag("keepdims", True)


def _reduced(layer: OnnxLayer, function: str, x: Value) -> Value:
    return reduce_axes(function, x, *reduction_settings(layer))


def _reduction(function: str) -> Importer:
    return lambda layer: _reduced(layer, function, layer.x)


def _log_sum_exp(layer: OnnxLayer) -> Value:
    axes, keep = reduction_settings(layer)
    if not axes:
        return layer.x
    peak = unary("clip", reduce_axes("max", layer.x, axes), -LARGEST, LARGEST)
    y = unary("log", reduce_axes("sum", unary("exp", binary("sub", layer.x, peak)), axes, keep))
    return binary("add", y, reshape(peak, y.shape))


def _softmax(layer: OnnxLayer, log: bool) -> Value:
    """Before opset 13, a softmax took all the axes from `axis` on together."""
    axes = (layer.axis(-1),) if layer.opset >= 13 else tuple(range(layer.axis(1), layer.x.ndim))
    return apply(ops.Softmax(axes, log), layer.x)


IMPORTERS: dict[str, Importer] = {
    "LogSoftmax": lambda layer: _softmax(layer, log=True),
    "ReduceL1": _reduction("l1"),
    "ReduceL2": _reduction("l2"),
    "ReduceLogSum": lambda layer: unary("log", _reduced(layer, "sum", layer.x)),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": _reduction("max"),
    "ReduceMean": _reduction("mean"),
    "ReduceMin": _reduction("min"),
    "ReduceProd": _reduction("prod"),
    "ReduceSum": _reduction("sum"),
    "ReduceSumSquare": lambda layer: _reduced(layer, "sum", square(layer.x)),
    "Softmax": lambda layer: _softmax(layer, log=False),
}
