"""Run a graph with the operators' NumPy references: the yardstick for every kernel."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from engine.graph.graph import Graph, Node
from engine.graph.ops import Array


@dataclass(frozen=True)
class Tolerance:
    """The largest relative L2 errors that pass."""

    step: float
    network: float


TOLERANCES = {"fp32": Tolerance(1e-4, 1e-3), "fp16": Tolerance(5e-3, 3e-2)}
"""A half keeps 11 bits, so storing a tensor or its weights costs up to 5e-4 each time."""


def evaluate_layers(
    graph: Graph, *inputs: Array, known: Mapping[str, Array] | None = None
) -> Iterator[tuple[Node, Array]]:
    """Each layer with its output, holding only the tensors that later layers need.

    A tensor that is in `known` when its turn comes is taken from there.
    """
    values = {**graph.constants, **dict(zip(graph.inputs, inputs, strict=True))}
    readers = Counter(name for node in graph.nodes for name in node.inputs)
    for node in graph.nodes:
        if known and node.output in known:
            result = known[node.output]
        else:
            with np.errstate(all="ignore"):
                result = np.asarray(node.op.reference(*(values[name] for name in node.inputs)))
        values[node.output] = result
        readers.subtract(node.inputs)
        for name in {name for name in node.inputs if not readers[name]}:
            del values[name]
        yield node, result


def evaluate(graph: Graph, *inputs: Array) -> list[Array]:
    """What a run of the graph should return."""
    values = {**graph.constants, **dict(zip(graph.inputs, inputs, strict=True))}
    for node, result in evaluate_layers(graph, *inputs):
        if node.output in graph.outputs:
            values[node.output] = result
    outputs = [values[name] for name in graph.outputs]
    return graph.tail(outputs) if graph.tail else outputs


def relative_error(actual: Array, expected: Array) -> float:
    """The L2 distance as a share of the expected tensor's norm.

    An infinity that both have is no difference. A NaN in either, or another shape, gives NaN.
    """
    if actual.shape != expected.shape:
        return math.nan
    expected = np.asarray(expected, np.float64)
    if (shared := np.isinf(expected) & (actual == expected)).any():
        actual, expected = actual[~shared], expected[~shared]
    with np.errstate(all="ignore"):
        distance = np.linalg.norm((actual - expected).ravel())
        return float(distance / max(float(np.linalg.norm(expected.ravel())), 1e-30))
