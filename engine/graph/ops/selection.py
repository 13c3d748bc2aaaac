"""Operators that select elements according to the data."""

import math
from dataclasses import dataclass

import numpy as np

from engine.graph.ops.base import Array, Op, Shape, require, require_axes, show
from engine.graph.types import INT32, TensorType


@dataclass(frozen=True, eq=False)
class TopK(Op):
    """Returns the `k` best values along `axis` in order, and their indices. A tie goes to the
    first.
    """

    axis: int
    k: int
    largest: bool = True

    @property
    def exact_inputs(self) -> tuple[int, ...]:
        return (0,)

    def shape(self, *inputs: Shape) -> Shape:
        (x,) = inputs
        require_axes((self.axis,), x)
        require(0 < self.k <= x[self.axis], f"it cannot take {self.k} of {x[self.axis]} values")
        return (*x[: self.axis], self.k, *x[self.axis + 1 :])

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        return (self.shape(*inputs),) * 2

    def types(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        return inputs[0].dequantised, INT32

    def flops(self, *inputs: Shape) -> int:
        return math.prod(inputs[0]) * self.k.bit_length()

    def reference(self, *inputs: Array) -> Array:
        return self.references(*inputs)[0]

    def references(self, *inputs: Array) -> tuple[Array, ...]:
        values, indices = top_k(inputs[0], self.k, self.axis, self.largest)
        return values, indices.astype(inputs[0].dtype)


def top_k(x: Array, k: int, axis: int, largest: bool) -> tuple[Array, Array]:
    """Return the `k` best values along an axis and their indices. NaN ranks last."""
    keys = x if x.dtype.kind == "f" else x.astype(np.float64)
    keys = np.moveaxis(-keys if largest else keys, axis, -1)
    if 0 < 8 * k < keys.shape[-1] and not np.isnan(keys).any():  # Sort only those that count.
        last = np.partition(keys, k - 1)[..., k - 1 : k]
        better = keys < last
        tied = keys == last
        better |= tied & (tied.cumsum(-1) <= k - better.sum(-1, keepdims=True))
        best = np.nonzero(better)[-1].reshape(*keys.shape[:-1], k)
        ranks = np.argsort(np.take_along_axis(keys, best, -1), kind="stable")
        order = np.take_along_axis(best, ranks, -1)
    else:
        order = np.argsort(keys, kind="stable").take(range(k), -1)
    order = np.moveaxis(order, -1, axis)
    return np.take_along_axis(x, order, axis), order


@dataclass(frozen=True, eq=False)
class GatherElements(Op):
    """Takes the element along `axis` that each index in its second input names.

    A negative index counts from the end. An index outside the axis takes the nearest element.
    """

    axis: int

    @property
    def exact_inputs(self) -> tuple[int, ...]:
        return (1,)

    def shape(self, *inputs: Shape) -> Shape:
        x, indices = inputs
        require_axes((self.axis,), x)
        others = [(*shape[: self.axis], *shape[self.axis + 1 :]) for shape in inputs]
        fits = len(x) == len(indices) and others[0] == others[1]
        require(fits, f"indices of {show(indices)} do not fit its input of {show(x)}")
        return indices

    def types(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        return (inputs[0].dequantised,)

    def flops(self, *inputs: Shape) -> int:
        return 0

    def reference(self, *inputs: Array) -> Array:
        x = inputs[0]
        length = inputs[0].shape[self.axis]
        indices = np.nan_to_num(inputs[1]).clip(-length, length - 1).astype(np.int64)
        return np.take_along_axis(x, indices, self.axis)


@dataclass(frozen=True, eq=False)
class NonZeroIndices(Op):
    """Lists the indices at which each row of a matrix is not 0, and counts them.

    It is ONNX's NonZero with a fixed shape: each list is padded with zeros to the row's length.
    """

    def shape(self, *inputs: Shape) -> Shape:
        (x,) = inputs
        require(len(x) == 2, f"it needs a matrix, but its input is {show(x)}")
        require(x[1] <= 2**24, "it may choose among 2^24 elements at most")
        return x

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        return self.shape(*inputs), inputs[0][:1]

    def types(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        return INT32, INT32

    @property
    def exact_inputs(self) -> tuple[int, ...]:
        return (0,)

    def reference(self, *inputs: Array) -> Array:
        return self.references(*inputs)[0]

    def references(self, *inputs: Array) -> tuple[Array, ...]:
        (x,) = inputs
        indices = np.zeros_like(x)
        for row, values in zip(indices, x, strict=True):
            found = np.flatnonzero(values)
            row[: len(found)] = found
        return indices, np.count_nonzero(x, axis=1).astype(x.dtype)
