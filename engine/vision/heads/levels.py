"""The table that tells the shared decoder where a detector's values lie and how they are coded.

It is plain data. detectors/decoding.py carries it out in NumPy, and engine/exporting/c/decode.h
does the same in C.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from engine.anchors import Coding, Sizes
from engine.graph.ops import Array
from engine.output_settings import Suppression


class View(NamedTuple):
    """Where one field of every anchor of a level lies in a flattened output, counted in floats."""

    output: int
    offset: int
    cell_stride: int
    anchor_stride: int
    value_stride: int

    def after(self, values: int = 0, cells: int = 0) -> "View":
        """Return the view that starts so many values and cells later."""
        skipped = values * self.value_stride + cells * self.cell_stride
        return self._replace(offset=self.offset + skipped)


def table_view(output: int, shape: Sequence[int], in_columns: bool) -> View:
    """Return the view of an output in which each row, or each column, is one candidate."""
    if in_columns:
        return View(output, 0, cell_stride=1, anchor_stride=0, value_stride=shape[-1])
    return View(output, 0, cell_stride=shape[-1], anchor_stride=0, value_stride=1)


class Likely(NamedTuple):
    """The anchors of a level that may score above a floor, each with its values as a row.

    The rows of a field that the level lacks are empty.
    """

    cells: Array
    anchors: Array
    boxes: Array
    objectness: Array
    scores: Array
    points: Array


@dataclass(frozen=True, kw_only=True)
class Level:
    """A grid of cells with the same anchors in each.

    A table of boxes that the network has decoded is one row of cells, which all lie at the origin.
    """

    coding: Coding
    columns: int
    rows: int = 1
    cell_size: tuple[float, float] = (0.0, 0.0)
    """The distance between neighbouring cells along x and y, in the input's pixels."""
    anchors: Sizes = ((1.0, 1.0),)
    """The sizes in the input's pixels."""
    score_count: int
    """The number of scores of an anchor, including any background's."""
    boxes: View
    scores: View
    objectness: View | None = None
    points: View | None = None
    is_yolov1: bool = False
    """Whether the class scores are regressed, so that they may exceed 1."""
    one_box_a_cell: bool = False
    """Whether only the anchor with a cell's highest objectness counts."""

    @property
    def count(self) -> int:
        return self.columns * self.rows * len(self.anchors)

    @property
    def fields(self) -> list[tuple[View | None, int]]:
        """The view of each field and its number of values, in the order of `Likely`."""
        return [
            (self.boxes, 4 * self.coding.bins),
            (self.objectness, 1 if self.objectness else 0),
            (self.scores, 2 if self.coding.class_rule == "listed" else self.score_count),
            (self.points, 2 * self.coding.points if self.points else 0),
        ]

    def values(self, outputs: Sequence[Array], view: View, length: int) -> Array:
        """Return a field as [cell][anchor][value], without copying it."""
        shape = self.columns * self.rows, len(self.anchors), length
        if not self.count:
            return np.zeros(shape, np.float32)
        output = np.ascontiguousarray(outputs[view.output])
        offset, *strides = (count * output.itemsize for count in view[1:])
        return np.ndarray(shape, output.dtype, output.data, offset, strides)


@dataclass(frozen=True)
class Decoding:
    """Everything that the decoder needs to know about one model's outputs."""

    levels: tuple[Level, ...]
    nms: Suppression = "iou"
    """The suppression that the boxes need, unless the head's settings name another."""
    limit: int | None = None
    """If it is set, only this many of the best candidates count."""
