"""Find the operators that exporters spell out in many layers."""

from collections.abc import Collection

from engine.graph.graph import Graph
from engine.graph.passes.patterns import activations, attention, norms, rows
from engine.graph.passes.patterns.matching import replace_all

_PATTERNS = (
    norms.normalize,
    norms.layer_norm,
    activations.gelu,
    activations.silu,
    attention.attention,
    rows.rearrangement,
)


def with_patterns(graph: Graph, keep: Collection[str] = (), fixed: Collection[str] = ()) -> Graph:
    """The tensors in `keep` and the layers in `fixed` stay as they are."""
    for pattern in _PATTERNS:
        graph = replace_all(graph, pattern, {*graph.outputs, *keep}, fixed)
    return graph
