"""Decide at export time how the C decoder reads a model's outputs.

In Python, a head infers some settings from the values of every run, such as whether boxes are in
pixels. The C code cannot, so those settings are inferred once, from the outputs for a sample image.
"""

from collections.abc import Sequence
from typing import Any

from engine.graph.ops import Array
from engine.model import Model
from engine.vision.heads import class_count, decoding_of
from engine.vision.heads.base import Context
from engine.vision.heads.classify import are_probabilities, score_outputs
from engine.vision.parts.base import named_classes, own_thresholds


def reading_of(model: Model, outputs: Sequence[Array]) -> dict[str, Any] | None:
    """Return the values for the template vision.c, or None if the caller must do the decoding."""
    if not _can_predict_in_c(model):
        return None
    head = model.head
    classes = model.selection.classes
    wanted = [index for name in classes for index in named_classes(head.labels, name)]

    context = Context.of(model)
    if head.kind == "classify" and class_count(model) and not any(context.is_integer):
        output, _ = score_outputs(context)
        return {
            "wanted": wanted,
            "thresholds": {},
            "decoding": None,
            "points": 0,
            "nms": "iou",
            "output": output,
            "classes": class_count(model),
            "score_count": outputs[output].size,
            "are_probabilities": are_probabilities(head, outputs[output]),
        }
    decoding = decoding_of(model, outputs)
    if not decoding:
        return None
    return {
        "wanted": wanted,
        "thresholds": own_thresholds(head.labels, model.selection),
        "decoding": decoding,
        "points": decoding.levels[0].coding.points,
        "nms": head.nms or decoding.nms,
    }


def _can_predict_in_c(model: Model) -> bool:
    """Return whether the model takes one image of a fixed size, and runs wholly on the device."""
    graph = model.graph
    shape = model.image_shape
    if not shape or shape[2] not in (1, 3) or len(graph.inputs) > 1 or graph.input_shape[0] != 1:
        return False
    return not (graph.tail or model.timing_only or model.own_size)
