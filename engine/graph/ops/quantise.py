"""Rounding to a grid of integers, which every spelling of quantisation becomes."""

import math
from dataclasses import dataclass

import numpy as np

from engine.graph.ops.base import Array, Op, Shape, require, show
from engine.graph.types import FLOAT, TensorType


@dataclass(frozen=True, eq=False)
class Quantize(Op):
    """ONNX's QuantizeLinear to codes from `low` to `high`, and then its DequantizeLinear.

    `scale` and `zero` are vectors of one number, or of one for each place along `axis`.
    """

    scale: Array
    zero: Array
    low: int
    high: int
    axis: int = 1

    @classmethod
    def to(cls, kind: TensorType) -> "Quantize":
        return cls(np.array(kind.scale, np.float32), np.array(kind.zero), *kind.limits)

    @property
    def type(self) -> TensorType:
        """A grid of more than 8 bits, or of scales along another axis, stays in floats."""
        low, high = min(self.low, self.zero.min()), max(self.high, self.zero.max())
        scale, zero = tuple(self.scale.tolist()), tuple(self.zero.tolist())
        if self.scale.size > 1 and self.axis != 1:
            return FLOAT
        if low >= 0 and high <= 255:
            return TensorType("uint8", scale, zero)
        return TensorType("int8", scale, zero) if low >= -128 and high <= 127 else FLOAT

    def shape(self, *inputs: Shape) -> Shape:
        (x,) = inputs
        fits = self.scale.size == 1 or x[self.axis : self.axis + 1] == self.scale.shape
        problem = f"its {self.scale.size} scales do not fit its input of {show(x)}"
        require(fits and self.zero.shape == self.scale.shape, problem)
        usable = np.isfinite(self.scale) & (self.scale >= np.finfo(np.float32).tiny)
        require(usable.all(), "its scale must be a positive number")
        return x

    def types(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        return (self.type,)

    def flops(self, *inputs: Shape) -> int:
        return math.prod(inputs[0])

    def broadcast(self, vector: Array, rank: int) -> Array:
        return vector.reshape((-1, *[1] * (rank - 1 - self.axis)) if vector.size > 1 else ())

    def unsaturated(self, x: Array, nudge: float = 0.0) -> Array:
        """The codes before they saturate. `nudge`, a share of a step, decides near ties."""
        steps = np.rint(x / self.broadcast(self.scale, x.ndim) + nudge)
        return steps + self.broadcast(self.zero, x.ndim).astype(steps.dtype)

    def reference(self, *inputs: Array, nudge: float = 0.0) -> Array:
        (x,) = inputs
        codes = np.minimum(np.fmax(self.unsaturated(x, nudge), self.low), self.high)
        centred = codes - self.broadcast(self.zero, x.ndim).astype(codes.dtype)
        return centred * self.broadcast(self.scale, x.ndim)


def dynamic_quantisation(groups: Array) -> tuple[Array, Array]:
    """The scale and zero point that ONNX's DynamicQuantizeLinear gives each row."""
    low = groups.min(axis=1, keepdims=True, initial=0)
    high = groups.max(axis=1, keepdims=True, initial=0)
    scale = np.where(high > low, (high - low) / 255, 1)
    return scale, np.rint(-low / scale)
