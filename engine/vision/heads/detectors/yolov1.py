"""The `yolov1` head, which reads a square grid of cells from one vector.

A cell has a score for each class, and a confidence and x, y, width and height for each of its
boxes. There are three layouts:

- `classes-first`: each cell has its classes, and then the confidence, x, y, w and h of each box.
- `boxes-first`: each cell has the x, y, w, h and confidence of each box, and then its classes.
- `darknet`: the classes of all cells come first, then all confidences, and then all boxes.
"""

import math
from collections.abc import Sequence

import numpy as np

from engine.graph.ops import Array
from engine.model import Cells
from engine.vision.heads.base import Candidates, Context, Decoder, corners, every_class, require
from engine.vision.parts import Boxes, Part


def _values_per_cell(cells: Cells) -> int:
    return cells.classes + 5 * cells.boxes


def _grid_width(cells: Cells, length: int) -> int:
    """Return the width of the square grid that has `length` values, or raise `Misfit`."""
    per_cell = _values_per_cell(cells)
    width = math.isqrt(length // per_cell)
    problem = f"A cell of {cells.classes} classes and {cells.boxes} boxes holds {per_cell} numbers."
    require(width and width * width * per_cell == length, problem)
    return width


def _count_classes(context: Context) -> int:
    cells = context.head.cells
    require(len(context.shapes) == 1 and cells.classes > 0 and cells.boxes > 0)
    lengths = [length or 0 for length in context.shapes[0][1:]]
    total = math.prod(lengths)
    is_vector = total in lengths
    has_cells_last = lengths[-1:] == [_values_per_cell(cells)]
    require(is_vector or has_cells_last)
    _grid_width(cells, total)
    return cells.classes


def _unpack(cells: Cells, vector: Array, cell_count: int) -> tuple[Array, Array, Array]:
    """Return the class scores [cell][class], confidences [cell][box] and boxes [cell][box][4]."""
    if cells.layout == "darknet":
        ends = np.cumsum([cells.classes, cells.boxes]) * cell_count
        classes, confidences, boxes = np.split(vector, ends)
        return (
            classes.reshape(cell_count, -1),
            confidences.reshape(cell_count, -1),
            boxes.reshape(cell_count, -1, 4),
        )
    rows = vector.reshape(cell_count, -1)
    if cells.layout == "classes-first":
        boxes = rows[:, cells.classes :].reshape(cell_count, -1, 5)
        return rows[:, : cells.classes], boxes[..., 0], boxes[..., 1:]
    boxes = rows[:, : -cells.classes].reshape(cell_count, -1, 5)
    return rows[:, -cells.classes :], boxes[..., 4], boxes[..., :4]


def _decode(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    cells = context.head.cells
    vector = outputs[0].ravel()
    grid_width = _grid_width(cells, vector.size)
    classes, confidences, boxes = _unpack(cells, vector, grid_width * grid_width)
    sizes = np.square(boxes[..., 2:]) if cells.squared else np.abs(boxes[..., 2:])
    if cells.layout == "classes-first":
        # In this layout, sizes are measured in cells, and only a cell's most confident box counts.
        sizes = sizes / grid_width
        is_best = np.arange(cells.boxes) == confidences.argmax(axis=1, keepdims=True)
        scores = np.where(is_best, confidences, 0)
    else:
        scores = np.maximum(confidences, 0) * classes.max(axis=1, keepdims=True)

    cell, box = np.nonzero(scores > floor)
    cell_origins = np.stack([cell % grid_width, cell // grid_width], axis=1)
    centres = (boxes[cell, box, :2] + cell_origins) / grid_width
    box_corners = corners(centres * context.size, sizes[cell, box] * context.size)
    if cells.layout == "darknet":
        found = every_class(classes[cell] * confidences[cell, box, None], box_corners, floor)
    else:
        found = Candidates(classes[cell].argmax(axis=1), scores[cell, box], box_corners)
    return [found.ranked(context)]


YOLOV1 = Decoder(
    needs="one output that holds a square grid of cells, such as 1x1470",
    parts=(Boxes,),
    count_classes=_count_classes,
    decode=_decode,
)
