"""DETR and its family, whose queries need no suppression."""

from collections.abc import Sequence

import numpy as np

from engine.graph.ops import Array
from engine.model import BoxTable, Preprocessing
from engine.vision.heads import geometry
from engine.vision.heads.base import (
    IMAGENET,
    MAX_SCORE,
    Candidates,
    Context,
    Decoder,
    Misfit,
    every_class,
    require,
    require_scores,
    sigmoid,
    softmax,
)
from engine.vision.parts import Boxes, Part

_COCO_WITH_NOTHING = 92


def places(context: Context) -> tuple[int, list[int]]:
    """The output of boxes, and the others: classes and scores, or logits, or none."""
    shapes = context.shapes
    for depths in (4,), (5,):
        for place, shape in enumerate(shapes):
            if len(shape) == 3 and shape[2] in depths:
                lists = [n for n, other in enumerate(shapes) if other == shape[:2]]
                tables = [n for n, s in enumerate(shapes) if n != place and s[:-1] == shape[:2]]
                if len(lists) == 6 - depths[0]:
                    return place, sorted(lists, key=lambda n: not context.whole[n])
                if tables and depths == (4,):
                    names = list(context.graph.results)
                    swapped = shapes[tables[0]] == shape and "logit" in names[place]
                    return (tables[0], [place]) if swapped else (place, tables[:1])
    if len(shapes) == 1 and len(shapes[0]) == 3 and (shapes[0][2] or 0) > 4:
        require(not any(geometry.is_pyramid(length, context.size) for length in shapes[0][1:]))
        return 0, []
    raise Misfit


def _width(context: Context) -> int | None:
    """How many scores a query has."""
    place, others = places(context)
    shape = context.shapes[others[0] if others else place]
    return None if len(shape) == 2 else (shape[2] or 0) - (0 if others else 4)


def _classes(context: Context) -> int | None:
    width, head = _width(context), context.head
    if width is None:  # Its last layers have picked the best of each query's scores.
        graph = context.graph
        shapes = (graph.shapes[n.output] for n in reversed(graph.nodes) if n.op.kind == "sigmoid")
        scores = (shape[2] for shape in shapes if len(shape) == 3 and shape[2] != 4)
        return len(head.labels) or next(scores, None)
    if width == 2 and not places(context)[1]:
        return None
    return width - (_ends_in_nothing(context, width) and len(head.labels) != width)


def _ends_in_nothing(context: Context, width: int) -> bool:
    """Whether the settings or the counts show that the last class is "no object"."""
    stated, labels = context.head.table.score, len(context.head.labels)
    return (
        stated == "softmax" if stated else width in (_COCO_WITH_NOTHING, labels + 1) and width > 1
    )


def _decode(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    place, others = places(context)
    rows, rest = outputs[place][0], [outputs[n][0] for n in others]
    listed = bool(rest) and rest[0].ndim == 1
    if listed and (size := context.told_size) and not context.head.table.box_units:
        rows = rows / (*size * 2, 1)[: rows.shape[1]]
    boxes = geometry.to_corners(
        table_of(context, rows, listed), rows[:, :4], np.arange(len(rows)), context.size
    )
    if listed or (not rest and rows.shape[1] == 6 and _is_whole(rows[:, 5])):
        classes, scores = [*rest, rows[:, -1]][:2] if listed else (rows[:, 5], rows[:, 4])
        classes, scores = (classes, scores) if _is_whole(classes) else (scores, classes)
        require(_is_whole(classes), "Classes are not whole numbers.")
        require_scores(scores)
        found = Candidates(classes, scores, boxes)
    else:
        found = _scored(context, rest[0] if rest else rows[:, 4:], boxes, floor)
    return [Candidates(*(each[found.scores > floor] for each in found)).ranked(context, "none")]


def table_of(context: Context, rows: Array, listed: bool) -> BoxTable:
    """A list's boxes are corners. They are in shares by now, if the model was told a size."""
    table, usual = context.head.table, BoxTable(box_format="corners" if listed else "centres")
    units = table.box_units or ("shares" if listed and context.told_size else None)
    stated = BoxTable(None, units, table.box_format or usual.box_format, decoded=True)
    return geometry.settle(stated, rows[:, :4], context.size, usual)


def scoring(context: Context, values: Array) -> tuple[bool, bool]:
    """Whether they are scores already, and whether the last is for "no object".

    A sigmoid's logits are mostly below 0. Most queries of a softmax are sure of no object.
    """
    stated, width = context.head.table.score, values.shape[1]
    require(stated in (None, "softmax", "sigmoid"), "Its score is a softmax or a sigmoid.")
    ready = bool(values.min() >= 1 - MAX_SCORE and values.max() <= MAX_SCORE)
    empty = (
        np.mean(values.argmax(axis=1) == width - 1) > 0.5 and np.median(values[:, -1]) > ready / 2
    )
    return ready, bool(_ends_in_nothing(context, width) or (empty and width > 1 and not stated))


def _scored(context: Context, values: Array, boxes: Array, floor: float) -> Candidates:
    ready, ends_in_nothing = scoring(context, values)
    if ends_in_nothing:
        scores = (values if ready else softmax(values))[:, :-1]
    elif ready:
        scores = values
    else:
        found = every_class(sigmoid(values), boxes, floor)
        return Candidates(*(each[found.order[: len(boxes)]] for each in found))
    return Candidates(scores.argmax(axis=1), scores.max(axis=1), boxes)


def _is_whole(values: Array) -> bool:
    return bool((values == values.round()).all() and values.min(initial=0) >= 0)


def _usual(context: Context) -> Preprocessing:
    """RT-DETR and its successors have 80 classes, and no mean."""
    return IMAGENET if _width(context) in (91, _COCO_WITH_NOTHING) else Preprocessing()


DETR = Decoder(
    "1 x queries x 4 boxes, with their classes and scores or with logits",
    (Boxes,),
    _classes,
    _decode,
    _usual,
    ("score", "box_units", "box_format", "nms"),
)
