"""The CPU's fused kernels at seeded sizes, paddings and core counts. Few builds serve them all."""

from dataclasses import replace

import numpy as np
import pytest

from engine.graph import ops
from tests.engine.kernels.harness import Net, assert_matches_reference


def separable(net, pick):
    x = net.x if pick(0, 2) == 0 else net.unary("relu", net.conv(net.x, 16 * pick(1, 6)))
    channels, pads = net.shapes[x][1], tuple(pick(0, 3) for _ in range(4))
    return net.conv(net.conv(x, channels, 3, pick(1, 2), pads, groups=channels), 16)


def winograd(net, pick):
    y = net.conv(net.x, 16 * pick(2, 6), 3, pads=tuple(pick(0, 2) for _ in range(4)))
    poolable = min(net.shapes[y][2:]) > 1 and pick(0, 1)
    return net(ops.Pool("max", ops.Window((2, 2), (2, 2))), y) if poolable else y


@pytest.mark.rotating(1)
@pytest.mark.parametrize("layers", [separable, winograd])
def test_random_shapes(device, exhaustive, layers):
    random = np.random.default_rng(0)

    def pick(low, high):
        return int(random.integers(low, high + 1))

    for seed in range(150 if exhaustive else 4):
        net = Net(pick(1, 3), 8 * pick(1, 12), pick(3, 60), pick(3, 60), seed=seed)
        cores = replace(device, compute_units=[1, 2, 3, 8, 32][pick(0, 4)])
        assert_matches_reference(net.model(layers(net, pick)), cores)
