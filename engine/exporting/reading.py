"""How the C code reads a model's outputs: what a head tells from their values, settled once."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from engine.graph.ops import Array
from engine.model import Model
from engine.vision.heads import class_count, detr, geometry
from engine.vision.heads.base import Context, Misfit
from engine.vision.heads.classify import are_probabilities, score_outputs
from engine.vision.heads.tables import READERS, in_columns, pair_of
from engine.vision.parts.base import named_classes


def reading_of(model: Model, outputs: Sequence[Array]) -> dict[str, Any] | None:
    """The template's values, or None if classes or boxes are left to the caller."""
    graph, kind, shape = model.graph, model.head.kind, model.image_shape
    plain = shape and shape[2] in (1, 3) and len(graph.inputs) == 1 and graph.input_shape[0] == 1
    if not plain or graph.tail or model.timing_only or model.own_size:
        return None
    context, classes = Context.of(model), class_count(model)
    found: dict[str, Any] = {"kind": kind, "classes": classes, "nms": model.head.nms or "iou"}
    names = model.selection.classes
    found["wanted"] = [n for name in names for n in named_classes(model.head.labels, name)]
    try:
        if kind == "classify" and classes and not any(context.whole):
            output, _ = score_outputs(context)
            return found | {
                "output": output,
                "ready": are_probabilities(model.head, outputs[output]),
                "scores": outputs[output].size,
            }
        if kind in ("darknet", "yolov1"):
            return found
        if kind in READERS and outputs[0].ndim > 2:
            return found | _table(context, outputs)
        if kind == "detr":
            return (table := _queries(context, outputs)) and found | table
    except Misfit:
        return None
    return None


def _view(
    output: int, shape: Sequence[int], columns: bool, first: int
) -> tuple[int, int, int, int]:
    """An output, where a table starts in it, and the steps between candidates and within one."""
    return (output, first * shape[-1], 1, shape[-1]) if columns else (output, first, shape[-1], 1)


def _table(context: Context, outputs: Sequence[Array]) -> dict[str, Any]:
    kind, shape = context.head.kind, outputs[0].shape
    reading = READERS[kind](context, outputs, 0.0)
    if kind == "boxes-scores":
        first, second, *columns = pair_of(context)
        boxes = _view(first, outputs[first].shape, columns[0], 0)
        scores, count = _view(second, outputs[second].shape, columns[1], 0), len(reading.best)
    else:
        sideways = in_columns(context, shape, kind == "yolov8")
        boxes, scores = (_view(0, shape, sideways, first) for first in (0, 4))
        count = shape[2 if sideways else 1]
    rule = {"boxes": "listed"}.get(
        kind, reading.table.score if kind in ("yolov5", "yolox") else "best"
    )
    return {
        "kind": "table", "table": reading.table, "boxes": boxes, "scores": scores, "count": count,
        "rule": rule, "nms": context.head.nms or reading.nms,
        "strides": () if reading.table.decoded else geometry.strides(count, context.size),
    }  # fmt: skip


def _queries(context: Context, outputs: Sequence[Array]) -> dict[str, Any] | None:
    place, others = detr.places(context)
    if not others or outputs[others[0]].ndim != 3:
        return None
    values, rows = outputs[others[0]][0], outputs[place][0]
    ready, ends_in_nothing = detr.scoring(context, values)
    rule = "best" if ready else "softmax" if ends_in_nothing else "sigmoid"
    return {
        "kind": "table", "table": detr.table_of(context, rows, False), "count": len(rows),
        "boxes": _view(place, rows.shape, False, 0),
        "scores": _view(others[0], values.shape, False, 0),
        "rule": rule, "classes": int(np.shape(values)[1] - ends_in_nothing), "strides": (),
        "nms": context.head.nms or "none",
    }  # fmt: skip
