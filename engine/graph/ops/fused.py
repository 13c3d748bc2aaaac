"""Operators that passes put in place of several layers. No model format reads or writes them."""

import math
from dataclasses import dataclass

import numpy as np

from engine.graph.ops.base import Array, ChannelsLast, Op, Shape
from engine.graph.ops.reduce import Normalize, Softmax


@dataclass(frozen=True, eq=False)
class LayerNorm(ChannelsLast):
    """Normalises over one axis, and then applies a factor and a shift for each index along it."""

    axis: int
    gamma: Array
    beta: Array
    eps: float

    def channel_axis(self, rank: int) -> int:
        return self.axis

    def shape(self, *inputs: Shape) -> Shape:
        return inputs[0]

    def reference(self, *inputs: Array) -> Array:
        y = np.moveaxis(Normalize((self.axis,), self.eps).reference(*inputs), self.axis, -1)
        return np.moveaxis(y * self.gamma + self.beta, -1, self.axis)


@dataclass(frozen=True, eq=False)
class GroupNorm(ChannelsLast):
    """Normalises each group of an image's channels, and then scales and shifts each channel.

    The channels are along `axis`. With one channel in each group, it is an instance norm.
    """

    axis: int
    groups: int
    gamma: Array
    beta: Array
    eps: float

    def channel_axis(self, rank: int) -> int:
        return self.axis

    def shape(self, *inputs: Shape) -> Shape:
        return inputs[0]

    def reference(self, *inputs: Array) -> Array:
        x = np.moveaxis(inputs[0], self.axis, 1)
        y = Normalize((2,), self.eps).reference(x.reshape(len(x), self.groups, -1))
        y = np.moveaxis(y.reshape(x.shape), 1, -1)
        return np.moveaxis(y * self.gamma + self.beta, -1, self.axis)


@dataclass(frozen=True, eq=False)
class Attention(Op):
    """Computes softmax(scale x queries x keys + bias) x values. All have the same leading axes.

    The keys are already transposed. `bias` holds matrices that repeat over the leading axes. An
    optional fourth input is broadcast and added like the bias.
    """

    scale: float
    bias: Array | None = None

    def shape(self, *inputs: Shape) -> Shape:
        return (*inputs[0][:-1], inputs[2][-1])

    def flops(self, *inputs: Shape) -> int:
        queries, keys, values = inputs[:3]
        return 2 * math.prod(queries[:-1]) * keys[-1] * (queries[-1] + values[-1])

    def reference(self, *inputs: Array) -> Array:
        queries, keys, values, *addends = inputs
        scores = self.scale * queries @ keys + sum(addends)
        if self.bias is not None:
            scores = (scores.reshape(-1, *self.bias.shape) + self.bias).reshape(scores.shape)
        return Softmax((scores.ndim - 1,)).reference(scores) @ values


@dataclass(frozen=True, eq=False)
class Rearrange(ChannelsLast):
    """Reorders whole rows. `rows` holds each output row's index in the input, or -1 for zeros."""

    rows: Array

    def channel_axis(self, rank: int) -> int:
        return rank - 1

    def shape(self, *inputs: Shape) -> Shape:
        return (*self.rows.shape, inputs[0][-1])

    def reference(self, *inputs: Array) -> Array:
        (x,) = inputs
        return np.where(self.rows[..., None] < 0, 0, x.reshape(-1, x.shape[-1])[self.rows])
