"""The kernels for Mali, Adreno, Intel and AMD, run on whichever driver has their features.

Intel's CPU runtime has half arithmetic and sub-groups, and nearly every driver has images.
"""

from dataclasses import replace

import numpy as np
import pytest

import engine
from engine.errors import Overflow
from engine.graph import ops
from engine.kernels.architectures import HALF_EXTENSION
from tests.engine.kernels import blocks, mobile
from tests.engine.kernels.harness import Net, assert_matches_reference
from tests.engine.kernels.integers import CASES
from tests.engine.kernels.mobile import kernels_of, posing_as

FAMILIES = {
    "mali-g610": "direct",
    "adreno-740": "image",
    "intel-xe": "sub-group",
    "amd-rdna": "tiled",
}


def gpu_with_features(device, architecture, precision="fp32"):
    if precision == "fp16-fast" and HALF_EXTENSION not in device.extensions:
        pytest.skip("the device has no half arithmetic")
    if architecture.startswith("adreno") and not device.max_image_texels:
        pytest.skip("the device has no images")
    return posing_as(device, architecture)


@pytest.mark.rotating(4)
@pytest.mark.parametrize("precision", ["fp32", "fp16", "fp16-fast"])
@pytest.mark.parametrize("architecture", FAMILIES)
def test_each_architectures_convolutions(device, exhaustive, architecture, precision):
    gpu = gpu_with_features(device, architecture, precision)
    family = FAMILIES[architecture]
    others = None if exhaustive else 0
    model = mobile.convolutions(size=3)
    plan = assert_matches_reference(model, gpu, others=others, family=family, precision=precision)
    steps = [step for step in plan.steps if step.candidate.family == family]
    assert len(steps) >= 2
    assert ("float16" in {step.dtype for step in steps}) == (precision == "fp16-fast")


@pytest.mark.rotating(1)
@pytest.mark.parametrize(
    ("architecture", "knobs", "precision"),
    [
        ("mali-g52", "pixels=4 vectors=1", "fp16"),
        ("adreno-630", "pixels=2 vectors=2 image=1", "fp32"),
        ("intel-gen9", "pixels=2 sub_group=1", "fp32"),
    ],
)
def test_winograd_by_rows(device, architecture, knobs, precision):
    gpu = gpu_with_features(device, architecture)
    plan = assert_matches_reference(mobile.winograd(knobs), gpu, precision=precision)
    assert {"winograd_input_rows", "winograd_output_rows"} <= kernels_of(plan)


@pytest.mark.rotating(1)
@pytest.mark.parametrize(("sizes", "precision"), [((19, 22, 10), "fp32"), ((50, 64, 64), "fp16")])
def test_attention_in_three_launches(device, sizes, precision):
    model = blocks.attention(*sizes, bias=True, addend=precision == "fp32")
    plan = assert_matches_reference(model, posing_as(device, "mali-g610"), precision=precision)
    assert "attention_scores" in kernels_of(plan)


@pytest.mark.rotating(1)
@pytest.mark.parametrize(
    ("architecture", "case"),
    [("mali-g610", "zero points"), ("adreno-740", "odd"), ("adreno-740", "wide zero points")],
)
def test_int8(device, others, architecture, case):
    plan = CASES[case]().assert_exact(gpu_with_features(device, architecture), others and 0)
    families = {step.candidate.family for step in plan.steps}
    assert ("int8 image" if "adreno" in architecture else "int8 direct") in families


def test_a_kernel_never_reads_as_an_image_the_buffer_that_it_writes(device):
    net = Net(1, 3, 6, 6)
    x = net.conv(net.x, 8)
    model = net.model(net.conv(net(ops.Concat(1), x, net.conv(x, 8)), 4))
    plan = assert_matches_reference(model, gpu_with_features(device, "adreno-740"))
    images = [set(step.launches[0].images) for step in plan.steps if step.nodes]
    assert images == [{"weights"}, {"weights"}, {"weights", "x"}]


@pytest.mark.parametrize("architecture", ["mali-g610", "intel-xe", "amd-rdna"])
def test_an_overflow_of_a_partial_sum_is_caught_behind_an_activation(device, architecture):
    """The products cancel, and the sigmoid would hide an infinity. Floats get it right."""
    gpu = gpu_with_features(device, architecture, "fp16-fast")
    net = Net(1, 8, 4, 4)
    weight = np.tile(np.float32([300, -300]), (4, 4)).reshape(4, 8, 1, 1)
    model = net.model(net.unary("sigmoid", net(ops.Conv(weight, None, ops.Window((1, 1))))))
    x = np.full((1, 8, 4, 4), 400, np.float32)
    with engine.compile(model, gpu, "fp16-fast") as network:
        assert np.allclose(network.run(x / 4)[0], 0.5)
        with pytest.raises(Overflow):
            network.run(x)


def test_a_device_without_half_arithmetic_says_so(device, caplog):
    gpu = replace(posing_as(device, "mali-g610"), extensions=())
    net = Net(1, 8, 4, 4)
    plan = assert_matches_reference(net.model(net.conv(net.x, 4)), gpu, precision="fp16-fast")
    assert "needs a GPU with half arithmetic" in caplog.text
    assert {step.dtype for step in plan.steps} == {"float32"}
