"""YOLOv1: a square grid of cells in one vector, in any of its three layouts."""

import math
from collections.abc import Sequence

import numpy as np

from engine.graph.ops import Array, Size
from engine.model import Cells, Head
from engine.vision.heads.base import Candidates, Decoder, Shapes, corners, require


def _side(cells: Cells, length: int) -> int:
    depth = cells.classes + 5 * cells.boxes
    side = math.isqrt(length // depth)
    problem = f"A cell of {cells.classes} classes and {cells.boxes} boxes holds {depth} numbers."
    require(side and side * side * depth == length, problem)
    return side


def _classes(head: Head, shapes: Shapes, size: Size) -> int:
    cells, sizes = head.cells, [n or 0 for n in shapes[0][1:]]
    require(len(shapes) == 1 and cells.classes > 0 and cells.boxes > 0)
    length = math.prod(sizes)
    require(sizes[-1:] in ([length], [cells.classes + 5 * cells.boxes]) or length in sizes)
    _side(cells, length)
    return cells.classes


def _unpack(cells: Cells, vector: Array, count: int) -> tuple[Array, Array, Array]:
    """Class scores [cell][class], confidences [cell][box] and x, y, w, h [cell][box][4]."""
    if cells.layout == "darknet":
        ends = np.cumsum([cells.classes, cells.boxes]) * count
        classes, confidences, boxes = np.split(vector, ends)
        return (
            classes.reshape(count, -1),
            confidences.reshape(count, -1),
            boxes.reshape(count, -1, 4),
        )
    rows = vector.reshape(count, -1)
    if cells.layout == "classes-first":
        boxes = rows[:, cells.classes :].reshape(count, -1, 5)
        return rows[:, : cells.classes], boxes[..., 0], boxes[..., 1:]
    boxes = rows[:, : -cells.classes].reshape(count, -1, 5)
    return rows[:, -cells.classes :], boxes[..., 4], boxes[..., :4]


def _decode(head: Head, outputs: Sequence[Array], size: Size, floor: float) -> Candidates:
    cells, vector = head.cells, outputs[0].ravel()
    side = _side(cells, vector.size)
    classes, confidences, boxes = _unpack(cells, vector, side * side)
    sizes = np.square(boxes[..., 2:]) if cells.squared else np.abs(boxes[..., 2:])
    if cells.layout == "classes-first":
        sizes = sizes / side
        better = np.arange(cells.boxes) == confidences.argmax(axis=1, keepdims=True)
        scores = np.where(better, confidences, 0)
    else:
        scores = np.maximum(confidences, 0) * classes.max(axis=1, keepdims=True)
    cell, box = np.nonzero(scores > floor)
    centres = (boxes[cell, box, :2] + np.stack([cell % side, cell // side], axis=1)) / side
    found = corners(centres * size, sizes[cell, box] * size)
    return Candidates(classes[cell].argmax(axis=1), scores[cell, box], found)


YOLOV1 = Decoder("one output that holds a square grid of cells, such as 1x1470", _classes, _decode)
