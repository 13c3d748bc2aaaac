"""Operators that only move elements. The planner turns most of them into views."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from engine.graph.ops.base import Array, Op, Shape, require, require_axes, show
from engine.graph.types import FLOAT, TensorType


@dataclass(frozen=True, eq=False)
class Movement(Op):
    """An operator that moves elements, and so keeps the quantisation that its inputs share."""

    def flops(self, *inputs: Shape) -> int:
        return 0

    def types(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        return (inputs[0].after_movement if len({x.unsigned for x in inputs}) == 1 else FLOAT,)


@dataclass(frozen=True, eq=False)
class Reshape(Movement):
    """Reshapes to `target`, which is a complete shape with no 0 or -1 in it."""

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
    """Takes a range of indices along every axis. A range's step may be negative."""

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
        # In a slice, a stop of -1 would mean the last element, and not one before the first.
        cuts = (slice(r.start, r.stop if r.stop >= 0 else None, r.step) for r in self.ranges)
        return inputs[0][tuple(cuts)]


@dataclass(frozen=True, eq=False)
class Expand(Movement):
    """Broadcasts to the shape `target`."""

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
    """Takes constant `indices` along `axis`. They are a vector with no negative entry."""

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
    """Pads every axis. `pads` holds the amounts before and after each, and none is negative."""

    pads: tuple[tuple[int, int], ...]
    mode: Literal["constant", "edge", "reflect", "wrap"] = "constant"
    value: float = 0.0

    @property
    def adds_zeros_around_image(self) -> bool:
        """Whether it does only what a convolution's own padding does."""
        return (self.mode, self.value, self.pads[:2]) == ("constant", 0, ((0, 0), (0, 0)))

    def types(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        adds_new_value = inputs[0].quantised and self.mode == "constant" and self.value
        return (FLOAT,) if adds_new_value else super().types(*inputs)

    def shape(self, *inputs: Shape) -> Shape:
        (x,) = inputs
        fits = len(x) == len(self.pads) and all(min(pair) >= 0 for pair in self.pads)
        require(fits, f"its pads do not fit its input of {show(x)}")
        return tuple(size + sum(pair) for size, pair in zip(x, self.pads, strict=True))

    def reference(self, *inputs: Array) -> Array:
        if self.mode == "constant":
            return np.pad(inputs[0], self.pads, constant_values=self.value)
        return np.pad(inputs[0], self.pads, self.mode)
