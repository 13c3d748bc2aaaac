"""Run a graph with the NumPy references of its operators. Every kernel is compared with these."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from engine.graph.graph import Graph, Node
from engine.graph.ops import Array, Quantize


def compute(node: Node, values: dict[str, Array], nudge: float = 0.0) -> None:
    """Compute a layer from `values`, and add its outputs to them.

    `nudge` is a fraction of a quantisation step, which decides near ties in a `Quantize` layer.
    """
    inputs = [values[name] for name in node.inputs]
    with np.errstate(all="ignore"):
        if isinstance(node.op, Quantize):
            results: tuple[Array, ...] = (node.op.reference(*inputs, nudge=nudge),)
        else:
            results = node.op.references(*inputs)
    values.update(zip(node.outputs, map(np.asarray, results), strict=True))


def given_values(graph: Graph, inputs: Sequence[Array]) -> dict[str, Array]:
    """Return the graph's constants and the real values of its inputs, which may come quantised."""
    values = dict(graph.constants)
    for name, array in zip(graph.inputs, inputs, strict=True):
        kind = graph.type(name)
        if kind.quantised:
            exact = np.float64 if array.dtype == np.float64 else np.float32
            array = kind.dequantise(graph.as_declared(name, array)).astype(exact)
        values[name] = array
    return values


def evaluate_layers(
    graph: Graph, *inputs: Array, known: Mapping[str, Array] | None = None
) -> Iterator[tuple[str, Array]]:
    """Yield the name and value of each layer's outputs. Tensors are freed after their last use.

    A tensor that is in `known` when its layer is reached is taken from there.
    """
    values = given_values(graph, inputs)
    readers = Counter(name for node in graph.nodes for name in node.inputs)
    for node in graph.nodes:
        known = known if known is not None else {}
        if node.output not in known or node.more_outputs:
            compute(node, values)
        results = {name: known[name] if name in known else values[name] for name in node.outputs}
        values.update(results)
        readers.subtract(node.inputs)
        for name in {name for name in node.inputs if not readers[name]}:
            del values[name]
        yield from results.items()


def evaluate(graph: Graph, *inputs: Array) -> list[Array]:
    """Return the results that a run of the graph should give."""
    values = given_values(graph, inputs)
    values |= (pair for pair in evaluate_layers(graph, *inputs) if pair[0] in graph.outputs)
    outputs = [values[name] for name in graph.outputs]
    return graph.tail(outputs) if graph.tail else outputs


def relative_error(actual: Array, expected: Array) -> float:
    """Return the L2 distance between two tensors, as a fraction of the expected tensor's norm.

    An infinity that both have is not a difference. A NaN in either, or another shape, gives NaN.
    """
    if actual.shape != expected.shape:
        return math.nan
    expected = np.asarray(expected, np.float64)
    same_infinity = np.isinf(expected) & (actual == expected)
    if same_infinity.any():
        actual = actual[~same_infinity]
        expected = expected[~same_infinity]
    with np.errstate(all="ignore"):
        distance = np.linalg.norm((actual - expected).ravel())
        return float(distance / max(float(np.linalg.norm(expected.ravel())), 1e-30))
