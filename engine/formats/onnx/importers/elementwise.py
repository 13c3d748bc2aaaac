"""Importers of activations, arithmetic and comparisons."""

import numpy as np

from engine.formats.importing.operators.elementwise import (
    PREDICATES,
    clip,
    fold_left,
    power,
    swish,
    where,
)
from engine.formats.importing.values import LARGEST, Symbol, Value, binary, scaled, unary
from engine.formats.onnx.layer import Importer, OnnxLayer
from engine.graph.ops.base import require

PREDICATE_NAMES = {
    "And": "and",
    "Equal": "equal",
    "Greater": "greater",
    "GreaterOrEqual": "greater_or_equal",
    "IsNaN": "is_nan",
    "Less": "less",
    "LessOrEqual": "less_or_equal",
    "Not": "not",
    "Or": "or",
    "Xor": "xor",
}
"""The operators whose result is boolean, with the toolkit's name for each."""


def _unary(function: str, **defaults: float) -> Importer:
    """Make the importer of a unary function. `defaults` has its attributes, in order."""

    def importer(layer: OnnxLayer) -> Value:
        parameters = (layer.number(name, default) for name, default in defaults.items())
        return unary(function, layer.x, *parameters)

    return importer


def _binary(function: str) -> Importer:
    """Make the importer of a binary function. Some take any number of inputs."""
    return lambda layer: fold_left(function, *layer.all())


def _predicate(name: str) -> Importer:
    return lambda layer: PREDICATES[name](*layer.all())


def _cast_input(layer: OnnxLayer) -> Value:
    """Return what a cast converts. The translation, which knows the types, converts it."""
    layer.attributes.ignore("to")
    layer.inputs.ignore(1)
    return layer.x


def _clip(layer: OnnxLayer) -> Value:
    x = layer.x
    bounds = {"max": layer.optional(1), "min": layer.optional(2)}
    if any(isinstance(bound, Symbol) for bound in bounds.values()):
        for function, bound in bounds.items():
            x = x if bound is None else binary(function, x, bound)
        return x
    (low,) = layer.numbers("min", at=1) or [-LARGEST]
    (high,) = layer.numbers("max", at=2) or [LARGEST]
    return clip(x, low, high)


def _dropout(layer: OnnxLayer) -> list[Value]:
    layer.inputs.ignore(1)  # The ratio only matters in training.
    drops = any(layer.integers("training_mode", at=2)) and layer.numbers("ratio", at=1) != [0]
    require(not drops, "it was exported in training mode")
    return [layer.x, np.broadcast_to(True, layer.x.shape)]


def _gelu(layer: OnnxLayer) -> Value:
    is_exact = layer.choice("approximate", "none", "tanh") == "none"
    return unary("gelu" if is_exact else "gelu_tanh", layer.x)


def _thresholded_relu(layer: OnnxLayer) -> Value:
    return binary("keep", layer.x, binary("greater", layer.x, layer.number("alpha", 1)))


IMPORTERS: dict[str, Importer] = {
    **{operator: _predicate(name) for operator, name in PREDICATE_NAMES.items()},
    "Abs": _unary("abs"),
    "Add": _binary("add"),
    "Cast": _cast_input,
    "CastLike": _cast_input,
    "Ceil": _unary("ceil"),
    "Celu": _unary("celu", alpha=1.0),
    "Clip": _clip,
    "Cos": _unary("cos"),
    "Div": _binary("div"),
    "Dropout": _dropout,
    "Elu": _unary("elu", alpha=1.0),
    "Erf": _unary("erf"),
    # Erfc is not standard, but tf2onnx leaves it in GELU.
    "Erfc": lambda layer: binary("sub", np.array(1), unary("erf", layer.x)),
    "Exp": _unary("exp"),
    "Floor": _unary("floor"),
    "Gelu": _gelu,
    "HardSigmoid": _unary("hardsigmoid", alpha=0.2, beta=0.5),
    "HardSwish": _unary("hardswish"),
    "Identity": lambda layer: layer.x,
    "LeakyRelu": _unary("leakyrelu", alpha=0.01),
    "Log": _unary("log"),
    "Max": _binary("max"),
    "Mean": lambda layer: scaled(fold_left("add", *layer.all()), 1 / len(layer.inputs)),
    "Min": _binary("min"),
    "Mish": _unary("mish"),
    "Mod": lambda layer: binary("fmod" if layer.flag("fmod") else "mod", layer[0], layer[1]),
    "Mul": _binary("mul"),
    "Neg": _unary("neg"),
    "PRelu": _binary("prelu"),
    "Pow": lambda layer: power(layer[0], layer[1]),
    "Reciprocal": _unary("reciprocal"),
    "Relu": _unary("relu"),
    "Round": _unary("round"),
    "Selu": _unary("selu", alpha=1.67326319, gamma=1.05070102),
    "Sigmoid": _unary("sigmoid"),
    "Sign": _unary("sign"),
    "Sin": _unary("sin"),
    "Softplus": _unary("softplus"),
    "Softsign": _unary("softsign"),
    "Sqrt": _unary("sqrt"),
    "Sub": _binary("sub"),
    "Sum": _binary("add"),
    "Swish": lambda layer: swish(layer.x, layer.number("alpha", 1)),
    "Tanh": _unary("tanh"),
    "ThresholdedRelu": _thresholded_relu,
    "Where": lambda layer: where(layer[0], layer[1], layer[2]),
}
