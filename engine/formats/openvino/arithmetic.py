"""Importers of OpenVINO's elementwise layers."""

from collections.abc import Callable
from functools import partial

import numpy as np

from engine.formats.importing.operators import integers
from engine.formats.importing.operators.elementwise import (
    PREDICATES,
    clip,
    power,
    square,
    swish,
    where,
)
from engine.formats.importing.operators.reductions import per_channel
from engine.formats.importing.source import Result
from engine.formats.importing.values import (
    QuantisedWeights,
    Symbol,
    Value,
    binary,
    constant,
    floats,
    unary,
)
from engine.formats.openvino.layer import Importer, IrLayer, held_type, numpy_type
from engine.graph.ops import Array
from engine.graph.ops.base import require

_UNARY = {
    "Abs": "abs", "Ceiling": "ceil", "Cos": "cos", "Erf": "erf", "Exp": "exp", "Floor": "floor",
    "HSwish": "hardswish", "Log": "log", "Mish": "mish", "Negative": "neg", "ReLU": "relu",
    "Relu": "relu", "Sigmoid": "sigmoid", "Sign": "sign", "Sin": "sin", "SoftPlus": "softplus",
    "SoftSign": "softsign", "Sqrt": "sqrt", "Tanh": "tanh",
}  # fmt: skip
_BINARY = {"FloorMod": "mod", "Maximum": "max", "Minimum": "min", "Mod": "fmod"}
_PREDICATES = {
    "Equal": "equal", "Greater": "greater", "GreaterEqual": "greater_or_equal", "IsNaN": "is_nan",
    "Less": "less", "LessEqual": "less_or_equal", "LogicalAnd": "and", "LogicalNot": "not",
    "LogicalOr": "or", "LogicalXor": "xor", "NotEqual": "not_equal",
}  # fmt: skip


def _applying(function: Callable[..., Value]) -> Importer:
    """Make the importer that applies a function to all of a layer's inputs."""
    return lambda layer: function(*layer.all())


def _bitwise(layer: IrLayer, predicate: str, function: Callable[..., Array]) -> Value:
    """Import a bitwise layer, which on booleans is the logical one."""
    if not layer.takes_integers:
        return PREDICATES[predicate](*layer.all())
    return np.asarray(function(*(constant(x, "integers") for x in layer.all())))


def _arithmetic(layer: IrLayer, function: str) -> Value:
    """OpenVINO's kernels saturate small integers, but it wraps those that it folds."""
    y = binary(function, layer[0], layer[1])
    if not layer.takes_integers:
        return y
    overflow: integers.Overflow = "saturate" if isinstance(y, Symbol) else "wrap"
    return integers.in_range(y, layer.input_types[0], overflow)


def _multiply(layer: IrLayer) -> Result:
    """Quantised weights are stored as integers that are converted and then multiplied."""
    a, b = layer.all()
    scales = layer.weight_scales
    if scales is None or isinstance(a, Symbol) or isinstance(b, Symbol) or b.size > a.size:
        return _arithmetic(layer, "mul")
    factor = floats(b)
    return QuantisedWeights(a * np.broadcast_to(factor, a.shape), scales * factor.ravel())


def _convert(layer: IrLayer) -> Result:
    x = layer.x
    target = layer.text("destination_type")
    require(not numpy_type(target).endswith("int4"), f"converting to {target} is not supported")
    y = integers.cast(x, layer.input_types[0], held_type(target))
    if isinstance(y, Symbol) or layer.input_types[0] not in (np.int8, np.uint8):
        return y
    return QuantisedWeights(y, np.ones(1, np.float32))


def _convert_like(layer: IrLayer) -> Value:
    layer.inputs.ignore(1)  # Only its type matters.
    return integers.cast(layer.x, layer.input_types[0], layer.input_types[1])


def _clamp(layer: IrLayer) -> Value:
    low = layer.number("min")
    high = layer.number("max")
    if layer.takes_integers:
        return clip(layer.x, float(np.ceil(low)), float(np.floor(high)))
    return clip(layer.x, low, high)


def _require_wide_integers(layer: IrLayer, what: str) -> None:
    is_wide = layer.input_types[0].itemsize > 2
    require(is_wide, f"its {what} of small integers has no agreed meaning")


def _power(layer: IrLayer) -> Value:
    if not layer.takes_integers:
        return power(layer[0], layer[1])
    _require_wide_integers(layer, "overflow")
    return integers.power(layer[0], layer[1])


def _divide(layer: IrLayer) -> Value:
    rounds_down = layer.flag("m_pythondiv", True)
    if not layer.takes_integers:
        return binary("div", layer[0], layer[1])
    _require_wide_integers(layer, "rounding")
    quotient = integers.floor_quotient if rounds_down else integers.truncated_quotient
    return quotient(layer[0], layer[1])


def _gelu(layer: IrLayer) -> Value:
    is_exact = layer.choice("approximation_mode", "erf", "tanh") == "erf"
    return unary("gelu" if is_exact else "gelu_tanh", layer.x)


def _prelu(layer: IrLayer) -> Value:
    """Import a PReLU.

    A vector of slopes lies along the channels if it has their length.
    """
    x, slope = layer.all()
    if slope.ndim == 1 and x.ndim > 1 and slope.shape[0] == x.shape[1]:
        slope = per_channel(slope, x)
    return binary("prelu", x, slope)


def _swish(layer: IrLayer) -> Value:
    beta = 1.0 if layer.optional(1) is None else layer.scalar_input(1, "beta")
    return unary("silu", layer.x) if beta == 1 else swish(layer.x, beta)


def _round(layer: IrLayer) -> Value:
    x = layer.x
    if layer.choice("mode", "half_to_even", "half_away_from_zero") == "half_to_even":
        return unary("round", x)
    return binary("mul", unary("floor", binary("add", unary("abs", x), 0.5)), unary("sign", x))


def _with_two_parameters(layer: IrLayer, function: str) -> Value:
    return unary(function, layer.x, layer.scalar_input(1, "alpha"), layer.scalar_input(2, "beta"))


IMPORTERS: dict[str, Importer] = {
    **{name: _applying(partial(unary, function)) for name, function in _UNARY.items()},
    **{name: _applying(partial(binary, function)) for name, function in _BINARY.items()},
    **{name: _applying(PREDICATES[function]) for name, function in _PREDICATES.items()},
    "Add": partial(_arithmetic, function="add"),
    "BitwiseAnd": partial(_bitwise, predicate="and", function=np.bitwise_and),
    "BitwiseNot": partial(_bitwise, predicate="not", function=np.invert),
    "BitwiseOr": partial(_bitwise, predicate="or", function=np.bitwise_or),
    "Clamp": _clamp,
    "Convert": _convert,
    "ConvertLike": _convert_like,
    "Divide": _divide,
    "Elu": lambda layer: unary("elu", layer.x, layer.number("alpha", 1)),
    "Gelu": _gelu,
    "HSigmoid": lambda layer: unary("hardsigmoid", layer.x, 1 / 6, 0.5),
    "HardSigmoid": partial(_with_two_parameters, function="hardsigmoid"),
    "Identity": lambda layer: layer.x,
    "Multiply": _multiply,
    "PReLU": _prelu,
    "PRelu": _prelu,
    "Power": _power,
    "Round": _round,
    "Select": _applying(where),
    "Selu": partial(_with_two_parameters, function="selu"),
    "SquaredDifference": _applying(lambda a, b: square(binary("sub", a, b))),
    "Subtract": partial(_arithmetic, function="sub"),
    "Swish": _swish,
}
