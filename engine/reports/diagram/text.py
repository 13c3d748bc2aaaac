"""Write the text of a diagram's boxes. Quantisation is a badge, and has no line of its own."""

from collections import Counter
from collections.abc import Sequence

from engine.graph.differences import ListingDiff
from engine.graph.listing import Listed
from engine.graph.ops import show
from engine.profiling.blocks import Group, Tree
from engine.reports.diagram.parts import Line
from engine.wording import counted, duration


def lines_of(
    tree: Tree, group: Group, total_ms: float, is_unfolded: bool, diff: ListingDiff | None
) -> tuple[Line, ...]:
    """Return a box's text: a title, and for a unit of several layers a line for each.

    A line has its layer's shape only if the line above and the wire below have others.
    """
    listing = tree.listing
    shown = [i for i in group.layers if not listing[i].is_conversion] or list(group.layers)
    layers = [listing[index] for index in shown]
    badge = _badge([listing[index] for index in group.layers])
    ms = tree.ms(group)
    remark = f"{duration(ms)} · {ms / total_ms:.0%}" if ms else ""

    if group.children:
        unsupported = sum(bool(layer.problem) for layer in layers)
        if unsupported:
            remark = f"{unsupported} unsupported"
        if diff:
            counts = Counter(map(diff.kind_at, shown))
            remark = ", ".join(f"{counts[kind]} {kind}" for kind in sorted(counts) if kind)
        if is_unfolded:
            return (Line(f"\N{BLACK DOWN-POINTING SMALL TRIANGLE} {group.name}", remark),)
        title = f"\N{BLACK RIGHT-POINTING SMALL TRIANGLE} {group.name}"
        return (Line(title, remark or counted(len(layers), "layer"), badge=badge),)

    if layers[0].problem:
        remark = "unsupported"
    elif layers[0].on_host:
        remark = "on the host"
    elif diff:
        remark = diff.kind_at(shown[0])
    if len(layers) == 1:
        kind = "" if layers[0].kind == group.name else layers[0].kind
        return (Line(group.name, remark, shown[0], kind, badge),)
    lines = [Line(group.name, remark, badge=badge)]
    shapes_above = [None, *(layer.shape for layer in layers)]
    for index, layer, shape_above in zip(shown, layers, shapes_above, strict=False):
        has_own_shape = layer.shape not in (None, shape_above, layers[-1].shape)
        lines.append(Line(layer.kind, show(layer.shape or ()) if has_own_shape else "", index))
    return tuple(lines)


def _badge(layers: Sequence[Listed]) -> str:
    """Name the type in which these layers multiply, or else that in which they store results."""
    multiplying = [layer.dtype for layer in layers if layer.dtype]
    in_int8 = multiplying.count("int8")
    if 0 < in_int8 < len(multiplying):
        return f"{in_int8}/{len(multiplying)} int8"
    if multiplying:
        return multiplying[0]
    return next((layer.stored_as for layer in reversed(layers) if layer.type), "")
