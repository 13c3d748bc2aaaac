"""A model's layers as plain data, for tables and diagrams. A refused model has a listing too."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, is_dataclass
from typing import Any

import numpy as np

from engine.graph.graph import Graph, Node
from engine.graph.ops import MatMul, Op, Shape, Weighted, show
from engine.graph.passes.quantised import multiplies_integers

INPUT = "input"
"""The kind of a listed layer that stands for one of the model's inputs."""
CONVERSIONS = "quantize", "dequantize"
"""The kinds of layer and step that convert between 8 bits and floats."""


@dataclass(frozen=True)
class Listed:
    """One layer of a listing."""

    name: str
    kind: str
    reads: tuple[int, ...] = ()
    """The indices, in the listing, of the layers whose outputs it reads."""
    shape: Shape | None = None
    """The shape of its output, if that is known."""
    parameters: int | None = None
    flops: int | None = None
    attributes: str = ""
    on_host: bool = False
    problem: str = ""
    """The reason why it cannot run, if it cannot."""
    type: str = ""
    """The type of its output, if that is quantised."""
    dtype: str = ""
    """For a convolution or matrix product in a quantised model, whether it runs in int8 or float.
    """

    @property
    def is_conversion(self) -> bool:
        """Whether it only changes how the output of one other layer is stored."""
        return self.kind in CONVERSIONS and len(self.reads) == 1 and not self.problem

    @property
    def stored_as(self) -> str:
        """The name of its output's type without the scale and zero point, if it is quantised."""
        return self.type.partition(",")[0]


Listing = tuple[Listed, ...]


class Lister:
    """Builds a listing from layers that refer to their tensors by name."""

    def __init__(self) -> None:
        self._layers: list[Listed] = []
        self._makers: dict[str, int] = {}

    def add(
        self, name: str, kind: str, inputs: Iterable[str], outputs: Iterable[str], **facts: Any
    ) -> None:
        reads = tuple(self._makers[tensor] for tensor in inputs if tensor in self._makers)
        self._makers |= dict.fromkeys(outputs, len(self._layers))
        self._layers.append(Listed(name, kind, reads, **facts))

    @property
    def listing(self) -> Listing:
        return tuple(self._layers)


def listing_of(graph: Graph) -> Listing:
    """List a graph's inputs and layers, including those that run on the host."""
    lister = Lister()
    quantised = graph.quantised
    for name in graph.inputs:
        lister.add(name, INPUT, (), [name], shape=graph.shapes[name], type=_quantised(graph, name))
    for node in graph.nodes:
        lister.add(
            node.name, node.op.kind, node.inputs, node.outputs, shape=graph.shapes[node.output],
            parameters=node.op.parameters, flops=graph.flops(node),
            attributes=", ".join(_attributes(node.op)), type=_quantised(graph, node.output),
            dtype=_multiplies_in(graph, node) if quantised else "",
        )  # fmt: skip
    if graph.tail:
        for each in graph.tail.block.nodes:
            lister.add(each.name, each.operator.lower(), each.inputs, each.outputs, on_host=True)
    return lister.listing


def weights_of(graph: Graph, layer: str) -> dict[str, str]:
    """Describe the shape and range of each array that a layer holds."""
    arrays = {}
    for node in (node for node in graph.nodes if node.name == layer):
        arrays = {k: v for k, v in node.op.settings.items() if isinstance(v, np.ndarray)}
        constants = (graph.constants[name] for name in node.inputs if name in graph.constants)
        arrays |= {f"constant {n}": array for n, array in enumerate(constants, 1)}
    with np.errstate(all="ignore"):
        return {
            name: f"{show(a.shape)}, from {a.min():.3g} to {a.max():.3g}, mean {a.mean():.3g}"
            if a.size > 1
            else f"{a.item():.6g}"
            for name, a in arrays.items()
            if a.size
        }


def _multiplies_in(graph: Graph, node: Node) -> str:
    if not isinstance(node.op, Weighted | MatMul):
        return ""
    return "int8" if multiplies_integers(node.op, [*map(graph.type, node.inputs)]) else "float"


def _quantised(graph: Graph, tensor: str) -> str:
    return str(graph.type(tensor)) if graph.type(tensor).quantised else ""


def _attributes(op: Op | Any) -> Iterator[str]:
    for name, value in (op.settings if isinstance(op, Op) else vars(op)).items():
        if is_dataclass(value):
            yield from _attributes(value)
        elif isinstance(value, int | float | str | tuple) and value != getattr(op, "kind", None):
            yield f"{name} {value:.6g}" if type(value) is float else f"{name} {value}"
