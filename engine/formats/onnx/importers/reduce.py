"""Reductions and softmax."""

from engine.formats.importing.values import LARGEST, Value, apply, binary, reshape, unary
from engine.formats.onnx.layer import Importer, Layer
from engine.graph import ops


def reduced_axes(n: Layer) -> tuple[int, ...]:
    axes = tuple(sorted(set(n.axes(at=1))))
    is_noop = n.integer("noop_with_empty_axes", 0)
    return axes if axes or is_noop else tuple(range(n.x.ndim))


def _reduced(n: Layer, function: str, x: Value) -> Value:
    axes = reduced_axes(n)
    keep = bool(n.integer("keepdims", 1))
    return apply(ops.Reduce(function, axes, keep), x) if axes else x


def _reduction(function: str) -> Importer:
    return lambda n: _reduced(n, function, n.x)


def _sum_of_squares(n: Layer) -> Value:
    return _reduced(n, "sum", binary("mul", n.x, n.x))


def _log_sum_exp(n: Layer) -> Value:
    if not reduced_axes(n):
        n.attributes.ignore("keepdims")
        return n.x
    peak = unary("clip", apply(ops.Reduce("max", reduced_axes(n)), n.x), -LARGEST, LARGEST)
    y = unary("log", _reduced(n, "sum", unary("exp", binary("sub", n.x, peak))))
    return binary("add", y, reshape(peak, y.shape))


def _softmax(n: Layer, log: bool) -> Value:
    axes = (n.axis(-1),) if n.opset >= 13 else tuple(range(n.axis(1), n.x.ndim))
    return apply(ops.Softmax(axes, log), n.x)


IMPORTERS: dict[str, Importer] = {
    "LogSoftmax": lambda n: _softmax(n, log=True),
    "ReduceL1": lambda n: _reduced(n, "sum", unary("abs", n.x)),
    "ReduceL2": lambda n: unary("sqrt", _sum_of_squares(n)),
    "ReduceLogSum": lambda n: unary("log", _reduced(n, "sum", n.x)),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": _reduction("max"),
    "ReduceMean": _reduction("mean"),
    "ReduceMin": _reduction("min"),
    "ReduceProd": _reduction("prod"),
    "ReduceSum": _reduction("sum"),
    "ReduceSumSquare": _sum_of_squares,
    "Softmax": lambda n: _softmax(n, log=False),
}
