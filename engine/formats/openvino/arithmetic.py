"""OpenVINO's elementwise layers, quantisation, reductions and norms."""

import numpy as np

from engine.formats.foreign.translation import Result, Stepped
from engine.formats.foreign.words import (
    call,
    constant,
    converted,
    fake_quantised,
    floor_quotient,
    floor_remainder,
    shaped,
)
from engine.formats.onnx.layer import Symbol, Value, apply, binary, floats, reshape, unary
from engine.formats.openvino.layer import Layer, Meaning, numpy_type
from engine.graph import ops
from engine.graph.ops.base import require

_SAME = """Abs Add Cos Equal Erf Exp Floor Greater IsNaN Less Log Mish Sigmoid Sign Sin Sqrt Tanh"""
_AS_IN_ONNX = {name: name for name in _SAME.split()} | {
    "Ceiling": "Ceil", "GreaterEqual": "GreaterOrEqual", "HSwish": "HardSwish",
    "Identity": "Identity",
    "LessEqual": "LessOrEqual", "LogicalAnd": "And", "LogicalNot": "Not", "LogicalOr": "Or",
    "LogicalXor": "Xor", "Maximum": "Max", "Minimum": "Min", "Negative": "Neg", "Power": "Pow",
    "ReLU": "Relu", "Relu": "Relu", "Select": "Where", "SoftPlus": "Softplus",
    "SoftSign": "Softsign",
    "BitwiseAnd": "And", "BitwiseOr": "Or", "BitwiseNot": "Not",
}  # fmt: skip
_REDUCTIONS = {name: name for name in ("L1", "L2", "Max", "Mean", "Min", "Prod", "Sum")} | {
    "LogicalAnd": "Min", "LogicalOr": "Max",
}  # fmt: skip


def _plain(operator: str) -> Meaning:
    return lambda n: call(operator, *n.all())


def _convert(n: Layer) -> Result:
    y = converted(n.x, numpy_type(n.text("destination_type")), n.takes_whole)
    is_bytes = isinstance(n.x, np.ndarray) and n.x.dtype.itemsize == 1 and n.x.dtype.kind != "b"
    return Stepped(y, np.ones(1, np.float32)) if is_bytes and isinstance(y, np.ndarray) else y


def _multiply(n: Layer) -> Result:
    a, b = n.all()
    if n.steps is None or isinstance(a, Symbol) or isinstance(b, Symbol) or b.size > a.size:
        return call("Mul", a, b)
    scale = floats(b)
    return Stepped(a * np.broadcast_to(scale, a.shape), n.steps * scale.ravel())


def _subtract(n: Layer) -> Value:
    """Weights less their zero point are too many for ONNX's references."""
    a, b = n.all()
    if n.steps is None or isinstance(a, Symbol) or isinstance(b, Symbol) or b.size > a.size:
        return call("Sub", a, b)
    return a - np.broadcast_to(floats(b), a.shape)


def _fake_quantize(n: Layer) -> Result:
    levels = n.integer("levels")
    low, high, out_low, out_high = (floats(constant(x, "ranges")) for x in n.all()[1:])
    require(levels > 1 and (high >= low).all(), "its range is empty")
    if isinstance(n.x, Symbol):
        y = fake_quantised(n.x, low, high, levels)
        if np.array_equal(low, out_low) and np.array_equal(high, out_high):
            return y
        factor = np.nan_to_num((out_high - out_low) / (high - low), posinf=0, neginf=0)
        return binary("add", binary("mul", y, factor), out_low - low * factor)
    ends = (np.broadcast_to(end, n.x.shape) for end in (low, high))
    codes = np.nan_to_num(np.rint((np.clip(n.x, *ends) - low) / (high - low) * (levels - 1)))
    steps = (out_high.astype(np.float64) - out_low) / (levels - 1)
    steps, zero = np.where(steps == 0, 1e-30, steps), np.nan_to_num(-out_low / steps)
    zero = np.where(np.abs(zero - np.rint(zero)) < 0.125, np.rint(zero), zero)
    values = floats(codes - np.broadcast_to(zero, codes.shape)) * floats(steps)
    return Stepped(values, floats(steps).ravel())


def _divide(n: Layer) -> Value:
    if not n.takes_whole:
        return call("Div", n.x, n[1])
    if n.flag("m_pythondiv", True):
        return floor_quotient(n.x, n[1], True)
    return call("Mul", floor_quotient(call("Abs", n.x), n[1], True), call("Sign", n.x))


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
    if n.text("mode", "half_to_even") == "half_to_even":
        return call("Round", n.x)
    return binary("mul", unary("floor", binary("add", unary("abs", n.x), 0.5)), unary("sign", n.x))


def _reduction(operator: str) -> Meaning:
    return lambda n: call(
        f"Reduce{operator}", n.x, np.array(n.whole(1, "axes"), np.int64),
        keepdims=int(n.flag("keep_dims")), noop_with_empty_axes=1,
    )  # fmt: skip


def _axes(n: Layer) -> tuple[int, ...]:
    return tuple(sorted({range(n.x.ndim)[axis] for axis in n.whole(1, "axes")}))


def _mvn(n: Layer) -> Value:
    x, eps = n.x, n.number("eps")
    axes = (
        _axes(n)
        if n.optional(1) is not None
        else tuple(range(2 - n.flag("across_channels"), x.ndim))
    )
    if n.flag("normalize_variance") and n.text("eps_mode", "inside_sqrt") == "inside_sqrt":
        return apply(ops.Normalize(axes, eps), x)
    centred = binary("sub", x, apply(ops.Reduce("mean", axes), x))
    if not n.flag("normalize_variance"):
        return centred
    spread = unary("sqrt", apply(ops.Reduce("mean", axes), binary("mul", centred, centred)))
    return binary("div", centred, binary("add", spread, eps))


def _unit_length(x: Value, axes: tuple[int, ...], function: str, eps: float) -> Value:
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
    "Clamp": lambda n: call("Clip", n.x, n.number("min"), n.number("max")),
    "Convert": _convert,
    "ConvertLike": lambda n: converted(
        n.x, "float32" if isinstance(n[1], Symbol) else n[1].dtype.name, n.takes_whole
    ),
    "Divide": _divide,
    "Elu": lambda n: unary("elu", n.x, n.number("alpha", 1)),
    "FakeQuantize": _fake_quantize,
    "FloorMod": lambda n: floor_remainder(n.x, n[1]),
    "GRN": lambda n: _unit_length(n.x, (1,), "add", n.number("bias")),
    "Gelu": lambda n: unary("gelu_tanh" if n.text("approximation_mode") == "tanh" else "gelu", n.x),
    "GroupNormalization": _group_norm,
    "HSigmoid": lambda n: unary("hardsigmoid", n.x, 1 / 6, 0.5),
    "HardSigmoid": lambda n: unary("hardsigmoid", n.x, n.scalar(1, "alpha"), n.scalar(2, "beta")),
    "LRN": _lrn,
    "LogSoftmax": lambda n: call("LogSoftmax", n.x, axis=n.integer("axis", 1)),
    "MVN": _mvn,
    "Mod": lambda n: call("Mod", n.x, n[1], fmod=1),
    "Multiply": _multiply,
    "NormalizeL2": lambda n: _unit_length(
        n.x, _axes(n), n.text("eps_mode", "add"), n.number("eps")
    ),
    "NotEqual": lambda n: call("Not", call("Equal", n.x, n[1])),
    "Round": _round,
    "Selu": lambda n: unary("selu", n.x, n.scalar(1, "alpha"), n.scalar(2, "lambda")),
    "SquaredDifference": lambda n: call("Pow", call("Sub", n.x, n[1]), 2.0),
    "Subtract": _subtract,
    "Swish": _swish,
}
