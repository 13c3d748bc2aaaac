"""The `detr` head, for DETR and its successors, whose queries need no non-maximum suppression.

Exports give their queries in one of three forms:

- an output of boxes, and a table with a logit or score for each class;
- an output of boxes, and lists of the classes and scores that the network has already picked;
- a single table, in which each box is followed by class scores, or by a score and a class.
"""

from collections.abc import Sequence

import numpy as np

from engine.anchors import Coding
from engine.graph.ops import Array
from engine.input_settings import Preprocessing
from engine.output_settings import BoxTable
from engine.vision.heads import geometry
from engine.vision.heads.base import (
    IMAGENET,
    Candidates,
    Context,
    Decoder,
    Misfit,
    are_class_indices,
    are_scores,
    require,
    require_scores,
)
from engine.vision.heads.detectors.decoding import decoded_parts
from engine.vision.heads.levels import Decoding, Level, table_view
from engine.vision.parts import Boxes, Part

_COCO_IDS = 91
"""The first DETRs have a class for each of COCO's category ids, from 0 to 90."""
_COCO_IDS_AND_NO_OBJECT = 92


def find_outputs(context: Context) -> tuple[int, list[int]]:
    """Return the index of the output of boxes, and those of the outputs that go with it.

    The latter are one table of class values, or one or two lists with any integer list first, or
    none. Raises `Misfit` if the outputs have none of these forms.
    """
    shapes = context.shapes
    # A box with a fifth value has its score with it, so only the classes need a list.
    for values_per_box, list_count in (4, 2), (5, 1):
        for index, shape in enumerate(shapes):
            if len(shape) != 3 or shape[2] != values_per_box:
                continue
            lists = [n for n, other in enumerate(shapes) if other == shape[:2]]
            if len(lists) == list_count:
                return index, sorted(lists, key=lambda n: not context.is_integer[n])
            tables = [n for n, other in enumerate(shapes) if n != index and other[:-1] == shape[:2]]
            if tables and values_per_box == 4:
                # With four classes, only the names tell the logits from the boxes.
                is_logits = shapes[tables[0]] == shape and "logit" in context.output_name(index)
                return (tables[0], [index]) if is_logits else (index, tables[:1])
    if len(shapes) == 1 and len(shapes[0]) == 3 and (shapes[0][2] or 0) > 4:
        require(not any(geometry.is_pyramid(length, context.size) for length in shapes[0][1:]))
        return 0, []
    raise Misfit


def _values_per_query(context: Context) -> int | None:
    """Return how many values a query has besides its box, or None if they come in lists."""
    boxes_output, other_outputs = find_outputs(context)
    if not other_outputs:
        return (context.shapes[boxes_output][2] or 0) - 4
    shape = context.shapes[other_outputs[0]]
    return None if len(shape) == 2 else shape[2] or 0


def _count_classes(context: Context) -> int | None:
    label_count = len(context.head.labels)
    value_count = _values_per_query(context)
    if value_count is None:
        return label_count or _classes_of_last_sigmoid(context)
    _, other_outputs = find_outputs(context)
    if value_count == 2 and not other_outputs:
        return None  # The two values may be a score and a class.
    if _expects_no_object_class(context, value_count) and label_count != value_count:
        return value_count - 1
    return value_count


def _classes_of_last_sigmoid(context: Context) -> int | None:
    """Return the number of class scores from which the network itself picks the best ones."""
    graph = context.graph
    for node in reversed(graph.nodes):
        if node.op.kind == "sigmoid":
            shape = graph.shapes[node.output]
            if len(shape) == 3 and shape[2] != 4:
                return shape[2]
    return None


def _expects_no_object_class(context: Context, value_count: int) -> bool:
    """Return whether the settings or the counts show that the last class is "no object"."""
    stated = context.head.table.score
    if stated:
        return stated == "softmax"
    counts_with_no_object = _COCO_IDS_AND_NO_OBJECT, len(context.head.labels) + 1
    return value_count > 1 and value_count in counts_with_no_object


def _decoding(context: Context, outputs: Sequence[Array]) -> Decoding | None:
    """Return the table for queries with a value for each class, or None if they come in lists."""
    boxes_output, other_outputs = find_outputs(context)
    rows = outputs[boxes_output][0]
    boxes = table_view(boxes_output, rows.shape, in_columns=False)
    if other_outputs:
        values = outputs[other_outputs[0]][0]
        if values.ndim == 1:
            return None
        scores = table_view(other_outputs[0], values.shape, in_columns=False)
    else:
        values = rows[:, 4:]
        scores = boxes.after(4)

    if not other_outputs and rows.shape[1] == 6 and are_class_indices(rows[:, 5]):
        require_scores(rows[:, 4])
        coding = Coding(activation="none", class_rule="listed")
    else:
        coding = _score_coding(context, values)
    whole = Level(
        coding=coding, columns=len(rows), score_count=values.shape[1], boxes=boxes, scores=scores
    )
    levels = geometry.table_levels(box_table(context, rows, has_lists=False), whole, context.size)
    # RT-DETR keeps the best pairs of query and class, as many as it has queries.
    return Decoding(levels, nms="none", limit=len(rows))


def _decode(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    decoding = _decoding(context, outputs)
    if decoding:
        return decoded_parts(decoding, context, outputs, floor)
    boxes_output, other_outputs = find_outputs(context)
    rows = outputs[boxes_output][0]
    lists = [outputs[index][0] for index in other_outputs]
    if context.given_size and not context.head.table.box_units:
        # The network has multiplied its boxes by the size that it was given.
        width, height = context.given_size
        rows = rows / (width, height, width, height, 1)[: rows.shape[1]]
    table = box_table(context, rows, has_lists=True)
    boxes = geometry.to_corners(table, rows[:, :4], context.size)
    found = _from_lists(lists[0], lists[1] if len(lists) > 1 else rows[:, -1], boxes)
    return [found.subset(found.scores > floor).ranked(context, "none")]


def box_table(context: Context, rows: Array, has_lists: bool) -> BoxTable:
    """Return the format and units of the boxes, as they are stated or else inferred.

    A network that lists its classes and scores gives corners, and the others give centres and
    sizes. If it was also given the image's size, `rows` must have been divided by that size.
    """
    table = context.head.table
    usual = BoxTable(box_format="corners" if has_lists else "centres")
    stated = BoxTable(
        box_units=table.box_units or ("shares" if has_lists and context.given_size else None),
        box_format=table.box_format or usual.box_format,
        decoded=True,
    )
    return geometry.infer_table(stated, rows[:, :4], context.size, usual)


def _score_coding(context: Context, values: Array) -> Coding:
    """Return how to read `values`, which has a row for each query and a column for each class."""
    stated = context.head.table.score
    require(stated in (None, "softmax", "sigmoid"), "Its score must be softmax or sigmoid.")
    is_activated = are_scores(values)
    value_count = values.shape[1]
    # With a softmax, most queries are sure of "no object". A sigmoid's logits are mostly negative.
    last_usually_wins = np.mean(values.argmax(axis=1) == value_count - 1) > 0.5
    even_odds = 0.5 if is_activated else 0.0
    is_last_no_object = last_usually_wins and np.median(values[:, -1]) > even_odds
    has_no_object_class = _expects_no_object_class(context, value_count) or (
        not stated and value_count > 1 and is_last_no_object
    )
    if has_no_object_class:
        return Coding(activation="none" if is_activated else "softmax", background="last")
    return Coding(activation="none") if is_activated else Coding(class_rule="every")


def _from_lists(classes: Array, scores: Array, boxes: Array) -> Candidates:
    """Return candidates from a list of classes and one of scores, which may come swapped."""
    if not are_class_indices(classes):
        classes, scores = scores, classes
    require(are_class_indices(classes), "Classes are not whole numbers.")
    require_scores(scores)
    return Candidates(classes, scores, boxes)


def _usual_preprocessing(context: Context) -> Preprocessing:
    """Return ImageNet's normalisation for the first DETRs. RT-DETR and later ones take 0 to 1."""
    is_early_detr = _values_per_query(context) in (_COCO_IDS, _COCO_IDS_AND_NO_OBJECT)
    return IMAGENET if is_early_detr else Preprocessing()


DETR = Decoder(
    needs="1 x queries x 4 boxes, with their classes and scores or with logits",
    parts=(Boxes,),
    count_classes=_count_classes,
    decode=_decode,
    preprocessing=_usual_preprocessing,
    settings=("score", "box_units", "box_format", "nms"),
    decoding=_decoding,
)
