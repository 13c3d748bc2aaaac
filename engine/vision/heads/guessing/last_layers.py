"""Run only the last layers of a network on random features, to see what kind of values it outputs.

A detector's last layers decode its boxes and activate its scores, so even random features show
which values are coordinates, scores or class indices. This is quick, and needs no device.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from engine.graph import Graph, Node, ops
from engine.graph.ops import Array
from engine.graph.passes.quantising.layers import takes_softmax
from engine.graph.reference import evaluate

_MAX_FLOPS = 2e9
"""Last layers that cost more than this are not run, because NumPy would slow the loading down."""
_LOWEST_FEATURE = -0.2
"""Features are drawn from a range of width 1 that starts here, so most are positive, as after an
activation."""
_WEIGHT_CHANGE = 0.01
_BIAS_CHANGE = 0.5

Index = tuple[int | slice, ...]


@dataclass(frozen=True)
class LastLayers:
    """The last layer with weights on each path to an output, and all the layers after those."""

    graph: Graph
    """A graph of these layers alone. Its inputs are the features that they read."""

    @classmethod
    def of(cls, network: Graph) -> "LastLayers | None":
        """Return a network's last layers, or None if they are costly or hold a custom kernel."""
        producers = {node.output: node for node in network.nodes}
        needed = set(network.outputs)
        nodes = []
        inputs: list[str] = []
        for node in reversed(network.nodes):
            if needed.intersection(node.outputs):
                nodes.append(node)
                # A convolution after a softmax is part of the box decoding (YOLOv8's DFL).
                if isinstance(node.op, ops.Weighted) and not takes_softmax(node, producers):
                    inputs += node.inputs
                else:
                    needed.update(node.inputs)
        has_custom_kernel = any(node.name in network.custom for node in nodes)
        if has_custom_kernel or sum(map(network.flops, nodes)) > _MAX_FLOPS:
            return None
        inputs += needed.intersection(network.inputs)
        computed = {name for node in nodes for name in node.outputs}
        features = tuple(name for name in dict.fromkeys(inputs) if name not in computed)
        return cls(replace(network, inputs=features, nodes=tuple(reversed(nodes))))

    @cached_property
    def outputs(self) -> list[Array]:
        """The network's outputs for random features."""
        return self._run(perturbed=())

    def share_a_layer(self, one: Index, other: Index) -> bool | None:
        """Return whether two slices of the first output depend on the same layers with weights.

        The result is None if either slice depends on no such layer. To need few runs, the layers
        are numbered, and each run perturbs all those whose number has a certain bit set.
        """
        layers = [node for node in self.graph.nodes if isinstance(node.op, ops.Weighted)]
        bits_of_one = set()
        bits_of_other = set()
        for bit in range(len(layers).bit_length()):
            perturbed = [node for number, node in enumerate(layers, 1) if number >> bit & 1]
            output = self._run(perturbed)[0]
            if not np.array_equal(output[one], self.outputs[0][one]):
                bits_of_one.add(bit)
            if not np.array_equal(output[other], self.outputs[0][other]):
                bits_of_other.add(bit)
        if not (bits_of_one and bits_of_other):
            return None
        return bits_of_one == bits_of_other

    def _run(self, perturbed: Collection[Node]) -> list[Array]:
        """Evaluate the layers on fixed random features, with some layers' weights changed."""
        graph = self.graph
        random = np.random.default_rng(0)
        features = [
            random.random(graph.shapes[name], np.float32) + _LOWEST_FEATURE for name in graph.inputs
        ]
        nodes = tuple(
            replace(node, op=_with_other_weights(node.op)) if node in perturbed else node
            for node in graph.nodes
        )
        return evaluate(replace(graph, nodes=nodes), *features)


def index_of_value(position: int, in_columns: bool) -> Index:
    """Return the index that selects one value of every candidate in a detector's output."""
    return (0, position) if in_columns else (0, slice(None), position)


def _with_other_weights(op: Any) -> ops.Op:
    bias = None if op.bias is None else op.bias + _BIAS_CHANGE
    return replace(op, weight=op.weight + _WEIGHT_CHANGE, bias=bias)
