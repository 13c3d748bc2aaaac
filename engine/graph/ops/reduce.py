"""Operators that work along whole axes: reductions, softmax and normalisations."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from engine.graph.ops.base import Array, Op, Shape, require, require_axes

REDUCTIONS: dict[str, Callable[..., Array]] = {
    "sum": np.sum,
    "mean": np.mean,
    "max": np.max,
    "min": np.min,
    "prod": np.prod,
}


@dataclass(frozen=True, eq=False)
class Reduce(Op):
    """Applies a function in `REDUCTIONS` over `axes`. With `keep`, they stay with length 1."""

    function: str
    axes: tuple[int, ...]
    keep: bool = True

    @property
    def kind(self) -> str:
        spatial_mean = self.function == "mean" and self.axes == (2, 3)
        return "globalavg" if spatial_mean else f"reduce{self.function}"

    def shape(self, *inputs: Shape) -> Shape:
        (x,) = inputs
        require_axes(self.axes, x)
        if self.keep:
            return tuple(1 if axis in self.axes else size for axis, size in enumerate(x))
        return tuple(size for axis, size in enumerate(x) if axis not in self.axes)

    def flops(self, *inputs: Shape) -> int:
        return math.prod(inputs[0])

    def reference(self, *inputs: Array) -> Array:
        return REDUCTIONS[self.function](inputs[0], axis=self.axes, keepdims=self.keep)


@dataclass(frozen=True, eq=False)
class _AlongAxes(Op):
    axes: tuple[int, ...]

    def shape(self, *inputs: Shape) -> Shape:
        (x,) = inputs
        require_axes(self.axes, x)
        return x

    def flops(self, *inputs: Shape) -> int:
        return 5 * math.prod(inputs[0])


@dataclass(frozen=True, eq=False)
class Softmax(_AlongAxes):
    """Makes one distribution over all of `axes` together. With `log`, it returns the logarithms."""

    log: bool = False

    def reference(self, *inputs: Array) -> Array:
        x = inputs[0] - inputs[0].max(self.axes, keepdims=True)
        y = x - np.log(np.exp(x).sum(self.axes, keepdims=True))
        return y if self.log else np.exp(y)


@dataclass(frozen=True, eq=False)
class Normalize(_AlongAxes):
    """Gives zero mean and unit variance over `axes`, as layer, instance and group norms do."""

    eps: float = 1e-5

    def reference(self, *inputs: Array) -> Array:
        x = inputs[0] - inputs[0].mean(self.axes, keepdims=True)
        return x / np.sqrt((x * x).mean(self.axes, keepdims=True) + self.eps)


@dataclass(frozen=True, eq=False)
class LRN(Op):
    """Local response normalisation across `size` neighbouring channels."""

    size: int
    alpha: float = 1e-4
    beta: float = 0.75
    bias: float = 1.0

    def shape(self, *inputs: Shape) -> Shape:
        (x,) = inputs
        require_axes((1,), x)
        require(self.size > 0, "its size must be at least 1")
        return x

    def flops(self, *inputs: Shape) -> int:
        return (2 * self.size + 3) * math.prod(inputs[0])

    def reference(self, *inputs: Array) -> Array:
        (x,) = inputs
        near = [
            slice(max(0, channel - (self.size - 1) // 2), channel + self.size // 2 + 1)
            for channel in range(x.shape[1])
        ]
        energy = np.stack([np.square(x[:, channels]).sum(1) for channels in near], 1)
        return x / (self.bias + self.alpha / self.size * energy) ** self.beta
