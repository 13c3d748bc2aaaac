"""Each pattern becomes one operator that computes the same, and near misses are left alone."""

import numpy as np
import pytest

from engine.graph import ops
from engine.graph.passes.patterns import with_patterns
from tests.engine.graph.graphs import Builder, assert_same_results, kinds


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
