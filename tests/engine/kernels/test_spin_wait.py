"""The harness runs these kernels with their counters poisoned. Here the counters are left alone."""

import pytest

import engine
from engine.kernels.launch import SPIN_COUNTERS
from tests.engine.kernels.harness import Net


def test_every_launch_leaves_the_counters_at_zero(device):
    net = Net(1, 16, 9, 9)
    model = net.model(net.conv(net.conv(net.x, 32), 32, 3, groups=32))
    with engine.compile(model, device) as network:
        (part,) = network.parts
        if not part.plan.target.threads_sleep:
            pytest.skip("only PoCL's threads spin")
        (index,) = (n for n, step in enumerate(network.steps) if step.kind == "dwconv2d")
        assert SPIN_COUNTERS in network.steps[index].candidate.arguments
        for group in 1, 5:
            network.use(index, f"depthwise pixels=7 group={group}")
            network.run(network.input)
            assert not part.buffers.read(part.plan, SPIN_COUNTERS).any()
