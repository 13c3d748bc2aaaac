"""YOLOv1: a square grid of cells in one vector, in any of its three layouts."""

import math
from collections.abc import Sequence

import numpy as np

from engine.graph.ops import Array
from engine.model import Cells
from engine.vision.heads.base import Candidates, Context, Decoder, corners, every_class, require
from engine.vision.parts import Boxes, Part


def _side(cells: Cells, length: int) -> int:
    depth = cells.classes + 5 * cells.boxes
    side = math.isqrt(length // depth)
    problem = f"A cell of {cells.classes} classes and {cells.boxes} boxes holds {depth} numbers."
    require(side and side * side * depth == length, problem)
    return side


def _classes(context: Context) -> int:
    cells, sizes = context.head.cells, [n or 0 for n in context.shapes[0][1:]]
    require(len(context.shapes) == 1 and cells.classes > 0 and cells.boxes > 0)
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


def _decode(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    cells, size, vector = context.head.cells, context.size, outputs[0].ravel()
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
    if cells.layout == "darknet":
        return [
            every_class(classes[cell] * confidences[cell, box, None], found, floor).ranked(context)
        ]
    return [Candidates(classes[cell].argmax(axis=1), scores[cell, box], found).ranked(context)]


YOLOV1 = Decoder(
    "one output that holds a square grid of cells, such as 1x1470", (Boxes,), _classes, _decode
)
