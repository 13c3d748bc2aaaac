"""Decide which layers run on the host. This is the same for every model format.

A layer runs on the device, unless one of these holds:

- Its operator has no kernel. Today that is a `NonMaxSuppression` of several classes.
- It is a `NonMaxSuppression` that selects the model's final results.
- It is a `TopK` that ranks the model's final results. Rounding reorders near ties, so the
  device's outputs can only be compared with another runtime's if they come before such a layer.
- It reads the result of a layer that runs on the host.

The host only ends a model, so the layers that a convolution or the like depends on always stay on
the device.

A reader may already have given the graph a tail, of the layers that the graph's operators cannot
express. The layers that this pass moves go in front of those.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from engine.errors import ModelError
from engine.graph import ops
from engine.graph.graph import Graph, Node
from engine.graph.host.tail import Block, HostNode, HostTail
from engine.graph.passes.editing import rebuilt

MAX_RANKING_LAYERS = 32
"""A `TopK` stays on the device if more layers than this follow it, not counting reshapes.

The device fuses them, but the host makes a NumPy call for each. End-to-end detectors have 10 to
25 such layers. Converters that have no gather operator write twice as many.
"""

_BODY = (ops.ChannelsLast, ops.MatMul, ops.Normalize, ops.LRN, ops.Recurrent)
"""The operators of a network's body, which are too slow for the host."""


def with_host_layers(graph: Graph) -> Graph:
    """Move the layers that belong on the host into the graph's tail."""
    on_host = _host_layers(graph)
    if not on_host:
        return graph
    dynamic = graph.tail
    declared = dynamic.inputs if dynamic else {}
    computed = {name for node in on_host for name in node.outputs}
    read = [name for node in on_host for name in node.inputs]
    constants = {name: graph.constants[name] for name in read if name in graph.constants}
    needed = dict.fromkeys([*declared, *read, *graph.outputs])
    handed = [name for name in needed if name not in computed and name not in constants]

    nodes = tuple(HostNode.of(node.name, node.op, node.inputs, node.outputs) for node in on_host)
    if dynamic:
        block = Block(
            nodes + dynamic.block.nodes,
            {**constants, **dynamic.block.constants},
            dynamic.block.outputs,
            casts={name: dtype for name, dtype in declared.items() if name in computed},
        )
    else:
        block = Block(nodes, constants, graph.outputs)
    inputs = {name: declared.get(name, "float32") for name in handed}
    tail = HostTail(block, inputs, graph.results, dynamic=dynamic)
    moved = {node.name for node in on_host}
    on_device = [node for node in graph.nodes if node.name not in moved]
    return rebuilt(replace(graph, tail=tail), on_device, outputs=handed)


def without_host_layers(graph: Graph) -> Graph:
    """Undo `with_host_layers`, for work on the whole graph such as resizing or exporting it."""
    tail = graph.tail
    if not tail or not any(node.op for node in tail.block.nodes):
        return graph
    # A layer that was inserted since may have renamed an output of the device.
    renamed = dict(zip(tail.inputs, graph.outputs, strict=True))
    nodes = list(graph.nodes)
    constants = dict(graph.constants)
    for node in tail.block.nodes:
        if node.op:
            inputs = tuple(renamed.get(name, name) for name in node.inputs)
            nodes.append(Node(node.name, node.op, inputs, node.outputs[0], node.outputs[1:]))
            constants |= {x: tail.block.constants[x] for x in inputs if x in tail.block.constants}
    outputs = tail.dynamic.inputs if tail.dynamic else tail.block.outputs
    whole = replace(graph, constants=constants, tail=tail.dynamic)
    return rebuilt(whole, nodes, outputs=[renamed.get(name, name) for name in outputs])


def _host_layers(graph: Graph) -> list[Node]:
    """Return the layers that belong on the host, in the graph's order."""
    first = [
        node
        for node in graph.nodes
        if not node.op.has_kernel(*(graph.shapes[name] for name in node.inputs))
    ]
    for node in first:
        for later in _with_followers(graph.nodes, [node]):
            if isinstance(later.op, _BODY):
                raise ModelError(
                    f"Layer '{later.name}' ({later.op.kind}) follows {type(node.op).__name__}, "
                    "which may only end a model."
                )
    suppressions = [node for node in graph.nodes if isinstance(node.op, ops.NonMaxSuppression)]
    first += [node for node in suppressions if _is_final(graph.nodes, node)]
    first += _final_rankings(graph.nodes)
    return _with_followers(graph.nodes, first)


def _final_rankings(nodes: Sequence[Node]) -> list[Node]:
    """Return the `TopK` layers that should run on the host. An ArgMax only reduces, so it stays."""
    rankings = [node for node in nodes if isinstance(node.op, ops.TopK) and node.op.k > 1]
    final = [node for node in rankings if _is_final(nodes, node)]
    work = [node for node in _with_followers(nodes, final) if not isinstance(node.op, ops.Reshape)]
    return final if len(work) <= MAX_RANKING_LAYERS else []


def _is_final(nodes: Sequence[Node], node: Node) -> bool:
    """Return whether no convolution or the like depends on a layer."""
    return not any(isinstance(later.op, _BODY) for later in _with_followers(nodes, [node]))


def _with_followers(nodes: Sequence[Node], first: Collection[Node]) -> list[Node]:
    """Return the layers in `first` and all that depend on them, in the order of `nodes`."""
    names = {node.name for node in first}
    tensors: set[str] = set()
    found = []
    for node in nodes:
        if node.name in names or tensors.intersection(node.inputs):
            tensors.update(node.outputs)
            found.append(node)
    return found
