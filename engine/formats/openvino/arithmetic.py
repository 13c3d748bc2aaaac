"""OpenVINO's elementwise layers, quantisation, reductions and norms."""

from collections.abc import Callable

import numpy as np

from engine.formats.foreign.translation import Result, Stepped
from engine.formats.foreign.words import (
    call,
    constant,
    fake_quantised,
    floor_remainder,
    is_zero_point,
    shaped,
)
from engine.formats.importing import integers
from engine.formats.importing.values import Symbol, Value, apply, binary, floats, reshape, unary
from engine.formats.openvino.layer import Layer, Meaning, numpy_type
from engine.graph import ops
from engine.graph.ops import Array
from engine.graph.ops.base import require

_SAME = """Abs Cos Equal Erf Exp Floor Greater IsNaN Less Log Mish Sigmoid Sign Sin Sqrt Tanh"""
_AS_IN_ONNX = {name: name for name in _SAME.split()} | {
    "Ceiling": "Ceil", "GreaterEqual": "GreaterOrEqual", "HSwish": "HardSwish",
    "Identity": "Identity",
    "LessEqual": "LessOrEqual", "LogicalAnd": "And", "LogicalNot": "Not", "LogicalOr": "Or",
    "LogicalXor": "Xor", "Maximum": "Max", "Minimum": "Min", "Negative": "Neg",
    "ReLU": "Relu", "Relu": "Relu", "Select": "Where", "SoftPlus": "Softplus",
    "SoftSign": "Softsign",
}  # fmt: skip
_REDUCTIONS = {name: name for name in ("L1", "L2", "Max", "Mean", "Min", "Prod", "Sum")} | {
    "LogicalAnd": "Min", "LogicalOr": "Max",
}  # fmt: skip


def _plain(operator: str) -> Meaning:
    return lambda n: call(operator, *n.all())


def _bitwise(logical: str, function: Callable[..., Array]) -> Meaning:
    def meaning(n: Layer) -> Value:
        if not n.takes_whole:
            return call(logical, *n.all())
        return np.asarray(function(*(constant(x, "integers") for x in n.all())))

    return meaning


def _in_range(n: Layer, y: Value) -> Value:
    """OpenVINO's kernels saturate small integers, but it wraps those that it folds."""
    if not n.takes_whole:
        return y
    return integers.in_range(y, n.input_type(0), "saturate" if isinstance(y, Symbol) else "wrap")


def _clamp(n: Layer) -> Value:
    low, high = n.number("min"), n.number("max")
    if n.takes_whole:
        low, high = float(np.ceil(low)), float(np.floor(high))
    if isinstance(n.x, Symbol):
        return call("Clip", n.x, low, high)
    return np.asarray(n.x.clip(low, high), n.x.dtype)


def _convert_like(n: Layer) -> Value:
    n.inputs.ignore(1)  # Only its type matters.
    return integers.cast(n.x, n.input_type(0), n.input_type(1))


def _convert(n: Layer) -> Result:
    target = numpy_type(n.text("destination_type")).replace("bfloat16", "float32")
    require(not target.endswith("int4"), f"converting to {target} is not supported")
    y = integers.cast(n.x, n.input_type(0), np.dtype(target))
    is_bytes = isinstance(n.x, np.ndarray) and n.x.dtype.itemsize == 1 and n.x.dtype.kind != "b"
    return Stepped(y, np.ones(1, np.float32)) if is_bytes and isinstance(y, np.ndarray) else y


def _multiply(n: Layer) -> Result:
    a, b = n.all()
    if n.steps is None or isinstance(a, Symbol) or isinstance(b, Symbol) or b.size > a.size:
        return _in_range(n, call("Mul", a, b))
    scale = floats(b)
    return Stepped(a * np.broadcast_to(scale, a.shape), n.steps * scale.ravel())


def _subtract(n: Layer) -> Value:
    """Weights less their zero point are too many for ONNX's references."""
    a, b = n.all()
    if n.steps is None or isinstance(a, Symbol) or isinstance(b, Symbol) or b.size > a.size:
        return _in_range(n, call("Sub", a, b))
    return a - np.broadcast_to(floats(b), a.shape)


def _fake_quantize(n: Layer) -> Result:
    levels = n.integer("levels")
    low, high, out_low, out_high = (floats(constant(x, "ranges")) for x in n.all()[1:])
    require(1 < levels <= 2**24, f"it has {levels:,} levels")
    if isinstance(n.x, Symbol):
        if (high <= low).any():
            return _to_levels(n.x, low, high, out_low, out_high, levels)
        y = fake_quantised(n.x, low, high, levels)
        if np.array_equal(low, out_low) and np.array_equal(high, out_high):
            return y
        factor = (out_high - out_low) / (high - low)
        return binary("add", binary("mul", y, factor), out_low - low * factor)
    codes = np.rint((n.x - low) / (high - low) * (levels - 1))
    codes = np.where(n.x > np.maximum(low, high), levels - 1, codes)
    codes = np.where(n.x <= np.minimum(low, high), 0, codes)
    require(codes.shape == n.x.shape, "its ranges are larger than its input")
    steps = (out_high.astype(np.float64) - out_low) / (levels - 1)
    steps = np.where(steps == 0, 1e-30, steps)
    zero = -out_low / steps
    zero = np.where(is_zero_point(zero, levels), np.rint(zero), zero)
    values = floats(codes - np.broadcast_to(zero, codes.shape)) * floats(steps)
    return Stepped(values, floats(steps).ravel())


def _to_levels(
    x: Value, low: Array, high: Array, out_low: Array, out_high: Array, levels: int
) -> Value:
    """Compute FakeQuantize where an input range is inverted, or is a single threshold."""
    width = np.where(high == low, np.float32(1e-30), high - low)
    fraction = unary("clip", binary("div", binary("sub", x, low), width), 0.0, 1.0)
    level = unary("round", binary("mul", fraction, levels - 1))
    return binary("add", binary("mul", level, (out_high - out_low) / (levels - 1)), out_low)


def _gelu(n: Layer) -> Value:
    is_exact = n.choice("approximation_mode", "erf", "tanh") == "erf"
    return unary("gelu" if is_exact else "gelu_tanh", n.x)


def _power(n: Layer) -> Value:
    if not n.takes_whole:
        return call("Pow", n[0], n[1])
    require(n.input_type(0).itemsize > 2, "its overflow of small integers has no agreed meaning")
    return integers.power(n[0], n[1])


def _divide(n: Layer) -> Value:
    rounds_down = n.flag("m_pythondiv", True)
    if not n.takes_whole:
        return call("Div", n.x, n[1])
    require(n.input_type(0).itemsize > 2, "its rounding of small integers has no agreed meaning")
    return (integers.floor_quotient if rounds_down else integers.truncated_quotient)(n.x, n[1])


def _prelu(n: Layer) -> Value:
    slope = n[1]
    if slope.ndim == 1 and n.x.ndim > 1 and slope.shape[0] == n.x.shape[1]:
        slope = shaped(slope, (slope.shape[0], *[1] * (n.x.ndim - 2)))
    return call("PRelu", n.x, slope)


def _swish(n: Layer) -> Value:
    beta = 1.0 if n.optional(1) is None else n.scalar(1, "beta")
    return (
        unary("silu", n.x)
        if beta == 1
        else binary("mul", n.x, unary("sigmoid", binary("mul", n.x, beta)))
    )


def _round(n: Layer) -> Value:
    if n.choice("mode", "half_to_even", "half_away_from_zero") == "half_to_even":
        return call("Round", n.x)
    return binary("mul", unary("floor", binary("add", unary("abs", n.x), 0.5)), unary("sign", n.x))


def _reduction(operator: str) -> Meaning:
    def meaning(n: Layer) -> Value:
        axes, keep = _axes(n), n.flag("keep_dims")
        if n.takes_whole and operator == "Mean":
            return integers.truncated_mean(n.x, axes, keep)
        require(not (n.takes_whole and operator == "L2"), "it is not supported on integers")
        return call(
            f"Reduce{operator}", n.x, np.array(axes, np.int64), keepdims=int(keep),
            noop_with_empty_axes=1,
        )  # fmt: skip

    return meaning


def _axes(n: Layer) -> tuple[int, ...]:
    return tuple(sorted({range(n.x.ndim)[axis] for axis in n.whole(1, "axes")}))


def _mvn(n: Layer) -> Value:
    x, eps = n.x, n.number("eps")
    normalises = n.flag("normalize_variance")
    is_inside = n.choice("eps_mode", "inside_sqrt", "outside_sqrt") == "inside_sqrt"
    if n.optional(1) is not None:
        axes = _axes(n)
    else:
        channels = n.flag("across_channels")
        if listed := n.integers("reduction_axes"):  # OpenVINO only looks for the channels in it.
            channels = 1 in listed
        axes = tuple(range(1 if channels else 2, x.ndim))
    require(axes, "it has no axes")
    if normalises and is_inside:
        return apply(ops.Normalize(axes, eps), x)
    centred = binary("sub", x, apply(ops.Reduce("mean", axes), x))
    if not normalises:
        return centred
    spread = unary("sqrt", apply(ops.Reduce("mean", axes), binary("mul", centred, centred)))
    return binary("div", centred, binary("add", spread, eps))


def _unit_length(x: Value, axes: tuple[int, ...], function: str, eps: float) -> Value:
    require(axes, "it has no axes")
    energy = apply(ops.Reduce("sum", axes), binary("mul", x, x))
    return binary("div", x, unary("sqrt", binary(function, energy, eps)))


def _batch_norm(n: Layer) -> Value:
    x, *learned = n.all() if n.opset >= 5 else (n[2], n[0], n[1], n[3], n[4])
    return call("BatchNormalization", x, *learned, epsilon=n.number("epsilon"))


def _group_norm(n: Layer) -> Value:
    groups, along = n.integer("num_groups"), (n.x.shape[1], *[1] * (n.x.ndim - 2))
    rows = call("Reshape", n.x, [n.x.shape[0], groups, -1])
    y = reshape(apply(ops.Normalize((2,), n.number("epsilon")), rows), n.x.shape)
    return binary("add", binary("mul", y, reshape(n[1], along)), reshape(n[2], along))


def _lrn(n: Layer) -> Value:
    require(n.integer("size") % 2, "an even size has no agreed meaning")
    n.choice("region", "across")
    require(n.optional(1) is None or _axes(n) == (1,), "only LRN across channels is supported")
    return apply(
        ops.LRN(n.integer("size"), n.number("alpha"), n.number("beta"), n.number("bias", 1)), n.x
    )


MEANINGS: dict[str, Meaning] = {
    **{name: _plain(operator) for name, operator in _AS_IN_ONNX.items()},
    **{f"Reduce{name}": _reduction(operator) for name, operator in _REDUCTIONS.items()},
    **dict.fromkeys(
        ("SoftMax", "Softmax"), lambda n: call("Softmax", n.x, axis=n.integer("axis", 1))
    ),
    **dict.fromkeys(("PReLU", "PRelu"), _prelu),
    "BatchNormInference": _batch_norm,
    "Add": lambda n: _in_range(n, call("Add", n[0], n[1])),
    "BitwiseAnd": _bitwise("And", np.bitwise_and),
    "BitwiseNot": _bitwise("Not", np.invert),
    "BitwiseOr": _bitwise("Or", np.bitwise_or),
    "Clamp": _clamp,
    "Power": _power,
    "Convert": _convert,
    "ConvertLike": _convert_like,
    "Divide": _divide,
    "Elu": lambda n: unary("elu", n.x, n.number("alpha", 1)),
    "FakeQuantize": _fake_quantize,
    "FloorMod": lambda n: floor_remainder(n.x, n[1]),
    "GRN": lambda n: _unit_length(n.x, (1,), "add", n.number("bias")),
    "Gelu": _gelu,
    "GroupNormalization": _group_norm,
    "HSigmoid": lambda n: unary("hardsigmoid", n.x, 1 / 6, 0.5),
    "HardSigmoid": lambda n: unary("hardsigmoid", n.x, n.scalar(1, "alpha"), n.scalar(2, "beta")),
    "LRN": _lrn,
    "LogSoftmax": lambda n: call("LogSoftmax", n.x, axis=n.integer("axis", 1)),
    "MVN": _mvn,
    "Mod": lambda n: call("Mod", n.x, n[1], fmod=1),
    "Multiply": _multiply,
    "NormalizeL2": lambda n: _unit_length(
        n.x, _axes(n), n.choice("eps_mode", "add", "max"), n.number("eps")
    ),
    "NotEqual": lambda n: call("Not", call("Equal", n.x, n[1])),
    "Round": _round,
    "Selu": lambda n: unary("selu", n.x, n.scalar(1, "alpha"), n.scalar(2, "lambda")),
    "SquaredDifference": lambda n: call("Pow", call("Sub", n.x, n[1]), 2.0),
    "Subtract": _subtract,
    "Swish": _swish,
}
