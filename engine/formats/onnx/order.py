"""Which nodes of an ONNX graph matter, and in what order they can run."""

import heapq
from graphlib import CycleError, TopologicalSorter

import onnx

from engine.errors import ModelError


def reads(node: onnx.NodeProto) -> list[str]:
    """The tensors that a node needs, with those that its subgraphs take from outside."""
    names = list(node.input)
    for graph in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        own = {name for inner in graph.node for name in inner.output}
        own |= {value.name for value in (*graph.input, *graph.initializer)}
        used = [name for inner in graph.node for name in reads(inner)]
        names += [name for name in (*used, *(y.name for y in graph.output)) if name not in own]
    return [name for name in dict.fromkeys(names) if name]


def live_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The nodes that the outputs need, in the file's order as far as that can be run."""
    nodes = list(graph.node)
    maker = {name: index for index, node in enumerate(nodes) for name in node.output}
    needs: dict[int, list[int]] = {}
    waiting = [maker[output.name] for output in graph.output if output.name in maker]
    while waiting:
        if (index := waiting.pop()) not in needs:
            needs[index] = [maker[name] for name in reads(nodes[index]) if name in maker]
            waiting += needs[index]
    sorter, ordered = TopologicalSorter(needs), []
    try:
        sorter.prepare()
    except CycleError:
        raise ModelError("The model's layers form a cycle.") from None
    while sorter.is_active():
        for index in sorter.get_ready():
            heapq.heappush(waiting, index)
        ordered.append(heapq.heappop(waiting))
        sorter.done(ordered[-1])
    return [nodes[index] for index in ordered]
