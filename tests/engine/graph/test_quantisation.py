"""The passes that simplify a quantised graph."""

import numpy as np

from engine.graph import ops
from engine.graph.passes.quantised import saturated, simplified
from tests.engine.graph.graphs import Builder, assert_same_results, kinds


def quantiser(scale=0.05, zero=128):
    return ops.Quantize(np.float32([scale]), np.array([zero]), 0, 255)


def test_quantisation_moves_ahead_of_layers_that_only_move_values():
    b = Builder(1, 2, 3, 3)
    joined = b(ops.Concat(1), b("relu", b.x), b("tanh", b.x))
    graph = b.build([b(quantiser(), b(ops.Reshape((1, 36)), joined))])
    simpler = simplified(graph)
    assert kinds(simpler) == ["relu", "tanh", "quantize", "quantize", "concat", "reshape"]
    assert_same_results(graph, simpler, 0)


def test_a_tensor_is_quantised_to_one_type_only_once():
    b = Builder(1, 8)
    twice = b(quantiser(), b(quantiser(), b.x))
    graph = b.build([b("add", b("add", twice, b(quantiser(), b.x)), b(quantiser(0.1), b.x))])
    simpler = simplified(graph)
    assert kinds(simpler).count("quantize") == 2
    assert_same_results(graph, simpler, 0)


def test_values_beyond_a_relu_do_not_count_as_saturated():
    x = np.float32([-9, 1, 9, 30])
    assert saturated(quantiser(0.05, zero=128), x) == 3
    assert saturated(quantiser(0.05, zero=0), x) == 1
    assert saturated(quantiser(6 / 255, zero=0), x) == 0
