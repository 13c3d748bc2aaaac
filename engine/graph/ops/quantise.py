"""The quantisation operator, to which the quantisation of every model format is translated."""

import math
from dataclasses import dataclass

import numpy as np

from engine.graph.ops.base import Array, Op, Shape, require, show
from engine.graph.types import FLOAT, TensorType


@dataclass(frozen=True, eq=False)
class Quantize(Op):
    """Quantises to integers from `low` to `high` and dequantises again, as a QDQ pair does in ONNX.

    `scale` and `zero` are vectors with one entry, or with one for each index along `axis`.
    """

    scale: Array
    zero: Array
    low: int
    high: int
    axis: int = 1

    @classmethod
    def to(cls, kind: TensorType) -> "Quantize":
        """Return the operator whose result has this type."""
        return cls(np.array(kind.scale, np.float32), np.array(kind.zero), *kind.limits)

    @property
    def type(self) -> TensorType:
        """The result's type. It is float if it needs over 8 bits, or has scales along an axis but
        1.
        """
        low = min(self.low, self.zero.min())
        high = max(self.high, self.zero.max())
        scale = tuple(self.scale.tolist())
        zero = tuple(self.zero.tolist())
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
        """Reshape the scales or zero points to broadcast against a tensor of this rank."""
        return vector.reshape((-1, *[1] * (rank - 1 - self.axis)) if vector.size > 1 else ())

    def unsaturated(self, x: Array, nudge: float = 0.0) -> Array:
        """Return the quantised values before they are clipped to the range.

        `nudge` is a fraction of a quantisation step, which decides near ties.
        """
        scaled = np.rint(x / self.broadcast(self.scale, x.ndim) + nudge)
        return scaled + self.broadcast(self.zero, x.ndim).astype(scaled.dtype)

    def reference(self, *inputs: Array, nudge: float = 0.0) -> Array:
        (x,) = inputs
        quantised = np.minimum(np.fmax(self.unsaturated(x, nudge), self.low), self.high)
        centred = quantised - self.broadcast(self.zero, x.ndim).astype(quantised.dtype)
        return centred * self.broadcast(self.scale, x.ndim)


def dynamic_quantisation(groups: Array) -> tuple[Array, Array]:
    """Return the scale and zero point that ONNX's DynamicQuantizeLinear gives each row."""
    low = groups.min(axis=1, keepdims=True, initial=0)
    high = groups.max(axis=1, keepdims=True, initial=0)
    scale = np.where(high > low, (high - low) / 255, 1)
    return scale, np.rint(-low / scale)
