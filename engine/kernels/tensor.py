"""A tensor as it lies in device memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from engine.graph.ops import Array, Shape
from engine.graph.types import FLOAT, TensorType

Storage = Literal["float", "half", "uchar", "char", "int"]
DTYPES = {
    "float": np.float32,
    "half": np.float16,
    "uchar": np.uint8,
    "char": np.int8,
    "int": np.int32,
}
WIDEST_VECTOR = 16
SPARE_BYTES = 64
"""After an 8-bit tensor, so that a kernel may copy a run of it in whole registers."""


def ceil_div(count: int, unit: int) -> int:
    return -(-count // unit)


def round_up(count: int, unit: int) -> int:
    return ceil_div(count, unit) * unit


@dataclass(frozen=True)
class Tensor:
    """A strided view of a buffer. `shape` is the graph's; strides and offset count elements.

    The lanes that pad an axis to whole vectors hold anything, NaN included: a kernel may write
    them, and must not let them into a result.
    """

    buffer: str
    storage: Storage
    shape: Shape
    strides: Shape
    offset: int = 0
    scratch: bool = False
    """Whether it lives only between the launches of one step."""
    value_type: TensorType = FLOAT
    """What its bytes mean, if they are the codes of an 8-bit tensor."""

    @classmethod
    def packed(
        cls, buffer: str, storage: Storage, shape: Shape, order: Sequence[int] = (), lanes: int = 1
    ) -> "Tensor":
        """A new tensor with its axes in `order`, outermost first, the last padded to `lanes`."""
        strides, stride = [0] * len(shape), 1
        for depth, axis in enumerate(reversed(order or range(len(shape)))):
            strides[axis] = stride
            stride *= shape[axis] if depth else round_up(shape[axis], lanes)
        return cls(buffer, storage, shape, tuple(strides))

    @classmethod
    def vectors(
        cls, buffer: str, storage: Storage, shape: Shape, axis: int, lanes: int
    ) -> "Tensor":
        """A new tensor with `axis` last, in whole vectors: channels last, for an image."""
        order = [*(other for other in range(len(shape)) if other != axis), axis]
        return cls.packed(buffer, storage, shape, order, lanes)

    def as_scratch(self) -> "Tensor":
        return replace(self, scratch=True)

    @property
    def quantised(self) -> bool:
        return self.value_type.quantised

    @property
    def itemsize(self) -> int:
        return np.dtype(DTYPES[self.storage]).itemsize

    @property
    def nbytes(self) -> int:
        """Of its distinct elements."""
        sizes = (size for size, stride in zip(self.shape, self.strides, strict=True) if stride)
        return math.prod(sizes) * self.itemsize

    @property
    def buffer_bytes(self) -> int:
        """How large its buffer must be."""
        spans = (
            max(0, (n - 1) * stride) for n, stride in zip(self.shape, self.strides, strict=True)
        )
        size = round_up(self.offset + sum(spans) + 1, WIDEST_VECTOR) * self.itemsize
        return size + SPARE_BYTES * self.quantised

    @property
    def order(self) -> list[int]:
        """Its axes from the outermost in memory to the innermost."""
        return sorted(
            range(len(self.shape)), key=lambda a: (self.shape[a] > 1, -abs(self.strides[a]))
        )

    def aligned(self, axis: int, lanes: int) -> bool:
        """Whether every run along `axis` is contiguous and starts on a whole vector."""
        others = [s for a, s in enumerate(self.strides) if a != axis and self.shape[a] > 1]
        contiguous = self.shape[axis] == 1 or self.strides[axis] == 1
        return contiguous and all(step % lanes == 0 for step in (self.offset, *others))

    def pitch(self, axis: int) -> int | None:
        """The step from one run along `axis` to the next, if it is the same throughout."""
        shape, strides = (t[:axis] + t[axis + 1 :] for t in (self.shape, self.strides))
        runs = replace(self, shape=shape, strides=strides).reshape((math.prod(shape),))
        return runs.strides[0] if runs else None

    def reshape(self, shape: Shape) -> "Tensor | None":
        """The same elements in another shape, if strides can express it."""
        runs: list[tuple[int, int]] = []
        for size, stride in zip(self.shape, self.strides, strict=True):
            if size > 1 and runs and runs[-1][1] == size * stride:
                runs[-1] = (runs[-1][0] * size, stride)
            elif size > 1:
                runs.append((size, stride))
        strides = []
        for size in shape:
            if size == 1:
                strides.append(0)
                continue
            length, stride = runs.pop(0)
            if length % size:
                return None
            strides.append(length // size * stride)
            if length > size:
                runs.insert(0, (length // size, stride))
        return replace(self, shape=shape, strides=tuple(strides))

    def with_pixels(self, axis: int, shape: Shape, new_axis: int) -> "Tensor":
        """The same runs along `axis`, which lie evenly apart, as another shape's `new_axis`."""
        strides, stride = [self.strides[axis]] * len(shape), self.pitch(axis) or 0
        for other in reversed(range(len(shape))):
            if other != new_axis:
                strides[other], stride = stride, stride * shape[other]
        return replace(self, shape=shape, strides=tuple(strides))

    def transpose(self, order: Sequence[int]) -> "Tensor":
        shape, strides = (tuple(t[axis] for axis in order) for t in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def slice(self, ranges: Sequence[range]) -> "Tensor":
        pairs = list(zip(ranges, self.strides, strict=True))
        offset = self.offset + sum(taken.start * stride for taken, stride in pairs)
        strides = tuple(taken.step * stride if len(taken) > 1 else 0 for taken, stride in pairs)
        return replace(self, shape=tuple(map(len, ranges)), strides=strides, offset=offset)

    def part(self, axis: int, start: int, length: int) -> "Tensor":
        shape = (*self.shape[:axis], length, *self.shape[axis + 1 :])
        return replace(self, shape=shape, offset=self.offset + start * self.strides[axis])

    def expand(self, shape: Shape) -> "Tensor":
        own = (stride if n > 1 else 0 for n, stride in zip(self.shape, self.strides, strict=True))
        return replace(self, shape=shape, strides=(*(0,) * (len(shape) - len(self.shape)), *own))

    def values(self, raw: Array) -> Array:
        """A new float32 array of its real values, from a host copy of its buffer's bytes."""
        view = self.view(raw)
        return (
            self.value_type.dequantise(view)
            if self.quantised
            else np.array(view, np.float32, order="C")
        )

    def view(self, raw: Array) -> Array:
        """Its elements within a host copy of its buffer's bytes."""
        strides = [stride * self.itemsize for stride in self.strides]
        return np.ndarray(
            self.shape, DTYPES[self.storage], raw, self.offset * self.itemsize, strides
        )
