"""A model's shapes, parameters and arithmetic, layer by layer. It needs no device."""

from engine.analysis.tables import KIND, MFLOP, PARAMETERS, SHAPE, Cell, Column, Table
from engine.graph.listing import INPUT, Listing
from engine.graph.ops import show


def layers_table(listing: Listing) -> Table:
    layers = [layer for layer in listing if layer.kind != INPUT]
    rows: list[tuple[Cell, ...]] = [
        (
            layer.name, "on the host" if layer.on_host else layer.kind,
            None if layer.shape is None else show(layer.shape), layer.parameters,
            None if layer.flops is None else layer.flops / 1e6,
            layer.problem and f"UNSUPPORTED: {layer.problem}",
        )
        for layer in layers
    ]  # fmt: skip
    parameters = sum(layer.parameters or 0 for layer in layers)
    flops = [layer.flops / 1e6 for layer in layers if layer.flops is not None]
    total = ("Total", None, None, parameters, sum(flops) if flops else None, None)
    columns = (Column("Layer"), KIND, SHAPE, PARAMETERS, MFLOP, Column("Problem"))
    return Table(columns, [*rows, total], frozenset({len(rows)})).filled()
