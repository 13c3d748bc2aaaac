"""Importers of TFLite's non-maximum suppression, and of the last layer of its SSDs."""

import numpy as np

from engine.formats.importing.operators.detection import Detections, decode_boxes, suppress
from engine.formats.importing.operators.indexing import gather, top_k
from engine.formats.importing.operators.movement import broadcast, pad, part
from engine.formats.importing.values import Value, binary, reshape, transpose
from engine.formats.tflite.layer import Importer, TfliteLayer
from engine.formats.tflite.options import POST_PROCESS
from engine.graph import ops
from engine.graph.ops.base import require
from engine.graph.ops.suppression import MAX_BOXES

_USUAL_BOXES_PER_CLASS = 100
"""LiteRT's default for the option `detections_per_class`."""


def _post_process(layer: TfliteLayer) -> list[Value]:
    """Return the boxes as top, left, bottom and right, their classes, scores, and count.

    Regular NMS suppresses within each class. Otherwise boxes compete by their best class, and each
    one that survives has a row for each of its `max_classes_per_detection` best classes.
    """
    options = layer.attributes
    max_boxes = int(options["max_detections"])
    classes = int(options["num_classes"])
    rows_per_box = int(options["max_classes_per_detection"])
    per_class = int(options.get("detections_per_class", _USUAL_BOXES_PER_CLASS))
    is_regular = bool(options.get("use_regular_nms"))
    require(0 < max_boxes * rows_per_box <= MAX_BOXES, f"it may keep from 1 to {MAX_BOXES:,} boxes")
    columns = layer[1].shape[2]  # The first one may be the background's.
    require(0 <= columns - classes <= 1, f"its scores are not those of {classes} classes")

    factors = 1 / np.array([options[f"{axis}_scale"] for axis in "yxhw"], np.float32)
    boxes = decode_boxes(layer[0], layer.constant(2, "anchors"), factors)
    scores = part(layer[1], columns - classes, columns)
    # A score that equals the threshold counts.
    threshold = float(np.nextafter(np.float32(options["nms_score_threshold"]), -np.inf))
    op = ops.NonMaxSuppression(
        max_boxes,
        per_class if is_regular else max_boxes,
        options["nms_iou_threshold"],
        threshold,
        class_agnostic=not is_regular,
    )
    found = suppress(op, boxes, transpose(scores, (0, 2, 1)))
    if is_regular or rows_per_box == 1:
        rows = [_with_rows(x, max_boxes * rows_per_box, axis=1) for x in found[:3]]
    else:
        rows = _row_for_each_class(found, scores, rows_per_box)
    return [*rows, found.total]


def _row_for_each_class(found: Detections, scores: Value, rows_per_box: int) -> list[Value]:
    """Repeat each box for its best classes. `scores` has a row for every anchor."""
    max_boxes = found.boxes.shape[1]
    classes = min(rows_per_box, scores.shape[2])
    best_scores, best_classes = top_k(gather(scores, found.indices, 1, batch_axes=1), classes, 2)
    is_found = binary("greater", found.total, np.arange(max_boxes, dtype=np.float32)[:, None])
    boxes = broadcast(reshape(found.boxes, (1, max_boxes, 1, 4)), (1, max_boxes, classes, 4))
    tables = boxes, binary("mul", best_classes, is_found), binary("mul", best_scores, is_found)
    padded = (_with_rows(table, rows_per_box, axis=2) for table in tables)
    return [reshape(x, (1, max_boxes * rows_per_box, *x.shape[3:])) for x in padded]


def _with_rows(x: Value, count: int, axis: int) -> Value:
    """Append zeros until an axis has this length."""
    return pad(x, [(0, count - n if a == axis else 0) for a, n in enumerate(x.shape)])


def _non_max_suppression(layer: TfliteLayer, has_scores: bool) -> list[Value]:
    """Return the indices of the boxes that survive, in version 5 their scores, and their count."""
    (max_boxes,) = layer.integer_input(2, "count")
    thresholds = layer.scalar_input(3, "thresholds"), layer.scalar_input(4, "thresholds")
    if has_scores:
        require(not layer.scalar_input(5, "thresholds"), "soft suppression is not supported")
    boxes = reshape(layer[0], (1, *layer[0].shape))
    scores = reshape(layer[1], (1, 1, *layer[1].shape))
    found = suppress(ops.NonMaxSuppression(max_boxes, max_boxes, *thresholds), boxes, scores)
    vectors = [found.indices, found.scores] if has_scores else [found.indices]
    return [*(reshape(x, (max_boxes,)) for x in vectors), reshape(found.total, ())]


IMPORTERS: dict[str, Importer] = {
    "NON_MAX_SUPPRESSION_V4": lambda layer: _non_max_suppression(layer, has_scores=False),
    "NON_MAX_SUPPRESSION_V5": lambda layer: _non_max_suppression(layer, has_scores=True),
    POST_PROCESS: _post_process,
}
