"""Each pattern becomes one operator that computes the same, and near misses are left alone."""

import numpy as np
import pytest

from engine.graph import ops
from engine.graph.passes.patterns import with_patterns
from engine.graph.passes.patterns.branches import with_grouped_convolutions
from tests.engine.graph.graphs import Builder, assert_same_results, kinds
from tests.engine.kernels import blocks, narrow
from tests.engine.kernels.harness import Net


def silu(b):
    return b("mul", b("sigmoid", b.x), b.x)


def gelu(b, root=2**0.5):
    gate = b("add", b("erf", b("div", b.x, root)), 1.0)
    return b("mul", b("mul", b.x, gate), 0.5)


def normalised(b, variance_axis=2):
    centred = b("sub", b.x, b(ops.Reduce("mean", (2,)), b.x))
    variance = b(ops.Reduce("mean", (variance_axis,)), b("mul", centred, centred))
    return b("div", centred, b("sqrt", b("add", variance, 1e-5)))


def layer_norm(b):
    return b("add", b("mul", normalised(b), b.normal(16)), b.normal(16))


def attention(b, axis=2):
    scores = b("mul", b(ops.MatMul(), b.x, b(ops.Transpose((0, 2, 1)), b.x)), 0.25)
    weights = b(ops.Softmax((axis,)), b("add", scores, b.normal(6, 6)))
    return b(ops.MatMul(), weights, b.x)


def rolled(b):
    rows = b(ops.Dense(b.normal(16, 16), None), b.x)
    parts = [b(ops.Slice.along((1, 6, 16), 1, taken), rows) for taken in (range(2, 6), range(2))]
    return b(ops.Concat(1), *parts)


def built(build):
    builder = Builder(1, 6, 16)
    return builder.build([build(builder)])


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (silu, ["silu"]),
        (gelu, ["gelu"]),
        (layer_norm, ["layernorm"]),
        (attention, ["transpose", "attention"]),
        (rolled, ["dense", "rearrange"]),
    ],
)
def test_a_pattern_becomes_one_operator(build, expected):
    graph = built(build)
    simpler = with_patterns(graph)
    assert kinds(simpler) == expected
    assert {source for node in simpler.nodes for source in node.sources} == set(graph.nodes)
    assert_same_results(graph, simpler, 1e-4)


@pytest.mark.parametrize(
    "build",
    [
        lambda b: b("mul", b("sigmoid", b("neg", b.x)), b.x),
        lambda b: gelu(b, root=1.5),
        lambda b: normalised(b, variance_axis=1),
        lambda b: attention(b, axis=1),
    ],
)
def test_a_near_miss_is_left_alone(build):
    graph = built(build)
    assert kinds(with_patterns(graph)) == kinds(graph)


@pytest.mark.parametrize("request_", [{"keep": ["sigmoid"]}, {"fixed": ["mul"]}])
def test_a_tensor_that_is_kept_or_a_layer_that_is_pinned_prevents_it(request_):
    assert kinds(with_patterns(built(silu), **request_)) == ["sigmoid", "mul"]


def test_a_mask_of_minus_infinity_stays_finite():
    b = Builder(1, 6, 16)
    scores = b(ops.MatMul(), b.x, b(ops.Transpose((0, 2, 1)), b.x))
    masked = b("add", scores, np.where(np.tri(6), 0, -np.inf))
    graph = b.build([b(ops.MatMul(), b(ops.Softmax((2,)), masked), b.x)])
    simpler = with_patterns(graph)
    assert np.isfinite(simpler.nodes[-1].op.bias).all()
    assert_same_results(graph, simpler, 1e-4)


def tensorflow_norm(net, x, axes, vector_shape):
    """What `tf.nn.moments` and `tf.nn.batch_normalization` leave."""
    mean = net(ops.Reduce("mean", axes), x)
    centred = net.binary("sub", x, mean)
    variance = net(ops.Reduce("mean", axes), net.binary("mul", centred, centred))
    inverse = net.unary("reciprocal", net.unary("sqrt", net.binary("add", variance, 1e-3)))
    factor = net.binary("mul", inverse, net.normal(*vector_shape))
    beta = net.constant("beta", net.normal(*vector_shape))
    shift = net.binary("sub", beta, net.binary("mul", mean, factor))
    return net.binary("add", net.binary("mul", x, factor), shift)


def channels_last(net, x):
    return net(ops.Transpose((0, 2, 3, 1)), x)


def keras_group_norm(net, x):
    y = net(ops.Reshape((2, 4, 5, 3, 4)), channels_last(net, x))
    return net(ops.Reshape((2, 4, 5, 12)), tensorflow_norm(net, y, (1, 2, 4), (3, 4)))


def regrouped(net, x, inner, order):
    y = net(ops.Transpose(order), net(ops.Reshape(inner), x))
    return net(ops.Reshape(net.shapes[x]), y)


def reshaped_norm(net, x, inner, axes):
    y = net(ops.Normalize(axes), net(ops.Reshape(inner), x))
    return net(ops.Reshape(net.shapes[x]), y)


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda net, x: blocks.group_norm(net, x, 3), "groupnorm"),
        (keras_group_norm, "groupnorm"),
        (lambda net, x: reshaped_norm(net, x, (2, 3, 4, 4, 5), (2, 3, 4)), "groupnorm"),
        (lambda net, x: net(ops.Normalize((2, 3)), x), "groupnorm"),
        (lambda net, x: net(ops.Normalize((1, 2, 3)), channels_last(net, x)), "groupnorm"),
        (lambda net, x: tensorflow_norm(net, channels_last(net, x), (1, 2), (12,)), "groupnorm"),
        (lambda net, x: tensorflow_norm(net, channels_last(net, x), (3,), (12,)), "layernorm"),
        (blocks.channel_shuffle, "gather"),
        (lambda net, x: blocks.channel_shuffle(net, x, channels_last=True), "gather"),
        (lambda net, x: regrouped(net, x, (2, 3, 4, 20), (0, 2, 1, 3)), "gather"),
        # These mix pixels with channels or the images of a batch, or are no groups of channels.
        (lambda net, x: regrouped(net, x, (2, 12, 20), (0, 2, 1)), None),
        (lambda net, x: regrouped(net, x, (2, 12, 20), (1, 0, 2)), None),
        (lambda net, x: net(ops.Normalize((0, 2, 3)), x), None),
        (lambda net, x: net(ops.Normalize((1, 2)), x), None),
        (lambda net, x: reshaped_norm(net, x, (2, 5, 6, 8), (2, 3)), None),
    ],
)
def test_group_norms_and_shuffles_in_each_spelling(build, expected):
    net = Net(2, 3, 4, 5)
    graph = net.build([build(net, net.conv(net.x, 12))])
    simpler = with_patterns(graph)
    found = {"groupnorm", "layernorm", "gather"} & set(kinds(simpler))
    assert found == ({expected} if expected else set())
    assert_same_results(graph, simpler, 1e-4)


def requantised(net, y):
    scale, zero = net.random.uniform(0.01, 0.1, 1), net.random.integers(100, 150, 1)
    return net(ops.Quantize(scale.astype(np.float32), zero, 0, 255), y)


@pytest.mark.parametrize(("groups", "filters"), [(12, 1), (12, 2), (3, 5)])
@pytest.mark.parametrize(
    "finish",
    [
        lambda net, y: y,
        lambda net, y: net.unary("relu", net.batchnorm(y)),
        lambda net, y: net.binary("prelu", y, net.normal(net.shapes[y][1], 1, 1)),
        requantised,
    ],
)
def test_split_convolutions_become_one(groups, filters, finish):
    net = Net(2, 12, 4, 5)
    y = blocks.split_convolution(net, net.x, groups, filters, lambda y: finish(net, y))
    graph = net.build([y])
    simpler = with_grouped_convolutions(graph, (), ())
    assert simpler.nodes[0].op.groups == groups and len(simpler.nodes) <= 3
    assert [source for node in simpler.nodes for source in node.sources].count(graph.nodes[0]) == 1
    assert {source for node in simpler.nodes for source in node.sources} == set(graph.nodes)
    assert_same_results(graph, simpler, 1e-4)


@pytest.mark.parametrize("fault", ["activation", "order", "kept", "pinned"])
def test_branches_that_differ_or_are_needed_stay(fault):
    net = Net(1, 4, 4, 5)
    slopes = iter([0.1, 0.2 if fault == "activation" else 0.1])
    parts = [blocks.channels_of(net, net.x, start, start + 2) for start in (0, 2)]
    branches = [net.unary("leakyrelu", net.conv(part, 2), next(slopes)) for part in parts]
    graph = net.build([net(ops.Concat(1), *branches[:: -1 if fault == "order" else 1])])
    keep, fixed = (["pwconv2d"] if fault == each else [] for each in ("kept", "pinned"))
    assert with_grouped_convolutions(graph, keep, fixed).nodes == graph.nodes


def unshuffled(net, x):
    y = net(ops.Transpose((0, 1, 3, 5, 2, 4)), net(ops.Reshape((2, 3, 4, 2, 3, 2)), x))
    return net(ops.Reshape((2, 12, 4, 3)), y)


@pytest.mark.parametrize(
    ("stack", "merges"),
    [
        (narrow.stacked_pixels, True),
        (lambda net, x: narrow.stacked_pixels(net, x, [(1, 1), (0, 0), (1, 1), (0, 1)]), True),
        (unshuffled, True),
        (lambda net, x: net(ops.Reshape((2, 12, 4, 3)), x), False),
    ],
)
def test_stacked_pixels_become_a_larger_window(stack, merges):
    net = Net(2, 3, 8, 6)
    graph = net.build([net.conv(stack(net, net.x), 5, (3, 2), (2, 1), (1, 0, 2, 1))])
    simpler = with_patterns(graph)
    assert (kinds(simpler) == ["conv2d"]) == merges
    assert_same_results(graph, simpler, 1e-4)
