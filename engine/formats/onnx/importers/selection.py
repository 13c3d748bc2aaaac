"""Importers of the operators that select elements according to the data."""

from engine.formats.importing.operators.indexing import (
    gather_elements,
    gather_nd,
    index_of_best,
    top_k,
)
from engine.formats.importing.values import Value
from engine.formats.onnx.layer import Importer, OnnxLayer


def _top_k(layer: OnnxLayer) -> list[Value]:
    (k,) = layer.integers("k", at=1)
    return top_k(layer.x, k, layer.axis(-1), layer.flag("largest", True))


def _index_of_best(layer: OnnxLayer, largest: bool) -> Value:
    keep = layer.flag("keepdims", True)
    return index_of_best(layer.x, layer.axis(0), largest, keep, layer.flag("select_last_index"))


IMPORTERS: dict[str, Importer] = {
    "ArgMax": lambda layer: _index_of_best(layer, largest=True),
    "ArgMin": lambda layer: _index_of_best(layer, largest=False),
    "GatherElements": lambda layer: gather_elements(layer.x, layer[1], layer.axis(0)),
    "GatherND": lambda layer: gather_nd(layer.x, layer[1], layer.integer("batch_dims", 0)),
    "TopK": _top_k,
}
