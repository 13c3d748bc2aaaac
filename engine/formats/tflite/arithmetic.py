"""Importers of TFLite's elementwise operators and reductions."""

from collections.abc import Callable
from functools import partial

import numpy as np

from engine.formats.importing.operators import integers
from engine.formats.importing.operators.elementwise import (
    PREDICATES,
    fold_left,
    power,
    square,
    where,
)
from engine.formats.importing.operators.indexing import index_of_best, top_k
from engine.formats.importing.operators.quantisation import fake_quantise
from engine.formats.importing.operators.reductions import reduce_axes, sorted_axes
from engine.formats.importing.values import (
    Value,
    apply,
    binary,
    positive_axis,
    reshape,
    scaled,
    unary,
)
from engine.formats.tflite.layer import Importer, TfliteLayer, real_values, stored_values
from engine.formats.tflite.layout import (
    NCHW_AXES,
    Axes,
    elementwise,
    in_graph_layout,
    is_held_as_nchw,
    to_nchw,
    to_nhwc,
)
from engine.graph import ops
from engine.graph.ops.base import require

_UNARY = {
    "ABS": "abs", "CEIL": "ceil", "COS": "cos", "EXP": "exp", "FLOOR": "floor",
    "HARD_SWISH": "hardswish", "LOG": "log", "LOGISTIC": "sigmoid", "RELU": "relu",
    "RELU6": "relu6", "ROUND": "round", "SIGN": "sign", "SIN": "sin", "SQRT": "sqrt",
    "TANH": "tanh",
}  # fmt: skip
_BINARY = {"MAXIMUM": "max", "MINIMUM": "min", "PRELU": "prelu"}
_PREDICATES = {
    "EQUAL": "equal", "GREATER": "greater", "GREATER_EQUAL": "greater_or_equal", "LESS": "less",
    "LESS_EQUAL": "less_or_equal", "LOGICAL_AND": "and", "LOGICAL_NOT": "not", "LOGICAL_OR": "or",
    "NOT_EQUAL": "not_equal",
}  # fmt: skip
_REDUCTIONS = {
    "MEAN": "mean", "REDUCE_ALL": "min", "REDUCE_ANY": "max", "REDUCE_MAX": "max",
    "REDUCE_MIN": "min", "REDUCE_PROD": "prod", "SUM": "sum",
}  # fmt: skip

_SMALLEST_NORM = 1e-6
"""L2_NORMALIZATION divides by no less than this."""


def _applying(function: Callable[..., Value]) -> Importer:
    """Make the importer that applies an elementwise function to all of a layer's inputs."""
    return lambda layer: elementwise(function, *layer.all())


def _activation(function: str, alpha: float = 0.0, beta: float = 0.0) -> Importer:
    return _applying(lambda x: unary(function, x, alpha, beta))


def _arithmetic(layer: TfliteLayer, function: str) -> Value:
    """Import arithmetic whose result wraps around if it is an integer."""
    y = elementwise(partial(binary, function), layer[0], layer[1])
    if not layer.output.holds_integers:
        return y
    dtype = layer.output.dtype
    require(dtype not in ("int8", "uint8"), f"LiteRT computes it in {dtype} only if quantised")
    return integers.in_range(y, np.dtype(dtype), "wrap")


def _negate(layer: TfliteLayer) -> Value:
    require(not layer.output.zero.any(), "LiteRT would ignore its zero point")
    return elementwise(partial(unary, "neg"), layer.x)


def _divide(layer: TfliteLayer) -> Value:
    if not layer.takes_integers:
        return elementwise(partial(binary, "div"), layer[0], layer[1])
    dtype = layer.tensor(0).dtype
    require(dtype in ("int32", "int64"), f"LiteRT divides {dtype} only if it is quantised")
    return integers.truncated_quotient(layer[0], layer[1])


def _floor_divide(layer: TfliteLayer) -> Value:
    if layer.takes_integers:
        return integers.floor_quotient(layer[0], layer[1])
    return unary("floor", binary("div", layer[0], layer[1]))


def _power(layer: TfliteLayer) -> Value:
    return elementwise(integers.power if layer.takes_integers else power, layer[0], layer[1])


def _cast(layer: TfliteLayer) -> Value:
    """CAST converts the numbers that are stored, whatever they mean in a quantised tensor."""
    source = layer.tensor(0)
    target = layer.output
    overflow: integers.Overflow = "saturate" if "float" in source.dtype else "wrap"
    dtypes = np.dtype(source.dtype), np.dtype(target.dtype)

    def cast(x: Value) -> Value:
        return real_values(integers.cast(stored_values(x, source), *dtypes, overflow), target)

    return elementwise(cast, layer.x)


def _requantise(layer: TfliteLayer) -> Value:
    """There is nothing to do, since every layer's result is quantised as its tensor is."""
    for tensor in layer.tensor(0), layer.output:
        require(not tensor.holds_integers, f"its tensor of {tensor.dtype} is not quantised")
    return layer.x


def _select(layer: TfliteLayer) -> Value:
    """Unlike in SELECT_V2, a vector of conditions chooses along the first axis."""
    condition = layer[0]
    shape = condition.shape + (1,) * (layer[1].ndim - condition.ndim)
    return where(reshape(condition, shape), layer[1], layer[2])


def _fake_quant(layer: TfliteLayer) -> Value:
    levels = 2 ** min(layer.option("num_bits"), 24)
    if layer.option("narrow_range"):
        levels -= 1
    scale = (layer.option("max") - layer.option("min")) / (levels - 1)
    # TensorFlow shifts the range so that zero is one of its levels.
    zero = np.clip(np.floor(0.5 - layer.option("min") / scale), 0, levels - 1)
    low = np.array(-zero * scale)
    high = np.array(low + scale * (levels - 1))
    return elementwise(lambda x: fake_quantise(x, low, high, levels), layer.x)


def _reduce(layer: TfliteLayer, function: str) -> Value:
    x = layer.x
    keep = bool(layer.option("keep_dims"))
    axes = sorted_axes(layer.integer_input(1, "axes"), x.ndim)
    if function == "mean" and layer.takes_integers:
        return integers.truncated_mean(x, axes, keep)
    if not is_held_as_nchw(x) or not (keep or axes == (1, 2)):
        return reduce_axes(function, x, axes, keep)
    y = reduce_axes(function, to_nchw(x), tuple(sorted(NCHW_AXES[axis] for axis in axes)), keep)
    return to_nhwc(y) if keep else y


def _softmax(layer: TfliteLayer, log: bool) -> Value:
    beta = 1.0 if log else layer.option("beta")
    output = layer.output
    if output.dtype == "uint8" and output.is_quantised and not log:
        # LiteRT's kernels disagree with each other on any other output range.
        is_usual = np.allclose(output.scale, 1 / 256, rtol=0.01) and not output.zero.any()
        require(is_usual, "its output must have the scale 1/256 and the zero point 0")

    def softmax(axes: Axes, x: Value) -> Value:
        return apply(ops.Softmax((axes[-1],), log), scaled(x, beta))

    return in_graph_layout(softmax, layer.x)


def _unit_length(axes: Axes, x: Value) -> Value:
    return binary("div", x, binary("max", reduce_axes("l2", x, (axes[-1],)), _SMALLEST_NORM))


def _local_response_norm(layer: TfliteLayer) -> Value:
    size = 2 * layer.option("radius") + 1
    op = ops.LRN(size, layer.option("alpha") * size, layer.option("beta"), layer.option("bias"))
    return to_nhwc(apply(op, to_nchw(layer.x)))


def _index_of_best(layer: TfliteLayer, largest: bool) -> Value:
    x = layer.x
    axis = positive_axis(layer.integer_input(1, "axis")[0], x.ndim)
    if is_held_as_nchw(x) and axis == 3:
        return reshape(index_of_best(to_nchw(x), 1, largest, keep=True), x.shape[:3])
    return index_of_best(x, axis, largest, keep=False)


def _top_k(layer: TfliteLayer) -> list[Value]:
    (k,) = layer.integer_input(1, "k")
    return top_k(layer.x, k, axis=-1)


def _gelu(layer: TfliteLayer) -> Value:
    function = "gelu_tanh" if layer.option("approximate") else "gelu"
    return elementwise(partial(unary, function), layer.x)


def _leaky_relu(layer: TfliteLayer) -> Value:
    return elementwise(partial(unary, "leakyrelu", alpha=layer.option("alpha")), layer.x)


IMPORTERS: dict[str, Importer] = {
    **{name: _activation(function) for name, function in _UNARY.items()},
    **{name: _applying(partial(binary, function)) for name, function in _BINARY.items()},
    **{name: _applying(PREDICATES[function]) for name, function in _PREDICATES.items()},
    **{name: partial(_reduce, function=function) for name, function in _REDUCTIONS.items()},
    "ADD": partial(_arithmetic, function="add"),
    "ADD_N": _applying(partial(fold_left, "add")),
    "ARG_MAX": partial(_index_of_best, largest=True),
    "ARG_MIN": partial(_index_of_best, largest=False),
    "CAST": _cast,
    "DENSIFY": lambda layer: layer.x,  # Sparse weights are made dense when they are read.
    "DEQUANTIZE": _requantise,
    "DIV": _divide,
    "ELU": _activation("elu", 1.0),
    "FAKE_QUANT": _fake_quant,
    "FLOOR_DIV": _floor_divide,
    "FLOOR_MOD": lambda layer: binary("mod", layer[0], layer[1]),
    "GELU": _gelu,
    "L2_NORMALIZATION": lambda layer: in_graph_layout(_unit_length, layer.x),
    "LEAKY_RELU": _leaky_relu,
    "LOCAL_RESPONSE_NORMALIZATION": _local_response_norm,
    "LOG_SOFTMAX": partial(_softmax, log=True),
    "MUL": partial(_arithmetic, function="mul"),
    "NEG": _negate,
    "POW": _power,
    "QUANTIZE": _requantise,
    "RELU_0_TO_1": _activation("clip", 0.0, 1.0),
    "RELU_N1_TO_1": _activation("clip", -1.0, 1.0),
    "RSQRT": _applying(lambda x: unary("reciprocal", unary("sqrt", x))),
    "SELECT": _select,
    "SELECT_V2": _applying(where),
    "SOFTMAX": partial(_softmax, log=False),
    "SQUARE": _applying(square),
    "SQUARED_DIFFERENCE": _applying(lambda a, b: square(binary("sub", a, b))),
    "SUB": partial(_arithmetic, function="sub"),
    "TOPK_V2": _top_k,
}
