"""A kernel's weights and tables. They are packed only when they are uploaded, not when planned."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from engine.graph.ops import Array, Shape
from engine.kernels.tensor import DTYPES

_ALIGNMENT_BYTES = 128
"""A CPU's driver may use the packed array in place, so it is aligned for the widest vector."""


@dataclass(frozen=True)
class Constant:
    """A read-only buffer whose elements are `pack(*pack_arguments)`.

    `pack` is no closure, so that a plan can be pickled.
    """

    layout: str
    """A name for the arrangement. A step's candidates share a buffer if layout and shape agree."""
    storage: str
    shape: Shape
    pack: Callable[..., Array] = field(compare=False)
    pack_arguments: tuple[Any, ...] = field(compare=False, repr=False)

    @classmethod
    def table(cls, layout: str, values: Array, shape: Shape | None = None) -> "Constant":
        """Return a constant of floats or integers that holds `values`, padded to `shape`."""
        storage = "float" if values.dtype.kind == "f" else "int"
        shape = shape or values.shape
        return cls(layout, storage, shape, padded, (values, shape))

    @property
    def buffer_bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(DTYPES[self.storage]).itemsize

    def packed(self) -> Array:
        """Return the buffer's bytes. Raises `FloatingPointError` if a value overflows its type."""
        oversized = np.empty(self.buffer_bytes + _ALIGNMENT_BYTES, np.uint8)
        aligned = oversized[-oversized.ctypes.data % _ALIGNMENT_BYTES :][: self.buffer_bytes]
        with np.errstate(over="raise"):
            values = self.pack(*self.pack_arguments)
            np.copyto(
                aligned.view(DTYPES[self.storage]).reshape(self.shape), values, casting="unsafe"
            )
        return aligned


def padded(array: Array, shape: Shape) -> Array:
    """Return `array` with zeros added at the end of each axis, up to `shape`."""
    if array.shape == shape:
        return array
    return np.pad(array, [(0, goal - size) for size, goal in zip(array.shape, shape, strict=True)])
