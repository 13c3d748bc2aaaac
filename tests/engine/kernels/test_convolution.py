from dataclasses import replace

import pytest

from engine.graph import ops
from engine.kernels.target import uses_cpu_kernels
from tests.engine.kernels import blocks
from tests.engine.kernels.harness import Net, as_gpu, assert_matches_reference, merges_neighbours

CONVOLUTIONS = {
    "3x3 on 24x20": ((1, 24, 24, 20), dict(filters=24, size=3)),
    "3x3 from 5 to 7": ((1, 5, 7, 13), dict(filters=7, size=3)),
    "3x3 deep": ((2, 75, 6, 9), dict(filters=37, size=3, pads=(0, 2, 1, 0))),
    "pointwise": ((2, 19, 7, 5), dict(filters=70)),
    "strided pointwise": ((1, 16, 9, 9), dict(filters=8, stride=2)),
    "uneven": ((1, 9, 11, 14), dict(filters=17, size=(2, 5), stride=(1, 3), dilation=(3, 2))),
    "whole groups": ((1, 32, 5, 6), dict(filters=96, size=3, groups=2)),
    "ragged groups": ((1, 9, 5, 6), dict(filters=6, size=3, groups=3)),
    "multiplier": ((1, 16, 5, 6), dict(filters=32, size=3, groups=16)),
    "first layer": ((2, 3, 17, 300), dict(filters=20, size=7, stride=2)),
    "grey first layer": ((1, 1, 12, 13), dict(filters=5, size=(3, 9), dilation=(2, 1))),
    "depthwise": ((2, 17, 7, 13), dict(filters=17, size=3, groups=17)),
    "wide depthwise": ((1, 8, 15, 19), dict(filters=8, size=5, stride=2, dilation=2, groups=8)),
}


@pytest.mark.rotating(10)
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolution(target, others, name):
    shape, settings = CONVOLUTIONS[name]
    net = Net(*shape)
    assert_matches_reference(net.model(net.conv(net.x, **settings)), target, others=others)


@pytest.mark.rotating(3)
@pytest.mark.parametrize("name", ["3x3 on 24x20", "3x3 from 5 to 7", "3x3 deep"])
def test_winograd(target, others, name):
    shape, settings = CONVOLUTIONS[name]
    net = Net(*shape)
    model = net.model(net.conv(net.x, **settings))
    plan = assert_matches_reference(model, target, others=others, family="winograd")
    assert any(c.family == "winograd" for step in plan.steps for c in step.candidates)


def test_winograd_by_groups(device, exhaustive):
    if not uses_cpu_kernels(device):
        pytest.skip("this family is for CPUs")
    model = blocks.large_groups()
    others = None if exhaustive else 1
    plan = assert_matches_reference(model, device, others=others, family="grouped winograd")
    assert any(c.family == "grouped winograd" for step in plan.steps for c in step.candidates)


def test_winograd_takes_the_pool_after_it(target, others):
    net = Net(2, 96, 31, 29)
    y = net.unary("hardswish", net.conv(net.x, 99, 3))
    model = net.model(net(ops.Pool("max", ops.Window((2, 2), (2, 2))), y))
    plan = assert_matches_reference(model, replace(target, compute_units=2), others=others and 0)
    is_merged = ("conv2d", "hardswish", "maxpool2d") in [step.layers for step in plan.steps]
    assert is_merged == merges_neighbours(plan)


def block(net):
    x = net.unary("relu6", net.batchnorm(net.conv(net.x, 21, 3, 2)))
    y = net.unary("silu", net.conv(x, 21, 3, groups=21))
    y = net.unary("leakyrelu", net.batchnorm(net.conv(y, 40, 3)), 0.1)
    y = net.unary("relu", net.binary("add", net.batchnorm(net.conv(y, 21)), x))
    y = net.binary("prelu", net.conv(y, 12, 3, 2), net.normal(12, 1, 1))
    return net.model(y, net.dense(net(ops.Reduce("mean", (2, 3), keep=False), y), 5))


@pytest.mark.rotating(2)
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_fused_layers(target, exhaustive, precision):
    others = None if exhaustive else 0
    assert_matches_reference(block(Net(1, 3, 18, 22)), target, others=others, precision=precision)


@pytest.mark.rotating(4)
@pytest.mark.parametrize(
    ("shape", "hidden", "size", "stride"),
    [
        ((1, 9, 23, 17), 27, 3, 1),
        ((3, 16, 30, 100), 200, 3, 2),
        ((1, 19, 20, 6), None, 5, 2),
        ((2, 3, 37, 45), 19, 3, 2),
    ],
)
def test_separable_block(target, others, shape, hidden, size, stride):
    net = Net(*shape)
    front = dict(size=(3, 5), stride=2) if shape[1] == 3 else {}
    x = net.unary("hardswish", net.conv(net.x, hidden, **front)) if hidden else net.x
    channels = hidden or shape[1]
    y = net.conv(net.unary("relu", net.conv(x, channels, size, stride, groups=channels)), shape[1])
    model = net.model(net.binary("add", y, net.x) if stride == 1 else y)
    units = 2 if target.kind == "cpu" else 500
    if target.kind != "cpu":  # There it is a close race, which the pin settles.
        pinned = "pwconv2d" if hidden and not front else "dwconv2d"
        model = replace(model, pins={pinned: "separable rows=2 columns=4 items=64"})
    plan = assert_matches_reference(
        model, replace(target, compute_units=units), others=others and 0
    )
    assert "separable" in [step.kind for step in plan.steps]


@pytest.mark.parametrize(("precision", "has_fma"), [("fp32", False), ("fp16", True)])
def test_a_gpu_without_local_memory_or_fma(device, others, precision, has_fma):
    net = Net(2, 3, 21, 19)
    x = net.unary("silu", net.conv(net.x, 18, 3, 2))
    y = net.binary("add", net.conv(net.conv(net.conv(x, 48, 3), 48, 3, groups=3), 18), x)
    board = replace(as_gpu(device, "unknown"), extensions=(), has_fma=has_fma, compute_units=1)
    plan = assert_matches_reference(
        net.model(y), board, others=others, family="direct", precision=precision
    )
    assert "conv_direct" in {launch.kernel for step in plan.steps for launch in step.launches}


@pytest.mark.parametrize("width", [4, 16])
def test_other_vector_widths(device, exhaustive, width):
    """NEON and AVX-512, whatever this CPU has."""
    cpu = replace(device, kind="cpu", vector_width=width, vendor="ARM")
    if device.kind != "cpu":
        pytest.skip("these families are for CPUs")
    assert_matches_reference(block(Net(1, 3, 18, 22)), cpu, others=None if exhaustive else 0)


@pytest.mark.parametrize(
    ("width", "shape", "pooled", "precision"),
    [
        (16, (1, 75, 7, 7), False, "fp32"),
        (16, (2, 130, 6, 11), True, "fp32"),
        (4, (3, 9, 3, 9), False, "fp16"),
    ],
)
def test_winograd_on_a_small_map(device, width, shape, pooled, precision):
    if not uses_cpu_kernels(device):
        pytest.skip("this family is for CPUs")
    net = Net(*shape)
    y = net.unary("relu", net.conv(net.x, 99, 3))
    model = net.model(net(ops.Pool("max", ops.Window((2, 2), (2, 2))), y) if pooled else y)
    cpu = replace(device, vector_width=width, vendor="ARM")
    pinned = replace(model, pins={"conv2d": "winograd depth=32"})
    steps = assert_matches_reference(pinned, cpu, precision=precision).steps
    (step,) = (step for step in steps if step.name == "conv2d")
    assert step.launches[-1].kernel == "winograd_few" and ("maxpool2d" in step.layers) == pooled


@pytest.mark.parametrize(("shape", "units"), [((1, 7), 5), ((2, 1100), 19), ((3, 11, 24), 40)])
def test_dense(target, others, shape, units):
    net = Net(*shape)
    assert_matches_reference(net.model(net.dense(net.x, units)), target, others=others)


def test_dense_matrix_larger_than_the_largest_buffer(target):
    net = Net(5, 300)
    plan = assert_matches_reference(
        net.model(net.dense(net.x, 70)), replace(target, max_buffer=40_000)
    )
    assert len(plan.steps[-1].launches) > 1


@pytest.mark.parametrize(
    ("window", "groups", "filters"),
    [
        (ops.Window((2, 2), (2, 2)), 1, 7),
        (ops.Window((3, 4), (2, 3), (1, -2, -1, 3), (2, 1)), 3, 2),
        (ops.Window((4, 4), (2, 2), (1, 1, 1, 1)), 2, 16),
    ],
)
def test_transposed_convolution(target, window, groups, filters):
    net = Net(2, 6, 4, 5)
    op = ops.ConvTranspose(
        net.normal(6, filters, *window.size), net.normal(filters * groups), window, groups
    )
    assert_matches_reference(net.model(net.unary("relu", net(op))), target)


def test_local_convolution(target):
    net = Net(2, 5, 4, 6)
    window = ops.Window((3, 3), (1, 2), (1, 1, 1, 1))
    op = ops.LocalConv(net.normal(4, 3, 9, 5, 3, 3), net.normal(9, 4, 3), window)
    assert_matches_reference(net.model(net(op)), target)
