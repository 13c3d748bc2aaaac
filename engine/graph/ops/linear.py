"""Operators that multiply by weights: convolutions and matrix products."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from engine.errors import ModelError
from engine.graph.ops.base import Array, ChannelsLast, Op, Shape, require, require_image, show
from engine.graph.ops.quantise import dynamic_quantisation
from engine.graph.ops.window import Window


@dataclass(frozen=True, eq=False)
class Weighted(ChannelsLast):
    """An operator with a float32 weight and an optional bias."""

    weight: Array
    bias: Array | None
    scales: Array | None = field(default=None, kw_only=True)
    """The scale of each filter, if the weights are quantised. They are integer multiples of it."""
    dynamic: int = field(default=0, kw_only=True)
    """With dynamic quantisation, how many images or rows of the input share one range. Else 0."""

    @property
    def filters(self) -> Array:
        """The weights, with the filters along the first axis."""
        return self.weight

    @cached_property
    def integers(self) -> Array | None:
        """The filters over their scales, or None unless those fit in 8 bits and sums in 32."""
        if self.scales is None or self.scales.shape != self.filters.shape[:1]:
            return None
        with np.errstate(all="ignore"):
            exact = self.filters.reshape(len(self.scales), -1) / self.scales[:, None]
            whole = np.rint(exact)
            span = whole.max(axis=1, initial=0) - whole.min(axis=1, initial=0)
            fits = span.max() <= 255 and np.abs(exact - whole).max() < 1e-3
        largest = 255 * np.abs(whole).sum(axis=1, dtype=np.float64).max()
        return (
            whole.astype(np.int16).reshape(self.filters.shape) if fits and largest < 2**30 else None
        )

    def _quantised_input(self, x: Array) -> Array:
        """Return the input as it is multiplied, which is after any dynamic quantisation."""
        if not self.dynamic:
            return x
        entries = math.prod(x.shape[: self.channel_axis(x.ndim)])
        groups = x.reshape(entries // self.dynamic, -1)
        scale, zero = dynamic_quantisation(groups)
        return (((np.rint(groups / scale) + zero).clip(0, 255) - zero) * scale).reshape(x.shape)

    @property
    def parameters(self) -> int:
        return self.weight.size + (0 if self.bias is None else self.bias.size)

    def _check(self, channels: int, expected: int, bias_shape: Shape) -> None:
        require(channels == expected, f"its weights take {expected} inputs, but it gets {channels}")
        if self.bias is not None:
            problem = f"its bias is {show(self.bias.shape)}, not {show(bias_shape)}"
            require(self.bias.shape == bias_shape, problem)


@dataclass(frozen=True, eq=False)
class _Convolution(Weighted):
    window: Window
    groups: int = 1

    def _check_window(self, x: Shape) -> None:
        require_image(x)
        fits = self.weight.ndim == 4 and self.weight.shape[2:] == self.window.size
        require(fits, f"weights of {show(self.weight.shape)} do not fit its kernel")
        divides = self.groups > 0 and len(self.weight) % self.groups == 0
        require(divides, f"{len(self.weight)} channels do not divide into {self.groups} groups")

    def _biased(self, y: Array) -> Array:
        return y if self.bias is None else y + self.bias[:, None, None]


@dataclass(frozen=True, eq=False)
class Conv(_Convolution):
    """A 2-D convolution. `weight` is [filters][channels / groups][rows][columns]."""

    @property
    def depthwise(self) -> bool:
        return self.groups > 1 and self.weight.shape[:2] == (self.groups, 1)

    @property
    def kind(self) -> str:
        if self.depthwise:
            return "dwconv2d"
        return "pwconv2d" if self.window.size == (1, 1) else "conv2d"

    def shape(self, *inputs: Shape) -> Shape:
        (x,) = inputs
        self._check_window(x)
        self._check(x[1], self.weight.shape[1] * self.groups, self.weight.shape[:1])
        return (x[0], len(self.weight), *self.window.positions(x[2], x[3]))

    def flops(self, *inputs: Shape) -> int:
        return 2 * math.prod(self.shape(*inputs)) * math.prod(self.weight.shape[1:])

    def reference(self, *inputs: Array) -> Array:
        x = self._quantised_input(*inputs)
        batch, filters, height, width = self.shape(x.shape)
        weight = self.weight.reshape(self.groups, filters // self.groups, -1, *self.window.size)
        y = np.zeros((batch, *weight.shape[:2], height * width), x.dtype)
        for row, column, cells in self.window.slide(x, (height, width)):
            tap = weight[..., row, column].astype(x.dtype)
            y += tap @ cells.reshape(batch, self.groups, -1, height * width)
        return self._biased(y.reshape(batch, filters, height, width))


@dataclass(frozen=True, eq=False)
class ConvTranspose(_Convolution):
    """A 2-D transposed convolution. `weight` is [channels][filters / groups][rows][columns].

    The window's pads are cut from the full result. A negative pad extends the result, which is how
    ONNX's `output_padding` is expressed.
    """

    @property
    def filters(self) -> Array:
        grouped = self.weight.reshape(self.groups, -1, *self.weight.shape[1:]).swapaxes(1, 2)
        return grouped.reshape(-1, *grouped.shape[2:])

    def shape(self, *inputs: Shape) -> Shape:
        (x,) = inputs
        window = self.window
        filters = self.weight.shape[1] * self.groups
        self._check_window(x)
        self._check(x[1], len(self.weight), (filters,))
        window.check()
        full = [(x[2 + axis] - 1) * window.stride[axis] + window.reach(axis) for axis in (0, 1)]
        return (x[0], filters, *(full[a] - window.pads[a] - window.pads[a + 2] for a in (0, 1)))

    def flops(self, *inputs: Shape) -> int:
        return 2 * math.prod(inputs[0]) * math.prod(self.weight.shape[1:])

    def reference(self, *inputs: Array) -> Array:
        (x,) = inputs
        window = self.window
        y = np.zeros(self.shape(x.shape), x.dtype)
        weight = self.weight.reshape(self.groups, -1, *self.weight.shape[1:]).astype(x.dtype)
        cells = x.reshape(len(x), self.groups, -1, x.shape[2] * x.shape[3])
        for tap in np.ndindex(*window.size):
            part = weight[..., tap[0], tap[1]].swapaxes(1, 2) @ cells
            part = part.reshape(*y.shape[:2], *x.shape[2:])
            for axis in (0, 1):
                first = tap[axis] * window.dilation[axis] - window.pads[axis]
                positions = first + np.arange(x.shape[2 + axis]) * window.stride[axis]
                hits = np.equal.outer(np.arange(y.shape[2 + axis]), positions).astype(x.dtype)
                part = part @ hits.T if axis else hits @ part
            y += part
        return self._biased(y)


@dataclass(frozen=True, eq=False)
class LocalConv(Weighted):
    """A convolution with separate weights at every position, as in Darknet's `[local]`.

    `weight` is [height][width][filters][channels][rows][columns], and `bias` is
    [filters][height][width].
    """

    window: Window

    def shape(self, *inputs: Shape) -> Shape:
        (x,) = inputs
        require_image(x)
        size = self.window.positions(x[2], x[3])
        shape = self.weight.shape
        fits = len(shape) == 6 and shape[:2] == size and shape[4:] == self.window.size
        require(fits, f"weights of {show(shape)} do not fit its input of {show(x)}")
        self._check(x[1], shape[3], (shape[2], *size))
        return (x[0], shape[2], *size)

    def flops(self, *inputs: Shape) -> int:
        return 2 * inputs[0][0] * self.weight.size

    def reference(self, *inputs: Array) -> Array:
        (x,) = inputs
        y = np.zeros(self.shape(x.shape), x.dtype)
        for row, column, cells in self.window.slide(x, (y.shape[2], y.shape[3])):
            y += np.einsum("hwfc,nchw->nfhw", self.weight[..., row, column], cells)
        return y if self.bias is None else y + self.bias


@dataclass(frozen=True, eq=False)
class Dense(Weighted):
    """A fully connected layer over the last axis. `weight` is [units][inputs]."""

    def channel_axis(self, rank: int) -> int:
        return rank - 1

    def shape(self, *inputs: Shape) -> Shape:
        (x,) = inputs
        require(x and self.weight.ndim == 2, "it needs a vector and a matrix of weights")
        self._check(x[-1], self.weight.shape[1], self.weight.shape[:1])
        return (*x[:-1], len(self.weight))

    def flops(self, *inputs: Shape) -> int:
        return 2 * math.prod(inputs[0]) * len(self.weight)

    def reference(self, *inputs: Array) -> Array:
        y = self._quantised_input(*inputs) @ self.weight.T
        return y if self.bias is None else y + self.bias


@dataclass(frozen=True, eq=False)
class MatMul(Op):
    """The product of two tensors of rank 2 or more, whose leading axes broadcast."""

    def shape(self, *inputs: Shape) -> Shape:
        a, b = inputs
        problem = f"{show(a)} cannot be multiplied by {show(b)}"
        require(len(a) > 1 and len(b) > 1 and a[-1] == b[-2], problem)
        try:
            return (*np.broadcast_shapes(a[:-2], b[:-2]), a[-2], b[-1])
        except ValueError:
            raise ModelError(problem) from None

    def flops(self, *inputs: Shape) -> int:
        return 2 * math.prod(self.shape(*inputs)) * inputs[0][-1]

    def reference(self, *inputs: Array) -> Array:
        return inputs[0] @ inputs[1]


def is_dynamic(op: Op | None) -> bool:
    """Return whether an operator quantises its input at run time."""
    return isinstance(op, Weighted) and op.dynamic > 0
