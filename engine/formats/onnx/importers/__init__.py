"""How each ONNX operator becomes operators of the graph. A new one is an entry in a table here."""

from engine.formats.onnx.importers import (
    einsum,
    elementwise,
    linear,
    logic,
    movement,
    norms,
    pools,
    quantised,
    reduce,
    resize,
    selection,
)
from engine.formats.onnx.layer import Importer

HEAVY: dict[str, Importer] = (
    einsum.IMPORTERS | linear.IMPORTERS | pools.IMPORTERS | norms.IMPORTERS | resize.IMPORTERS
)
"""The body of a network, which never runs on the host."""

IMPORTERS = (
    HEAVY
    | elementwise.IMPORTERS
    | logic.IMPORTERS
    | movement.IMPORTERS
    | quantised.IMPORTERS
    | reduce.IMPORTERS
    | selection.IMPORTERS
)
