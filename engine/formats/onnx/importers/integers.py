"""Import the operators whose result differs on integers from that on floats."""

import numpy as np

from engine.formats.importing.operators import integers
from engine.formats.importing.values import Value
from engine.formats.onnx.importers.reduce import reduction_settings
from engine.formats.onnx.layer import Importer, OnnxLayer
from engine.graph.ops.base import require

_MAY_OVERFLOW = {"Abs", "Add", "Mul", "Neg", "Sub", "Sum"}
_INEXACT = {"Erf", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp"}


def import_with_integers(
    layer: OnnxLayer, importer: Importer, dtype: np.dtype
) -> Value | list[Value]:
    """Import a node whose result is of an integer type. `importer` is the one for floats."""
    operator = layer.node.op_type
    if operator == "Div":
        return integers.truncated_quotient(layer[0], layer[1])
    if operator == "ReduceMean":
        return integers.truncated_mean(layer.x, *reduction_settings(layer))
    if operator == "Pow":
        return integers.power(layer[0], layer[1])
    require(operator not in _INEXACT, "on integers, it may only end a model")
    y = importer(layer)
    if operator in _MAY_OVERFLOW and not isinstance(y, list):
        return integers.in_range(y, dtype, "wrap")
    return y
