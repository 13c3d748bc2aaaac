"""A model's shapes, parameters and arithmetic, layer by layer. It needs no device."""

from engine.analysis.tables import KIND, MFLOP, SHAPE, Column, Table
from engine.graph import Graph
from engine.graph.ops import show


def layers_table(graph: Graph) -> Table:
    rows = [
        (node.name, node.op.kind, show(graph.shapes[node.output]), node.op.parameters,
         graph.flops(node) / 1e6)
        for node in graph.nodes
    ]  # fmt: skip
    on_host = [
        (name, "on the host", None, None, None) for name in getattr(graph.tail, "layers", ())
    ]
    total = ("Total", None, None, graph.parameters, sum(row[-1] for row in rows))
    columns = (Column("Layer"), KIND, SHAPE, Column("Parameters", ",d"), MFLOP)
    return Table(columns, [*rows, *on_host, total], frozenset({len(rows) + len(on_host)}))
