"""Detectors that end in TFLite's Detection_PostProcess or OpenVINO's DetectionOutput."""

from collections.abc import Sequence

import numpy as np

from engine.graph.ops import Array
from engine.vision.heads.base import Candidates, Context, Decoder, Misfit, require, require_scores
from engine.vision.parts import Boxes, Part


def _places(context: Context) -> tuple[int, list[int]]:
    """The output of boxes, and those of classes and scores if they are apart, in any order."""
    for place, shape in enumerate(context.shapes):
        columns = [n for n, other in enumerate(context.shapes) if other == shape[:2]]
        if len(shape) == 4 and (shape[1], shape[3]) == (1, 7):
            return place, []
        if len(shape) == 3 and shape[2] == 4 and len(columns) == 2:
            return place, columns
    raise Misfit


def _classes(context: Context) -> int | None:
    _places(context)
    return context.head.classes


def _decode(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    place, columns = _places(context)
    if columns:
        classes, scores = (outputs[n][0] for n in columns)
        if (classes != classes.round()).any() or scores.max() > 1.5:
            classes, scores = scores, classes
        boxes = outputs[place][0][:, [1, 0, 3, 2]]
    else:
        rows = outputs[place][0, 0]
        rows = rows[np.logical_and.accumulate(rows[:, 0] >= 0)]
        classes, scores, boxes = rows[:, 1], rows[:, 2], rows[:, 3:]
    require_scores(scores)
    require((classes == classes.round()).all(), "Classes are not whole numbers.")
    kept = scores > floor
    return [
        Candidates(classes[kept], scores[kept], boxes[kept] * (context.size * 2)).ranked(
            context, "none"
        )
    ]


SSD = Decoder(
    "an output of 1 x 1 x boxes x 7, or boxes, classes and scores as three",
    (Boxes,),
    _classes,
    _decode,
)
