"""Run a graph with the operators' NumPy references: the yardstick for every kernel."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from engine.graph.graph import Graph, Node
from engine.graph.ops import Array, Quantize


@dataclass(frozen=True)
class Tolerance:
    """The largest relative L2 errors that pass."""

    step: float
    network: float


TOLERANCES = {
    "fp32": Tolerance(1e-4, 1e-3),
    "fp16": Tolerance(5e-3, 3e-2),
    "tf32": Tolerance(5e-3, 3e-2),
}
"""A half and a tf32 keep 11 bits, so each rounding of a tensor or its weights costs up to 5e-4."""


QUANTISED_LIMIT = 0.02
"""For a whole quantised model against another runtime, unless that differs more from itself."""
WIDEST_QUANTISED_LIMIT = 0.4
"""Beyond this, agreement proves nothing. Runtimes' own two paths usually differ by up to 0.2."""


def compute(node: Node, values: dict[str, Array], nudge: float = 0.0) -> None:
    """Add a layer's outputs to `values`, which hold its inputs. `nudge` is for `Quantize`."""
    inputs = [values[name] for name in node.inputs]
    with np.errstate(all="ignore"):
        if isinstance(node.op, Quantize):
            results: tuple[Array, ...] = (node.op.reference(*inputs, nudge=nudge),)
        else:
            results = node.op.references(*inputs)
    values.update(zip(node.outputs, map(np.asarray, results), strict=True))


def given_values(graph: Graph, inputs: Sequence[Array]) -> dict[str, Array]:
    """The constants, and the inputs' real values. A quantised one may come as its codes."""
    values = dict(graph.constants)
    for name, array in zip(graph.inputs, inputs, strict=True):
        if (kind := graph.type(name)).quantised:
            exact = np.float64 if array.dtype == np.float64 else np.float32
            array = kind.dequantise(graph.as_declared(name, array)).astype(exact)
        values[name] = array
    return values


def evaluate_layers(
    graph: Graph, *inputs: Array, known: Mapping[str, Array] | None = None
) -> Iterator[tuple[str, Array]]:
    """Each layer's outputs by name, holding only the tensors that later layers need.

    A tensor that is in `known` when its turn comes is taken from there.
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
    """What a run of the graph should return."""
    values = given_values(graph, inputs)
    values |= (pair for pair in evaluate_layers(graph, *inputs) if pair[0] in graph.outputs)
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
