"""The bfloat16 convolution. A processor without `vdpbf16ps` runs it with that one emulated."""

from dataclasses import replace
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import engine
from engine.graph import ops
from engine.graph.reference import evaluate, relative_error
from engine.kernels.launch import BF16_FAMILY
from engine.runtime.findings import dot_instructions, instruction_checks, stored
from tests.engine.kernels.emulation import emulated_bf16
from tests.engine.kernels.harness import Net, check_candidates, poisoned

TILE = f"{BF16_FAMILY} pixels=8 vectors=1 chunk_kb=96"
WIDE_TILES = {
    width: f"{BF16_FAMILY} pixels=6 vectors={width // 4} chunk_kb=96" for width in (8, 16)
}


def has_bf16():
    return "avx512_bf16" in Path("/proc/cpuinfo").read_text()


@pytest.fixture
def x86(device):
    if not dot_instructions.takes_x86_assembly(device):
        pytest.skip("bf16 needs PoCL on x86")
    return device


@pytest.fixture
def bf16_device(x86, monkeypatch):
    """The device, which the planner takes to be far faster in bf16."""
    for module in stored, instruction_checks:
        monkeypatch.setattr(module, "stored_bf16_speed", lambda device: 64.0)
    if has_bf16():
        yield x86
    else:
        with emulated_bf16():
            yield replace(x86, vector_width=8)


def rounded(x):
    return x.astype(ml_dtypes.bfloat16).astype(np.float64)


@pytest.mark.rotating(2)
@pytest.mark.parametrize(
    ("shape", "layer"),
    [
        ((2, 13, 7, 5), dict(filters=21, size=3, stride=2)),
        ((1, 32, 9, 11), dict(filters=48, size=(3, 2), dilation=2, groups=2)),
        ((2, 16, 7, 23), dict(filters=16, size=3, stride=2)),
        ((1, 48, 5, 7), dict(filters=70)),
        ((2, 7, 9, 4), dict(filters=9, size=3, dilation=(6, 2), pads=(6, 2, 6, 2))),
        ((1, 9, 40, 50), dict(filters=5)),
        ((3, 37), dict(units=19)),
    ],
)
def test_it_sums_the_rounded_products_in_float(bf16_device, exhaustive, shape, layer):
    net = Net(*shape)
    model = net.model((net.dense if "units" in layer else net.conv)(net.x, **layer))
    (node,) = model.graph.nodes
    x = net.normal(*shape)
    expected = replace(node.op, weight=rounded(node.op.weight)).reference(rounded(x))
    model = replace(model, pins={node.name: WIDE_TILES[bf16_device.vector_width]})
    with poisoned(model, bf16_device, precision="bf16") as (network, run):

        def check(what):
            assert relative_error(run(x)[0], expected) < 1e-6, what

        plan = check_candidates(network, check, None if exhaustive else 0, BF16_FAMILY)
    assert [step.dtype for step in plan.steps if step.nodes] == ["bfloat16"]


def test_a_network_with_a_prologue_passes_verification(bf16_device):
    net = Net(2, 13, 5, 6)
    x = net.conv(net.x, 13)
    y = net.conv(net.unary("relu", net.batchnorm(x)), 13)
    model = net.model(net(ops.Reduce("max", (2, 3)), net.binary("add", y, x)))
    model = replace(model, pins={"pwconv2d": TILE, "pwconv2d#2": TILE})
    with engine.compile(model, bf16_device, "bf16") as network:
        assert any(step.task.producers and step.dtype == "bfloat16" for step in network.steps)
        assert engine.verify(network).passed
        given = net.normal(2, 13, 5, 6)
        assert 1e-4 < relative_error(network.run(given)[0], evaluate(model.graph, given)[0]) < 1e-2


def test_the_check_tells_whether_the_processor_has_the_instruction(x86):
    instruction_checks.check_bf16(x86)
    assert bool(dot_instructions.stored_bf16_speed(x86)) == has_bf16()


@pytest.mark.rotating(1)
@pytest.mark.parametrize("wrong", [False, True])
def test_the_check_passes_only_exact_sums(x86, wrong):
    with emulated_bf16(wrong):
        assert bool(instruction_checks.bf16_speed(replace(x86, vector_width=8))) != wrong


def test_a_device_without_it_is_refused(device, monkeypatch):
    for module in stored, instruction_checks:
        monkeypatch.setattr(module, "stored_bf16_speed", lambda device: 0.0)
    with pytest.raises(engine.Error, match=r"cannot multiply in bf16.*Use fp32"):
        engine.compile(engine.load("shapes"), device, "bf16")
