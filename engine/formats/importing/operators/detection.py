"""The end of an SSD, which some formats have as one layer: box decoding and then NMS."""

from typing import NamedTuple

from engine.formats.importing.operators.movement import concat, part
from engine.formats.importing.values import Value, apply_all, binary, unary
from engine.graph import ops
from engine.graph.ops import Array


class Detections(NamedTuple):
    """The outputs of `ops.NonMaxSuppression`."""

    boxes: Value
    classes: Value
    scores: Value
    total: Value
    """How many boxes were found."""
    indices: Value


def suppress(op: ops.NonMaxSuppression, boxes: Value, scores: Value) -> Detections:
    return Detections(*apply_all(op, boxes, scores))


def decode_boxes(offsets: Value, anchors: Array, factors: Array) -> Value:
    """Return corners, from offsets of 1 x N x 4 that are relative to `anchors`.

    An anchor is a centre and a size. The offsets, times `factors`, are the centre's shift as a
    fraction of that size, and the logarithm of the size's ratio.
    """
    sizes = anchors[:, 2:]
    shifts = binary("mul", part(offsets, 0, 2), factors[..., :2] * sizes)
    centres = binary("add", shifts, anchors[:, :2])
    ratios = unary("exp", binary("mul", part(offsets, 2, 4), factors[..., 2:]))
    halves = binary("mul", ratios, sizes / 2)
    return concat([binary("sub", centres, halves), binary("add", centres, halves)], -1)
