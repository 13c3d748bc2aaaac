"""Blocks with few channels, each with a kernel that a CPU's plan for it must have."""

from contextlib import contextmanager
from unittest import mock

import numpy as np

from engine.graph import ops
from engine.kernels.separable import separable_vector
from tests.engine.kernels.harness import Net


def widened(net, x, channels):
    return net(ops.Pad(((0, 0), (0, channels - net.shapes[x][1]), (0, 0), (0, 0))), x)


def padded_shortcut():
    """MediaPipe's block. The pool lies between the two convolutions that are merged."""
    net = Net(2, 3, 6, 10)
    x = net.conv(net.x, 5)
    y = net.conv(x, 5, 3, 2, groups=5)
    shortcut = widened(net, net(ops.Pool("max", ops.Window((2, 2), (2, 2))), x), 35)
    return net.model(net.unary("relu", net.binary("add", shortcut, net.conv(y, 35))))


def stacked_pixels(net, x, corners=((0, 0), (1, 0), (0, 1), (1, 1))):
    batch, channels, height, width = net.shapes[x]
    whole = range(batch), range(channels)
    parts = [
        net(ops.Slice((*whole, range(row, height, 2), range(column, width, 2))), x)
        for row, column in corners
    ]
    return net(ops.Concat(1), *parts)


def focus():
    net = Net(2, 3, 6, 22)
    return net.model(net.conv(stacked_pixels(net, net.x), 9, 3))


def interleaved_image():
    net = Net(2, 5, 23, 3)
    return net.model(net.conv(net(ops.Transpose((0, 3, 1, 2))), 18, (3, 5), 2, dilation=(1, 2)))


def interleaved_block():
    net = Net(2, 5, 23, 3)
    x = net.unary("relu", net.conv(net(ops.Transpose((0, 3, 1, 2))), 9, 3, 2))
    return net.model(net.conv(net.conv(x, 9, 3, groups=9), 5))


def unprojected_block():
    net = Net(2, 5, 5, 9)
    x = net.conv(net.unary("relu", net.conv(net.x, 35)), 35, 3, 2, groups=35)
    return net.model(net.binary("prelu", x, net.normal(35, 1, 1)))


def block_that_reads_its_expansion_twice():
    net = Net(2, 5, 3, 4)
    x = net.conv(net.x, 11)
    return net.model(net.binary("add", net.conv(x, 11, 3, groups=11), x))


def mask_head():
    net = Net(2, 5, 3, 10)
    window = ops.Window((3, 4), (2, 2), (1, 1, 0, -1))
    y = net(ops.ConvTranspose(net.normal(5, 2, 3, 4), net.normal(2), window))
    return net.model(net.unary("sigmoid", net.binary("mul", y, net.normal(2, 1, 1))))


def channels_last_mask_head():
    net = Net(2, 5, 3, 10)
    y = net(ops.ConvTranspose(net.normal(5, 2, 2, 2), None, ops.Window((2, 2), (2, 2))))
    return net.model(net.unary("sigmoid", net(ops.Transpose((0, 2, 3, 1)), y)))


def depthwise_upsampling():
    net = Net(2, 19, 3, 4)
    window = ops.Window((4, 3), (2, 2), (1, 0, 1, -1))
    op = ops.ConvTranspose(net.normal(19, 1, 4, 3), net.normal(19), window, 19)
    return net.model(net.unary("relu", net(op)))


def resized_features():
    net = Net(2, 5, 3, 7)
    x = net(ops.Resize((4, 19), "linear", "half_pixel"))
    return net.model(net.conv(net(ops.Resize((3, 5), "linear", "align_corners"), x), 6))


def resized_output():
    net = Net(2, 3, 7, 5)
    return net.model(net(ops.Resize((19, 18), "linear", "half_pixel")))


def ragged_concat():
    """Each length of a last vector is stored in other pieces."""
    net = Net(1, 31, 2, 3)
    parts = [net(ops.Gather(1, np.arange(count))) for count in (7, 15, 22, 9, 31)]
    return net.model(net(ops.Pool("avg", ops.Window((2, 2))), net(ops.Concat(1), *parts)))


def small_groups():
    net = Net(2, 20, 4, 17)
    return net.model(net.conv(net.conv(net.x, 20, 3, groups=5), 20, (2, 3), 2, groups=10))


def two_filters_for_each_channel():
    net = Net(2, 11, 5, 17)
    return net.model(net.conv(net.x, 22, 5, 2, groups=11))


def ghost_module():
    """The first part is written in place, and its padding lanes lie where the second belongs."""
    net = Net(2, 5, 3, 4)
    x = net.unary("relu", net.conv(net.x, 11))
    y = net(ops.Concat(1), x, net.conv(x, 11, 3, groups=11))
    return net.model(net.binary("add", net.conv(y, 11, 3), net.conv(x, 11)))


def ragged_groups():
    """No two of the groups fill whole vectors together."""
    net = Net(1, 35, 3, 4)
    return net.model(net.conv(net.x, 84, 3, groups=7))


def image_windows():
    """An image with a constant added is cut into windows, channels first, and joined again."""
    net = Net(1, 5, 4, 6)
    x = net.binary("add", net.conv(net.x, 18), net.normal(1, 18, 4, 6))
    x = net(ops.Transpose((0, 2, 4, 1, 3, 5)), net(ops.Reshape((1, 18, 2, 2, 2, 3)), x))
    x = net(ops.Reshape((4, 18, 6)), net(ops.Reshape((4, 18, 2, 3)), x))
    return net.model(net.dense(net(ops.Transpose((0, 2, 1)), x), 7))


BLOCKS = {
    padded_shortcut: "separable_vector",
    focus: "conv_planar",
    interleaved_image: "conv_planar",
    interleaved_block: "separable_vector",
    unprojected_block: "separable_vector",
    block_that_reads_its_expansion_twice: "depthwise",
    mask_head: "spread_planes",
    channels_last_mask_head: "spread_planes",
    depthwise_upsampling: "transposed_depthwise",
    resized_features: "bilinear",
    resized_output: "bilinear_planar",
    ragged_concat: "pool",
    small_groups: "depthwise",
    two_filters_for_each_channel: "depthwise",
    ghost_module: "depthwise",
    ragged_groups: "conv_vector",
    image_windows: "elementwise",
}


@contextmanager
def merging_small_blocks():
    with mock.patch.object(separable_vector, "_MIN_UNPROJECTED_BYTES_PER_CORE", 0):
        yield
