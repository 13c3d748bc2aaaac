"""Host operators that compute. They follow ONNX's opset 20, and take arrays of any type."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from engine.graph.ops import Array
from engine.graph.ops.elementwise import BINARY, UNARY

Operator = Callable[..., Any]


def _unary(function: str, alpha: float = 0.0, beta: float = 0.0) -> Operator:
    def apply(x: Array, alpha: float = alpha, beta: float = beta) -> Array:
        return UNARY[function](x, alpha, beta)

    return apply


def _folded(function: Callable[[Array, Array], Array]) -> Operator:
    return lambda *inputs: reduce(function, inputs)


def cast(x: Array, to: str) -> Array:
    """Convert an array to a NumPy type. Every floating type is float32, as it is on the device."""
    whole = to == "bool" or to.removeprefix("u").startswith("int")
    return x.astype(to if whole else np.float32, copy=False)


def _divide(a: Array, b: Array) -> Array:
    return (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b


def _clip(x: Array, low: Array | None = None, high: Array | None = None) -> Array:
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


def _reduction(function: Callable[..., Array]) -> Operator:
    def apply(
        x: Array, axes: Array | None = None, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Array:
        along = () if axes is None else tuple(axes.tolist())
        y = function(
            x, axis=along if along or noop_with_empty_axes else None, keepdims=bool(keepdims)
        )
        return np.asarray(y, x.dtype)

    return apply


def _extreme(x: Array, largest: bool, **along: Any) -> Array:
    """Take a maximum or minimum. The array may be empty, if a detector has found nothing."""
    if x.dtype.kind in "iu":
        low = np.iinfo(x.dtype).min
        high = np.iinfo(x.dtype).max
    else:
        low, high = (False, True) if x.dtype.kind == "b" else (-np.inf, np.inf)  # type: ignore[assignment]
    return x.max(initial=low, **along) if largest else x.min(initial=high, **along)


def _log_softmax(x: Array, axis: int = -1) -> Array:
    x = x - x.max(axis, keepdims=True, initial=-np.inf)
    return x - np.log(np.exp(x).sum(axis, keepdims=True))


def _cumulative(x: Array, axis: Array, exclusive: int = 0, reverse: int = 0) -> Array:
    along = int(axis.item())
    y = (
        np.flip(np.flip(x, along).cumsum(along, x.dtype), along)
        if reverse
        else x.cumsum(along, x.dtype)
    )
    return y - x if exclusive else y


def _along(given: Array | None, x: Array, axis: int, block: int) -> Array:
    """Broadcast scales or zero points, which are given per tensor, per index or per block."""
    values = np.asarray(0 if given is None else given, np.float32)
    if block and values.size > 1:
        return values.take(np.arange(x.shape[axis]) // block, axis)
    return values.reshape((-1, *[1] * (x.ndim - 1 - axis % x.ndim)) if values.size > 1 else ())


def _quantize(
    x: Array, scale: Array, zero: Array | None = None, axis: int = 1, block_size: int = 0,
    output_dtype: str = "uint8",
) -> Array:  # fmt: skip
    limits = np.iinfo(output_dtype if zero is None else zero.dtype)
    step, shift = (_along(each, x, axis, block_size) for each in (scale, zero))
    return (np.rint(x / step) + shift).clip(limits.min, limits.max).astype(limits.dtype)


def _dequantize(
    x: Array, scale: Array, zero: Array | None = None, axis: int = 1, block_size: int = 0
) -> Array:
    step, shift = (_along(each, x, axis, block_size) for each in (scale, zero))
    return (x.astype(np.float32) - shift) * step


_PLAIN = """Abs Ceil Cos Erf Exp Floor HardSwish Log Mish Neg Reciprocal Relu Round Sigmoid Sign Sin
    Softplus Softsign Sqrt Tanh"""

OPERATORS: dict[str, Operator] = {
    **{name: _unary(name.lower()) for name in _PLAIN.split()},
    "Celu": _unary("celu", 1.0),
    "Elu": _unary("elu", 1.0),
    "Erfc": lambda x: 1 - UNARY["erf"](x, 0, 0),
    "Gelu": lambda x, approximate="none": UNARY["gelu" if approximate == "none" else "gelu_tanh"](
        x, 0, 0
    ),
    "HardSigmoid": _unary("hardsigmoid", 0.2, 0.5),
    "LeakyRelu": _unary("leakyrelu", 0.01),
    "Selu": lambda x, alpha=1.67326319, gamma=1.05070102: UNARY["selu"](x, alpha, gamma),
    "Swish": lambda x, alpha=1.0: x * UNARY["sigmoid"](alpha * x, 0, 0),
    "ThresholdedRelu": lambda x, alpha=1.0: np.where(x > alpha, x, 0),
    "Clip": _clip,
    "QuantizeLinear": _quantize,
    "DequantizeLinear": _dequantize,
    "Cast": cast,
    "CastLike": lambda x, like: cast(x, like.dtype.name),
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": _divide,
    "Mod": lambda a, b, fmod=0: np.fmod(a, b) if fmod else np.mod(a, b),
    "Pow": lambda a, b: np.power(a, b).astype(a.dtype),
    "PRelu": BINARY["prelu"],
    "Max": _folded(np.maximum),
    "Min": _folded(np.minimum),
    "Sum": _folded(np.add),
    "Mean": lambda *inputs: reduce(np.add, inputs) / len(inputs),
    "And": np.logical_and,
    "Or": np.logical_or,
    "Xor": np.logical_xor,
    "Not": np.logical_not,
    "IsNaN": np.isnan,
    "Equal": np.equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Where": np.where,
    "CumSum": _cumulative,
    "Softmax": lambda x, axis=-1: np.exp(_log_softmax(x, axis)),
    "LogSoftmax": _log_softmax,
    "ReduceL1": _reduction(lambda x, **along: np.abs(x).sum(**along)),
    "ReduceL2": _reduction(lambda x, **along: np.sqrt(np.square(x).sum(**along))),
    "ReduceLogSum": _reduction(lambda x, **along: np.log(x.sum(**along))),
    "ReduceLogSumExp": _reduction(np.logaddexp.reduce),
    "ReduceMax": _reduction(partial(_extreme, largest=True)),
    "ReduceMean": _reduction(np.mean),
    "ReduceMin": _reduction(partial(_extreme, largest=False)),
    "ReduceProd": _reduction(np.prod),
    "ReduceSum": _reduction(np.sum),
    "ReduceSumSquare": _reduction(lambda x, **along: np.square(x).sum(**along)),
}
