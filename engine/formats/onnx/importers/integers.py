"""Operators on integers in the middle of a network, where the device has to compute them."""

import numpy as np

from engine.formats.importing import integers
from engine.formats.importing.values import Value
from engine.formats.onnx.importers.reduce import reduced_axes
from engine.formats.onnx.layer import Importer, Layer
from engine.graph.ops.base import require

_MAY_OVERFLOW = {"Abs", "Add", "Mul", "Neg", "Sub", "Sum"}
_INEXACT = {"Erf", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp"}


def import_with_integers(n: Layer, importer: Importer, dtype: np.dtype) -> Value | list[Value]:
    """Import a node whose result is of an integer type. `importer` is the one for floats."""
    operator = n.node.op_type
    if operator == "Div":
        return integers.truncated_quotient(n.x, n[1])
    if operator == "ReduceMean":
        return integers.truncated_mean(n.x, reduced_axes(n), bool(n.integer("keepdims", 1)))
    if operator == "Pow":
        return integers.power(n.x, n[1])
    require(operator not in _INEXACT, "on integers, it may only end a model")
    y = importer(n)
    if operator in _MAY_OVERFLOW and not isinstance(y, list):
        return integers.in_range(y, dtype, "wrap")
    return y
