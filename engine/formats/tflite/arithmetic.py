"""TFLite's elementwise operators and reductions."""

from functools import partial, reduce

import numpy as np

from engine.formats.foreign.translation import planes_of
from engine.formats.foreign.words import (
    call,
    call_all,
    fake_quantised,
    floor_remainder,
)
from engine.formats.importing import integers
from engine.formats.importing.values import Symbol, Value, apply, binary, reshape, unary
from engine.formats.tflite.layer import (
    TO_PLANES,
    Layer,
    Meaning,
    activation,
    elementwise,
    first,
    in_planes,
    last,
    real_values,
    stored_values,
)
from engine.graph import ops
from engine.graph.ops.base import require

_AS_IN_ONNX = {
    "ABS": "Abs", "CEIL": "Ceil", "COS": "Cos", "ELU": "Elu", "EQUAL": "Equal",
    "EXP": "Exp", "FLOOR": "Floor", "GREATER": "Greater", "GREATER_EQUAL": "GreaterOrEqual",
    "HARD_SWISH": "HardSwish", "LESS": "Less", "LESS_EQUAL": "LessOrEqual", "LOG": "Log",
    "LOGICAL_AND": "And", "LOGICAL_NOT": "Not", "LOGICAL_OR": "Or", "LOGISTIC": "Sigmoid",
    "MAXIMUM": "Max", "MINIMUM": "Min", "PRELU": "PRelu",
    "RELU": "Relu", "ROUND": "Round", "SELECT_V2": "Where", "SIGN": "Sign", "SIN": "Sin",
    "SQRT": "Sqrt", "TANH": "Tanh",
}  # fmt: skip


def _square(x: Value) -> Value:
    return call("Mul", x, x)


def _wrapping(operator: str) -> Meaning:
    """Make the meaning of arithmetic whose integer result may overflow."""

    def meaning(n: Layer) -> Value:
        y = in_planes(lambda _, *inputs: call(operator, *inputs), *n.all())
        if not n.writes[0].holds_integers:
            return y
        _require_wide_integers(n)
        return integers.in_range(y, np.dtype(n.writes[0].dtype), "wrap")

    return meaning


def _require_wide_integers(n: Layer) -> None:
    dtype = n.tensor(0).dtype
    require(dtype not in ("int8", "uint8"), f"LiteRT computes it in {dtype} only if quantised")


def _negate(n: Layer) -> Value:
    require(not n.writes[0].zero.any(), "LiteRT would ignore its zero point")
    return in_planes(lambda _, x: call("Neg", x), n.x)


def _divide(n: Layer) -> Value:
    if not n.takes_whole:
        return in_planes(lambda _, a, b: call("Div", a, b), n[0], n[1])
    dtype = n.tensor(0).dtype
    require(dtype in ("int32", "int64"), f"LiteRT divides {dtype} only if it is quantised")
    return integers.truncated_quotient(n[0], n[1])


def _floor_divide(n: Layer) -> Value:
    if n.takes_whole:
        return integers.floor_quotient(n[0], n[1])
    return call("Floor", call("Div", n[0], n[1]))


def _power(n: Layer) -> Value:
    return in_planes(lambda _, a, b: (integers.power if n.takes_whole else _pow)(a, b), n[0], n[1])


def _pow(x: Value, exponent: Value) -> Value:
    return call("Pow", x, exponent)


def _cast(n: Layer) -> Value:
    """CAST converts the numbers that are stored, whatever they mean in a quantised tensor."""
    source, target = n.tensor(0), n.writes[0]
    overflow: integers.Overflow = "saturate" if "float" in source.dtype else "wrap"
    dtypes = np.dtype(source.dtype), np.dtype(target.dtype)

    def cast(_: object, x: Value) -> Value:
        return real_values(integers.cast(stored_values(x, source), *dtypes, overflow), target)

    return in_planes(cast, n.x)


def _requantise(n: Layer) -> Value:
    """Tensors are held as real values, and every layer's output is quantised as the file says."""
    for tensor in n.tensor(0), n.writes[0]:
        require(not tensor.holds_integers, f"its tensor of {tensor.dtype} is not quantised")
    return n.x


def _select(n: Layer) -> Value:
    """A vector of conditions chooses along the first axis."""
    spread = (*n.x.shape, *[1] * (n[1].ndim - n.x.ndim))
    return call("Where", call("Reshape", n.x, spread) if spread else n.x, n[1], n[2])


def _fake_quant(n: Layer) -> Value:
    levels = 2 ** min(n.option("num_bits"), 24) - bool(n.option("narrow_range"))
    low, scale = n.option("min"), (n.option("max") - n.option("min")) / (levels - 1)
    low = -np.clip(np.floor(0.5 - low / scale), 0, levels - 1) * scale
    ends = np.array(low), np.array(low + scale * (levels - 1))
    return in_planes(lambda _, x: fake_quantised(x, *ends, levels), n.x)


def _reduction(function: str) -> Meaning:
    def meaning(n: Layer) -> Value:
        x, keep = n.x, bool(n.option("keep_dims"))
        axes = sorted({range(x.ndim)[axis] for axis in n.whole(1, "axes")})
        if function == "mean" and n.takes_whole:
            return integers.truncated_mean(x, tuple(axes), keep)
        if not isinstance(x, Symbol):
            return np.asarray(getattr(np, function)(x, tuple(axes), keepdims=keep), x.dtype)
        if planes_of(x) is None or not (keep or axes == [1, 2]):
            return apply(ops.Reduce(function, tuple(axes), keep), x) if axes else x
        y = apply(ops.Reduce(function, tuple(sorted(TO_PLANES[a] for a in axes)), keep), first(x))
        return last(y) if keep else y

    return meaning


def _softmax(n: Layer, log: bool = False) -> Value:
    beta, output = 1.0 if log else n.option("beta"), n.writes[0]
    if output.dtype == "uint8" and output.is_quantised and not log:
        # LiteRT's kernels disagree with each other on any other output range.
        is_usual = np.allclose(output.scale, 1 / 256, rtol=0.01) and not output.zero.any()
        require(is_usual, "its output must have the scale 1/256 and the zero point 0")

    def along(axes: tuple[int, ...], x: Value) -> Value:
        return apply(ops.Softmax((axes[-1],), log), x if beta == 1 else binary("mul", x, beta))

    return in_planes(along, n.x)


def _unit_length(axes: tuple[int, ...], x: Value) -> Value:
    length = unary("sqrt", apply(ops.Reduce("sum", (axes[-1],)), _square(x)))
    return binary("div", x, binary("max", length, 1e-6))


def _lrn(n: Layer) -> Value:
    size = 2 * n.option("radius") + 1
    return last(
        apply(
            ops.LRN(size, n.option("alpha") * size, n.option("beta"), n.option("bias")), first(n.x)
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
    **{name: _wrapping(name.title()) for name in ("ADD", "MUL", "SUB")},
    "CAST": _cast,
    "NEG": _negate,
    "POW": _power,
    "DIV": _divide,
    "FAKE_QUANT": _fake_quant,
    "FLOOR_DIV": _floor_divide,
    "FLOOR_MOD": lambda n: floor_remainder(n.x, n[1]),
    "GELU": lambda n: activation("gelu_tanh" if n.option("approximate") else "gelu")(n),
    "L2_NORMALIZATION": lambda n: in_planes(_unit_length, n.x),
    "LEAKY_RELU": lambda n: activation("leakyrelu", n.option("alpha"))(n),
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
    "DENSIFY": lambda n: n.x,
    "DEQUANTIZE": _requantise,
    "QUANTIZE": _requantise,
}
