"""Activations and arithmetic."""

from functools import reduce

import numpy as np

from engine.formats.importing.values import LARGEST, Symbol, Value, binary, scaled, unary
from engine.formats.onnx.layer import Importer, Layer
from engine.graph.ops.base import require


def _unary(function: str, alpha: float = 0.0, beta: float = 0.0) -> Importer:
    """Make the importer of a function. It takes the attributes that have a default here."""

    def importer(n: Layer) -> Value:
        first = n.number("alpha", alpha) if alpha else 0.0
        second = n.number("beta", beta) if beta else 0.0
        return unary(function, n.x, first, second)

    return importer


def _binary(function: str) -> Importer:
    """Of any number of inputs, from left to right."""
    return lambda n: reduce(lambda a, b: binary(function, a, b), n.all())


def _clip(n: Layer) -> Value:
    x, bounds = n.x, {"max": n.optional(1), "min": n.optional(2)}
    if any(isinstance(bound, Symbol) for bound in bounds.values()):
        for function, bound in bounds.items():
            x = x if bound is None else binary(function, x, bound)
        return x
    (low,), (high,) = n.numbers("min", at=1) or [-LARGEST], n.numbers("max", at=2) or [LARGEST]
    low, high = max(low, -LARGEST), min(high, LARGEST)
    named = {(0.0, 6.0): "relu6", (0.0, LARGEST): "relu"}.get((low, high))
    return unary(named, x) if named else unary("clip", x, low, high)


def _dropout(n: Layer) -> list[Value]:
    n.inputs.ignore(1)
    drops = any(n.integers("training_mode", at=2)) and n.numbers("ratio", at=1) != [0]
    require(not drops, "it was exported in training mode")
    return [n.x, np.broadcast_to(True, n.x.shape)]


def _gelu(n: Layer) -> Value:
    return unary("gelu" if n.choice("approximate", "none", "tanh") == "none" else "gelu_tanh", n.x)


def _pow(n: Layer) -> Value:
    x, exponent = n.x, n[1]
    if not isinstance(exponent, Symbol) and exponent.size == 1 and exponent.ndim <= x.ndim:
        if exponent.item() == 2:
            return binary("mul", x, x)
        if exponent.item() == 0.5:
            return unary("sqrt", x)
    return binary("pow", x, exponent)


def _selu(n: Layer) -> Value:
    return unary("selu", n.x, n.number("alpha", 1.67326319), n.number("gamma", 1.05070102))


def _swish(n: Layer) -> Value:
    return binary("mul", n.x, unary("sigmoid", scaled(n.x, n.number("alpha", 1))))


IMPORTERS: dict[str, Importer] = {
    "Abs": _unary("abs"),
    "Add": _binary("add"),
    "Cast": lambda n: n.x,
    "CastLike": lambda n: n.x,
    "Ceil": _unary("ceil"),
    "Celu": _unary("celu", 1.0),
    "Clip": _clip,
    "Cos": _unary("cos"),
    "Div": _binary("div"),
    "Dropout": _dropout,
    "Elu": _unary("elu", 1.0),
    "Erf": _unary("erf"),
    "Erfc": lambda n: binary("sub", np.array(1), unary("erf", n.x)),  # Left by tf2onnx in GELU.
    "Exp": _unary("exp"),
    "Floor": _unary("floor"),
    "Gelu": _gelu,
    "HardSigmoid": _unary("hardsigmoid", 0.2, 0.5),
    "HardSwish": _unary("hardswish"),
    "Identity": lambda n: n.x,
    "LeakyRelu": _unary("leakyrelu", 0.01),
    "Log": _unary("log"),
    "Max": _binary("max"),
    "Mean": lambda n: scaled(reduce(lambda a, b: binary("add", a, b), n.all()), 1 / len(n.inputs)),
    "Min": _binary("min"),
    "Mish": _unary("mish"),
    "Mul": _binary("mul"),
    "Neg": _unary("neg"),
    "PRelu": _binary("prelu"),
    "Pow": _pow,
    "Reciprocal": _unary("reciprocal"),
    "Relu": _unary("relu"),
    "Round": _unary("round"),
    "Selu": _selu,
    "Sigmoid": _unary("sigmoid"),
    "Sign": _unary("sign"),
    "Sin": _unary("sin"),
    "Softplus": _unary("softplus"),
    "Softsign": _unary("softsign"),
    "Sqrt": _unary("sqrt"),
    "Sub": _binary("sub"),
    "Sum": _binary("add"),
    "Swish": _swish,
    "Tanh": _unary("tanh"),
    "ThresholdedRelu": lambda n: binary("keep", n.x, binary("greater", n.x, n.number("alpha", 1))),
}
