"""Decide at export time how the C decoder reads a model's outputs.

In Python, a head infers some settings from the values of every run, such as whether boxes are in
pixels. The C code cannot, so those settings are inferred once, from the outputs for a sample image.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from engine.graph.ops import Array
from engine.model import Model
from engine.vision.heads import class_count, geometry
from engine.vision.heads.base import Context, Misfit
from engine.vision.heads.classify import are_probabilities, score_outputs
from engine.vision.heads.detectors import detr
from engine.vision.heads.detectors.tables import PARSERS, in_columns, pair_layout
from engine.vision.parts.base import named_classes


class _View(NamedTuple):
    """Where some of every candidate's values lie in an output. All numbers count floats."""

    output: int
    offset: int
    candidate_stride: int
    value_stride: int


def reading_of(model: Model, outputs: Sequence[Array]) -> dict[str, Any] | None:
    """Return the values for the template decode.h, or None if the caller must do the decoding."""
    if not _can_predict_in_c(model):
        return None
    labels = model.head.labels
    common = {
        "kind": model.head.kind,
        "classes": class_count(model),
        "nms": model.head.nms or "iou",
        "wanted": [n for name in model.selection.classes for n in named_classes(labels, name)],
    }
    try:
        specific = _values_for_head(model, outputs)
    except Misfit:
        return None
    return None if specific is None else common | specific


def _can_predict_in_c(model: Model) -> bool:
    """Return whether the model takes one image of a fixed size, and runs wholly on the device."""
    graph = model.graph
    shape = model.image_shape
    if not shape or shape[2] not in (1, 3) or len(graph.inputs) > 1 or graph.input_shape[0] != 1:
        return False
    return not (graph.tail or model.timing_only or model.own_size)


def _values_for_head(model: Model, outputs: Sequence[Array]) -> dict[str, Any] | None:
    kind = model.head.kind
    context = Context.of(model)
    if kind == "classify" and class_count(model) and not any(context.is_integer):
        output, _ = score_outputs(context)
        return {
            "output": output,
            "are_probabilities": are_probabilities(model.head, outputs[output]),
            "score_count": outputs[output].size,
        }
    if kind in ("darknet", "yolov1"):
        return {}  # These heads infer nothing.
    if kind in PARSERS and outputs[0].ndim > 2:
        return _table_values(context, outputs)
    if kind == "detr":
        return _detr_values(context, outputs)
    return None


def _view(output: int, shape: Sequence[int], columns: bool, first_value: int = 0) -> _View:
    if columns:
        return _View(output, first_value * shape[-1], candidate_stride=1, value_stride=shape[-1])
    return _View(output, first_value, candidate_stride=shape[-1], value_stride=1)


def _table_values(context: Context, outputs: Sequence[Array]) -> dict[str, Any]:
    kind = context.head.kind
    parsed = PARSERS[kind](context, outputs, 0.0)
    if kind == "boxes-scores":
        pair = pair_layout(context)
        boxes = _view(pair.boxes_output, outputs[pair.boxes_output].shape, pair.boxes_in_columns)
        scores_shape = outputs[pair.scores_output].shape
        scores = _view(pair.scores_output, scores_shape, pair.scores_in_columns)
        count = len(parsed.scores)
    else:
        shape = outputs[0].shape
        columns = in_columns(context, shape, usual=kind == "yolov8")
        boxes = _view(0, shape, columns)
        scores = _view(0, shape, columns, first_value=4)
        count = shape[2 if columns else 1]

    rule: str | None = "best"
    if kind == "boxes":
        rule = "listed"
    elif kind in ("yolov5", "yolox"):
        rule = parsed.table.score
    return {
        "kind": "table",
        "table": parsed.table,
        "boxes": boxes,
        "scores": scores,
        "count": count,
        "rule": rule,
        "nms": context.head.nms or parsed.nms,
        "strides": () if parsed.table.decoded else geometry.strides(count, context.size),
    }


def _detr_values(context: Context, outputs: Sequence[Array]) -> dict[str, Any] | None:
    """Return the values for a DETR that outputs boxes and class values, or None for any other."""
    boxes_output, other_outputs = detr.find_outputs(context)
    if not other_outputs or outputs[other_outputs[0]].ndim != 3:
        return None
    boxes = outputs[boxes_output][0]
    class_values = outputs[other_outputs[0]][0]
    scoring = detr.infer_scoring(context, class_values)
    if scoring.is_activated:
        rule = "best"
    else:
        rule = "softmax" if scoring.has_no_object_class else "sigmoid"
    value_count = class_values.shape[1]
    return {
        "kind": "table",
        "table": detr.box_table(context, boxes, has_lists=False),
        "boxes": _view(boxes_output, boxes.shape, columns=False),
        "scores": _view(other_outputs[0], class_values.shape, columns=False),
        "count": len(boxes),
        "classes": value_count - 1 if scoring.has_no_object_class else value_count,
        "rule": rule,
        "nms": context.head.nms or "none",
        "strides": (),
    }
