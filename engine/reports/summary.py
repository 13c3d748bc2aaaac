"""List a model's shapes, parameters and arithmetic layer by layer, without running it."""

from collections.abc import Sequence

from engine.graph.listing import CONVERSIONS, INPUT, Listing
from engine.graph.ops import Attention, MatMul, Weighted, show
from engine.planning.plan import Step
from engine.tables import DTYPE, KIND, MFLOP, PARAMETERS, SHAPE, Cell, Column, Table
from engine.wording import counted, listed

_MAX_NAMES = 4


def layers_table(listing: Listing) -> Table:
    """Return a row for each layer, and a row of totals."""
    layers = [layer for layer in listing if layer.kind != INPUT]
    rows: list[tuple[Cell, ...]] = [
        (
            layer.name,
            "on the host" if layer.on_host else layer.kind,
            None if layer.shape is None else show(layer.shape),
            layer.parameters,
            None if layer.flops is None else layer.flops / 1e6,
            layer.dtype,
            layer.type,
            layer.problem and f"UNSUPPORTED: {layer.problem}",
        )
        for layer in layers
    ]
    parameters = sum(layer.parameters or 0 for layer in layers)
    flops = [layer.flops / 1e6 for layer in layers if layer.flops is not None]
    total = ("Total", None, None, parameters, sum(flops) if flops else None, None, None, None)
    columns = (
        Column("Layer"),
        KIND,
        SHAPE,
        PARAMETERS,
        MFLOP,
        DTYPE,
        Column("Output type"),
        Column("Problem"),
    )
    return Table(columns, [*rows, total], frozenset({len(rows)})).filled()


def integers_sentence(steps: Sequence[Step]) -> str:
    """Say how much of a quantised model's plan runs in int8, and what converting costs."""
    products = [step for step in steps if isinstance(step.task.op, Weighted | MatMul | Attention)]
    in_float = [step for step in products if step.dtype != "int8"]
    int8_count = len(products) - len(in_float)
    text = f"{int8_count:,} of its {counted(len(products), 'product')} run in int8"
    if in_float:
        total_flops = max(sum(step.flops for step in products), 1)
        fraction = sum(step.flops for step in in_float) / total_flops
        names = [step.name for step in in_float[:_MAX_NAMES]]
        if len(in_float) > _MAX_NAMES:
            names.append("others")
        text += f"; in float, with {fraction:.1%} of their arithmetic: {listed(names)}"
    conversions = [step for step in steps if step.kind in CONVERSIONS and step.dtype != "int8"]
    megabytes = sum(step.bytes for step in conversions) / 1e6
    return (
        f"{text}. Converting takes {counted(len(conversions), 'step')} of its own "
        f"({megabytes:,.2f} MB)."
    )
