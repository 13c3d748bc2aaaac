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
from engine.vision.heads.levels import Decoding, Level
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
    by_level = []
    first_anchor = 0
    for level in decoding.levels:
        found = _decode_level(level, outputs, floor)
        by_level.append(found._replace(anchors=found.anchors + first_anchor))
        first_anchor += level.count
    return Found(*(np.concatenate(arrays) for arrays in zip(*by_level, strict=True)))


def ranked(
    decoding: Decoding, context: Context, outputs: Sequence[Array], floor: float
) -> tuple[Boxes, Found]:
    """Return the boxes that score above `floor`, best first, and their candidates in that order."""
    found = find_candidates(decoding, outputs, floor)
    order = np.argsort(-found.scores, kind="stable")[: decoding.limit]
    found = Found(*(array[order] for array in found))
    boxes = Candidates(found.indices, found.scores, found.boxes).ranked(context, decoding.nms)
    return boxes, found


def decoded_parts(
    decoding: Decoding, context: Context, outputs: Sequence[Array], floor: float
) -> list[Part]:
    """Return the boxes, and their keypoints if the anchors have any."""
    boxes, found = ranked(decoding, context, outputs, floor)
    if not found.points.shape[1]:
        return [boxes]
    scores = np.ones((*found.points.shape[:2], 1), np.float32)
    return [boxes, Keypoints(np.concatenate([found.points, scores], axis=-1), scored=False)]


def _decode_level(level: Level, outputs: Sequence[Array], floor: float) -> Found:
    coding = level.coding
    cells, anchors, classes, scores = _scored_anchors(level, outputs, floor)
    grid_positions = np.stack([cells % max(level.columns, 1), cells // max(level.columns, 1)], 1)
    centres = (grid_positions + coding.offset) * level.cell_size
    anchor_sizes = np.array(level.anchors)[anchors]
    unit = anchor_sizes if coding.shift == "anchor" else np.full_like(centres, level.cell_size)
    unit = unit * coding.variances[0]

    def as_pairs(values: Array) -> Array:
        pairs = values.reshape(len(values), values.shape[1] // 2, 2)
        return pairs[..., ::-1] if coding.y_first else pairs

    values = level.values(outputs, level.boxes, 4 * coding.bins)[cells, anchors]
    first, second = as_pairs(_box_values(coding, values)).transpose(1, 0, 2)
    if coding.box == "centres":
        sizes = _SIZE_FUNCTIONS[coding.size](second * coding.variances[1]) * anchor_sizes
        boxes = corners(centres + first * unit, sizes)
    else:
        sign = -1 if coding.box == "distances" else 1
        boxes = np.hstack([centres + sign * first * unit, centres + second * unit])

    points = np.zeros((len(cells), 0, 2))
    if level.points:
        values = level.values(outputs, level.points, 2 * coding.points)[cells, anchors]
        points = centres[:, None] + as_pairs(values) * unit[:, None]
    return Found(classes, scores, boxes, points, cells * len(level.anchors) + anchors)


def _box_values(coding: Coding, values: Array) -> Array:
    """Return the four numbers of each box, after any distribution or sigmoid."""
    if coding.bins > 1:
        values = softmax(values.reshape(-1, 4, coding.bins)) @ np.arange(coding.bins)
    if coding.box_sigmoid == "centre":
        return np.hstack([sigmoid(values[:, :2]), values[:, 2:]])
    return sigmoid(values) if coding.box_sigmoid == "all" else values


def _scored_anchors(
    level: Level, outputs: Sequence[Array], floor: float
) -> tuple[Array, Array, Array, Array]:
    """Return the cell, anchor, class and score of each candidate that scores above `floor`."""
    coding = level.coding
    if coding.class_rule == "listed":
        values = level.values(outputs, level.scores, 2)
        cells, anchors = np.nonzero(values[..., 0] > floor)
        return cells, anchors, values[cells, anchors, 1], values[cells, anchors, 0]

    values = level.values(outputs, level.scores, level.score_count)
    first_class = 1 if coding.background == "first" else 0
    objects = slice(first_class, -1 if coding.background == "last" else None)
    activate = np.asarray if coding.activation == "none" else sigmoid

    # Most anchors hold nothing, so a cheap upper bound of the score rules them out first.
    objectness = None
    if level.objectness:
        objectness = activate(level.values(outputs, level.objectness, 1)[..., 0])
        is_likely = _may_pass(level, objectness, floor)
    elif coding.activation == "softmax":
        is_likely = np.ones(values.shape[:2], bool)
    else:
        is_likely = activate(values[..., objects].max(axis=-1)) > floor
    cells, anchors = np.nonzero(is_likely)

    likely = values[cells, anchors]
    scores = (softmax(likely) if coding.activation == "softmax" else activate(likely))[:, objects]
    if coding.class_rule == "best":
        best = scores.argmax(axis=1)
        scores = np.take_along_axis(scores, best[:, None], axis=1)
    if objectness is not None:
        scores = _with_objectness(coding, scores, objectness[cells, anchors, None])
    rows, columns = np.nonzero(scores > floor)
    classes = best[rows] if coding.class_rule == "best" else columns
    return cells[rows], anchors[rows], classes + first_class, scores[rows, columns]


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
