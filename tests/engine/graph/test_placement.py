"""The pass that decides which layers run on the host."""

import numpy as np
import pytest

from engine.errors import ModelError
from engine.graph import ops, with_size
from engine.graph.passes.placement import (
    MAX_RANKING_LAYERS,
    with_host_layers,
    without_host_layers,
)
from engine.graph.reference import evaluate
from tests.engine.graph.graphs import Builder, assert_same_results, kinds, random_input

NMS = ops.NonMaxSuppression(6, 4, iou_threshold=0.3, score_threshold=0.5)


def host_layers(graph):
    return [node.name for node in graph.tail.block.nodes] if graph.tail else []


def ranking(k, followers=1):
    """Return a convolution, a TopK over its channels, and some layers after that."""
    builder = Builder(1, 3, 20, 24)
    node = builder.layer("best", ops.TopK(1, k), [builder.conv(builder.x, 8)])
    values, indices = node.outputs
    for _ in range(followers):
        values = builder("mul", values, 1.01)
    return builder, values, indices


def detector(op=NMS, classes=2):
    builder = Builder(1, 3, 4, 5)
    boxes = builder(ops.Reshape((1, 20, 4)), builder("sigmoid", builder.conv(builder.x, 4)))
    scores = builder(ops.Reshape((1, classes, 20)), builder.conv(builder.x, classes))
    return builder, builder.layer("nms", op, [boxes, scores]).outputs


def test_an_argmax_stays_on_the_device():
    builder, *outputs = ranking(k=1)
    graph = builder.build(outputs)
    assert with_host_layers(graph) is graph


def test_a_final_ranking_moves_to_the_host_with_the_layers_after_it():
    builder, *outputs = ranking(k=3)
    graph = builder.build(outputs)
    placed = with_host_layers(graph)
    assert (kinds(placed), host_layers(placed)) == (["pwconv2d"], ["best", "mul"])
    assert placed.results == graph.results
    assert_same_results(graph, placed, tolerance=0)


def test_a_ranking_stays_on_the_device_if_many_layers_follow_it():
    builder, *outputs = ranking(k=3, followers=MAX_RANKING_LAYERS)
    assert host_layers(with_host_layers(builder.build(outputs))) == []


def test_a_ranking_stays_on_the_device_if_a_convolution_depends_on_it():
    builder, values, _ = ranking(k=3)
    assert host_layers(with_host_layers(builder.build([builder.conv(values, 2)]))) == []


def test_nms_is_one_host_layer_and_other_outputs_pass_it_by():
    builder, outputs = detector()
    graph = builder.build([*outputs, builder("relu", builder.x)])
    placed = with_host_layers(graph)
    assert host_layers(placed) == ["nms"]
    assert "relu" in kinds(placed)
    assert_same_results(graph, placed, tolerance=0)


def test_a_convolution_after_nms_of_several_classes_is_refused():
    builder, outputs = detector()
    graph = builder.build([builder.conv(builder(ops.Reshape((1, 6, 2, 2)), outputs[0]), 2)])
    with pytest.raises(ModelError, match=r"conv2d\) follows NonMaxSuppression, which may only end"):
        with_host_layers(graph)


def test_nms_of_one_class_stays_on_the_device_only_if_a_convolution_follows():
    builder, outputs = detector(classes=1)
    assert host_layers(with_host_layers(builder.build(outputs))) == ["nms"]
    graph = builder.build([builder.conv(builder(ops.Reshape((1, 6, 2, 2)), outputs[0]), 2)])
    assert with_host_layers(graph) is graph


def test_placing_can_be_undone():
    builder, *outputs = ranking(k=3, followers=2)
    graph = builder.build(outputs)
    whole = without_host_layers(with_host_layers(graph))
    assert (kinds(whole), whole.outputs, whole.tail) == (kinds(graph), graph.outputs, None)
    assert_same_results(graph, whole, tolerance=0)


def test_host_layers_follow_a_new_input_size():
    builder, *outputs = ranking(k=3)
    graph = builder.build(outputs)
    resized = with_size(with_host_layers(graph), (1, 3, 30, 28))
    assert host_layers(resized) == ["best", "mul"]
    x = random_input(resized)
    larger, smaller = evaluate(resized, x), evaluate(graph, x[:, :, :20, :24])
    for actual, expected in zip(larger, smaller, strict=True):
        assert actual.shape == (1, 3, 30, 28)
        np.testing.assert_allclose(actual[:, :, :20, :24], expected, atol=1e-5)
