"""TFLite's elementwise operators and reductions."""

from functools import partial, reduce

import numpy as np

from engine.formats.foreign.translation import planes_of
from engine.formats.foreign.words import (
    call,
    call_all,
    converted,
    fake_quantised,
    floor_quotient,
    floor_remainder,
)
from engine.formats.onnx.layer import Symbol, Value, apply, binary, reshape, unary
from engine.formats.tflite.layer import (
    TO_PLANES,
    Layer,
    Meaning,
    activation,
    elementwise,
    first,
    in_planes,
    last,
)
from engine.graph import ops

_AS_IN_ONNX = {
    "ABS": "Abs", "ADD": "Add", "CEIL": "Ceil", "COS": "Cos", "ELU": "Elu", "EQUAL": "Equal",
    "EXP": "Exp", "FLOOR": "Floor", "GREATER": "Greater", "GREATER_EQUAL": "GreaterOrEqual",
    "HARD_SWISH": "HardSwish", "LESS": "Less", "LESS_EQUAL": "LessOrEqual", "LOG": "Log",
    "LOGICAL_AND": "And", "LOGICAL_NOT": "Not", "LOGICAL_OR": "Or", "LOGISTIC": "Sigmoid",
    "MAXIMUM": "Max", "MINIMUM": "Min", "MUL": "Mul", "NEG": "Neg", "POW": "Pow", "PRELU": "PRelu",
    "RELU": "Relu", "ROUND": "Round", "SELECT_V2": "Where", "SIGN": "Sign", "SIN": "Sin",
    "SQRT": "Sqrt", "SUB": "Sub", "TANH": "Tanh",
}  # fmt: skip


def _square(x: Value) -> Value:
    return call("Mul", x, x)


def _divide(n: Layer) -> Value:
    if not (n.takes_whole and any(isinstance(x, Symbol) for x in n.all())):
        return elementwise(partial(call, "Div"))(n)  # type: ignore[return-value]
    return call("Mul", floor_quotient(call("Abs", n.x), n[1], True), call("Sign", n.x))


def _select(n: Layer) -> Value:
    """A vector of conditions chooses along the first axis."""
    spread = (*n.x.shape, *[1] * (n[1].ndim - n.x.ndim))
    return call("Where", call("Reshape", n.x, spread) if spread else n.x, n[1], n[2])


def _fake_quant(n: Layer) -> Value:
    levels = 2 ** min(n.option("NumBits", 8), 24) - bool(n.option("NarrowRange"))
    low, scale = n.option("Min"), (n.option("Max") - n.option("Min")) / (levels - 1)
    low = -np.clip(np.floor(0.5 - low / scale), 0, levels - 1) * scale
    ends = np.array(low), np.array(low + scale * (levels - 1))
    return in_planes(lambda _, x: fake_quantised(x, *ends, levels), n.x)


def _reduction(function: str) -> Meaning:
    def meaning(n: Layer) -> Value:
        x, keep = n.x, bool(n.option("KeepDims"))
        axes = sorted({range(x.ndim)[axis] for axis in n.whole(1, "axes")})
        if not isinstance(x, Symbol):
            return np.asarray(getattr(np, function)(x, tuple(axes), keepdims=keep), x.dtype)
        if planes_of(x) is None or not (keep or axes == [1, 2]):
            return apply(ops.Reduce(function, tuple(axes), keep), x) if axes else x
        y = apply(ops.Reduce(function, tuple(sorted(TO_PLANES[a] for a in axes)), keep), first(x))
        return last(y) if keep else y

    return meaning


def _softmax(n: Layer, log: bool = False) -> Value:
    def along(axes: tuple[int, ...], x: Value) -> Value:
        beta = n.option("Beta", 1.0)
        return apply(ops.Softmax((axes[-1],), log), x if beta == 1 else binary("mul", x, beta))

    return in_planes(along, n.x)


def _unit_length(axes: tuple[int, ...], x: Value) -> Value:
    length = unary("sqrt", apply(ops.Reduce("sum", (axes[-1],)), _square(x)))
    return binary("div", x, binary("max", length, 1e-6))


def _lrn(n: Layer) -> Value:
    size = 2 * n.option("Radius") + 1
    return last(
        apply(
            ops.LRN(size, n.option("Alpha") * size, n.option("Beta"), n.option("Bias")), first(n.x)
        )
    )


def _place_of(operator: str) -> Meaning:
    def meaning(n: Layer) -> Value:
        axis = range(n.x.ndim)[n.whole(1, "axis")[0]]
        if planes_of(n.x) is not None and axis == 3:
            y = call(operator, first(n.x), axis=1)
            return reshape(y, n.x.shape[:3])
        return call(operator, n.x, axis=axis, keepdims=0)

    return meaning


MEANINGS: dict[str, Meaning] = {
    **{name: elementwise(partial(call, operator)) for name, operator in _AS_IN_ONNX.items()},
    "ADD_N": elementwise(lambda *terms: reduce(partial(call, "Add"), terms)),
    "ARG_MAX": _place_of("ArgMax"),
    "ARG_MIN": _place_of("ArgMin"),
    "CAST": lambda n: in_planes(lambda _, x: converted(x, n.writes[0].dtype, n.takes_whole), n.x),
    "DIV": _divide,
    "FAKE_QUANT": _fake_quant,
    "FLOOR_DIV": lambda n: floor_quotient(n.x, n[1], n.takes_whole),
    "FLOOR_MOD": lambda n: floor_remainder(n.x, n[1]),
    "GELU": lambda n: activation("gelu_tanh" if n.option("Approximate") else "gelu")(n),
    "L2_NORMALIZATION": lambda n: in_planes(_unit_length, n.x),
    "LEAKY_RELU": lambda n: activation("leakyrelu", n.option("Alpha"))(n),
    "LOCAL_RESPONSE_NORMALIZATION": _lrn,
    "LOG_SOFTMAX": partial(_softmax, log=True),
    "MEAN": _reduction("mean"),
    "NOT_EQUAL": elementwise(lambda a, b: call("Not", call("Equal", a, b))),
    "REDUCE_ALL": _reduction("min"),
    "REDUCE_ANY": _reduction("max"),
    "REDUCE_MAX": _reduction("max"),
    "REDUCE_MIN": _reduction("min"),
    "REDUCE_PROD": _reduction("prod"),
    "RELU6": activation("relu6"),
    "RELU_0_TO_1": activation("clip", 0.0, 1.0),
    "RELU_N1_TO_1": activation("clip", -1.0, 1.0),
    "RSQRT": elementwise(lambda x: call("Reciprocal", call("Sqrt", x))),
    "SELECT": _select,
    "SOFTMAX": _softmax,
    "SQUARE": elementwise(_square),
    "SQUARED_DIFFERENCE": elementwise(lambda a, b: _square(call("Sub", a, b))),
    "SUM": _reduction("sum"),
    "TOPK_V2": lambda n: call_all("TopK", n.x, n.whole(1, "k"), outputs=2),
    # Tensors have their real values, and every layer ends on its output's grid.
    **dict.fromkeys(("DENSIFY", "DEQUANTIZE", "QUANTIZE"), lambda n: n.x),
}
