"""The `detections` head, for torchvision's detectors.

They decode and suppress their boxes themselves, and give a row for each object, with no batch axis:
N x 4 corners in pixels, N labels and N scores. Mask R-CNN adds N x 1 x height x width masks, and
Keypoint R-CNN adds N x keypoints x 3 positions and N x keypoints logits.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from engine.graph import ops
from engine.graph.ops import Array
from engine.input_settings import Preprocessing
from engine.vision.heads.base import (
    Candidates,
    Context,
    Decoder,
    Family,
    are_class_indices,
    require,
    require_scores,
    sigmoid,
)
from engine.vision.parts import Boxes, Keypoints, Masks, Part

_MASK_THRESHOLD = 0.5


class _Outputs(NamedTuple):
    """The index of each output."""

    boxes: int
    labels: int
    scores: int
    masks: int | None
    keypoints: int | None
    keypoint_scores: int | None


def _find_outputs(context: Context) -> _Outputs:
    def with_axes(count: int) -> list[int]:
        return [index for index, shape in enumerate(context.shapes) if len(shape) == count]

    tables = with_axes(2)
    lists = sorted(with_axes(1), key=lambda index: not context.is_integer[index])
    require(tables and context.shapes[tables[0]][1] in (4, None) and len(lists) == 2)
    require(context.is_integer[lists[0]] and not context.is_integer[lists[1]])
    return _Outputs(
        boxes=tables[0],
        labels=lists[0],
        scores=lists[1],
        masks=next(iter(with_axes(4)), None),
        keypoints=next(iter(with_axes(3)), None),
        keypoint_scores=next(iter(tables[1:]), None),
    )


def _count_classes(context: Context) -> int | None:
    """Return the number of labels, or else the number of scores that the last layers give a box."""
    _find_outputs(context)  # This checks the outputs' shapes.
    if context.head.labels:
        return len(context.head.labels)
    graph = context.graph
    # A second stage has one dense layer for the scores, and one with four times as many outputs.
    widths = {len(node.op.weight) for node in graph.nodes if isinstance(node.op, ops.Dense)}
    counts = [width for width in widths if 4 * width in widths]
    if counts and any(isinstance(node.op, ops.RoiAlign) for node in graph.nodes):
        return min(counts)
    softmaxes = [node for node in graph.nodes if isinstance(node.op, ops.Softmax)]
    return graph.shapes[softmaxes[-1].output][-1] if softmaxes else None


def _parts(context: Context) -> tuple[type[Part], ...]:
    found = _find_outputs(context)
    if found.masks is not None:
        return Boxes, Masks
    return (Boxes,) if found.keypoints is None else (Boxes, Keypoints)


def _decode(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    found = _find_outputs(context)
    scores = outputs[found.scores]
    require_scores(scores)
    require(are_class_indices(outputs[found.labels]), "Classes are not whole numbers.")
    require(outputs[found.boxes].shape == (len(scores), 4))
    everything = Candidates(outputs[found.labels], scores, outputs[found.boxes])
    rows = everything.order[: np.count_nonzero(scores > floor)]
    parts: list[Part] = [everything.subset(rows).ranked(context, "none")]

    if found.masks is not None:
        # Each object's mask is a prototype of its own, with the threshold moved to 0.
        masks = outputs[found.masks]
        planes = masks[rows, 0] - _MASK_THRESHOLD if masks.size else np.zeros((0, 1, 1), np.float32)
        weights = np.eye(len(rows), dtype=np.float32)
        parts.append(Masks(weights, planes, (0, 0, *context.size), context.size))
    elif found.keypoints is not None:
        points = outputs[found.keypoints][rows].copy()
        if found.keypoint_scores is not None:
            points[..., 2] = sigmoid(outputs[found.keypoint_scores][rows])
        parts.append(Keypoints(points, scored=found.keypoint_scores is not None))
    return parts


DETECTIONS = Decoder(
    needs="outputs of N x 4 boxes, N integer labels and N scores",
    parts=_parts,
    count_classes=_count_classes,
    decode=_decode,
    # The networks normalise their pixels themselves, and were trained without distortion.
    family=Family("torchvision's detectors", Preprocessing("letterbox-corner", fill=114), 0.5),
)
