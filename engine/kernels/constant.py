"""Weights and tables, as recipes that are carried out only when they are uploaded."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from engine.graph.ops import Array, Shape
from engine.kernels.tensor import DTYPES


@dataclass(frozen=True)
class Constant:
    """Its elements are `pack(*ingredients)`, where `pack` is a module's own function."""

    layout: str
    """Candidates of one step share the constants whose layout and shape are equal."""
    storage: str
    shape: Shape
    pack: Callable[..., Array] = field(compare=False)
    ingredients: tuple[Any, ...] = field(compare=False, repr=False)

    @classmethod
    def table(cls, layout: str, values: Array, shape: Shape | None = None) -> "Constant":
        """The values as they are, padded with zeros to `shape`."""
        storage, shape = "float" if values.dtype.kind == "f" else "int", shape or values.shape
        return cls(layout, storage, shape, padded, (values, shape))

    @property
    def buffer_bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(DTYPES[self.storage]).itemsize

    def packed(self) -> Array:
        """Its bytes, aligned for any vector. Raises `FloatingPointError` if one overflows."""
        spacious = np.empty(self.buffer_bytes + 128, np.uint8)
        own = spacious[-spacious.ctypes.data % 128 :][: self.buffer_bytes]
        with np.errstate(over="raise"):
            values = self.pack(*self.ingredients)
            np.copyto(own.view(DTYPES[self.storage]).reshape(self.shape), values, casting="unsafe")
        return own


def padded(array: Array, shape: Shape) -> Array:
    """`array` with zeros added at the end of each axis, up to `shape`."""
    if array.shape == shape:
        return array
    return np.pad(array, [(0, goal - size) for size, goal in zip(array.shape, shape, strict=True)])
