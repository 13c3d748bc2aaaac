import math

import numpy as np
import pytest

from engine.errors import InputError, ModelError
from engine.graph import GraphBuilder, ops
from engine.graph.passes.batching import with_batch
from engine.graph.reference import evaluate


def chain(shape, *layers):
    builder = GraphBuilder()
    x = builder.input("x", shape)
    for index, op in enumerate(layers):
        x = builder.add(f"layer{index}", op, x)
    return builder.build([x])


def conv(channels, filters):
    weight = np.random.default_rng(0).normal(size=(filters, channels, 3, 3)).astype(np.float32)
    return ops.Conv(weight, None, ops.Window((3, 3), pads=(1, 1, 1, 1)))


def assert_items_are_independent(graph, items=3):
    x = np.random.default_rng(1).normal(size=(items, *graph.input_shape[1:])).astype(np.float32)
    batched = with_batch(graph, items)
    alone = zip(*(evaluate(graph, item[None]) for item in x), strict=True)
    assert batched.outputs == graph.outputs
    for actual, parts in zip(evaluate(batched, x), alone, strict=True):
        parts = [np.atleast_1d(part) for part in parts]
        axis = next(a for a, size in enumerate(actual.shape) if size != parts[0].shape[a])
        np.testing.assert_allclose(actual, np.concatenate(parts, axis), rtol=1e-4, atol=1e-5)
    return batched


def test_a_plain_network_keeps_its_layers():
    dense = ops.Dense(np.ones((2, 4), np.float32), None)
    layers = conv(3, 4), ops.Reduce("mean", (2, 3)), ops.Reshape((1, 4)), dense, ops.Softmax((1,))
    graph = chain((1, 3, 5, 5), *layers)
    batched = assert_items_are_independent(graph)
    assert [node.name for node in batched.nodes] == [node.name for node in graph.nodes]
    assert batched.results == {"layer4": (3, 2)}


def test_an_old_channel_shuffle_needs_no_extra_layer():
    graph = chain(
        (1, 8, 3, 3),
        ops.Reshape((4, 2, 9)),
        ops.Transpose((1, 0, 2)),
        ops.Reshape((2, 1, 4, 3, 3)),
        ops.Slice.along((2, 1, 4, 3, 3), 0, range(1, 2)),
        ops.Reshape((1, 4, 3, 3)),
        conv(4, 2),
    )
    assert len(assert_items_are_independent(graph).nodes) == len(graph.nodes)


def test_an_output_keeps_its_own_batch_axis():
    graph = chain((1, 4, 5), ops.Transpose((2, 0, 1)))
    assert assert_items_are_independent(graph).results == {"layer0": (5, 3, 4)}


def test_a_class_token_is_repeated_for_every_item():
    builder = GraphBuilder()
    token = builder.constant("token", np.arange(4).reshape(1, 1, 4))
    joined = builder.add("join", ops.Concat(1), token, builder.input("x", (1, 5, 4)))
    assert assert_items_are_independent(builder.build([joined])).results == {"join": (3, 6, 4)}


@pytest.mark.parametrize("images", [1, 2])
@pytest.mark.parametrize("source", ["constant", "transposed"])
@pytest.mark.parametrize("odd", [0, 1])
def test_every_input_of_an_image_layer_gets_the_items_on_its_first_axis(images, source, odd):
    builder, shape = GraphBuilder(), (images, 3, 4, 2)
    x = builder.input("x", (1, math.prod(shape)))
    inputs = [builder.add("plain", ops.Reshape(shape), x)] * 2
    if source == "constant":
        inputs[odd] = builder.constant("c", np.random.default_rng(0).normal(size=shape))
    else:
        turned = builder.add("turned", ops.Reshape((3, images, 4, 2)), x)
        inputs[odd] = builder.add("back", ops.Transpose((1, 0, 2, 3)), turned)
    assert_items_are_independent(builder.build([builder.add("y", ops.GridSample(), *inputs)]))


def random_layer(rng, builder, tensors):
    x = tensors[-1]
    shape = builder.shapes[x]
    if not shape:
        return ops.Reshape((1, 1)), x
    axis, size = int(rng.integers(len(shape))), math.prod(shape)
    first = int(rng.choice([n for n in range(1, size + 1) if size % n == 0]))
    second = int(rng.choice([n for n in range(1, size + 1) if size // first % n == 0]))
    twin = str(rng.choice([t for t in tensors if builder.shapes[t] == shape]))
    constant = builder.constant("c", rng.normal(size=shape))
    choices = [
        (ops.Reshape((first, second, size // first // second)), x),
        (ops.Reshape((1, first, 1, size // first)), x),
        (ops.Transpose(tuple(map(int, rng.permutation(len(shape))))), x),
        (ops.Slice.along(shape, axis, range(shape[axis] - 1, -1, -2)), x),
        (ops.Pad(tuple((int(a == axis), 0) for a in range(len(shape)))), x),
        (ops.Gather(axis, rng.integers(shape[axis], size=2)), x),
        (ops.Concat(axis), constant, x, twin),
        (ops.Binary("sub"), twin, x),
        (ops.Binary("mul"), constant, x),
        (ops.Dense(rng.normal(size=(3, shape[-1])).astype(np.float32), None), x),
        (ops.Expand((2, *shape)[-5:]), x),
    ]
    if shape[axis] > 1:
        choices += [(ops.Reduce("sum", (axis,), keep=False), x), (ops.Softmax((axis,)), x)]
    if len(shape) > 1:
        choices += [(ops.MatMul(), builder.constant("m", rng.normal(size=(2, shape[-2]))), x)]
    if len(shape) == 4:
        choices += [(conv(shape[1], 2), x)] * 3
    return choices[rng.integers(len(choices))]


def test_random_graphs_keep_their_items_apart():
    for seed in range(300):
        rng, builder = np.random.default_rng(seed), GraphBuilder()
        tensors = [builder.input("x", (1, 2, 3, 4))]
        for index in range(6):
            tensors.append(builder.add(f"layer{index}", *random_layer(rng, builder, tensors)))
        assert_items_are_independent(builder.build([tensors[-1], tensors[3]]))


def test_a_layer_across_the_batch_is_refused():
    with pytest.raises(ModelError, match=r"'layer0' .* would mix its items"):
        with_batch(chain((1, 4), ops.Softmax((0, 1))), 2)


def test_a_fixed_batch_stays():
    graph = chain((4, 2), ops.Unary("relu"))
    assert with_batch(graph, 1) is graph
    assert with_batch(graph, 4) is graph
    with pytest.raises(ModelError, match="fixed at 4x2"):
        with_batch(graph, 8)


def test_impossible_batches_are_refused():
    graph = chain((1, 1024), ops.Unary("relu"))
    with pytest.raises(InputError, match="at least 1"):
        with_batch(graph, 0)
    with pytest.raises(ModelError, match="limit"):
        with_batch(graph, 2**30)
