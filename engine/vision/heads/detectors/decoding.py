"""The one decoder for every detector that has a fixed set of candidates.

A head describes a model's outputs as a `Decoding`: for each level of anchors, where its values lie
in the outputs and how they are coded. engine/exporting/c/decode.h is this module in C.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from engine.anchors import Coding
from engine.graph.ops import Array
from engine.vision.heads.base import Candidates, Context, corners, sigmoid, softmax
from engine.vision.heads.levels import Decoding, Level, Likely
from engine.vision.parts import Boxes, Keypoints, Part

_SIZE_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "exp": np.exp,
    "linear": np.asarray,
    "square": np.square,
    "abs": np.abs,
}


class Found(NamedTuple):
    """Decoded candidates, in the order of their anchors."""

    indices: Array
    scores: Array
    boxes: Array
    points: Array
    """The keypoints as [candidate][point][x, y]."""
    anchors: Array
    """The position of each candidate's anchor among those of all levels."""


def find_candidates(decoding: Decoding, outputs: Sequence[Array], floor: float) -> Found:
    """Return the candidates that score above `floor`, in the pixels of the network's input."""
    return _decode_levels(decoding, _likely_on_levels(decoding, outputs, floor), floor)


def ranked(
    decoding: Decoding, context: Context, outputs: Sequence[Array], floor: float
) -> tuple[Boxes, Found]:
    """Return the boxes that score above `floor`, best first, and their candidates in that order."""
    return _ranked(decoding, context, find_candidates(decoding, outputs, floor))


def decoded_parts(
    decoding: Decoding, context: Context, outputs: Sequence[Array], floor: float
) -> list[Part]:
    """Return the boxes, and their keypoints if the anchors have any."""
    return parts_of_likely(decoding, context, _likely_on_levels(decoding, outputs, floor), floor)


def parts_of_likely(
    decoding: Decoding, context: Context, by_level: Sequence[Likely], floor: float
) -> list[Part]:
    """Return `decoded_parts`, given the likely anchors of each level in place of the outputs."""
    boxes, found = _ranked(decoding, context, _decode_levels(decoding, by_level, floor))
    if not found.points.shape[1]:
        return [boxes]
    scores = np.ones((*found.points.shape[:2], 1), np.float32)
    return [boxes, Keypoints(np.concatenate([found.points, scores], axis=-1), scored=False)]


def _ranked(decoding: Decoding, context: Context, found: Found) -> tuple[Boxes, Found]:
    order = np.argsort(-found.scores, kind="stable")[: decoding.limit]
    found = Found(*(array[order] for array in found))
    boxes = Candidates(found.indices, found.scores, found.boxes).ranked(context, decoding.nms)
    return boxes, found


def _decode_levels(decoding: Decoding, by_level: Sequence[Likely], floor: float) -> Found:
    decoded: list[Found] = []
    first_anchor = 0
    for level, likely in zip(decoding.levels, by_level, strict=True):
        if len(likely.cells) or not decoded:  # The first level gives the arrays their shapes.
            found = _decode_level(level, likely, floor)
            decoded.append(found._replace(anchors=found.anchors + first_anchor))
        first_anchor += level.count
    if len(decoded) == 1:
        return decoded[0]
    return Found(*(np.concatenate(arrays) for arrays in zip(*decoded, strict=True)))


def _decode_level(level: Level, likely: Likely, floor: float) -> Found:
    coding = level.coding
    rows, classes, scores = _scored_rows(coding, likely, floor)
    cells, anchors = likely.cells[rows], likely.anchors[rows]
    grid_positions = np.transpose(np.divmod(cells, max(level.columns, 1))[::-1])
    centres = (grid_positions + coding.offset) * level.cell_size
    anchor_sizes = np.array(level.anchors)[anchors]
    unit = anchor_sizes if coding.shift == "anchor" else np.full_like(centres, level.cell_size)
    unit = unit * coding.variances[0]

    def as_pairs(values: Array) -> Array:
        pairs = values.reshape(len(values), values.shape[1] // 2, 2)
        return pairs[..., ::-1] if coding.y_first else pairs

    first, second = as_pairs(_box_values(coding, likely.boxes[rows])).transpose(1, 0, 2)
    if coding.box == "centres":
        sizes = _SIZE_FUNCTIONS[coding.size](second * coding.variances[1]) * anchor_sizes
        boxes = corners(centres + first * unit, sizes)
    else:
        sign = -1 if coding.box == "distances" else 1
        boxes = np.hstack([centres + sign * first * unit, centres + second * unit])

    points = centres[:, None] + as_pairs(likely.points[rows]) * unit[:, None]
    return Found(classes, scores, boxes, points, cells * len(level.anchors) + anchors)


def _box_values(coding: Coding, values: Array) -> Array:
    """Return the four numbers of each box, after any distribution or sigmoid."""
    if coding.bins > 1:
        values = softmax(values.reshape(-1, 4, coding.bins)) @ np.arange(coding.bins)
    if coding.box_sigmoid == "centre":
        return np.hstack([sigmoid(values[:, :2]), values[:, 2:]])
    return sigmoid(values) if coding.box_sigmoid == "all" else values


def _likely_on_levels(decoding: Decoding, outputs: Sequence[Array], floor: float) -> list[Likely]:
    return [_likely_anchors(level, outputs, floor) for level in decoding.levels]


def _likely_anchors(level: Level, outputs: Sequence[Array], floor: float) -> Likely:
    """Rule out most anchors by a cheap upper bound of their score.

    The kernels in engine/kernels/frames do the same on the device.
    """
    coding = level.coding
    fields = [level.values(outputs, view or level.boxes, length) for view, length in level.fields]
    _, objectness, scores, _ = fields
    if coding.class_rule == "listed":
        is_likely = scores[..., 0] > floor
    elif level.objectness:
        is_likely = _may_pass(level, _activated(coding, objectness[..., 0]), floor)
    elif coding.activation == "softmax":
        is_likely = np.ones(scores.shape[:2], bool)
    else:
        is_likely = _activated(coding, scores[..., coding.object_classes].max(axis=-1)) > floor
    cells, anchors = np.nonzero(is_likely)
    return Likely(cells, anchors, *(field[cells, anchors] for field in fields))


def _scored_rows(coding: Coding, likely: Likely, floor: float) -> tuple[Array, Array, Array]:
    """Return the row, the class and the score of each candidate that scores above `floor`."""
    if coding.class_rule == "listed":
        return np.arange(len(likely.scores)), likely.scores[:, 1], likely.scores[:, 0]
    objects = coding.object_classes
    if coding.activation == "softmax":
        scores = softmax(likely.scores)[:, objects]
    else:
        scores = _activated(coding, likely.scores)[:, objects]
    if coding.class_rule == "best":
        best = scores.argmax(axis=1)
        scores = scores[np.arange(len(best)), best, None]
    if likely.objectness.shape[1]:
        scores = _with_objectness(coding, scores, _activated(coding, likely.objectness))
    rows, columns = np.nonzero(scores > floor)
    classes = best[rows] if coding.class_rule == "best" else columns
    return rows, classes + objects.start, scores[rows, columns]


def _activated(coding: Coding, values: Array) -> Array:
    return values if coding.activation == "none" else sigmoid(values)


def _may_pass(level: Level, objectness: Array, floor: float) -> Array:
    """Return which anchors have enough objectness to score above `floor` with some class."""
    lowest = floor
    if level.is_yolov1:
        lowest = 0
    elif level.coding.objectness == "geometric-mean":
        lowest = floor * abs(floor)
    may_pass = objectness > lowest
    if level.one_box_a_cell:
        may_pass &= np.arange(len(level.anchors)) == objectness.argmax(axis=1, keepdims=True)
    return may_pass


def _with_objectness(coding: Coding, scores: Array, objectness: Array) -> Array:
    if coding.objectness == "alone":
        return np.broadcast_to(objectness, scores.shape)
    product = scores * objectness
    return np.sqrt(product.clip(0)) if coding.objectness == "geometric-mean" else product
