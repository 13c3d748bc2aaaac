"""Exported detectors, whose outputs are a table with one candidate a row or a column."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from engine.graph import ops
from engine.graph.ops import Array
from engine.graph.suppression import overlaps
from engine.model import Background, BoxFormat, BoxTable, Preprocessing, Suppression
from engine.vision.heads import geometry
from engine.vision.heads.base import (
    LETTERBOX,
    Candidates,
    Context,
    Decoder,
    Misfit,
    Shape,
    require,
    require_scores,
)
from engine.vision.heads.evidence import last_layer
from engine.vision.heads.geometry import is_pyramid, strides
from engine.vision.parts import Boxes, Part

_COCO_CLASSES = 80


@dataclass(frozen=True)
class Reading:
    """A table taken apart, a row for each candidate, with nothing left open in `table`."""

    table: BoxTable
    boxes: Array
    best: Array
    """Each candidate's score."""
    classes: Callable[[Array], Array]
    """The classes of some rows."""
    nms: Suppression = "iou"
    places: Array | None = None
    """Of its rows in the output, if some were left out."""

    def ranked(self, context: Context, floor: float) -> tuple[Boxes, Array]:
        """With each one's row in the output."""
        rows = np.flatnonzero(self.best > floor)
        boxes = geometry.to_corners(self.table, self.boxes, rows, context.size)
        found = Candidates(self.classes(rows), self.best[rows], boxes)
        rows = rows if self.places is None else self.places[rows]
        return found.ranked(context, self.nms), rows[found.order]

    def __str__(self) -> str:
        text = geometry.describe(self.table)
        if self.table.score == "objectness":
            text += ", scored by objectness alone, as its one class's score never changes"
        if self.table.background in ("first", "last"):
            text += f", with the background as the {self.table.background} class"
        return text


def in_columns(context: Context, shape: Shape, usual: bool) -> bool:
    """Whether a candidate is a column: as set, or as the count of a pyramid's cells shows."""
    require(len(shape) == 3)
    if context.head.table.candidates:
        return context.head.table.candidates == "columns"
    if context.head.kind == "boxes" and 6 in shape[1:]:
        return shape[2] != 6
    first, second = (is_pyramid(length, context.size) for length in shape[1:])
    if first != second:
        return second
    rows, columns = (length or 0 for length in shape[1:])
    return columns > rows if max(rows, columns) > 1000 else usual


def _extent(context: Context, usual: bool) -> tuple[int, int]:
    """The first output's candidates, and the numbers of each without its mask's weights."""
    shapes = context.shapes
    count, depth = shapes[0][1:][:: -1 if in_columns(context, shapes[0], usual) else 1]
    masks = prototypes(context, 1) if len(shapes) == 2 else None
    return count or 0, (depth or 0) - (masks[0] if masks else 0)


def prototypes(context: Context, place: int) -> tuple[int, bool] | None:
    """How many an output has, and whether they are last. None if it cannot hold any."""
    if len(shape := context.shapes[place]) != 4 or None in shape:
        return None
    last = geometry.channels_are_last(shape, context.size, context.preprocessing.channels_last)
    return shape[3 if last else 1] or 0, last


def _rows(context: Context, output: Array, usual: bool) -> Array:
    return output[0].T if in_columns(context, output.shape, usual) else output[0]


def _count_classes(context: Context, before: int) -> int:
    """`before` is 4 for a box, and 5 for a box and its objectness."""
    count, depth = _extent(context, before == 4)
    classes, head = depth - before, context.head
    # Many classes for few candidates mean a table read sideways, unless something else agrees.
    upright = classes <= max(count, _COCO_CLASSES) or classes == len(head.labels)
    require(classes > 0 and (upright or head.table.candidates or is_pyramid(count, context.size)))
    return classes


def _yolox_classes(context: Context) -> int:
    (count, _), (width, height) = _extent(context, False), context.size
    problem = f"No set of grids over {width}x{height} has {count} cells."
    require(strides(count, context.size) or context.head.table.decoded, problem)
    return _count_classes(context, 5)


def _settled(context: Context, boxes: Array, usual: BoxTable) -> BoxTable:
    return geometry.settle(context.head.table, boxes, context.size, usual)


def read_with_objectness(context: Context, outputs: Sequence[Array], floor: float) -> Reading:
    rows = _rows(context, outputs[0], False)[:, : 5 + _count_classes(context, 5)]
    yolox, objectness = context.head.kind == "yolox", rows[:, 4]
    table = _settled(context, rows[:, :4], BoxTable(decoded=not yolox))
    require(
        table.decoded or yolox or context.head.table.decoded is False
        or not strides(len(rows), context.size),
        "Its boxes are not decoded; try the yolox head.",
    )  # fmt: skip
    # YOLOv7 does not train the score of a single class.
    untrained = (
        rows.shape[1] == 6 and len(rows) > 100 and np.ptp(rows[:, 5]) < 0.01 < np.ptp(objectness)
    )
    require(table.score in (None, "product", "objectness"), "Its score is a product or objectness.")
    table = replace(table, score=table.score or ("objectness" if untrained else "product"))
    likely = np.flatnonzero(objectness > floor)
    require_scores(objectness)
    require_scores(scores := rows[likely, 5:])
    best = np.zeros_like(objectness)
    best[likely] = objectness[likely] * (scores.max(axis=1) if table.score == "product" else 1)
    return Reading(table, rows[:, :4], best, lambda some: rows[some, 5:].argmax(axis=1))


def read_yolov8(context: Context, outputs: Sequence[Array], floor: float) -> Reading:
    rows = _rows(context, outputs[0], True)
    reading = _scored(context, rows[:, :4], rows[:, 4 : 4 + _count_classes(context, 4)], "centres")
    allowed = reading.table.decoded or context.head.table.decoded is False
    require(allowed, "Its boxes are not decoded; try the yolox head, or pass --decoded.")
    return reading


def _scored(context: Context, boxes: Array, scores: Array, usual: BoxFormat) -> Reading:
    require_scores(scores)
    table = _settled(context, boxes, BoxTable(box_format=usual))
    return Reading(table, boxes, scores.max(axis=1), lambda some: scores[some].argmax(axis=1))


def pair_of(context: Context) -> tuple[int, int, bool, bool]:
    """The outputs of boxes and of scores, and for each whether a candidate is a column."""
    require(len(context.shapes) == 2)
    # TensorRT's exports give the boxes an axis for the classes, of length 1.
    shapes = [(*s[:2], s[3]) if len(s) == 4 and s[2] == 1 else s for s in context.shapes]
    require(all(len(shape) == 3 and None not in shape for shape in shapes))
    for place, other in (0, 1), (1, 0):
        for columns in False, True:
            count, depth = shapes[place][1:][:: -1 if columns else 1]
            if depth == 4 and count in shapes[other][1:]:
                sideways = shapes[other][2 - (not columns)] != count
                return place, other, columns, columns != sideways
    raise Misfit


def _pair_classes(context: Context) -> int | None:
    _, scores, _, columns = pair_of(context)
    return context.shapes[scores][1 if columns else -1]


def read_pair(context: Context, outputs: Sequence[Array], floor: float) -> Reading:
    first, second, *columns = pair_of(context)
    boxes, scores = (outputs[n].reshape(outputs[n].shape[1], -1) for n in (first, second))
    boxes, scores = (x.T if flip else x for x, flip in zip((boxes, scores), columns, strict=True))
    background = context.head.table.background or _background(scores)
    first_class = int(background == "first")
    objects = scores[:, :-1] if background == "last" else scores[:, first_class:]
    require(objects.size, "It has no class but the background.")
    scored = _scored(context, boxes, objects, "corners")
    reading = replace(
        scored,
        table=replace(scored.table, background=background),
        classes=lambda rows: scored.classes(rows) + first_class,
    )
    allowed = reading.table.decoded or context.head.table.decoded is False
    require(allowed, "Its boxes seem not to be decoded. If they are, pass --decoded.")
    return reading


def _background(scores: Array) -> Background:
    """Scores that sum to 1 come from a softmax, which needs a class for candidates of no object.

    That class is at one end, and it wins for most candidates.
    """
    sample = scores[:: len(scores) // 256 + 1]
    if scores.shape[1] < 2 or np.abs(sample.sum(axis=1) - 1).max() > 0.05:
        return "none"
    return "first" if sample[:, 0].mean() >= sample[:, -1].mean() else "last"


def _pair_preprocessing(context: Context) -> Preprocessing:
    """Detectors with a softmax descend from SSD, and the others from YOLO."""
    scores = last_layer(context.graph, list(context.graph.results)[pair_of(context)[1]])
    if scores and isinstance(scores.op, ops.Softmax):
        return Preprocessing("stretch", "bilinear-antialias", mean=(0.5,), std=(0.5,))
    return LETTERBOX


def _boxes_classes(context: Context) -> None:
    shape = context.shapes[0]
    require(_extent(context, False)[1] == 6 if len(shape) == 3 else shape[1:] in ((6,), (7,)))


def read_boxes(context: Context, outputs: Sequence[Array], floor: float) -> Reading:
    rows = outputs[0]
    if rows.ndim == 3:
        rows = _rows(context, rows, False)
    elif rows.shape[1] == 7:  # YOLOv7's export: the picture, corners, class and score.
        rows = rows[rows[:, 0] == 0][:, [1, 2, 3, 4, 6, 5]]
    require_scores(rows[:, 4].clip(0) if (rows[:, 4] == -1).any() else rows[:, 4])
    count, rows = len(rows), rows[places := np.flatnonzero(rows[:, 4] > floor)]
    classes = rows[:, 5]
    require(np.all((classes == classes.round()) & (classes >= 0)), "Classes are not whole numbers.")
    highest = int(classes.max(initial=0))
    require(highest < (len(context.head.labels) or 2**31), f"Class {highest} has no label.")
    stated = replace(context.head.table, decoded=True)
    table = geometry.settle(stated, rows[:, :4], context.size, BoxTable(box_format="corners"))
    reading = Reading(table, rows[:, :4], rows[:, 4], lambda some: classes[some], places=places)
    if context.head.nms or is_pyramid(count, context.size) or _has_twins(context, reading):
        return reading
    return replace(reading, nms="none")


def _has_twins(context: Context, reading: Reading) -> bool:
    """Whether most of the best boxes have a near copy, as they do before suppression."""
    best = np.argsort(-reading.best)[: min(np.count_nonzero(reading.best > 0.25), 50)]
    boxes, classes = (
        geometry.to_corners(reading.table, reading.boxes, best, context.size),
        reading.classes(best),
    )
    twins = [
        ((overlaps(box, boxes) > 0.8) & (classes == c)).sum() > 1
        for box, c in zip(boxes, classes, strict=True)
    ]
    return len(best) > 2 and np.mean(twins) > 0.6


Reader = Callable[[Context, Sequence[Array], float], Reading]
READERS: dict[str, Reader] = {
    "yolov5": read_with_objectness,
    "yolox": read_with_objectness,
    "yolov8": read_yolov8,
    "boxes": read_boxes,
    "boxes-scores": read_pair,
}


def _decode(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    return [READERS[context.head.kind](context, outputs, floor).ranked(context, floor)[0]]


def _decoder(
    needs: str,
    classes: Callable[[Context], int | None],
    settings: tuple[str, ...],
    usual: Preprocessing | Callable[[Context], Preprocessing] = LETTERBOX,
    family: str = "",
) -> Decoder:
    settings = (*settings, "box_units", "box_format", "nms")
    return Decoder(needs, (Boxes,), classes, _decode, usual, settings, family)


YOLOV5 = _decoder(
    "an output of 1 x candidates x (5 + classes)",
    partial(_count_classes, before=5),
    ("candidates", "decoded", "score"),
    family="YOLO",
)
YOLOV8 = _decoder(
    "an output of 1 x (4 + classes) x candidates",
    partial(_count_classes, before=4),
    ("candidates", "decoded"),
    family="YOLO",
)
YOLOX = _decoder(
    "an output of 1 x cells x (5 + classes)",
    _yolox_classes,
    ("candidates", "decoded", "score"),
    Preprocessing("letterbox-corner", channels="bgr", scale=(1.0,)),
    family="YOLOX",
)
BOXES = _decoder(
    "an output of 1 x boxes x 6 (corners, score and class)", _boxes_classes, ("candidates",)
)
BOXES_SCORES = _decoder(
    "two outputs, 1 x boxes x 4 and 1 x boxes x classes",
    _pair_classes,
    ("decoded", "background"),
    _pair_preprocessing,
)
