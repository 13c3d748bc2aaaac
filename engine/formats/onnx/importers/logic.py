"""Comparisons and choices. On the device, false and true are 0 and 1."""

import numpy as np

from engine.formats.importing.values import Value, binary
from engine.formats.onnx.layer import Importer, Layer


def _at_least(a: Value, b: Value) -> Value:
    return binary("max", binary("greater", a, b), binary("equal", a, b))


def _not(x: Value) -> Value:
    return binary("sub", np.array(1), x)


def _where(n: Layer) -> Value:
    return binary("add", binary("keep", n[1], n.x), binary("keep", n[2], _not(n.x)))


PREDICATES: dict[str, Importer] = {
    "And": lambda n: binary("mul", n[0], n[1]),
    "Equal": lambda n: binary("equal", n[0], n[1]),
    "Greater": lambda n: binary("greater", n[0], n[1]),
    "GreaterOrEqual": lambda n: _at_least(n[0], n[1]),
    "IsNaN": lambda n: _not(binary("equal", n.x, n.x)),
    "Less": lambda n: binary("greater", n[1], n[0]),
    "LessOrEqual": lambda n: _at_least(n[1], n[0]),
    "Not": lambda n: _not(n.x),
    "Or": lambda n: binary("max", n[0], n[1]),
    "Xor": lambda n: _not(binary("equal", n[0], n[1])),
}

IMPORTERS: dict[str, Importer] = PREDICATES | {"Where": _where}
