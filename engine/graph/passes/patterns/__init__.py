"""Recognise the operators that exporters write as many layers, and replace them with one."""

from collections.abc import Collection

from engine.graph.graph import Graph
from engine.graph.passes.patterns import activations, attention, channels, norms, rows, stems
from engine.graph.passes.patterns.matching import replace_all

_PATTERNS = (
    norms.normalize,
    norms.group_norm,
    norms.layer_norm,
    activations.gelu,
    activations.silu,
    attention.attention,
    stems.space_to_depth,
    channels.shuffle,
    rows.rearrangement,
)


def with_patterns(graph: Graph, keep: Collection[str] = (), fixed: Collection[str] = ()) -> Graph:
    """Replace every pattern, unless it hides a tensor in `keep` or includes a layer in `fixed`."""
    for pattern in _PATTERNS:
        graph = replace_all(graph, pattern, {*graph.outputs, *keep}, fixed)
    return graph
