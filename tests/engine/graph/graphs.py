"""Build small graphs for the tests of the passes, and compare a pass's result with its input."""

import numpy as np

from engine.graph import GraphBuilder, ops
from engine.graph.reference import evaluate


class Builder(GraphBuilder):
    """A graph with the input `x`. Layers are named after their operators."""

    def __init__(self, *shape):
        super().__init__()
        self.random = np.random.default_rng(0)
        self.x = self.input("x", shape)

    def normal(self, *shape):
        return self.random.standard_normal(shape, np.float32)

    def __call__(self, op, *inputs):
        """Add a layer. Its inputs are tensor names or constants; a string `op` is a function."""
        if isinstance(op, str):
            op = ops.Unary(op) if len(inputs) == 1 else ops.Binary(op)
        names = [x if isinstance(x, str) else self.constant("constant", x) for x in inputs]
        return self.add(op.kind, op, *names)

    def conv(self, x, filters, size=1, stride=1):
        weight = self.normal(filters, self.shapes[x][1], size, size) / size
        window = ops.Window((size, size), (stride, stride), (size // 2,) * 4)
        return self(ops.Conv(weight, self.normal(filters), window), x)


def kinds(graph):
    return [node.op.kind for node in graph.nodes]


def random_input(graph):
    return np.random.default_rng(1).standard_normal(graph.input_shape, np.float32)


def assert_same_results(before, after, tolerance=1e-5):
    x = random_input(before)
    for actual, expected in zip(evaluate(after, x), evaluate(before, x), strict=True):
        assert actual.shape == expected.shape
        np.testing.assert_allclose(actual, expected, tolerance, tolerance)
