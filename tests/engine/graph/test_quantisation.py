"""The passes that simplify a quantised graph, and those that quantise a float one."""

import numpy as np

from engine.graph import ops
from engine.graph.passes import quantising
from engine.graph.passes.quantised import multiplies_integers, saturated, simplified
from engine.graph.reference import evaluate, evaluate_layers, relative_error
from tests.engine.graph.graphs import Builder, assert_same_results, kinds, random_input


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


def float_network():
    b = Builder(1, 3, 8, 8)
    norm = ops.BatchNorm(b.normal(8), b.normal(8), b.normal(8), 1 + b.normal(8) ** 2)
    hidden = b("relu", b(norm, b.conv(b.x, 8, 3)))
    return b.build([b("sigmoid", b.conv(hidden, 4))])


def statistics(graph):
    x = random_input(graph)
    tensors = {"x": x, **dict(evaluate_layers(graph, x))}
    return {
        name: quantising.Statistics(y.min(), y.max(), y.mean((0, 2, 3)))
        for name, y in tensors.items()
    }


def test_batch_norms_are_folded_into_the_weights():
    graph = float_network()
    assert kinds(quantising.folded(graph)) == ["conv2d", "relu", "pwconv2d", "sigmoid"]
    assert_same_results(graph, quantising.folded(graph), 1e-4)


def test_products_run_in_integers_and_the_last_result_stays_float():
    graph = quantising.folded(float_network())
    products = quantising.products(graph)
    assert [product.result for product in products] == ["relu", None]
    quantised = quantising.quantised(graph, products, statistics(graph))
    for node in quantised.nodes:
        if isinstance(node.op, ops.Conv):
            assert multiplies_integers(node.op, [quantised.type(node.inputs[0])])
    x = random_input(graph)
    assert 0 < relative_error(evaluate(quantised, x)[0], evaluate(graph, x)[0]) < 0.05


def test_switches_choose_between_float_and_integers():
    graph = quantising.folded(float_network())
    switchable = quantising.switchable(graph, quantising.products(graph), statistics(graph))
    x = random_input(graph)
    exact = dict(evaluate_layers(graph, x))["pwconv2d"]
    errors = [
        relative_error(evaluate(switchable, x, np.float32(switches))[0], exact)
        for switches in ([0, 0], [1, 0], [0, 1])
    ]
    assert errors[0] == 0 and all(0 < error < 0.05 for error in errors[1:])


def test_the_convolution_that_decodes_a_distribution_is_not_quantised():
    b = Builder(1, 3, 4, 4)
    graph = b.build([b.conv(b(ops.Softmax((1,)), b.conv(b.x, 16, 3)), 1)])
    assert [product.node.name for product in quantising.products(graph)] == ["conv2d"]
