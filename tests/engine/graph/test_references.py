"""The NumPy references against results worked out another way. ONNX's own cases cover the rest."""

import numpy as np
import pytest

from engine.errors import ModelError
from engine.graph import GraphBuilder, ops
from tests.engine.kernels.harness import Net


def test_convolution_against_plain_loops():
    net = Net(1)
    x, weight = net.normal(2, 4, 6, 7), net.normal(6, 2, 2, 3)
    window = ops.Window((2, 3), (2, 1), (1, 0, 0, 2), (1, 2))
    y = ops.Conv(weight, None, window, groups=2).reference(x)
    padded = np.pad(x, ((0, 0), (0, 0), (1, 0), (0, 2)))
    for n, f, i, j in np.ndindex(*y.shape):
        cells = padded[n, f // 3 * 2 : f // 3 * 2 + 2, 2 * i : 2 * i + 2, j : j + 5 : 2]
        assert y[n, f, i, j] == pytest.approx((cells * weight[f]).sum(), abs=1e-5)


def test_transposed_convolution_is_the_adjoint():
    net, window = Net(1), ops.Window((3, 2), (2, 3), (1, 0, 1, 0), (2, 1))
    x, weight = net.normal(1, 4, 9, 8).astype(float), net.normal(6, 2, 3, 2)
    y = ops.Conv(weight, None, window, 2).reference(x)
    probe = net.normal(*y.shape).astype(float)
    back = ops.ConvTranspose(weight, None, window, 2).reference(probe)
    assert (y * probe).sum() == pytest.approx((x * back).sum())


def test_a_layer_that_does_not_fit_is_named():
    net = Net(1, 3, 2, 2)
    with pytest.raises(ModelError, match=r"Layer 'big'.*5x5 window is larger than its 2x2 input"):
        net.add("big", ops.Pool("max", ops.Window((5, 5))), net.x)


def test_a_tensor_past_the_limit_is_refused_before_it_exists():
    with pytest.raises(ModelError, match="the limit is 1,073,741,824 elements"):
        GraphBuilder().input("x", (1, 3, 10**5, 10**5))
