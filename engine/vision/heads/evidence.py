"""What a graph's last layers show of its outputs, without running the whole network."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from engine.graph import Graph, Node, ops
from engine.graph.ops import Array
from engine.graph.ops.movement import Movement
from engine.graph.passes.quantising import takes_softmax
from engine.graph.reference import evaluate

_MOST_FLOPS = 2e9
"""That the last layers may take, or they are not tried."""


@dataclass(frozen=True)
class LastLayers:
    """The layers from the last ones with weights on, run on made-up features."""

    graph: Graph
    """Its inputs are those features."""

    @classmethod
    def of(cls, whole: Graph) -> "LastLayers | None":
        makers = {node.output: node for node in whole.nodes}
        needed, nodes, inputs = set(whole.outputs), [], list[str]()
        for node in reversed(whole.nodes):
            if needed.intersection(node.outputs):
                nodes.append(node)
                if isinstance(node.op, ops.Weighted) and not takes_softmax(node, makers):
                    inputs += node.inputs
                else:
                    needed.update(node.inputs)
        if sum(map(whole.flops, nodes)) > _MOST_FLOPS or any(n.name in whole.custom for n in nodes):
            return None
        inputs += needed.intersection(whole.inputs)
        made = {name for node in nodes for name in node.outputs}
        features = tuple(name for name in dict.fromkeys(inputs) if name not in made)
        return cls(replace(whole, inputs=features, nodes=tuple(reversed(nodes))))

    @cached_property
    def outputs(self) -> list[Array]:
        return self._run(())

    def share_a_layer(self, one: Any, other: Any) -> bool | None:
        """Whether two parts of the first output, given as indices, come from the same layers.

        None if either comes from no layer with weights.
        """
        sources: list[set[int]] = [set(), set()]
        layers = [node for node in self.graph.nodes if isinstance(node.op, ops.Weighted)]
        for bit in range(len(layers).bit_length()):
            changed = self._run([node for n, node in enumerate(layers, 1) if n >> bit & 1])[0]
            for found, part in zip(sources, (one, other), strict=True):
                if not np.array_equal(changed[part], self.outputs[0][part]):
                    found.add(bit)
        return sources[0] == sources[1] if all(sources) else None

    def _run(self, shifted: Collection[Node]) -> list[Array]:
        graph, random = self.graph, np.random.default_rng(0)
        features = [random.random(graph.shapes[name], np.float32) - 0.2 for name in graph.inputs]
        nodes = (replace(n, op=_shifted(n.op)) if n in shifted else n for n in graph.nodes)
        return evaluate(replace(graph, nodes=tuple(nodes)), *features)


def _shifted(op: Any) -> ops.Op:
    return replace(op, weight=op.weight + 0.01, bias=None if op.bias is None else op.bias + 0.5)


def last_layer(graph: Graph, tensor: str) -> Node | None:
    """The one that computes a tensor's values, before they are only moved, enlarged or rounded."""
    makers = {name: node for node in graph.nodes for name in node.outputs}
    while (node := makers.get(tensor)) and (
        node.op.kind == "identity"
        or (isinstance(node.op, Movement | ops.Resize | ops.Quantize) and len(node.inputs) == 1)
    ):
        tensor = node.inputs[0]
    return node


def finest_scale(graph: Graph, tensor: str) -> float:
    """Return the smallest quantisation scale among a tensor's values, or 0 if some are floats."""
    node = next((node for node in reversed(graph.nodes) if tensor in node.outputs), None)
    if node and isinstance(node.op, ops.Quantize):
        return float(node.op.scale.min())
    if node and (node.op.kind == "identity" or isinstance(node.op, Movement)):
        return min(finest_scale(graph, name) for name in node.inputs)
    return 0.0
