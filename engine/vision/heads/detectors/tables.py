"""The heads for exported detectors, whose output is a table of candidate boxes.

A candidate is a row or a column of the table. After its four box values, it holds:

- `yolov5` and `yolox`: an objectness, and a score for each class;
- `yolov8`: a score for each class;
- `boxes`: one score, and the index of its class;
- `boxes-scores`: nothing, because a second output holds a score for each class.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from engine.anchors import Background, Coding
from engine.graph import ops
from engine.graph.ops import Array
from engine.graph.suppression import overlaps
from engine.input_settings import Preprocessing
from engine.output_settings import BoxTable, Suppression
from engine.vision.heads import geometry
from engine.vision.heads.base import (
    LETTERBOX,
    YOLO,
    Context,
    Decoder,
    Family,
    Misfit,
    Shape,
    are_class_indices,
    require,
    require_scores,
)
from engine.vision.heads.detectors.anchor_layout import anchor_count
from engine.vision.heads.detectors.decoding import ranked
from engine.vision.heads.detectors.families import FAMILIES, ULTRAFACE_PRIORS
from engine.vision.heads.evidence import last_layer
from engine.vision.heads.geometry import is_pyramid, strides
from engine.vision.heads.levels import Decoding, Level, View, table_view
from engine.vision.parts import Boxes, Part

_COCO_CLASSES = 80
_MAX_VALUES_PER_CANDIDATE = 1000
"""Detectors rarely have this many classes, so a longer axis is taken for the candidates."""

_MIN_ROWS_FOR_CONSTANT_SCORE = 100
_CONSTANT_SCORE_RANGE = 0.01
"""A score that varies less than this over so many candidates was not trained."""

_SAMPLED_SCORES = 256
_SOFTMAX_SUM_TOLERANCE = 0.05
"""Scores that sum to within this of 1 are a softmax's, which may have been quantised."""

_CONFIDENT_SCORE = 0.25
_MAX_COMPARED_BOXES = 50
_DUPLICATE_IOU = 0.8
"""NMS is rarely run with a limit above 0.7, so it leaves no boxes that overlap this much."""
_MIN_DUPLICATED_FRACTION = 0.6


@dataclass(frozen=True)
class ParsedTable:
    """A detector's outputs, with the way to read them."""

    table: BoxTable
    """The settings with which the outputs are read, including those that were inferred."""
    outputs: Sequence[Array]
    whole: Level
    """All candidates as one level, whose boxes are still to be coded as `table` says."""
    nms: Suppression = "iou"

    def decoding(self, context: Context) -> Decoding:
        return Decoding(geometry.table_levels(self.table, self.whole, context.size), self.nms)

    def ranked(self, context: Context, floor: float) -> tuple[Boxes, Array]:
        """Return the boxes that score above `floor`, best first, and their rows in the output."""
        boxes, found = ranked(self.decoding(context), context, self.outputs, floor)
        return boxes, found.anchors

    def describe(self) -> str:
        """Return a phrase that tells the user how the output is read."""
        text = geometry.describe(self.table)
        if self.table.score == "objectness":
            text += ", scored by objectness alone, as its one class's score never changes"
        if self.table.background in ("first", "last"):
            text += f", with the background as the {self.table.background} class"
        return text


class PairLayout(NamedTuple):
    """The outputs of a `boxes-scores` detector, and whether a candidate is a column in each."""

    boxes_output: int
    scores_output: int
    boxes_in_columns: bool
    scores_in_columns: bool


class Prototypes(NamedTuple):
    """The layout of an output that holds the prototype masks of an instance segmenter."""

    channels: int
    channels_last: bool


def in_columns(context: Context, shape: Shape, usual: bool) -> bool:
    """Return whether a candidate is a column of an output, or `usual` if nothing shows it."""
    require(len(shape) == 3)
    if context.head.table.candidates:
        return context.head.table.candidates == "columns"
    if context.head.kind == "boxes" and 6 in shape[1:]:
        return shape[2] != 6
    rows_fit_pyramid = is_pyramid(shape[1], context.size)
    columns_fit_pyramid = is_pyramid(shape[2], context.size)
    if rows_fit_pyramid != columns_fit_pyramid:
        return columns_fit_pyramid
    rows, columns = (length or 0 for length in shape[1:])
    return columns > rows if max(rows, columns) > _MAX_VALUES_PER_CANDIDATE else usual


def table_size(shape: Shape, columns: bool) -> tuple[int, int]:
    """Return the number of candidates in an output of three axes, and of values in each."""
    row_count, column_count = (length or 0 for length in shape[1:])
    return (column_count, row_count) if columns else (row_count, column_count)


def prototypes(context: Context, output: int) -> Prototypes | None:
    """Return an output's layout as prototype masks, or None if its shape cannot hold any."""
    shape = context.shapes[output]
    if len(shape) != 4 or None in shape:
        return None
    last = geometry.channels_are_last(shape, context.size, context.preprocessing.channels_last)
    return Prototypes(shape[3 if last else 1] or 0, last)


def _first_table_size(context: Context, usually_columns: bool) -> tuple[int, int]:
    """Return `table_size` for the first output, without the coefficients of any masks."""
    shape = context.shapes[0]
    count, value_count = table_size(shape, in_columns(context, shape, usually_columns))
    masks = prototypes(context, 1) if len(context.shapes) == 2 else None
    return count, value_count - (masks.channels if masks else context.extra_values)


def _as_rows(context: Context, output: Array, usually_columns: bool) -> tuple[Array, View]:
    """Return the first output with a row for each candidate, and the view of those rows."""
    columns = in_columns(context, output.shape, usually_columns)
    return output[0].T if columns else output[0], table_view(0, output.shape, columns)


def _count_classes(context: Context, has_objectness: bool) -> int:
    head = context.head
    count, value_count = _first_table_size(context, usually_columns=not has_objectness)
    classes = value_count - (5 if has_objectness else 4)
    require(classes > 0)
    # Many classes for few candidates suggest that the axes are swapped, unless something confirms
    # that they are not.
    is_plausible = classes <= max(count, _COCO_CLASSES) or classes == len(head.labels)
    require(is_plausible or head.table.candidates or is_pyramid(count, context.size))
    return classes


def _count_yolox_classes(context: Context) -> int:
    count, _ = _first_table_size(context, usually_columns=False)
    width, height = context.size
    problem = f"No set of grids over {width}x{height} has {count} cells."
    require(strides(count, context.size) or context.head.table.decoded, problem)
    return _count_classes(context, has_objectness=True)


def _parse_with_objectness(context: Context, outputs: Sequence[Array], floor: float) -> ParsedTable:
    """Parse the output of YOLOv5, YOLOv7 or YOLOX."""
    classes = _count_classes(context, has_objectness=True)
    rows, view = _as_rows(context, outputs[0], usually_columns=False)
    rows = rows[:, : 5 + classes]
    boxes = rows[:, :4]
    objectness = rows[:, 4]
    is_yolox = context.head.kind == "yolox"
    stated = context.head.table
    table = geometry.infer_table(stated, boxes, context.size, BoxTable(decoded=not is_yolox))
    if not table.decoded and not is_yolox and stated.decoded is not False:
        problem = "Its boxes are not decoded; try the yolox head."
        require(not strides(len(rows), context.size), problem)

    problem = "Its score must be product or objectness."
    require(table.score in (None, "product", "objectness"), problem)
    if not table.score:
        table = replace(table, score="objectness" if _has_untrained_class(rows) else "product")

    require_scores(objectness)
    require_scores(rows[objectness > floor, 5:])
    coding = Coding(
        activation="none", objectness="product" if table.score == "product" else "alone"
    )
    whole = Level(
        coding=coding,
        columns=len(rows),
        score_count=classes,
        boxes=view,
        objectness=view.after(4),
        scores=view.after(5),
    )
    return ParsedTable(table, outputs, whole)


def _has_untrained_class(rows: Array) -> bool:
    """Return whether there is one class whose score is constant, as YOLOv7 leaves it."""
    if rows.shape[1] != 6 or len(rows) <= _MIN_ROWS_FOR_CONSTANT_SCORE:
        return False
    return bool(np.ptp(rows[:, 5]) < _CONSTANT_SCORE_RANGE < np.ptp(rows[:, 4]))


def _parse_yolov8(context: Context, outputs: Sequence[Array], floor: float) -> ParsedTable:
    rows, view = _as_rows(context, outputs[0], usually_columns=True)
    classes = _count_classes(context, has_objectness=False)
    require_scores(rows[:, 4 : 4 + classes])
    usual = BoxTable(box_format="centres")
    table = geometry.infer_table(context.head.table, rows[:, :4], context.size, usual)
    require(
        table.decoded or context.head.table.decoded is False,
        "Its boxes are not decoded; try the yolox head, or pass --decoded.",
    )
    coding = Coding(activation="none")
    whole = Level(
        coding=coding, columns=len(rows), score_count=classes, boxes=view, scores=view.after(4)
    )
    return ParsedTable(table, outputs, whole)


def pair_layout(context: Context) -> PairLayout:
    """Return the layout of one output of boxes and one of scores, or raise `Misfit`."""
    require(len(context.shapes) == 2)
    shapes = [_without_class_axis(shape) for shape in context.shapes]
    require(all(len(shape) == 3 and None not in shape for shape in shapes))
    for boxes_output, scores_output in (0, 1), (1, 0):
        scores_shape = shapes[scores_output]
        for columns in False, True:
            count, value_count = table_size(shapes[boxes_output], columns)
            if value_count == 4 and count in scores_shape[1:]:
                is_arranged_alike = table_size(scores_shape, columns)[0] == count
                scores_in_columns = columns if is_arranged_alike else not columns
                return PairLayout(boxes_output, scores_output, columns, scores_in_columns)
    raise Misfit


def _without_class_axis(shape: Shape) -> Shape:
    """Drop the axis of length 1 that exports for TensorRT's NMS give to their boxes."""
    return (shape[0], shape[1], shape[3]) if len(shape) == 4 and shape[2] == 1 else shape


def _count_pair_classes(context: Context) -> int | None:
    layout = pair_layout(context)
    return context.shapes[layout.scores_output][1 if layout.scores_in_columns else -1]


def _parse_pair(context: Context, outputs: Sequence[Array], floor: float) -> ParsedTable:
    """Parse one output of boxes and one of scores."""

    def as_rows(output: int, columns: bool) -> tuple[Array, View]:
        matrix = outputs[output].reshape(outputs[output].shape[1], -1)
        return matrix.T if columns else matrix, table_view(output, matrix.shape, columns)

    layout = pair_layout(context)
    boxes, boxes_view = as_rows(layout.boxes_output, layout.boxes_in_columns)
    scores, scores_view = as_rows(layout.scores_output, layout.scores_in_columns)
    background = context.head.table.background or _infer_background(scores)
    require(scores.shape[1] > 1 or background == "none", "It has no class but the background.")
    require_scores(scores)
    usual = BoxTable(box_format="corners")
    table = geometry.infer_table(context.head.table, boxes, context.size, usual)
    require(
        table.decoded or context.head.table.decoded is False,
        "Its boxes seem not to be decoded. If they are, pass --decoded.",
    )
    whole = Level(
        coding=Coding(activation="none", background=background),
        columns=len(boxes),
        score_count=scores.shape[1],
        boxes=boxes_view,
        scores=scores_view,
    )
    return ParsedTable(replace(table, background=background), outputs, whole)


def _infer_background(scores: Array) -> Background:
    """Return which class is the background, if any.

    Scores that sum to 1 come from a softmax, which needs a class for candidates of no object. That
    class is the first or the last, and it wins for most candidates.
    """
    sample = scores[:: len(scores) // _SAMPLED_SCORES + 1]
    if scores.shape[1] < 2 or np.abs(sample.sum(axis=1) - 1).max() > _SOFTMAX_SUM_TOLERANCE:
        return "none"
    return "first" if sample[:, 0].mean() >= sample[:, -1].mean() else "last"


def _pair_preprocessing(context: Context) -> Preprocessing:
    """Return SSD's preprocessing for a detector that ends in a softmax, and YOLO's for others."""
    scores = last_layer(context.graph, context.output_name(pair_layout(context).scores_output))
    if scores and isinstance(scores.op, ops.Softmax):
        return Preprocessing("stretch", "bilinear-antialias", mean=(0.5,), std=(0.5,))
    return LETTERBOX


def _pair_family(context: Context) -> Family | None:
    """Recognise UltraFace, whose usual export decodes its boxes itself."""
    shape = context.shapes[pair_layout(context).scores_output]
    is_ultraface = shape[1:] == (anchor_count(ULTRAFACE_PRIORS, context.size), 2)
    return FAMILIES["ultraface"] if is_ultraface else None


def _check_boxes_shape(context: Context) -> None:
    """Check the shape for the `boxes` head, whose output does not show the number of classes."""
    shape = context.shapes[0]
    if len(shape) == 3:
        require(_first_table_size(context, usually_columns=False)[1] == 6)
    else:
        require(shape[1:] in ((6,), (7,)))


def _parse_boxes(context: Context, outputs: Sequence[Array], floor: float) -> ParsedTable:
    """Parse candidates that consist of a box, a score and a class index."""
    rows = outputs[0]
    if rows.ndim == 3:
        rows, view = _as_rows(context, rows, usually_columns=False)
    else:
        if rows.shape[1] == 7:
            # YOLOv7's export gives the image's index in the batch, corners, class and score.
            rows = rows[rows[:, 0] == 0][:, [1, 2, 3, 4, 6, 5]]
        outputs = [rows]
        view = table_view(0, rows.shape, in_columns=False)
    scores = rows[:, 4]
    has_padding = (scores == -1).any()
    require_scores(scores.clip(0) if has_padding else scores)

    kept = rows[scores > floor]
    classes = kept[:, 5]
    require(are_class_indices(classes), "Classes are not whole numbers.")
    highest = int(classes.max(initial=0))
    require(highest < (len(context.head.labels) or 2**31), f"Class {highest} has no label.")

    stated = replace(context.head.table, decoded=True)
    table = geometry.infer_table(stated, kept[:, :4], context.size, BoxTable(box_format="corners"))
    coding = Coding(activation="none", class_rule="listed")
    whole = Level(coding=coding, columns=len(rows), score_count=1, boxes=view, scores=view.after(4))
    parsed = ParsedTable(table, outputs, whole)
    if context.head.nms or is_pyramid(len(rows), context.size):
        return parsed
    if _has_duplicates(context, table, kept):
        return parsed
    return replace(parsed, nms="none")  # The network has run its own NMS.


def _has_duplicates(context: Context, table: BoxTable, rows: Array) -> bool:
    """Return whether most of the best boxes have a near copy, as they do before NMS."""
    count = min(int(np.count_nonzero(rows[:, 4] > _CONFIDENT_SCORE)), _MAX_COMPARED_BOXES)
    if count <= 2:
        return False
    best = rows[np.argsort(-rows[:, 4])[:count]]
    boxes = geometry.to_corners(table, best[:, :4], context.size)
    classes = best[:, 5]
    duplicated = 0
    for box, index in zip(boxes, classes, strict=True):
        copies = (overlaps(box, boxes) > _DUPLICATE_IOU) & (classes == index)
        if copies.sum() > 1:  # Every box is a copy of itself.
            duplicated += 1
    return bool(duplicated / count > _MIN_DUPLICATED_FRACTION)


PARSERS: dict[str, Callable[[Context, Sequence[Array], float], ParsedTable]] = {
    "yolov5": _parse_with_objectness,
    "yolox": _parse_with_objectness,
    "yolov8": _parse_yolov8,
    "boxes": _parse_boxes,
    "boxes-scores": _parse_pair,
}
"""The function that parses the outputs for each head. Its last argument is the score floor."""


def _decode(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    parsed = PARSERS[context.head.kind](context, outputs, floor)
    boxes, _ = parsed.ranked(context, floor)
    return [boxes]


def _decoding(context: Context, outputs: Sequence[Array]) -> Decoding | None:
    if outputs[0].ndim == 2:  # The number of rows varies, and they may have to be rearranged.
        return None
    return PARSERS[context.head.kind](context, outputs, 0.0).decoding(context)


def _decoder(
    needs: str,
    count_classes: Callable[[Context], int | None],
    settings: tuple[str, ...],
    preprocessing: Preprocessing | Callable[[Context], Preprocessing] = LETTERBOX,
    family: Family | Callable[[Context], Family | None] | None = None,
) -> Decoder:
    settings = (*settings, "box_units", "box_format", "nms")
    return Decoder(
        needs, (Boxes,), count_classes, _decode, preprocessing, settings, family, _decoding
    )


YOLOV5 = _decoder(
    needs="an output of 1 x candidates x (5 + classes)",
    count_classes=partial(_count_classes, has_objectness=True),
    settings=("candidates", "decoded", "score"),
    family=YOLO,
)
YOLOV8 = _decoder(
    needs="an output of 1 x (4 + classes) x candidates",
    count_classes=partial(_count_classes, has_objectness=False),
    settings=("candidates", "decoded"),
    family=YOLO,
)
YOLOX = _decoder(
    needs="an output of 1 x cells x (5 + classes)",
    count_classes=_count_yolox_classes,
    settings=("candidates", "decoded", "score"),
    family=Family("YOLOX", Preprocessing("letterbox-corner", channels="bgr", scale=(1.0,))),
)
BOXES = _decoder(
    needs="an output of 1 x boxes x 6 (corners, score and class)",
    count_classes=_check_boxes_shape,
    settings=("candidates",),
)
BOXES_SCORES = _decoder(
    needs="two outputs, 1 x boxes x 4 and 1 x boxes x classes",
    count_classes=_count_pair_classes,
    settings=("decoded", "background"),
    preprocessing=_pair_preprocessing,
    family=_pair_family,
)
