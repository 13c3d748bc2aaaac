"""Operators that move elements and compute nothing. The planner makes most of them views."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from engine.graph.ops.base import Array, Op, Shape, require, require_axes, show
from engine.graph.types import FLOAT, TensorType


@dataclass(frozen=True, eq=False)
class Movement(Op):
    def flops(self, *inputs: Shape) -> int:
        return 0

    def types(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        return (inputs[0].after_movement if len({x.unsigned for x in inputs}) == 1 else FLOAT,)


@dataclass(frozen=True, eq=False)
class Reshape(Movement):
    """`target` is the whole shape, with no 0 or -1 in it."""

    target: Shape

    def shape(self, *inputs: Shape) -> Shape:
        (x,) = inputs
        problem = f"{show(x)} cannot be reshaped to {show(self.target)}"
        require(math.prod(x) == math.prod(self.target), problem)
        return self.target

    def reference(self, *inputs: Array) -> Array:
        return inputs[0].reshape(self.target)


@dataclass(frozen=True, eq=False)
class Transpose(Movement):
    order: tuple[int, ...]

    def shape(self, *inputs: Shape) -> Shape:
        (x,) = inputs
        problem = f"{list(self.order)} is no order of the axes of {show(x)}"
        require(sorted(self.order) == list(range(len(x))), problem)
        return tuple(x[axis] for axis in self.order)

    def reference(self, *inputs: Array) -> Array:
        return inputs[0].transpose(self.order)


@dataclass(frozen=True, eq=False)
class Slice(Movement):
    """For every axis, the range of indices to take. Steps may be negative."""

    ranges: tuple[range, ...]

    @classmethod
    def along(cls, shape: Shape, axis: int, taken: range) -> "Slice":
        return cls(tuple(taken if a == axis else range(size) for a, size in enumerate(shape)))

    def shape(self, *inputs: Shape) -> Shape:
        (x,) = inputs
        fits = len(x) == len(self.ranges) and all(
            taken and 0 <= taken[0] < size and 0 <= taken[-1] < size
            for taken, size in zip(self.ranges, x, strict=True)
        )
        require(fits, f"it takes nothing, or reaches outside its input of {show(x)}")
        return tuple(map(len, self.ranges))

    def reference(self, *inputs: Array) -> Array:
        return inputs[0][np.ix_(*self.ranges)]


@dataclass(frozen=True, eq=False)
class Expand(Movement):
    """Broadcast to `target`."""

    target: Shape

    def shape(self, *inputs: Shape) -> Shape:
        (x,) = inputs
        pairs = zip(reversed(x), reversed(self.target), strict=False)
        fits = len(x) <= len(self.target) and all(size in (1, goal) for size, goal in pairs)
        require(fits, f"{show(x)} cannot be expanded to {show(self.target)}")
        return self.target

    def reference(self, *inputs: Array) -> Array:
        return np.broadcast_to(inputs[0], self.target)


@dataclass(frozen=True, eq=False)
class Concat(Movement):
    axis: int

    def shape(self, *inputs: Shape) -> Shape:
        for x in inputs:
            require_axes((self.axis,), x)
        rests = {(x[: self.axis], x[self.axis + 1 :]) for x in inputs}
        require(len(rests) == 1, f"it cannot join {' and '.join(map(show, inputs))}")
        before, after = rests.pop()
        return (*before, sum(x[self.axis] for x in inputs), *after)

    def reference(self, *inputs: Array) -> Array:
        return np.concatenate(inputs, self.axis)


@dataclass(frozen=True, eq=False)
class Gather(Movement):
    """Take `indices`, a vector with no negative entry, along `axis`."""

    axis: int
    indices: Array

    def shape(self, *inputs: Shape) -> Shape:
        (x,) = inputs
        require_axes((self.axis,), x)
        inside = ((self.indices >= 0) & (self.indices < x[self.axis])).all()
        require(self.indices.ndim == 1 and inside, f"its indices reach outside {show(x)}")
        return (*x[: self.axis], len(self.indices), *x[self.axis + 1 :])

    def reference(self, *inputs: Array) -> Array:
        return inputs[0].take(self.indices, self.axis)


@dataclass(frozen=True, eq=False)
class Pad(Movement):
    """`pads` holds (before, after) for every axis, none negative."""

    pads: tuple[tuple[int, int], ...]
    mode: Literal["constant", "edge", "reflect", "wrap"] = "constant"
    value: float = 0.0

    def types(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        off_grid = inputs[0].quantised and self.mode == "constant" and self.value
        return (FLOAT,) if off_grid else super().types(*inputs)

    def shape(self, *inputs: Shape) -> Shape:
        (x,) = inputs
        fits = len(x) == len(self.pads) and all(min(pair) >= 0 for pair in self.pads)
        require(fits, f"its pads do not fit its input of {show(x)}")
        return tuple(size + sum(pair) for size, pair in zip(x, self.pads, strict=True))

    def reference(self, *inputs: Array) -> Array:
        if self.mode == "constant":
            return np.pad(inputs[0], self.pads, constant_values=self.value)
        return np.pad(inputs[0], self.pads, self.mode)
