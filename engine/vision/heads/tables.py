"""Exported detectors, whose first output is a table with one candidate a row or a column."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from engine.graph.ops import Array, Size
from engine.model import Head, Preprocessing
from engine.vision.heads.base import (
    Candidates,
    Decoder,
    Shapes,
    best_class,
    corners,
    require,
)

MAX_SCORE = 1.01
"""Above 1 by what half precision can add."""
_COCO_CLASSES = 80


def strides(rows: int | None, size: Size, anchors: int = 1) -> tuple[int, ...]:
    """The strides of the feature pyramid that has `rows` candidates; empty if none has."""
    for finest in (8, 4, 16):
        levels = [finest << level for level in range(5)]
        cells = np.cumsum([math.ceil(size[0] / s) * math.ceil(size[1] / s) for s in levels])
        if rows in (totals := (cells * anchors).tolist())[1:]:
            return tuple(levels[: totals.index(rows) + 1])
    return ()


def _table(shapes: Shapes) -> tuple[int, int]:
    require(len(shapes[0]) == 3)
    return shapes[0][1] or 0, shapes[0][2] or 0


def _without_masks(depth: int, shapes: Shapes) -> int:
    """A segmentation export appends to each candidate a weight for each of its prototype masks."""
    has_masks = len(shapes) == 2 and len(shapes[1]) == 4
    return depth - (shapes[1][1] or 0) if has_masks else depth


def _is_upright(head: Head, candidates: int, classes: int) -> bool:
    """Many classes for few candidates mean a table read sideways, unless the labels agree."""
    return classes <= max(candidates, _COCO_CLASSES) or classes == len(head.labels)


def _require_scores(scores: Array) -> None:
    low, high = scores.min(initial=0), scores.max(initial=0)
    require(low >= 1 - MAX_SCORE and high <= MAX_SCORE, f"Scores run from {low:g} to {high:g}.")


def _with_objectness(rows: Array, boxes: Array, floor: float) -> Candidates:
    _require_scores(rows[:, 4:])
    return best_class(rows[:, 5:] * rows[:, 4:5], boxes, floor)


def _in_pixels(boxes: Array, size: Size) -> tuple[int, ...]:
    """The factors to pixels: exports that went through TensorFlow give shares of the input."""
    return size * 2 if boxes[:, :2].max() < 2 else (1, 1, 1, 1)


def _yolov5_classes(head: Head, shapes: Shapes, size: Size) -> int:
    rows, depth = _table(shapes)
    depth = _without_masks(depth, shapes)
    require(depth > 5 and (_is_upright(head, rows, depth - 5) or strides(rows, size, anchors=3)))
    return depth - 5


def _yolov5(head: Head, outputs: Sequence[Array], size: Size, floor: float) -> Candidates:
    table = outputs[0][0, :, : 5 + _yolov5_classes(head, [o.shape for o in outputs], size)]
    _require_scores(table[:, 4])
    require(table[:, 2:4].min() >= 0, "Some boxes have negative sizes; try the yolox head.")
    rows = table[table[:, 4] > floor]
    boxes = corners(rows[:, :2], rows[:, 2:4]) * _in_pixels(table, size)
    return _with_objectness(rows, boxes, floor)


def _yolov8_is_transposed(shapes: Shapes, size: Size) -> bool:
    first, second = _table(shapes)
    return bool(strides(first, size)) and not strides(second, size)


def _yolov8_classes(head: Head, shapes: Shapes, size: Size) -> int:
    depth, count = _table(shapes)[:: -1 if _yolov8_is_transposed(shapes, size) else 1]
    depth = _without_masks(depth, shapes)
    require(depth > 4 and (_is_upright(head, count, depth - 4) or strides(count, size)))
    return depth - 4


def _yolov8(head: Head, outputs: Sequence[Array], size: Size, floor: float) -> Candidates:
    shapes = [output.shape for output in outputs]
    table = outputs[0][0] if _yolov8_is_transposed(shapes, size) else outputs[0][0].T
    scores = table[:, 4 : 4 + _yolov8_classes(head, shapes, size)]
    _require_scores(scores)
    require(np.mean(table[:, 2:4] < 0) < 0.05, "Many boxes have negative sizes; try yolox.")
    boxes = corners(table[:, :2], table[:, 2:4]) * _in_pixels(table, size)
    return best_class(scores, boxes, floor)


def _yolox_classes(head: Head, shapes: Shapes, size: Size) -> int:
    rows, depth = _table(shapes)
    require(depth > 5)
    require(strides(rows, size), f"No set of grids over {size[0]}x{size[1]} has {rows} cells.")
    return depth - 5


@lru_cache(maxsize=4)
def _yolox_cells(rows: int, size: Size) -> Array:
    """The column, row and stride of every cell."""
    levels = []
    for stride in strides(rows, size):
        row, column = np.indices((math.ceil(size[1] / stride), math.ceil(size[0] / stride)))
        levels.append(np.stack([column, row, np.full_like(row, stride)], axis=-1).reshape(-1, 3))
    return np.concatenate(levels)


def _yolox(head: Head, outputs: Sequence[Array], size: Size, floor: float) -> Candidates:
    table = outputs[0][0]
    _require_scores(table[:, 4])
    require(table[:, 2:4].max() < 20, "Its boxes are decoded already; try the yolov5 head.")
    likely = table[:, 4] > floor
    rows, cells = table[likely], _yolox_cells(len(table), size)[likely]
    boxes = corners(rows[:, :2] + cells[:, :2], np.exp(rows[:, 2:4])) * cells[:, 2:]
    return _with_objectness(rows, boxes, floor)


def _boxes_classes(head: Head, shapes: Shapes, size: Size) -> None:
    rank, depth = len(shapes[0]), _without_masks(sum(n or 0 for n in shapes[0][-1:]), shapes)
    require((rank, depth) in ((2, 6), (3, 6), (2, 7)))


def _boxes(head: Head, outputs: Sequence[Array], size: Size, floor: float) -> Candidates:
    table = outputs[0].reshape(-1, outputs[0].shape[-1])
    if outputs[0].shape[1:] == (7,):  # YOLOv7's export: the picture, corners, class and score.
        table = table[table[:, 0] == 0][:, [1, 2, 3, 4, 6, 5]]
    _require_scores(table[:, 4])
    rows = table[table[:, 4] > floor]
    classes = rows[:, 5]
    require(np.all((classes == classes.round()) & (classes >= 0)), "Classes are not whole numbers.")
    highest = int(classes.max(initial=0))
    require(highest < (len(head.labels) or 2**31), f"Class {highest} has no label.")
    boxes = rows[:, :4] * _in_pixels(rows[:, 2:], size) if len(rows) else rows[:, :4]
    return Candidates(classes.astype(np.int32), rows[:, 4], boxes)


_LETTERBOX = Preprocessing("letterbox")

YOLOV5 = Decoder(
    "an output of 1 x candidates x (5 + classes)", _yolov5_classes, _yolov5, _LETTERBOX
)
YOLOV8 = Decoder(
    "an output of 1 x (4 + classes) x candidates", _yolov8_classes, _yolov8, _LETTERBOX
)
YOLOX = Decoder(
    "an output of 1 x cells x (5 + classes)",
    _yolox_classes,
    _yolox,
    Preprocessing("letterbox-corner", channels="bgr", scale=(1.0,)),
)
BOXES = Decoder(
    "an output of 1 x boxes x 6 (corners, score and class)", _boxes_classes, _boxes, _LETTERBOX
)
