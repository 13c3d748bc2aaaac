"""Make a new graph from an old one: at another size, with a layer inserted, or cut in two."""

from collections.abc import Sequence
from dataclasses import replace

from engine.errors import InputError
from engine.graph.graph import Graph, GraphBuilder, Node
from engine.graph.ops import Op, Shape
from engine.wording import suggest


def find_layer(graph: Graph, name: str) -> Node:
    """Return the layer with this name, or else the layer that writes the tensor with this name."""
    nodes = {node.output: node for node in graph.nodes} | {node.name: node for node in graph.nodes}
    if name not in nodes:
        hint = suggest(name, nodes) or " `layerscope summary` lists the layers."
        raise InputError(f"The model has no layer '{name}'.{hint}")
    return nodes[name]


def with_inputs(graph: Graph, shapes: Sequence[Shape]) -> Graph:
    """Return the same layers on inputs of other shapes. The layers must accept any size."""
    return rebuilt(graph, graph.nodes, shapes)


def with_layer(graph: Graph, name: str, op: Op, after: str) -> Graph:
    """Insert a layer that reads the tensor `after`. That tensor's readers read the new layer."""

    def redirected(tensors: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name if tensor == after else tensor for tensor in tensors)

    nodes = [replace(node, inputs=redirected(node.inputs)) for node in graph.nodes]
    index = next((n + 1 for n, node in enumerate(nodes) if after in node.outputs), 0)
    nodes.insert(index, Node(name, op, (after,), name))
    return rebuilt(graph, nodes, outputs=redirected(graph.outputs))


def cut(graph: Graph, layer: str) -> tuple[Graph, Graph]:
    """Split a graph into the layers before `layer` and the rest. Neither part has the host tail.

    The tensors that cross the cut are outputs of the first part and the inputs of the second.
    """
    index = graph.nodes.index(find_layer(graph, layer))
    before = graph.nodes[:index]
    rest = graph.nodes[index:]
    made = {y for node in rest for y in node.outputs}
    read = (x for node in rest for x in node.inputs)
    crossing = tuple(dict.fromkeys(x for x in read if x not in made and x not in graph.constants))
    early = (name for name in graph.outputs if name not in made)
    first = _part(graph, graph.inputs, before, tuple(dict.fromkeys((*crossing, *early))))
    return first, _part(graph, crossing, rest, tuple(x for x in graph.outputs if x in made))


def _part(
    graph: Graph, inputs: tuple[str, ...], nodes: tuple[Node, ...], outputs: tuple[str, ...]
) -> Graph:
    return replace(graph, inputs=inputs, nodes=nodes, outputs=outputs, tail=None)


def rebuilt(
    graph: Graph, nodes: Sequence[Node], shapes: Sequence[Shape] = (), outputs: Sequence[str] = ()
) -> Graph:
    """Build a graph from other nodes, with the inputs, constants and host tail of `graph`.

    `shapes` and `outputs` replace the shapes of its inputs and the names of its outputs.
    """
    builder = builder_like(graph, shapes)
    for node in nodes:
        builder.layer(node.name, node.op, node.inputs, node.outputs)
    return replace(builder.build(outputs or graph.outputs, graph.tail), declared=graph.declared)


def builder_like(graph: Graph, shapes: Sequence[Shape] = ()) -> GraphBuilder:
    """Return a builder that has the graph's inputs and constants. `shapes` replaces the inputs'."""
    builder = GraphBuilder()
    for name, shape in zip(
        graph.inputs, shapes or map(graph.shapes.__getitem__, graph.inputs), strict=True
    ):
        builder.input(name, shape, graph.type(name))
    for name, value in graph.constants.items():
        builder.constant(name, value, graph.type(name))
    return builder
