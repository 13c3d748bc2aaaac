"""The `ssd` head, for detectors whose last layer has already decoded and suppressed the boxes.

TFLite's Detection_PostProcess gives boxes, classes and scores as separate outputs. OpenVINO's
DetectionOutput gives rows of the image's index, a class, a score and a box. In both, coordinates
are fractions of the input.
"""

from collections.abc import Sequence

import numpy as np

from engine.graph.ops import Array
from engine.vision.heads.base import (
    Candidates,
    Context,
    Decoder,
    Misfit,
    are_integers,
    require,
    require_scores,
)
from engine.vision.parts import Boxes, Part

_MAX_PLAUSIBLE_SCORE = 1.5
"""A list with a larger value cannot hold scores, so it holds the classes."""


def _find_outputs(context: Context) -> tuple[int, list[int]]:
    """Return the index of the output of boxes, and those of any lists of classes and scores."""
    for index, shape in enumerate(context.shapes):
        if len(shape) == 4 and (shape[1], shape[3]) == (1, 7):
            return index, []
        lists = [n for n, other in enumerate(context.shapes) if other == shape[:2]]
        if len(shape) == 3 and shape[2] == 4 and len(lists) == 2:
            return index, lists
    raise Misfit


def _count_classes(context: Context) -> int | None:
    _find_outputs(context)  # This checks the outputs' shapes.
    return context.head.classes


def _decode(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    boxes_output, lists = _find_outputs(context)
    if lists:
        # TensorFlow 1 and 2 export the two lists in opposite orders.
        classes, scores = (outputs[index][0] for index in lists)
        if not are_integers(classes) or scores.max() > _MAX_PLAUSIBLE_SCORE:
            classes, scores = scores, classes
        boxes = outputs[boxes_output][0][:, [1, 0, 3, 2]]  # TFLite gives y before x.
    else:
        rows = outputs[boxes_output][0, 0]
        rows = rows[np.logical_and.accumulate(rows[:, 0] >= 0)]  # An index of -1 ends the list.
        classes = rows[:, 1]
        scores = rows[:, 2]
        boxes = rows[:, 3:]
    require_scores(scores)
    require(are_integers(classes), "Classes are not whole numbers.")
    found = Candidates(classes, scores, boxes * (*context.size, *context.size))
    return [found.subset(scores > floor).ranked(context, "none")]


SSD = Decoder(
    needs="an output of 1 x 1 x boxes x 7, or three outputs of boxes, classes and scores",
    parts=(Boxes,),
    count_classes=_count_classes,
    decode=_decode,
)
