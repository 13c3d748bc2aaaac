"""The importer of each ONNX operator. A new operator is an entry in one of the tables here."""

from engine.formats.onnx.importers import (
    elementwise,
    linear,
    movement,
    norms,
    pools,
    quantised,
    recurrent,
    reduce,
    resize,
    selection,
)
from engine.formats.onnx.layer import Importer

BODY: dict[str, Importer] = (
    linear.IMPORTERS | pools.IMPORTERS | norms.IMPORTERS | recurrent.IMPORTERS | resize.IMPORTERS
)
"""The operators of a network's body, which never run on the host."""

IMPORTERS = (
    BODY
    | elementwise.IMPORTERS
    | movement.IMPORTERS
    | quantised.IMPORTERS
    | reduce.IMPORTERS
    | selection.IMPORTERS
)
