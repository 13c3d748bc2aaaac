"""The benchmark's networks. Their weights are seeded, and their blocks repeat to save builds.

Reports from different people are compared by these names, so a changed network needs a new name.
"""

import math

import numpy as np

from engine.graph import GraphBuilder, ops
from engine.graph.ops import Array, Shape
from engine.model import Model

_CLASSES = 100


class _Builder(GraphBuilder):
    def __init__(self, input_shape: Shape) -> None:
        super().__init__()
        self._random = np.random.default_rng(0)
        self.x = self.input("x", input_shape)

    def op(self, op: ops.Op, *inputs: str) -> str:
        return self.add(op.kind, op, *inputs)

    def conv(
        self, x: str, filters: int, size: int, stride: int = 1, groups: int = 1, name: str = "conv"
    ) -> str:
        weight = self._weight(filters, self.shapes[x][1] // groups, size, size)
        padding = size // 2
        window = ops.Window((size, size), (stride, stride), (padding, padding, padding, padding))
        return self.add(name, ops.Conv(weight, None, window, groups), x)

    def relu(self, x: str) -> str:
        return self.op(ops.Unary("relu"), x)

    def dense(self, x: str, units: int) -> str:
        return self.op(ops.Dense(self._weight(units, self.shapes[x][-1]), None), x)

    def layer_norm(self, x: str) -> str:
        *leading, channels = self.shapes[x]
        ones = np.ones(channels, np.float32)
        return self.op(ops.LayerNorm(len(leading), ones, 0 * ones, 1e-5), x)

    def pooled_scores(self, x: str) -> str:
        return self.dense(self.op(ops.Reduce("mean", (2, 3), keep=False), x), _CLASSES)

    def model(self, name: str, output: str) -> Model:
        return Model(name, self.build([output]))

    def _weight(self, *shape: int) -> Array:
        return self._random.standard_normal(shape, np.float32) / math.sqrt(math.prod(shape[1:]))


def mobile_net() -> Model:
    """Return inverted residual blocks, as in MobileNetV2."""
    net = _Builder((1, 3, 224, 224))
    x = net.relu(net.conv(net.x, 16, 3, 2))
    for channels in 32, 64:
        for stride in 2, 1, 1, 1:
            hidden = 4 * net.shapes[x][1]
            y = net.relu(net.conv(net.relu(net.conv(x, hidden, 1)), hidden, 3, stride, hidden))
            y = net.conv(y, channels, 1)
            x = net.op(ops.Binary("add"), x, y) if stride == 1 else y
    return net.model("mobile", net.pooled_scores(x))


def residual_net() -> Model:
    """Return residual blocks of 3x3 convolutions, as in ResNet-18 and in YOLO's backbones."""
    net = _Builder((1, 3, 160, 160))
    x = net.relu(net.conv(net.x, 32, 3, 2))
    for channels in 64, 128:
        x = net.relu(net.conv(x, channels, 3, 2))
        for _ in range(3):
            y = net.conv(net.relu(net.conv(x, channels, 3)), channels, 3)
            x = net.relu(net.op(ops.Binary("add"), x, y))
    return net.model("residual", net.pooled_scores(x))


def transformer() -> Model:
    """Return four blocks of a small vision transformer, on 196 tokens."""
    tokens = 196
    heads = 3
    depth = 64
    width = heads * depth
    net = _Builder((1, tokens, width))

    def in_heads(x: str, order: tuple[int, ...]) -> str:
        projected = net.op(ops.Reshape((1, tokens, heads, depth)), net.dense(x, width))
        return net.op(ops.Transpose(order), projected)

    x = net.x
    for _ in range(4):
        y = net.layer_norm(x)
        operands = [in_heads(y, order) for order in ((0, 2, 1, 3), (0, 2, 3, 1), (0, 2, 1, 3))]
        y = net.op(ops.Transpose((0, 2, 1, 3)), net.op(ops.Attention(depth**-0.5), *operands))
        y = net.dense(net.op(ops.Reshape((1, tokens, width)), y), width)
        x = net.op(ops.Binary("add"), x, y)
        y = net.op(ops.Unary("gelu"), net.dense(net.layer_norm(x), 4 * width))
        x = net.op(ops.Binary("add"), x, net.dense(y, width))
    return net.model("transformer", x)


def two_convolutions() -> Model:
    """Return the layers `3x3` and `1x1`, on which the kernel families are compared."""
    net = _Builder((1, 128, 56, 56))
    x = net.conv(net.conv(net.x, 128, 3, name="3x3"), 256, 1, name="1x1")
    return net.model("two convolutions", x)
