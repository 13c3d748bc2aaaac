"""Devices that pose as the GPUs with few registers, and small networks for their kernels."""

from dataclasses import replace

from engine.kernels.architectures import SUB_GROUP_EXTENSION
from tests.engine.kernels import blocks
from tests.engine.kernels.emulation import patched
from tests.engine.kernels.harness import Net, as_gpu, assert_matches_reference
from tests.engine.kernels.integers import CASES


def posing_as(device, architecture):
    """Without Intel's extension, the sub-group kernel takes its portable form."""
    extensions = [name for name in device.extensions if not name.startswith("cl_nv_")]
    if architecture.startswith("intel"):
        extensions.append(SUB_GROUP_EXTENSION)
    return replace(as_gpu(device, architecture), extensions=tuple(extensions), capability=0)


def convolutions(size=1):
    """A first layer, then strides, dilation, groups and channels that end inside a vector."""
    net = Net(2, 3, 7 * size, 9 * size + 4)
    x = net.unary("silu", net.conv(net.x, 18, 3, 2))
    y = net.conv(net.conv(x, 48, (3, 5), dilation=(1, 2), pads=(1, 4, 1, 4)), 48, 3, groups=3)
    y = net.unary("relu", net.conv(y, 48, 3, groups=48))
    y = net.binary("add", net.conv(y, 18), x)
    return net.model(net.conv(y, 5, 3, 2, pads=(0, 0, 1, 1)))


def winograd(knobs):
    net = Net(2, 6, 5, 7)
    x = net.conv(net.x, 10)
    model = net.model(net.binary("add", net.unary("relu", net.conv(x, 10, 3)), x))
    name = [node.name for node in model.graph.nodes if node.op.kind == "conv2d"][-1]
    return replace(model, pins={name: f"winograd {knobs}"})


def kernels_of(plan):
    return {launch.kernel for step in plan.steps for launch in step.launches}


def check_small_cases(device):
    """Run each of these kernels once, on sizes that Oclgrind gets through quickly."""
    mali = posing_as(device, "mali-g610")
    assert_matches_reference(convolutions(), mali)
    assert_matches_reference(winograd("pixels=4 vectors=1"), mali)
    attention = blocks.attention(9, 5, 6, bias=True, addend=True, batch=1, heads=2)
    assert_matches_reference(replace(attention, pins={"mul": "attention launches=3"}), mali)
    CASES["zero points"]().assert_exact(mali)
    # Oclgrind's compiler defines the extension's macro, but it cannot run sub-groups.
    with patched("conv_sub_group", "#ifdef cl_intel_subgroups", "#if 0"):
        assert_matches_reference(winograd("pixels=2 sub_group=1"), posing_as(device, "intel-xe"))
