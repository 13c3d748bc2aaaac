"""How a tensor is stored in device memory: its buffer, element type, strides and offset."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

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
"""The room after an 8-bit tensor, which lets a kernel read its last bytes as a whole register."""


def ceil_div(count: int, unit: int) -> int:
    return -(-count // unit)


def round_up(count: int, unit: int) -> int:
    return ceil_div(count, unit) * unit


class Scatter(NamedTuple):
    """The channels of a tensor that are not evenly spaced, as after a channel shuffle."""

    axis: int
    offsets: tuple[int, ...]
    """Where each channel lies, in elements from the start of its pixel. None is negative."""


@dataclass(frozen=True)
class Tensor:
    """A strided view of a buffer. The shape is the graph's. Strides and offset count elements.

    The lanes that pad an axis to whole vectors may hold anything, including NaN. A kernel may
    write them, and must keep them out of its results.
    """

    buffer: str
    storage: Storage
    shape: Shape
    strides: Shape
    offset: int = 0
    scratch: bool = False
    """Whether the tensor is needed only between the launches of one step."""
    value_type: TensorType = FLOAT
    """For a tensor that is stored in 8 bits, the type that has its quantisation parameters."""
    scatter: Scatter | None = None
    """If set, a table replaces the stride of one axis. Only a few kernels can read such a view."""

    @classmethod
    def packed(
        cls, buffer: str, storage: Storage, shape: Shape, order: Sequence[int] = (), lanes: int = 1
    ) -> "Tensor":
        """Return a tensor without gaps, whose axes are stored in `order`, outermost first.

        The innermost axis is padded to a multiple of `lanes`.
        """
        strides = [0] * len(shape)
        stride = 1
        for depth, axis in enumerate(reversed(order or range(len(shape)))):
            strides[axis] = stride
            stride *= shape[axis] if depth else round_up(shape[axis], lanes)
        return cls(buffer, storage, shape, tuple(strides))

    @classmethod
    def vectors(
        cls, buffer: str, storage: Storage, shape: Shape, axis: int, lanes: int
    ) -> "Tensor":
        """Return a tensor with `axis` innermost and in whole vectors, such as channels last."""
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
        """The bytes of its distinct elements, so a broadcast axis counts once."""
        sizes = (size for size, stride in zip(self.shape, self.strides, strict=True) if stride)
        return math.prod(sizes) * self.itemsize

    @property
    def buffer_bytes(self) -> int:
        """The smallest buffer that holds the tensor and allows access to it in whole vectors."""
        if self.scatter:
            return self.without_table().buffer_bytes
        spans = (
            max(0, (n - 1) * stride) for n, stride in zip(self.shape, self.strides, strict=True)
        )
        size = round_up(self.offset + sum(spans) + 1, WIDEST_VECTOR) * self.itemsize
        return size + SPARE_BYTES if self.quantised else size

    @property
    def order(self) -> list[int]:
        """The axes, from the outermost in memory to the innermost."""
        return sorted(
            range(len(self.shape)), key=lambda a: (self.shape[a] > 1, -abs(self.strides[a]))
        )

    def aligned(self, axis: int, lanes: int) -> bool:
        """Say whether every row along `axis` is contiguous and starts on a vector boundary."""
        others = [s for a, s in enumerate(self.strides) if a != axis and self.shape[a] > 1]
        contiguous = not self.scatter and (self.shape[axis] == 1 or self.strides[axis] == 1)
        return contiguous and all(start % lanes == 0 for start in (self.offset, *others))

    def pitch(self, axis: int) -> int | None:
        """Return the distance from each row along `axis` to the next, or None if that varies."""
        shape, strides = (t[:axis] + t[axis + 1 :] for t in (self.shape, self.strides))
        rows = replace(self, shape=shape, strides=strides).reshape((math.prod(shape),))
        return rows.strides[0] if rows else None

    def reshape(self, shape: Shape) -> "Tensor | None":
        """Return a view in another shape, or None if no strides can express that."""
        # Merge the axes into evenly spaced runs of (length, stride), then cut those into `shape`.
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
        """Return a view of the same pixels in another shape.

        The channels are `axis` here and `new_axis` there. The pixels must be evenly spaced.
        """
        strides = [self.strides[axis]] * len(shape)
        stride = self.pitch(axis) or 0
        for other in reversed(range(len(shape))):
            if other != new_axis:
                strides[other] = stride
                stride *= shape[other]
        return replace(self, shape=shape, strides=tuple(strides))

    def transpose(self, order: Sequence[int]) -> "Tensor":
        shape, strides = (tuple(t[axis] for axis in order) for t in (self.shape, self.strides))
        scatter = self.scatter and self.scatter._replace(axis=order.index(self.scatter.axis))
        return replace(self, shape=shape, strides=strides, scatter=scatter)

    def offsets_along(self, axis: int) -> Array:
        """Return where in the buffer each index along `axis` lies, with all other indices 0."""
        if self.scatter:
            assert axis == self.scatter.axis
            return self.offset + np.array(self.scatter.offsets)
        return self.offset + np.arange(self.shape[axis]) * self.strides[axis]

    def scattered(self, axis: int, offsets: Array) -> "Tensor":
        """Return the view whose `offsets_along(axis)` are these. It always has a table."""
        first = int(offsets.min())
        return replace(
            self,
            shape=(*self.shape[:axis], len(offsets), *self.shape[axis + 1 :]),
            strides=(*self.strides[:axis], 1, *self.strides[axis + 1 :]),
            offset=first,
            scatter=Scatter(axis, tuple((offsets - first).tolist())),
        )

    def without_table(self) -> "Tensor":
        """Return the strided view that reaches from the first scattered channel to the last."""
        assert self.scatter
        axis, offsets = self.scatter
        return replace(self, scatter=None).part(axis, 0, max(offsets) + 1)

    def slice(self, ranges: Sequence[range]) -> "Tensor":
        pairs = list(zip(ranges, self.strides, strict=True))
        offset = self.offset + sum(taken.start * stride for taken, stride in pairs)
        strides = tuple(taken.step * stride if len(taken) > 1 else 0 for taken, stride in pairs)
        return replace(self, shape=tuple(map(len, ranges)), strides=strides, offset=offset)

    def part(self, axis: int, start: int, length: int) -> "Tensor":
        """Return a view of `length` indices along one axis."""
        shape = (*self.shape[:axis], length, *self.shape[axis + 1 :])
        return replace(self, shape=shape, offset=self.offset + start * self.strides[axis])

    def expand(self, shape: Shape) -> "Tensor":
        """Return a view that is broadcast to `shape`. Every axis of length 1 gets stride 0."""
        own = (stride if n > 1 else 0 for n, stride in zip(self.shape, self.strides, strict=True))
        return replace(self, shape=shape, strides=(*(0,) * (len(shape) - len(self.shape)), *own))

    def positions(self) -> Array:
        """Return the index in the buffer of each element, in the tensor's shape."""
        positions = np.full((), self.offset, np.int32)
        for size, stride in zip(self.shape, self.strides, strict=True):
            positions = positions[..., None] + np.arange(size, dtype=np.int32) * stride
        return positions

    def values(self, raw: Array) -> Array:
        """Return the real values as a new float32 array, given a host copy of the buffer."""
        view = self.view(raw)
        return (
            self.value_type.dequantise(view)
            if self.quantised
            else np.array(view, np.float32, order="C")
        )

    def view(self, raw: Array) -> Array:
        """Return the stored elements as a NumPy view into a host copy of the buffer.

        Scattered channels have no such view, and are copied.
        """
        if self.scatter:
            whole = self.without_table().view(raw)
            # `take` would first copy all of `whole`, whose rows overlap.
            axis, offsets = self.scatter
            return np.moveaxis(np.moveaxis(whole, axis, 0)[list(offsets)], 0, axis)
        strides = [stride * self.itemsize for stride in self.strides]
        return np.ndarray(
            self.shape, DTYPES[self.storage], raw, self.offset * self.itemsize, strides
        )
