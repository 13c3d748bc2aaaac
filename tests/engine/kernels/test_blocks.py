"""Whole blocks give the reference's answer, in the few steps that they are meant to take."""

from dataclasses import replace

import numpy as np
import pytest

import engine
from engine.graph import ops
from engine.graph.reference import evaluate, evaluate_layers, relative_error
from engine.planning.plan import Options
from engine.planning.planner import make_plan
from tests.engine.kernels import blocks
from tests.engine.kernels.harness import (
    Net,
    as_gpu,
    as_nvidia,
    assert_matches_reference,
    merges_neighbours,
)


def kinds(plan):
    return [step.kind for step in plan.steps if step.nodes]


@pytest.mark.rotating(5)
@pytest.mark.parametrize(
    ("sizes", "precision"),
    [
        (dict(tokens=37, depth=16, width=16), "fp16"),
        (dict(tokens=49, depth=32, width=32, bias=True), "fp16"),
        (dict(tokens=70, depth=64, width=72, addend=True), "fp16"),
        (dict(tokens=333, depth=5, width=3, bias=True, addend=True, heads=1), "fp32"),
        (dict(tokens=1, depth=16, width=20, batch=1), "fp32"),
    ],
)
def test_attention_is_one_step(target, others, sizes, precision):
    model = blocks.attention(**sizes)
    plan = assert_matches_reference(model, target, others=others and 0, precision=precision)
    assert kinds(plan).count("attention") == 1 and not {"matmul", "softmax"} & {*kinds(plan)}


@pytest.mark.rotating(10)
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(
    ("block", "most"),
    [
        (blocks.convnext, 7),
        (blocks.shifted_windows, 5),
        (blocks.squeeze_and_excite, 6),
        (blocks.dense_block, 5),
        (blocks.pyramid, 7),
        (blocks.decoding, 8),
        (blocks.group_norms, 4),
    ],
)
def test_a_block(target, others, block, most, precision):
    plan = assert_matches_reference(block(), target, others=others and 0, precision=precision)
    if merges_neighbours(plan) or block is not blocks.dense_block:
        assert len(kinds(plan)) <= most, kinds(plan)


@pytest.mark.parametrize("block", [blocks.convnext, blocks.shifted_windows, blocks.attention])
def test_verify_and_kept_layers_see_the_source_layers(device, block):
    model = block()
    with engine.compile(model, device) as network:
        assert engine.verify(network).passed
        timed = {layer for step in network.steps for layer in step.layers}
    assert timed >= {node.name for node in model.graph.nodes if model.graph.flops(node)}
    layer = next(
        node.name for node in model.graph.nodes if node.op.kind in ("normalize", "softmax")
    )
    assert layer in make_plan(model, device, Options(keep=(layer,))).kept


def test_a_layer_norm_keeps_its_digits_far_from_zero(target):
    net = Net(5, 100)
    assert_matches_reference(
        net.model(blocks.layer_norm(net, net.x)), target, net.normal(5, 100) + 100
    )


@pytest.mark.rotating(1)
def test_a_group_norm_keeps_its_digits_far_from_zero(target):
    """The image has several runs of pixels, of which the last is short."""
    net = Net(2, 18, 23, 19)
    model = net.model(blocks.group_norm(net, net.unary("relu", net.x), 3))
    plan = assert_matches_reference(model, target, net.normal(2, 18, 23, 19) + 100)
    assert "groupnorm" in kinds(plan)


@pytest.mark.rotating(1)
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(("half", "channels_last"), [(10, False), (16, False), (10, True)])
def test_shuffles_and_splits_copy_at_most_once(target, half, channels_last, precision):
    model = blocks.shuffle_net(half, channels_last)
    plan = assert_matches_reference(model, target, precision=precision)
    copies = [step.kind for step in plan.steps[:-1] if not step.flops]
    only_for_depthwise = plan.target.cpu and precision == "fp32"
    assert copies == ["shuffle"] * (1 if only_for_depthwise else 3)


def test_scattered_channels_can_be_verified_and_kept(device):
    model = blocks.shuffle_net()
    x = np.random.default_rng(0).standard_normal(model.graph.input_shape, np.float32)
    with engine.compile(model, device, keep="slice#3") as network:
        assert engine.verify(network).passed and network.parts[0].plan.kept["slice#3"].scatter
        network.run(x)
        expected = dict(evaluate_layers(model.graph, x))["slice#3"]
        assert relative_error(network.kept["slice#3"], expected) < 1e-4


def test_a_convolution_that_is_spelled_as_many_is_one_step(device):
    net = Net(1, 3, 5, 6)
    x = net.conv(net.x, 12)
    y = blocks.split_convolution(net, x, 12, 1, lambda y: net.unary("relu", net.batchnorm(y)))
    with engine.compile(net.model(y), device) as network:
        assert kinds(network) == ["pwconv2d", "dwconv2d"] and engine.verify(network).passed


def test_an_operand_that_is_added_on_both_sides_of_a_transpose(device):
    net = Net(1, 8, 8, 8)
    y = net(ops.Transpose((0, 2, 3, 1)), net.binary("add", net.conv(net.x, 8), net.x))
    assert_matches_reference(net.model(net.binary("add", y, net.x)), device)


def test_tf32_without_tensor_cores_is_fp32_and_says_so(device, caplog):
    with engine.compile(blocks.dense_block(), replace(device, extensions=()), "tf32") as network:
        assert {step.dtype for step in network.steps} == {"float32"}
    assert "multiplies in fp32" in caplog.text


def test_a_batch_that_starts_while_it_is_uploaded(device, monkeypatch):
    net = Net(8, 3, 18, 7)
    x = net.unary("relu", net.conv(net.x, 12, 3))
    x = net.binary("add", net.conv(net.conv(x, 12, 3, groups=12), 12), x)
    model = net.model(net(ops.Reduce("mean", (2, 3)), net(ops.Pool("max", ops.Window((2, 2))), x)))
    slow = engine.devices.Peaks(1, 0.01, 0.001, 0.001, 0.01, 1)
    monkeypatch.setattr("engine.runtime.findings.stored.stored_peaks", lambda device: slow)
    with engine.compile(model, as_nvidia(as_gpu(device))) as network:
        assert len(network.parts[0].bound.commands.waves) > 1
        for x in net.normal(3, 8, 3, 18, 7):
            assert relative_error(network.run(x)[0], evaluate(model.graph, x)[0]) < 1e-4
