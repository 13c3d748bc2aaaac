import numpy as np

from engine.graph import ops
from engine.graph.passes.fusion import fuse
from tests.engine.kernels.harness import Net


def kinds(net, *outputs, **options):
    groups = fuse(net.build(outputs), **options).groups
    return [[node.op.kind for node in group.nodes] for group in groups]


def test_batch_norm_folds_and_the_rest_of_a_residual_block_fuses():
    net = Net(1, 8, 5, 5)
    y = net.unary("relu", net.binary("add", net.batchnorm(net.conv(net.x, 8, 3)), net.x))
    (group,) = fuse(net.build([y])).groups
    assert [link.op.kind for link in group.epilogue] == ["add", "relu"]
    assert group.operands == ("x",) and group.gain.shape == (8,)


def test_an_activation_spelled_out_by_an_exporter_fuses():
    net = Net(1, 8, 5, 5)
    y = net.conv(net.x, 8)
    mish = net.binary("mul", y, net.unary("tanh", net.unary("softplus", y)))
    assert kinds(net, mish) == [["pwconv2d", "softplus", "tanh", "mul"]]


def test_a_tensor_that_others_need_ends_its_group():
    net = Net(1, 8, 5, 5)
    y = net.conv(net.x, 8)
    active = net.unary("relu", y)
    assert kinds(net, active, y) == kinds(net, active, keep=[y]) == [["pwconv2d"], ["relu"]]
    assert kinds(net, active, net.conv(y, 4, 3)) == [["pwconv2d"], ["relu"], ["conv2d"]]


def test_a_group_waits_for_its_last_operand():
    net = Net(1, 8, 5, 5)
    main, side = net.conv(net.x, 8, 3), net.conv(net.x, 8)
    assert kinds(net, net.binary("add", main, side)) == [["pwconv2d"], ["conv2d", "add"]]


def test_only_zero_padding_joins_a_convolution():
    for value, expected in [(0.0, [["pad", "pwconv2d"]]), (1.0, [["pad"], ["pwconv2d"]])]:
        net = Net(1, 8, 5, 5)
        padded = net(ops.Pad(((0, 0), (0, 0), (0, 1), (0, 1)), value=value))
        assert kinds(net, net.conv(padded, 8)) == expected


def test_a_constant_that_varies_over_pixels_is_not_folded():
    net = Net(1, 5, 5, 5)
    y = net.binary("mul", net.conv(net.x, 5), np.arange(5.0))
    assert kinds(net, y) == [["pwconv2d"], ["mul"]]


def test_without_fusion_every_layer_stands_alone():
    net = Net(1, 8, 5, 5)
    y = net.unary("relu", net.batchnorm(net.conv(net.x, 8)))
    assert kinds(net, y, enabled=False) == [["pwconv2d"], ["batchnorm"], ["relu"]]
