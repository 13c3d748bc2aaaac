"""Recognise DETRs, and the detectors that give masks, keypoints or angles with their boxes."""

import math

import numpy as np

from engine.errors import ModelError
from engine.graph.ops import Array, show
from engine.output_settings import HeadKind
from engine.vision.heads.base import MAX_SCORE, MIN_SCORE, Context, are_integers
from engine.vision.heads.classify import holds_probabilities
from engine.vision.heads.detectors import detr
from engine.vision.heads.detectors.extended import oriented_table
from engine.vision.heads.geometry import is_pyramid
from engine.vision.heads.guessing.guess import Guess
from engine.vision.heads.guessing.last_layers import LastLayers, index_of_value
from engine.vision.heads.points.pose import BODY_KEYPOINTS, style_of

_YOLO_POSE_VALUES = 5 + 3 * BODY_KEYPOINTS
"""A candidate of YOLO's pose model has a box, a score and COCO's keypoints."""
_MIN_ROWS_FOR_CORRELATION = 16
_MIN_CORRELATION = 0.7
"""A value that correlates this strongly with its box's x or y is a coordinate too."""
_PI_TOLERANCE = 0.02
"""A constant this close to pi is taken for pi, which may have been quantised."""


def guess_special_detector(
    context: Context, kinds: list[HeadKind], last_layers: LastLayers | None
) -> Guess | None:
    """Return a guess of `segment`, `detr`, `pose` or `obb`, or None if there is no evidence.

    `kinds` are the heads that fit the outputs' shapes.
    """
    if "segment" in kinds:
        return Guess("segment", "its table of boxes and its prototypes")
    if "detr" in kinds:
        evidence = _evidence_for_detr(context)
        if evidence:
            return Guess("detr", evidence)
    if "pose" in kinds and style_of(context) in ("single-pose", "multi-pose"):
        is_body = style_of(context) == "multi-pose" or context.shapes[0][2] == BODY_KEYPOINTS
        return Guess("pose", "the output's shape, which is MoveNet's") if is_body else None
    if ("pose" in kinds or "obb" in kinds) and "boxes-scores" not in kinds:
        return _guess_pose_or_obb(context, kinds, last_layers)
    return None


def _evidence_for_detr(context: Context) -> str:
    """Return what shows that the model is a DETR, as a noun phrase, or "" if nothing does."""
    boxes_output, other_outputs = detr.find_outputs(context)
    if not other_outputs:
        return ""
    classes_output = other_outputs[0]
    if len(context.shapes[classes_output]) == 2:
        # An SSD has such lists too, but it has a fourth output, and takes no image size.
        has_integer_classes = context.is_integer[classes_output]
        if context.given_size or (has_integer_classes and len(context.shapes) < 4):
            return "its lists of classes, boxes and scores"
        return ""
    if is_pyramid(context.shapes[boxes_output][1], context.size):
        return ""
    # A DETR's boxes come from a sigmoid, and its class values are left as logits.
    classes_name = context.output_name(classes_output)
    boxes_name = context.output_name(boxes_output)
    is_likely = "logit" in classes_name or holds_probabilities(context.graph, boxes_name)
    if is_likely and not holds_probabilities(context.graph, classes_name):
        return "its queries' logits and boxes"
    return ""


def _guess_pose_or_obb(
    context: Context, kinds: list[HeadKind], last_layers: LastLayers | None
) -> Guess | None:
    """Look for keypoints or an angle at the end of each candidate of a YOLO table."""
    shape = context.shapes[0]
    if len(shape) != 3 or None in shape:
        return None
    # A candidate is a row unless the columns are a feature pyramid's cells. That also holds for a
    # network that outputs only its best candidates.
    in_columns = _pyramid_cells(context, shape[2]) > _pyramid_cells(context, shape[1])
    if last_layers:
        try:
            return _guess_from_values(context, kinds, last_layers, in_columns)
        except ModelError:  # The layers that run on the host cannot take random features.
            pass
    if shape[1 if in_columns else 2] == _YOLO_POSE_VALUES:
        message = (
            f"A candidate of {show(shape)} can be read in two ways. Pass --head pose if it is a "
            "box and a person's keypoints; or --head yolov8 if it has 52 classes."
        )
        return Guess("raw", message, blocking=True)
    return None


def _pyramid_cells(context: Context, length: int | None) -> int:
    """Return an axis's length if a feature pyramid has that many candidates, or else 0."""
    return length if length and is_pyramid(length, context.size) else 0


def _guess_from_values(
    context: Context, kinds: list[HeadKind], last_layers: LastLayers, in_columns: bool
) -> Guess | None:
    table = last_layers.outputs[0][0]
    rows = table.T if in_columns else table
    keypoints = _find_keypoints(rows)
    if keypoints:
        return Guess("pose", "its last values moving with their boxes", keypoints)
    if "obb" in kinds and _ends_in_angle(context, last_layers, rows):
        return Guess("obb", "its last value being an angle")
    return None


def _find_keypoints(rows: Array) -> tuple[int, ...]:
    """Return the number of keypoints that end each row and of values in each, or () if none do.

    A keypoint's x and y follow the position of its grid cell, as the box's do and no score does.
    """
    if len(rows) < _MIN_ROWS_FOR_CORRELATION:
        return ()
    with np.errstate(all="ignore"):
        standardised = np.nan_to_num((rows - rows.mean(axis=0)) / rows.std(axis=0))
    correlations = standardised[:, :2].T @ standardised / len(rows)
    follows_x, follows_y = correlations > _MIN_CORRELATION
    if follows_x[1]:  # On a grid, x and y are independent, so these are not coordinates.
        return ()
    value_count = rows.shape[1]
    for first in range(5, value_count - 1):
        for per_keypoint in 2, 3:
            count, remainder = divmod(value_count - first, per_keypoint)
            has_xs = follows_x[first::per_keypoint].all()
            has_ys = follows_y[first + 1 :: per_keypoint].all()
            if not remainder and has_xs and has_ys:
                return count, per_keypoint
    return ()


def _ends_in_angle(context: Context, last_layers: LastLayers, rows: Array) -> bool:
    """Return whether the last value of each row is an angle, and not one more class score."""
    table = oriented_table(context)
    if table.kind == "boxes":  # A row would be a box, a score, a class index and the angle.
        return are_integers(rows[:, 5]) and bool(0 <= rows[:, 4].min() <= rows[:, 4].max() <= 1)
    scores = rows[:, 4:-1]
    if table.kind != "yolov8" or scores.min() < 0 or scores.max() > 1:
        return False
    has_own_layer = False
    if (table.class_count or 0) > 1:  # With one, the two could also be objectness and a score.
        last_score = index_of_value(-2, table.in_columns)
        last_value = index_of_value(-1, table.in_columns)
        has_own_layer = last_layers.share_a_layer(last_score, last_value) is False
    cannot_be_score = rows[:, -1].min() < MIN_SCORE or rows[:, -1].max() > MAX_SCORE
    return has_own_layer or bool(cannot_be_score) or _uses_pi(last_layers)


def _uses_pi(last_layers: LastLayers) -> bool:
    """Return whether one of the layers takes pi as a constant, as YOLO does to scale its angles."""
    graph = last_layers.graph
    for node in graph.nodes:
        for name in node.inputs:
            constant = graph.constants.get(name)
            if constant is None or constant.size != 1:
                continue
            if abs(constant.item() - math.pi) < _PI_TOLERANCE:
                return True
    return False
