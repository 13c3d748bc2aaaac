"""The passes that change a graph's inputs or size, cut it, or choose its precision."""

import numpy as np
import pytest

from engine.errors import InputError, ModelError
from engine.graph import ops, with_size
from engine.graph.passes.editing import cut, find_layer, with_layer
from engine.graph.passes.pixels import with_pixel_input
from engine.graph.passes.precision import exact_tensors
from engine.graph.reference import evaluate
from tests.engine.graph.graphs import Builder, assert_same_results, random_input


def residual():
    b = Builder(1, 3, 4, 4)
    first = b.conv(b.x, 3, 3)
    return b.build([b("add", b("relu", first), first)])


def test_the_two_parts_of_a_cut_compute_the_whole():
    graph = residual()
    before, after = cut(graph, "add")
    assert before.outputs == after.inputs == ("relu", "conv2d")
    x = random_input(graph)
    np.testing.assert_array_equal(evaluate(after, *evaluate(before, x)), evaluate(graph, x))


def test_an_inserted_layer_reaches_every_reader():
    graph = with_layer(residual(), "mine", ops.Unary("neg"), after="conv2d")
    assert [node.inputs for node in graph.nodes[1:]] == [("conv2d",), ("mine",), ("relu", "mine")]


def test_a_misspelt_layer_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'conv2d'"):
        find_layer(residual(), "conv2")


def test_the_device_can_normalise_pixels():
    graph = residual()
    scale, mean, std = np.float32([1 / 255]), np.float32([0.1, 0.5, 0.9]), np.float32([0.25])
    pixels = np.random.default_rng(0).integers(0, 256, (1, 4, 4, 3)).astype(np.float32)
    actual = evaluate(
        with_pixel_input(graph, scale / std, -mean / std, channels_last=False), pixels
    )
    expected = evaluate(graph, ((pixels * scale - mean) / std).transpose(0, 3, 1, 2))
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def detector(height, width):
    """It has what an export fixes: a resize's size, a reshape's target and a grid of cells."""
    b = Builder(1, 3, height, width)
    features = b(ops.Resize((height // 2, width // 2)), b.conv(b.x, 2, 3, stride=4))
    cells = np.indices((height // 2, width // 2), np.float32).reshape(1, 2, -1)
    return b.build([b("add", b(ops.Reshape(cells.shape), features), cells)])


def test_another_size_gives_what_an_export_at_that_size_gives():
    assert_same_results(detector(24, 40), with_size(detector(16, 32), (1, 3, 24, 40)))


@pytest.mark.parametrize(
    ("constant", "words"),
    [
        (np.random.default_rng(0).normal(size=(96, 96)), "a learnt value for each position"),
        (1 / 96, "the input size 96 is hard-coded"),
    ],
)
def test_a_layer_that_is_tied_to_the_old_size_is_named(constant, words):
    b = Builder(1, 3, 96, 96)
    with pytest.raises(ModelError, match=f"Layer 'mul'.*{words}"):
        with_size(b.build([b("mul", b.conv(b.x, 2), constant)]), (1, 3, 64, 64))


def test_fp16_keeps_large_values_and_decoded_coordinates_in_float32():
    b = Builder(1, 3, 4, 4)
    features = b.conv(b.x, 4, 3)
    large = b("exp", features)
    bounded = b("sigmoid", b("neg", large))
    offsets = b.conv(b("relu", bounded), 4)
    exact = exact_tensors(b.build([b("mul", offsets, 32.0)]))
    assert {large, "neg", offsets, "mul"} <= exact
    assert not exact & {"x", features, bounded, "relu"}


def test_fp16_keeps_the_coordinates_of_a_grid_sample_in_float32():
    b = Builder(1, 2, 4, 4)
    grid = b(ops.Transpose((0, 2, 3, 1)), b("tanh", b.conv(b.x, 2)))
    exact = exact_tensors(b.build([b.conv(b(ops.GridSample(), b.x, grid), 2, 3)]))
    assert {grid, "tanh", "pwconv2d"} <= exact and "gridsample" not in exact
