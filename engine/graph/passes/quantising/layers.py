"""Find the layers of a float graph that can run in integers."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from engine.graph import ops
from engine.graph.graph import Graph, Node
from engine.graph.ops.movement import Movement
from engine.graph.passes.editing import rebuilt
from engine.graph.passes.fusion import VIEWS, fuse
from engine.graph.passes.patterns import with_patterns
from engine.graph.types import TensorType

Bounds = tuple[float, float]
UNBOUNDED: Bounds = (-np.inf, np.inf)

_CLIPS = ("relu", "relu6", "clip")
_USEFUL_INPUTS: dict[str, Bounds] = {
    "silu": (-7.0, np.inf),
    "mish": (-7.0, np.inf),
    "gelu": (-3.5, np.inf),
    "gelu_tanh": (-3.5, np.inf),
    "hardswish": (-3.0, np.inf),
    "sigmoid": (-8.0, 8.0),
    "tanh": (-4.0, 4.0),
}
"""Outside these inputs an activation is nearly constant, so the quantised range can end there."""
_ANY_QUANTISED_TYPE = TensorType("uint8", (1.0,), (0,))


def folded(graph: Graph) -> Graph:
    """Fold the batch norms, factors and shifts after each convolution or dense layer into it."""
    nodes = {node.name: node for node in graph.nodes}
    for group in fuse(graph).groups:
        outputs = [node.output for node in group.nodes]
        if not (isinstance(group.op, ops.Conv | ops.Dense) and group.value in outputs):
            continue
        taken = group.nodes[: outputs.index(group.value) + 1]
        head = next(node for node in taken if isinstance(node.op, ops.Weighted))
        if len(taken) > 1 and not any(isinstance(node.op, VIEWS) for node in taken):
            weight = group.op.weight if group.gain is None else (group.op.weight.T * group.gain).T
            for node in taken:
                nodes[node.name] = replace(
                    head,
                    op=replace(group.op, weight=weight),
                    inputs=group.inputs,
                    output=group.value,
                )
            for node in taken[:-1]:
                del nodes[node.name]
    return rebuilt(graph, list(nodes.values()))


@dataclass(frozen=True)
class Product:
    """A convolution or dense layer that could run in integers."""

    node: Node
    sources: tuple[str, ...]
    """Its input, followed by the earlier tensors that the input only rearranges."""
    result: str | None
    """The tensor at which its result can be quantised, or None if it must stay float."""
    bounds: Bounds = UNBOUNDED
    """The values of the result that the activation after it can tell apart."""

    @property
    def input(self) -> str:
        return self.sources[0]


def products(graph: Graph) -> list[Product]:
    """Find the layers that could run in integers, except those that decode a detector's boxes."""
    last_outputs, decoding = decoding_of(graph)
    makers = {node.output: node for node in graph.nodes}
    readers = readers_of(with_patterns(graph))
    found = []
    for node in graph.nodes:
        op = node.op
        has_kernel = isinstance(op, ops.Conv | ops.Dense) or (
            isinstance(op, ops.ConvTranspose) and op.groups == 1
        )
        if not has_kernel or node.name in decoding or node.inputs[0] in graph.constants:
            continue
        after = readers[node.output]
        activation = after[0].op.kind if len(after) == 1 else ""
        result: str | None = after[0].output if activation in _CLIPS else node.output
        if node.output in last_outputs or result in graph.outputs:
            result = None
        sources = _moved_from(node.inputs[0], makers)
        found.append(Product(node, sources, result, _USEFUL_INPUTS.get(activation, UNBOUNDED)))
    return found


def readers_of(graph: Graph) -> Mapping[str, list[Node]]:
    """Return the layers that read each tensor. A tensor that none reads has an empty list."""
    readers: dict[str, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        for name in dict.fromkeys(node.inputs):
            readers[name].append(node)
    return readers


def decoding_of(graph: Graph) -> tuple[list[str], set[str]]:
    """Return the outputs of the last layers with weights, and the names of later layers."""
    makers = {name: node for node in graph.nodes for name in node.outputs}
    needed = set(graph.outputs)
    last = []
    layers = set()
    for node in reversed(graph.nodes):
        if needed.intersection(node.outputs):
            if isinstance(node.op, ops.Weighted) and not takes_softmax(node, makers):
                last.append(node.output)
            else:
                layers.add(node.name)
                needed.update(node.inputs)
    return last, layers


def takes_softmax(node: Node, makers: Mapping[str, Node]) -> bool:
    """Return whether a layer reads a softmax, as the one that decodes YOLOv8's boxes does."""
    source = makers.get(node.inputs[0])
    while source and isinstance(source.op, Movement | ops.Quantize):
        source = makers.get(source.inputs[0])
    return source is not None and isinstance(source.op, ops.Softmax)


def _moved_from(name: str, makers: Mapping[str, Node]) -> tuple[str, ...]:
    """Return a tensor's name, and those of the earlier tensors that it only rearranges."""
    names = [name]
    while (maker := makers.get(names[-1])) and _only_moves(maker):
        names.append(maker.inputs[0])
    return tuple(names)


def _only_moves(node: Node) -> bool:
    return len(node.inputs) == 1 and node.op.types(_ANY_QUANTISED_TYPE) == (_ANY_QUANTISED_TYPE,)
