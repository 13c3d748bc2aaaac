"""A TFLite file's tensors: their types, scales and stored values."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import tflite

from engine.formats.foreign.translation import Result, Stepped
from engine.graph import ops
from engine.graph.graph import MAX_ELEMENTS, MAX_RANK
from engine.graph.ops import Array, Shape, show
from engine.graph.ops.base import require

_TYPES = {
    number: name.lower() for name, number in vars(tflite.TensorType).items() if name.isupper()
}
_CODES = {"uint8": (0, 255), "int8": (-128, 127), "int16": (-32768, 32767)}


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: Shape
    dtype: str
    scale: Array
    """Empty unless it is quantised."""
    zero: Array
    axis: int
    source: Any
    data: memoryview
    """Empty unless it is a constant."""

    @classmethod
    def read(cls, model: Any, source: Any, file: bytes, name: str) -> "Tensor":
        shape, grid = numbers(source, "Shape", MAX_RANK), source.Quantization()
        if min(shape, default=0) < 0 or math.prod(shape.tolist()) > MAX_ELEMENTS:
            raise ValueError(f"tensor '{name:.60}' is {show(tuple(shape))}")
        scale, zero = (
            numbers(grid, key) if grid else np.empty(0) for key in ("Scale", "ZeroPoint")
        )
        dtype = _TYPES.get(source.Type(), f"type {source.Type()}")
        if "int" not in dtype or not scale.any():
            scale = np.empty(0)
        zero = np.broadcast_to(zero if zero.size and scale.size else 0, scale.shape)
        axis = grid.QuantizedDimension() if grid and len(shape) > 1 else 0
        data = buffer(model, source.Buffer(), file)
        return cls(name, tuple(shape.tolist()), dtype, scale, zero, axis, source, data)

    @property
    def grid(self) -> ops.Quantize | None:
        if not self.scale.size or self.dtype not in _CODES:
            return None
        return ops.Quantize(self.scale, self.zero, *_CODES[self.dtype], self.axis)

    def value(self) -> Result:
        """A constant's real values."""
        require(
            self.dtype == "int4" or self.dtype in np.sctypeDict,
            f"it has a constant of {self.dtype}",
        )
        if self.dtype == "int4":
            pairs = np.frombuffer(self.data, np.int8)
            stored = np.stack([pairs << 4 >> 4, pairs >> 4], 1).ravel()[: math.prod(self.shape)]
        else:
            stored = np.frombuffer(self.data, self.dtype)
        stored = self._dense(stored) if self.source.Sparsity() else stored
        problem = f"'{self.name:.60}' holds {stored.size:,} numbers, not {show(self.shape)}"
        require(stored.size == math.prod(self.shape), f"the file is damaged: {problem}")
        stored = stored.reshape(self.shape)
        if not self.scale.size:
            return stored.astype(np.float32) if stored.dtype.kind == "f" else stored
        along = (-1, *[1] * (stored.ndim - 1 - self.axis)) if self.scale.size > 1 else ()
        centred = stored.astype(np.float32) - self.zero.reshape(along).astype(np.float32)
        return Stepped(np.asarray(centred * self.scale.reshape(along)), self.scale)

    def _dense(self, stored: Array) -> Array:
        """Each level of a sparse tensor is an axis, or one within a block, whole or compressed."""
        sparsity, places = self.source.Sparsity(), np.zeros((1, 0), np.int64)
        order, blocked = (
            numbers(sparsity, key, 2 * MAX_RANK).tolist() for key in ("TraversalOrder", "BlockMap")
        )
        levels = [sparsity.DimMetadata(n) for n in range(len(order))]
        for level in levels:
            if level.Format() == tflite.DimensionType.DENSE:
                require(
                    0 < len(places) * level.DenseSize() <= math.prod(self.shape),
                    "its sparse weights are damaged",
                )
                counts, indices = (
                    level.DenseSize(),
                    np.tile(np.arange(level.DenseSize()), len(places)),
                )
            else:
                counts = np.diff(_indices(level.ArraySegmentsType(), level.ArraySegments()))
                indices = _indices(level.ArrayIndicesType(), level.ArrayIndices())
                require(np.abs(counts).sum() == len(indices), "its sparse weights are damaged")
            places = np.column_stack([places.repeat(counts, 0), indices])
        axes = [places[:, order.index(axis)] for axis in range(len(self.shape))]
        for block, axis in enumerate(blocked, len(self.shape)):
            at = order.index(block)
            axes[axis] = axes[axis] * levels[at].DenseSize() + places[:, at]
        dense = np.zeros(self.shape, stored.dtype)
        dense[tuple(axes)] = stored
        return dense


def _indices(kind: int, table: Any) -> Array:
    vector = (tflite.Int32Vector, tflite.Uint16Vector, tflite.Uint8Vector)[kind - 1]()
    vector.Init(table.Bytes, table.Pos)
    return numbers(vector, "Values").astype(np.int64)


def numbers(table: Any, field: str, most: int = MAX_ELEMENTS) -> Array:
    """A vector of a flatbuffer's table. One that reaches outside the file raises `ValueError`."""
    if (length := getattr(table, f"{field}Length")()) > most:
        raise ValueError(f"a list of {length:,} numbers is longer than the limit of {most:,}")
    return getattr(table, f"{field}AsNumpy")() if length else np.empty(0, np.int64)


def buffer(model: Any, number: int, file: bytes) -> memoryview:
    if not number:
        return memoryview(b"")
    if number >= model.BuffersLength():
        raise ValueError(f"it names buffer {number:,} of {model.BuffersLength():,}")
    stored = model.Buffers(number)
    if stored.Offset() <= 1:
        return numbers(stored, "Data", len(file)).data
    if stored.Offset() + stored.Size() > len(file):
        raise ValueError("some of its weights lie past its end")
    return memoryview(file)[stored.Offset() :][: stored.Size()]
