"""Expand the sparse weights of a pruned TFLite model."""

import math
from typing import Any

import numpy as np
import tflite

from engine.formats.tflite.flatbuffer import numbers
from engine.graph.graph import MAX_RANK
from engine.graph.ops import Array, Shape
from engine.graph.ops.base import require

_DAMAGED = "its sparse weights are damaged"
_INDEX_VECTORS = (tflite.Int32Vector, tflite.Uint16Vector, tflite.Uint8Vector)


def densified(stored: Array, shape: Shape, sparsity: Any) -> Array:
    """Return the dense tensor whose non-zero values are `stored`.

    A sparse tensor has a level for each axis, and one for each axis that is split into blocks. A
    level either has all its indices, or lists them as the CSR format does.
    """
    order = numbers(sparsity, "TraversalOrder", 2 * MAX_RANK).tolist()
    blocked_axes = numbers(sparsity, "BlockMap", 2 * MAX_RANK).tolist()
    levels = [sparsity.DimMetadata(index) for index in range(len(order))]
    coordinates = np.zeros((1, 0), np.int64)
    for level in levels:
        if level.Format() == tflite.DimensionType.DENSE:
            counts = level.DenseSize()
            require(0 < len(coordinates) * counts <= math.prod(shape), _DAMAGED)
            indices = np.tile(np.arange(counts), len(coordinates))
        else:
            counts = np.diff(_indices(level.ArraySegmentsType(), level.ArraySegments()))
            indices = _indices(level.ArrayIndicesType(), level.ArrayIndices())
            require(np.abs(counts).sum() == len(indices), _DAMAGED)
        coordinates = np.column_stack([coordinates.repeat(counts, 0), indices])
    axes = [coordinates[:, order.index(axis)] for axis in range(len(shape))]
    for block, axis in enumerate(blocked_axes, len(shape)):
        level = order.index(block)
        axes[axis] = axes[axis] * levels[level].DenseSize() + coordinates[:, level]
    dense = np.zeros(shape, stored.dtype)
    dense[tuple(axes)] = stored
    return dense


def _indices(kind: int, table: Any) -> Array:
    vector = _INDEX_VECTORS[kind - 1]()
    vector.Init(table.Bytes, table.Pos)
    return numbers(vector, "Values").astype(np.int64)
