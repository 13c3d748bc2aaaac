"""Importers of OpenVINO's layers that find, gather and scatter elements."""

import math

import numpy as np

from engine.formats.importing.operators.indexing import (
    gather,
    gather_elements,
    gather_nd,
    scatter_nd,
    top_k,
)
from engine.formats.importing.values import Value, constant, positive_axis, reshape
from engine.formats.openvino.layer import Importer, IrLayer
from engine.graph.ops.base import require

_REDUCTIONS = {
    "none": "none", "copy": "none", "sum": "add", "sub": "sub", "prod": "mul", "min": "min",
    "max": "max",
}  # fmt: skip


def _top_k(layer: IrLayer) -> list[Value]:
    x = layer.x
    axis = positive_axis(layer.integer("axis"), x.ndim)
    (k,) = layer.integer_input(1, "k")
    k = min(k, x.shape[axis])
    values, indices = top_k(x, k, axis, largest=layer.choice("mode", "max", "min") == "max")
    if layer.choice("sort", "value", "none", "index") == "index" and k > 1:
        indices, _ = top_k(indices, k, axis, largest=False)
        values = gather_elements(x, indices, axis)
    return [values, indices]


def _gather(layer: IrLayer) -> Value:
    (axis,) = layer.integer_input(2, "axis")
    return gather(layer.x, layer[1], axis, layer.integer("batch_dims"))


def _gather_nd(layer: IrLayer) -> Value:
    batch_axes = layer.integer("batch_dims")
    y = gather_nd(layer.x, layer[1], batch_axes)
    if layer.opset < 8 and batch_axes > 1:  # Version 5 joins the batch axes into one.
        return reshape(y, (math.prod(y.shape[:batch_axes]), *y.shape[batch_axes:]))
    return y


def _reduction(layer: IrLayer) -> str:
    return _REDUCTIONS[layer.choice("reduction", *_REDUCTIONS)]


def _scatter_nd(layer: IrLayer) -> Value:
    return scatter_nd(layer.x, layer.constant(1, "indices"), layer[2], _reduction(layer))


def _scatter_elements(layer: IrLayer) -> Value:
    indices = layer.constant(1, "indices")
    (axis,) = layer.integer_input(3, "axis")
    coordinates = np.indices(indices.shape)
    coordinates[axis] = indices
    reduction = _reduction(layer)
    uses_input = layer.flag("use_init_val", True)
    require(uses_input or reduction == "none", "its attribute use_init_val=false is not supported")
    return scatter_nd(layer.x, np.moveaxis(coordinates, 0, -1), layer[2], reduction)


def _scatter_update(layer: IrLayer) -> Value:
    """Import ScatterUpdate on constants. Exporters use it for shapes."""
    x, indices, updates, axis = (constant(each, "inputs") for each in layer.all())
    y = x.copy()
    np.moveaxis(y, axis.item(), 0)[indices] = updates
    return y


IMPORTERS: dict[str, Importer] = {
    "Gather": _gather,
    "GatherElements": lambda layer: gather_elements(layer.x, layer[1], layer.integer("axis")),
    "GatherND": _gather_nd,
    "ScatterElementsUpdate": _scatter_elements,
    "ScatterNDUpdate": _scatter_nd,
    "ScatterUpdate": _scatter_update,
    "TopK": _top_k,
}
