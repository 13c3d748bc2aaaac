"""The `centroids` head, for Edge Impulse's FOMO, which marks the cells at objects' centres.

Its output is a coarse map with a softmax over the classes, of which the first is the background.
Neighbouring cells of one class are one object.
"""

from collections.abc import Sequence

import numpy as np

from engine.graph.ops import Array
from engine.input_settings import Preprocessing
from engine.vision.heads.base import (
    Candidates,
    Context,
    Decoder,
    Family,
    are_scores,
    require,
    softmax,
)
from engine.vision.heads.dense import map_layout, planes_of_map
from engine.vision.parts import Boxes, Keypoints, Part


def _count_classes(context: Context) -> int:
    layout = map_layout(context)
    require(layout.channels > 1 and layout.width < context.size[0])
    return layout.channels


def _decode(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    import cv2

    cells = planes_of_map(context, outputs).transpose(1, 2, 0)
    probabilities = cells if are_scores(cells) else softmax(cells)
    best = probabilities.argmax(axis=-1)
    cell_size = np.divide(context.size, best.shape[::-1])
    found = []
    for index in np.unique(best[best > 0]).tolist():
        count, groups = cv2.connectedComponents((best == index).astype(np.uint8), connectivity=8)
        for group in range(1, count):
            rows, columns = np.nonzero(groups == group)
            scores = probabilities[rows, columns, index]
            positions = np.column_stack([columns, rows])
            centre = np.average(positions + 0.5, axis=0, weights=scores) * cell_size
            box = np.array([positions.min(axis=0), positions.max(axis=0) + 1]) * cell_size
            found.append([index, *box.ravel(), *centre, scores.max()])
    table = np.array(found, np.float32).reshape(-1, 8)
    candidates = Candidates(indices=table[:, 0], scores=table[:, 7], boxes=table[:, 1:5])
    centres = table[candidates.order, None, 5:]
    return [candidates.ranked(context, "none"), Keypoints(centres, min_score=0)]


CENTROIDS = Decoder(
    needs="a coarse map of each class's scores, with the background first",
    parts=(Boxes, Keypoints),
    count_classes=_count_classes,
    decode=_decode,
    settings=(),
    family=Family("FOMO", Preprocessing(), threshold=0.5),
)
