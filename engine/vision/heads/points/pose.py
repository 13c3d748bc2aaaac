"""The `pose` head, which reads keypoints in five styles of output.

- `table`: YOLO's table of candidates, each of which ends in its keypoints.
- `single-pose`: MoveNet's 1 x 1 x keypoints x 3, with y, x and a score for each keypoint.
- `multi-pose`: MoveNet's 1 x 6 x 56, with 17 such keypoints, a box and a score for each person.
- `heat-maps`: a map for each keypoint, whose peak is its position.
- `simcc`: RTMPose's two outputs, which score two bins a pixel for each keypoint's x and y.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from engine.graph.ops import Array
from engine.input_settings import Preprocessing
from engine.vision.heads.base import (
    IMAGENET,
    LETTERBOX,
    Candidates,
    Context,
    Decoder,
    Family,
    require,
    require_scores,
    sigmoid,
)
from engine.vision.heads.detectors.extended import SETTINGS, ExtendedTable, find_table
from engine.vision.heads.geometry import channels_are_last, is_map
from engine.vision.parts import Boxes, Keypoints, Part

Style = Literal["table", "single-pose", "multi-pose", "heat-maps", "simcc"]

BODY_KEYPOINTS = 17
"""The number of keypoints in COCO's skeleton of a person."""
_BODY_VALUES = 3 * BODY_KEYPOINTS
_MULTI_POSE_SHAPE = (6, _BODY_VALUES + 5)

_SIMCC_BINS_PER_PIXEL = 2
_RTMPOSE = Family("RTMPose", replace(IMAGENET, resize="letterbox", fill=0))

_MIN_KEYPOINT_SCORE = 0.2
"""A keypoint of MoveNet or a heat map is shown from this score on. YOLO's scores run higher."""
_LOWEST_HEAT = -2
"""Heat maps that are trained by regression dip only slightly below 0, so lower ones are logits."""
_MAX_FRACTION = 4
"""If no candidate's keypoint lies beyond this, the coordinates are fractions of the input."""


def style_of(context: Context) -> Style:
    """Return the style of pose output that the first output's shape suggests."""
    shape = context.shapes[0]
    if _simcc_outputs(context):
        return "simcc"
    if len(shape) == 4 and (shape[1], shape[3]) == (1, 3):
        return "single-pose"
    if len(shape) == 4:
        require(is_map(shape[2:], context.size) or is_map(shape[1:3], context.size))
        return "heat-maps"
    if shape[1:] == _MULTI_POSE_SHAPE and not context.head.keypoints:
        return "multi-pose"
    return "table"


def _simcc_outputs(context: Context) -> tuple[int, int] | None:
    """Return the indices of SimCC's outputs for x and for y, if the model has those."""
    if len(context.shapes) != 2:
        return None
    # For a square input, only the names tell the two apart.
    orders = [(1, 0)] if context.output_name(0).lower().endswith("_y") else [(0, 1), (1, 0)]
    for order in orders:
        batch_and_keypoints = context.shapes[0][:2]
        expected = [(*batch_and_keypoints, _SIMCC_BINS_PER_PIXEL * side) for side in context.size]
        if [context.shapes[index] for index in order] == expected:
            return order
    return None


def _simcc_points(context: Context, outputs: Sequence[Array]) -> Array:
    """Return each keypoint's best bins as fractions, and the lower of their two scores."""
    xs, ys = (outputs[index][0] for index in _simcc_outputs(context) or ())
    scores = np.minimum(xs.max(axis=1), ys.max(axis=1)).clip(0, 1)
    return np.stack([xs.argmax(axis=1) / xs.shape[1], ys.argmax(axis=1) / ys.shape[1], scores], -1)


def _keypoint_table(context: Context) -> tuple[ExtendedTable, int]:
    """Return the layout of YOLO's table, and the number of values in a keypoint (2 or 3)."""
    head = context.head
    if head.keypoints:
        count = head.keypoints[0]
        values_per_keypoint = head.keypoints[1] if len(head.keypoints) > 1 else 3
        return find_table(context, lambda room: count * values_per_keypoint), values_per_keypoint
    class_count = len(head.labels) or 1
    table = find_table(context, lambda room: _guess_keypoint_values(room, class_count))
    return table, 2 if table.extra_count % 3 else 3


def _guess_keypoint_values(room: int, class_count: int) -> int:
    """Return how many of a candidate's values are keypoints, or 0 if no number fits.

    `room` is the number of values that follow the box and the first class's score.
    """
    if 0 <= room - _BODY_VALUES < 3:  # This is COCO's skeleton, with up to three classes.
        return _BODY_VALUES
    for values_per_keypoint in 3, 2:
        for count in room - (class_count - 1), room, _BODY_VALUES:
            if 0 < count <= room and count % values_per_keypoint == 0:
                return count
    return 0


def _count_classes(context: Context) -> int | None:
    if style_of(context) != "table":
        return 1
    table, _ = _keypoint_table(context)
    return table.class_count


def keypoint_count(context: Context) -> int:
    """Return the number of keypoints in a pose."""
    style = style_of(context)
    shape = context.shapes[0]
    if style == "table":
        table, values_per_keypoint = _keypoint_table(context)
        return table.extra_count // values_per_keypoint
    if style == "multi-pose":
        return BODY_KEYPOINTS
    if style == "single-pose":
        return shape[2] or 0
    if style == "simcc":
        return shape[1] or 0
    return shape[3 if _has_channels_last(context) else 1] or 0


def _has_channels_last(context: Context) -> bool:
    return channels_are_last(context.shapes[0], context.size, context.preprocessing.channels_last)


def _decode(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    style = style_of(context)
    if style == "table":
        return _decode_table(context, outputs, floor)
    output = outputs[0][0]
    if style == "simcc":
        points = _simcc_points(context, outputs)[None]
    elif style == "heat-maps":
        points = _peaks(output.transpose(2, 0, 1) if _has_channels_last(context) else output)[None]
    else:
        points = output
        if style == "multi-pose":
            points = output[:, :_BODY_VALUES].reshape(-1, BODY_KEYPOINTS, 3)
        require_scores(points[..., 2])
        points = points[..., [1, 0, 2]]  # MoveNet gives y before x.
    width, height = context.size
    points = (points * (width, height, 1)).astype(np.float32)

    if style == "multi-pose":  # A row ends in top, left, bottom, right and the score.
        boxes = output[:, [-4, -5, -2, -3]] * (width, height, width, height)
        found = Candidates(np.zeros(len(output)), output[:, -1], boxes)
    else:
        found = _enclosing_candidate(points[0])
    return [found.ranked(context, "none"), Keypoints(points[found.order], _MIN_KEYPOINT_SCORE)]


def _enclosing_candidate(points: Array) -> Candidates:
    """Return a box around the visible keypoints of one pose, with their mean score."""
    scores = points[:, 2]
    visible = points[scores >= min(_MIN_KEYPOINT_SCORE, scores.max())]
    # One or two visible keypoints are no evidence of a person, so then all the scores count.
    counted_scores = visible[:, 2] if len(visible) > 2 else scores
    box = np.hstack([visible[:, :2].min(axis=0) - 1, visible[:, :2].max(axis=0) + 1])
    return Candidates(np.zeros(1), counted_scores.mean(keepdims=True), box[None])


def _peaks(maps: Array) -> Array:
    """Return the x and y of each heat map's peak as fractions of its size, and the peak's score."""
    _, height, width = maps.shape
    flat = maps.reshape(len(maps), -1)
    rows, columns = np.divmod(flat.argmax(axis=1), width)
    peaks = flat.max(axis=1)
    scores = sigmoid(peaks) if flat.min() < _LOWEST_HEAT else peaks.clip(0, 1)
    return np.stack([columns / width, rows / height, scores], axis=-1)


def _decode_table(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    table, values_per_keypoint = _keypoint_table(context)
    boxes, values = table.read(context, outputs, floor)
    count = table.extra_count // values_per_keypoint
    points = np.ones((len(values), count, 3), np.float32)
    points[..., :values_per_keypoint] = values.reshape(len(values), count, values_per_keypoint)
    require_scores(points[..., 2], "If its keypoints have no scores, pass --keypoints N,2.")
    first_xs = table.rows(outputs)[:, -table.extra_count]
    if context.head.table.box_units != "pixels" and first_xs.max(initial=0) < _MAX_FRACTION:
        points[..., :2] *= context.size
    return [boxes, Keypoints(points, scored=values_per_keypoint == 3)]


def _usual_preprocessing(context: Context) -> Preprocessing:
    style = style_of(context)
    if style == "table":
        return LETTERBOX
    if style == "heat-maps":
        return IMAGENET
    return replace(LETTERBOX, scale=(1.0,), fill=0)  # MoveNet takes bytes, padded with black.


POSE = Decoder(
    needs="a table of boxes with keypoints, MoveNet's or SimCC's outputs, or heat maps",
    parts=(Boxes, Keypoints),
    count_classes=_count_classes,
    decode=_decode,
    preprocessing=_usual_preprocessing,
    settings=SETTINGS,
    family=lambda context: _RTMPOSE if style_of(context) == "simcc" else None,
)
