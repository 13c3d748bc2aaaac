"""The passes that quantise a float graph."""

import numpy as np
import pytest

from engine.graph import ops
from engine.graph.passes.quantised import multiplies_integers
from engine.graph.passes.quantising.equalising import equalised
from engine.graph.passes.quantising.layers import folded, products
from engine.graph.passes.quantising.ranges import best_quantiser
from engine.graph.passes.quantising.rewriting import quantised, switchable
from engine.graph.passes.quantising.scheme import make_scheme, tensors_to_observe
from engine.graph.passes.quantising.statistics import Statistics
from engine.graph.reference import evaluate, evaluate_layers, relative_error
from tests.engine.graph.graphs import Builder, assert_same_results, kinds


def images(graph, count, seed):
    return np.random.default_rng(seed).normal(size=(count, *graph.input_shape)).astype(np.float32)


def statistics_of(tensors, axis=1):
    random = np.random.default_rng(0)
    singles = [Statistics.of(tensor, axis, 4096, random) for tensor in tensors]
    return Statistics.combine(singles, range(len(singles)))


def scheme_of(graph, symmetric=False):
    found = products(graph)
    runs = [{"x": x, **dict(evaluate_layers(graph, x))} for x in images(graph, 16, seed=1)]
    statistics = {
        name: statistics_of([run[name] for run in runs], axis)
        for name, axis in tensors_to_observe(graph, found).items()
    }
    return make_scheme(graph, found, statistics, symmetric)


def layer_names(graph):
    return [product.node.name for product in products(graph)]


def error_on_new_images(graph, in_int8):
    inputs = images(graph, 4, seed=2)
    actual, expected = (np.array([evaluate(g, x)[0] for x in inputs]) for g in (in_int8, graph))
    return relative_error(actual, expected)


def float_network():
    b = Builder(1, 3, 8, 8)
    norm = ops.BatchNorm(b.normal(8), b.normal(8), b.normal(8), 1 + b.normal(8) ** 2)
    hidden = b("relu", b(norm, b.conv(b.x, 8, 3)))
    return b.build([b("sigmoid", b.conv(hidden, 4))])


def uneven_network(activation, groups=8, residual=False):
    """One hidden channel is 300 times as large as the others, and the next layer undoes that."""
    b = Builder(1, 3, 12, 12)
    gains = np.float32([300, 1, 1, 1, 1, 1, 1, 1])
    pointwise = ops.Window((1, 1))
    first = ops.Conv(b.normal(8, 3, 1, 1) * gains[:, None, None, None], b.normal(8), pointwise)
    weight = b.normal(8, 8 // groups, 1, 1)
    weight /= np.repeat(gains.reshape(groups, -1), 8 // groups, axis=0)[:, :, None, None]
    hidden = b(activation, b(first, b.x))
    y = b(ops.Conv(weight, None, pointwise, groups), hidden)
    return b.build([y, b("neg", hidden)] if residual else [y])


def test_batch_norms_are_folded_into_the_weights():
    graph = float_network()
    assert kinds(folded(graph)) == ["conv2d", "relu", "pwconv2d", "sigmoid"]
    assert_same_results(graph, folded(graph), 1e-4)


@pytest.mark.parametrize("symmetric", [False, True])
def test_products_run_in_integers_and_the_last_result_stays_float(symmetric):
    graph = folded(float_network())
    assert [product.result for product in products(graph)] == ["relu", None]
    in_int8 = quantised(graph, layer_names(graph), scheme_of(graph, symmetric))
    for node in in_int8.nodes:
        if isinstance(node.op, ops.Conv):
            assert multiplies_integers(node.op, [in_int8.type(node.inputs[0])])
    assert {kind.dtype for kind in in_int8.types.values()} == {"int8" if symmetric else "uint8"}
    assert 0 < error_on_new_images(graph, in_int8) < 0.05


def test_switches_choose_between_float_and_integers():
    graph = folded(float_network())
    probe = switchable(graph, products(graph), scheme_of(graph))
    (x,) = images(graph, 1, seed=1)
    exact = dict(evaluate_layers(graph, x))["pwconv2d"]
    errors = [
        relative_error(evaluate(probe, x, np.float32(switches))[0], exact)
        for switches in ([0, 0], [1, 0], [0, 1])
    ]
    assert errors[0] == 0 and all(0 < error < 0.05 for error in errors[1:])


def test_the_convolution_that_decodes_a_distribution_is_not_quantised():
    b = Builder(1, 3, 4, 4)
    graph = b.build([b.conv(b(ops.Softmax((1,)), b.conv(b.x, 16, 3)), 1)])
    assert layer_names(graph) == ["conv2d"]


@pytest.mark.parametrize("groups", [1, 2, 8])
@pytest.mark.parametrize(
    ("activation", "residual", "multiplies"),
    [("relu", False, False), ("relu", True, True), ("hardswish", False, True)],
)
def test_equalising_keeps_the_float_results_and_rescues_the_int8_ones(
    activation, residual, multiplies, groups, monkeypatch
):
    graph = uneven_network(activation, groups, residual)
    layers = layer_names(graph)
    scheme = scheme_of(graph)
    equal = equalised(graph, layers, scheme.factors)
    assert ("mul" in kinds(equal)) == multiplies
    assert error_on_new_images(graph, equal) < 1e-5
    assert error_on_new_images(graph, quantised(graph, layers, scheme)) < 0.06
    for only in layers:
        assert error_on_new_images(graph, quantised(graph, [only], scheme)) < 0.06

    monkeypatch.setattr("engine.graph.passes.quantising.equalising.MIN_GAIN", np.inf)
    assert error_on_new_images(graph, quantised(graph, layers, scheme_of(graph))) > 0.15


def test_bias_correction_removes_the_mean_error_of_the_weights():
    """All the small weights round to zero beside the large one, and their inputs average 3."""
    b = Builder(1, 3, 8, 8)
    pointwise = ops.Window((1, 1))
    hidden = b(ops.Conv(0.1 * b.normal(32, 3, 1, 1), np.full(32, 3, np.float32), pointwise), b.x)
    weight = np.full((1, 32, 1, 1), 0.003, np.float32)
    weight[0, 0] = 1
    graph = b.build([b(ops.Conv(weight, None, pointwise), hidden)])
    in_int8 = quantised(graph, layer_names(graph), scheme_of(graph))
    (x,) = images(graph, 1, seed=2)
    shift = (evaluate(in_int8, x)[0] - evaluate(graph, x)[0]).mean()
    assert abs(shift) < 0.05 * (31 * 0.003 * 3)


def test_the_range_has_less_error_than_the_full_one():
    tensors = np.random.default_rng(0).laplace(size=(32, 1, 4, 32, 32)).astype(np.float32)
    tensors[0, 0, 0, 0, 0] = 35
    chosen = best_quantiser(statistics_of(tensors), symmetric=True)
    full = ops.Quantize(np.float32([35 / 127]), np.array([0]), -128, 127)
    chosen_error, full_error = (
        relative_error(q.reference(tensors), tensors) for q in (chosen, full)
    )
    assert chosen_error < 0.85 * full_error


def test_an_outlying_image_does_not_stretch_the_range():
    tensors = np.random.default_rng(0).normal(size=(12, 1, 4, 8, 8)).astype(np.float32)
    clean = best_quantiser(statistics_of(tensors), symmetric=False)
    mixed = best_quantiser(statistics_of([*tensors, 100 * tensors[0]]), symmetric=False)
    assert mixed.scale == clean.scale


def test_a_pooled_vector_has_room_for_stronger_images():
    vectors = np.random.default_rng(0).random((20, 1, 64), np.float32)
    stronger = 1.4 * vectors[0]
    quantiser = best_quantiser(statistics_of(vectors), symmetric=False)
    assert np.abs(quantiser.reference(stronger) - stronger).max() < quantiser.scale


@pytest.mark.parametrize("value", [0, -2, 5])
def test_a_constant_tensor_is_held_exactly(value):
    tensor = np.full((1, 2, 3, 3), value, np.float32)
    quantiser = best_quantiser(statistics_of([tensor]), symmetric=False)
    assert np.allclose(quantiser.reference(tensor), tensor)
