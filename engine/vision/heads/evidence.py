"""What a graph's first and last layers say of its pixels and its outputs, without running it."""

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
from engine.model import Model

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


def pixel_range(model: Model) -> float | None:
    """255 or 1, if the first layers normalise pixels from 0 to that."""
    graph, tensor = model.graph, model.graph.inputs[0]
    gain, shift = np.ones(1), np.zeros(1)
    for node in graph.nodes:
        if tensor not in node.inputs:
            continue
        others = [graph.constants.get(name) for name in node.inputs if name != tensor]
        if isinstance(node.op, ops.Binary) and len(others) == 1 and others[0] is not None:
            value, reverse = others[0].ravel(), node.inputs[0] != tensor
            if value.size not in (1, 3) or (reverse and node.op.kind not in ("mul", "add")):
                break
            if node.op.kind in ("add", "sub"):
                shift = shift + (value if node.op.kind == "add" else -value)
            elif node.op.kind in ("mul", "div") and value.all():
                factor = value if node.op.kind == "mul" else 1 / value
                gain, shift = gain * factor, shift * factor
            else:
                break
        elif not (isinstance(node.op, Movement) or node.op.kind == "identity"):
            break
        tensor = node.output
    if (gain == 1).all() and not shift.any():
        return None
    for top in 255.0, 1.0:
        span, centre = gain * top, -shift / (gain * top)
        known = ((span > 0.9) & (span < 12)) | (abs(span - 255) < 2)
        if known.all() and ((abs(centre) < 1e-6) | ((centre > 0.2) & (centre < 0.7))).all():
            return top
    return None


def expects_bytes(graph: Graph) -> bool:
    """Whether the first convolution would hardly answer to pixels of 0 to 1."""
    first = next((node for node in graph.nodes if isinstance(node.op, ops.Conv)), None)
    if not first or any(
        isinstance(n.op, ops.BatchNorm) and first.output in n.inputs for n in graph.nodes
    ):
        return False
    assert isinstance(first.op, ops.Conv)
    weight = first.op.weight.reshape(len(first.op.weight), -1)
    return bool(np.median(np.linalg.norm(weight, axis=1)) < 0.3)
