"""Poses: YOLO's table, MoveNet's lists, and a heat map for each keypoint."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from engine.graph.ops import Array
from engine.model import Preprocessing
from engine.vision.heads.base import (
    IMAGENET,
    LETTERBOX,
    Candidates,
    Context,
    Decoder,
    require,
    require_scores,
    sigmoid,
)
from engine.vision.heads.extended import SETTINGS, Table, table_of
from engine.vision.heads.geometry import channels_are_last, is_map
from engine.vision.parts import Boxes, Keypoints, Part

BODY = 17
_FAINT = 0.2
"""MoveNet's and heat maps' scores are lower than YOLO's. A keypoint counts from this one."""
Style = Literal["table", "one", "several", "maps"]


def style_of(context: Context) -> Style:
    shape = context.shapes[0]
    if len(shape) == 4 and (shape[1], shape[3]) == (1, 3):
        return "one"
    if len(shape) == 4:
        require(is_map(shape[2:], context.size) or is_map(shape[1:3], context.size))
        return "maps"
    return "several" if shape[1:] == (6, 3 * BODY + 5) and not context.head.keypoints else "table"


def _table(context: Context) -> tuple[Table, int]:
    """With each keypoint's numbers. Unless they are stated, the labels' count or 17 tells."""
    head = context.head
    if head.keypoints:
        count, numbers = (*head.keypoints, 3)[:2]
        return table_of(context, lambda _: count * numbers), numbers

    def extra(most: int) -> int:
        ways = (most - len(head.labels or "1") + 1, most, 3 * BODY)
        fitting = [n for each in (3, 2) for n in ways if 0 < n <= most and n % each == 0]
        return 3 * BODY if 0 <= most - 3 * BODY < 3 else next(iter(fitting), 0)

    table = table_of(context, extra)
    return table, 2 if table.extra % 3 else 3


def _classes(context: Context) -> int | None:
    return _table(context)[0].classes if style_of(context) == "table" else 1


def keypoint_count(context: Context) -> int:
    style, shape = style_of(context), context.shapes[0]
    if style == "table":
        table, numbers = _table(context)
        return table.extra // numbers
    last = style == "maps" and _are_last(context)
    return BODY if style == "several" else shape[2 if style == "one" else 3 if last else 1] or 0


def _are_last(context: Context) -> bool:
    return channels_are_last(context.shapes[0], context.size, context.preprocessing.channels_last)


def _decode(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    style, y = style_of(context), outputs[0][0]
    if style == "table":
        return _from_table(context, outputs, floor)
    if style == "maps":
        points = _peaks(y.transpose(2, 0, 1) if _are_last(context) else y)[None]
    else:
        points = y[:, : 3 * BODY].reshape(-1, BODY, 3) if style == "several" else y
        require_scores(points[..., 2])
        points = points[..., [1, 0, 2]]
    points = (points * (*context.size, 1)).astype(np.float32)
    if style == "several":
        scores, boxes = y[:, -1], y[:, [-4, -5, -2, -3]] * (context.size * 2)
    else:
        seen = points[0, points[0, :, 2] >= min(_FAINT, points[0, :, 2].max())]
        scores = seen[:, 2].mean(keepdims=True) if len(seen) > 2 else points[..., 2].mean(axis=1)
        boxes = np.hstack([seen[:, :2].min(axis=0) - 1, seen[:, :2].max(axis=0) + 1])[None]
    found = Candidates(np.zeros(len(scores)), scores, boxes)
    return [found.ranked(context, "none"), Keypoints(points[found.order], _FAINT)]


def _peaks(maps: Array) -> Array:
    """Each peak's place in shares, and its height. Maps that go far below 0 hold logits."""
    flat = maps.reshape(len(maps), -1)
    rows, columns = np.divmod(flat.argmax(axis=1), maps.shape[2])
    heights = flat.max(axis=1)
    scores = sigmoid(heights) if flat.min() < -2 else heights.clip(0, 1)
    return np.stack([columns / maps.shape[2], rows / maps.shape[1], scores], axis=-1)


def _from_table(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    table, numbers = _table(context)
    boxes, extra = table.read(context, outputs, floor)
    points = np.ones((len(extra), table.extra // numbers, 3), np.float32)
    points[..., :numbers] = extra.reshape(len(extra), table.extra // numbers, numbers)
    require_scores(points[..., 2], "If its keypoints have no scores, pass --keypoints N,2.")
    every = table.rows(outputs)[:, -table.extra]
    if context.head.table.box_units != "pixels" and every.max(initial=0) < 4:
        points[..., :2] *= context.size
    return [boxes, Keypoints(points, scored=numbers == 3)]


def _usual(context: Context) -> Preprocessing:
    usual = {"table": LETTERBOX, "maps": IMAGENET}
    return usual.get(style_of(context), replace(LETTERBOX, scale=(1.0,), fill=0))


POSE = Decoder(
    "a table of boxes that are followed by keypoints, MoveNet's output, or heat maps",
    (Boxes, Keypoints),
    _classes,
    _decode,
    _usual,
    SETTINGS,
)
