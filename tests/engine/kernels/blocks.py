"""The blocks of transformers and modern CNNs, spelled as exporters spell them."""

import numpy as np

from engine.graph import ops
from tests.engine.kernels.harness import Net


def layer_norm(net, x, axis=-1):
    shape = net.shapes[x]
    axis %= len(shape)
    gamma, beta = net.normal(2, shape[axis], *[1] * (len(shape) - 1 - axis))
    return net.binary("add", net.binary("mul", net(ops.Normalize((axis,)), x), gamma), beta)


def gelu(net, x):
    gate = net.binary("add", net.unary("erf", net.binary("div", x, 2**0.5)), 1.0)
    return net.binary("mul", net.binary("mul", x, gate), 0.5)


def attention(tokens=37, depth=8, width=8, bias=False, addend=False, batch=2, heads=3):
    net = Net(batch, tokens, 16)

    def project(size, order):
        rows = net(ops.Reshape((batch, tokens, heads, size)), net.dense(net.x, heads * size))
        return net(ops.Transpose(order), rows)

    q, k, v = (
        project(depth, (0, 2, 1, 3)),
        project(depth, (0, 2, 3, 1)),
        project(width, (0, 2, 1, 3)),
    )
    scores = net(ops.MatMul(), net.binary("mul", q, depth**-0.5), k)
    if bias:
        mask = np.where(net.normal(batch, 1, tokens, tokens) > 0.5, -np.inf, 0)
        mask[..., -1] = 0
        scores = net.binary(
            "add", net.binary("add", scores, net.normal(heads, tokens, tokens)), mask
        )
    if addend:
        scores = net.binary("add", scores, net.input("addend", (batch, 1, 1, tokens)))
    y = net(ops.MatMul(), net(ops.Softmax((3,)), scores), v)
    y = net(ops.Reshape((batch, tokens, heads * width)), net(ops.Transpose((0, 2, 1, 3)), y))
    return net.model(net.dense(y, 5))


def convnext(channels=20):
    net = Net(2, 3, 5, 6)
    x = net.conv(net.x, channels)
    y = layer_norm(net, net(ops.Transpose((0, 2, 3, 1)), net.conv(x, channels, 7, groups=channels)))
    y = net(ops.Transpose((0, 3, 1, 2)), net.dense(gelu(net, net.dense(y, 44)), channels))
    y = net.binary("add", net.binary("mul", y, net.normal(1, channels, 1, 1)), x)
    return net.model(net.conv(layer_norm(net, y, 1), 8, 2, 2, (0, 0, 0, 0)))


def shifted_windows():
    net, shape = Net(1, 6, 4, 8), (1, 6, 4, 24)
    x = net.dense(net.x, 24)
    y = layer_norm(net, x)
    parts = (net(ops.Slice.along(shape, 1, taken), y) for taken in (range(1, 6), range(1)))
    y = net(ops.Pad(((0, 0), (0, 0), (0, 2), (0, 0))), net(ops.Concat(1), *parts))
    y = net(ops.Transpose((0, 1, 3, 2, 4, 5)), net(ops.Reshape((1, 2, 3, 2, 3, 24)), y))
    y = net(ops.Reshape((1, 2, 2, 3, 3, 24)), net.dense(net(ops.Reshape((4, 9, 24)), y), 24))
    y = net(ops.Reshape((1, 6, 6, 24)), net(ops.Transpose((0, 1, 3, 2, 4, 5)), y))
    return net.model(net.binary("add", net(ops.Slice.along((1, 6, 6, 24), 2, range(4)), y), x))


def squeeze_and_excite(channels=21):
    net = Net(4, 3, 5, 6)
    x = net.conv(net.x, channels)
    gate = net.conv(net(ops.Reduce("mean", (2, 3)), x), 6)
    gate = net.conv(net.binary("mul", gate, net.unary("sigmoid", gate)), channels)
    y = net.conv(net.binary("mul", x, net.unary("sigmoid", gate)), 40)
    return net.model(net(ops.Reduce("max", (2, 3)), y))


def dense_block():
    net = Net(1, 3, 5, 6)
    features = [net.conv(net.x, 16)]
    for _ in range(3):
        x = net.unary("relu", net.batchnorm(net(ops.Concat(1), *features)))
        features.append(net.conv(x, 16))
    return net.model(net.conv(net(ops.Concat(1), *features), 8, 3))


def pyramid():
    net = Net(1, 3, 7, 9)
    x = net.conv(net.x, 9)
    wide = [net.conv(x, 8, 3, pads=(rate,) * 4, dilation=rate) for rate in (3, 8, 11)]
    y = net.conv(net(ops.Concat(1), *wide), 3)
    return net.model(net(ops.Resize((20, 27), "linear", "half_pixel"), y))


def decoding():
    net, tables = Net(1, 3, 8, 8), []
    for stride in 2, 4:
        side = 8 // stride
        x = net(ops.Reshape((1, 2, 9, side, side)), net.conv(net.x, 18, 3, stride))
        x, shape = (
            net.unary("sigmoid", net(ops.Transpose((0, 1, 3, 4, 2)), x)),
            (1, 2, side, side, 9),
        )
        box, rest = (net(ops.Slice.along(shape, 4, taken), x) for taken in (range(4), range(4, 9)))
        box = net.binary("add", net.binary("mul", box, 2.0), net.normal(1, 1, side, side, 4))
        tables.append(net(ops.Reshape((1, 2 * side * side, 9)), net(ops.Concat(4), box, rest)))
    return net.model(net(ops.Transpose((0, 2, 1)), net(ops.Concat(1), *tables)))


def short_steps():
    """Stages with and without local memory, and with more tiles than a work-group makes at once."""
    net = Net(1, 16, 11, 9)
    x = net.x
    for _ in range(2):
        y = net(
            ops.Pool("max", ops.Window((3, 3), pads=(1, 1, 1, 1))), net.conv(x, 16, 3, groups=16)
        )
        x = net.binary("add", layer_norm(net, y, 1), net(ops.LRN(3), x))
    return net.model(net.conv(x, 20))


def channel_shuffle(net, x, channels_last=False):
    batch, channels, *size = net.shapes[x]
    if not channels_last:
        y = net(
            ops.Transpose((0, 2, 1, 3, 4)), net(ops.Reshape((batch, 2, channels // 2, *size)), x)
        )
        return net(ops.Reshape(net.shapes[x]), y)
    y = net(ops.Reshape((batch, *size, 2, channels // 2)), net(ops.Transpose((0, 2, 3, 1)), x))
    y = net(ops.Reshape((batch, *size, channels)), net(ops.Transpose((0, 1, 2, 4, 3)), y))
    return net(ops.Transpose((0, 3, 1, 2)), y)


def channels_of(net, x, start, stop):
    return net(ops.Slice.along(net.shapes[x], 1, range(start, stop)), x)


def shuffle_net(half=10, channels_last=False):
    """Two of ShuffleNet's units, and then readers that take all channels."""
    net = Net(2, 3, 4, 5)
    x = net(ops.Concat(1), net.conv(net.x, half), net.conv(net.x, half))
    for _ in range(2):
        x = channel_shuffle(net, x, channels_last)
        y = net.conv(channels_of(net, x, half, 2 * half), half)
        y = net.conv(net.conv(y, half, 3, groups=half), half)
        x = net(ops.Concat(1), channels_of(net, x, 0, half), y)
    x = channel_shuffle(net, x, channels_last)
    return net.model(
        net.binary("add", net.conv(x, 2 * half, 3, groups=2 * half), net.conv(x, 2 * half))
    )


def group_norm(net, x, groups):
    """PyTorch's export: an instance norm between reshapes, and then each channel's own affine."""
    shape = net.shapes[x]
    y = net(
        ops.Normalize((2,)), net(ops.Reshape((shape[0], groups, np.prod(shape[1:]) // groups)), x)
    )
    y = net.binary("add", net.binary("mul", y, net.normal(groups, 1)), net.normal(groups, 1))
    gamma, beta = net.normal(2, shape[1], 1, 1)
    return net.binary("add", net.binary("mul", net(ops.Reshape(shape), y), gamma), beta)


def group_norms():
    net = Net(2, 3, 7, 5)
    x = net.conv(net.x, 18)
    for groups in 3, 1, 18:
        x = group_norm(net, x, groups)
    return net.model(x)


def split_convolution(net, x, groups, filters, finish=lambda y: y):
    """A grouped convolution as TensorFlow's exporters spell it. `filters` are those of a group."""
    width = net.shapes[x][1] // groups
    parts = (channels_of(net, x, n * width, (n + 1) * width) for n in range(groups))
    padded = (net(ops.Pad(((0, 0), (0, 0), (0, 1), (1, 1))), part) for part in parts)
    branches = [finish(net.conv(part, filters, 3, pads=(0, 0, 0, 0))) for part in padded]
    return net(ops.Concat(1), *branches)


def large_groups():
    net = Net(1, 32, 5, 6)
    y = net.binary("add", net.batchnorm(net.conv(net.x, 32, 3, groups=2)), net.x)
    return net.model(net.binary("prelu", y, net.normal(32, 1, 1)))
