"""The end of an SSD, which both formats have as one layer: decoding on the device, then NMS."""

import math

from engine.formats.foreign.words import call
from engine.formats.importing.values import Value, apply, reshape
from engine.formats.onnx.importers.selection import gather
from engine.formats.onnx.suppression import Suppression
from engine.graph.ops import Array


def part(x: Value, start: int, stop: int, axis: int = -1) -> Value:
    return call("Slice", x, [start], [stop], [axis])


def decoded(offsets: Value, anchors: Array, factors: Array) -> Value:
    """Corners, from 1 x N x 4 offsets of centres and logarithms of sizes, times `factors`.

    `anchors` are centres and sizes.
    """
    sizes = anchors[:, 2:]
    centres = call(
        "Add", call("Mul", part(offsets, 0, 2), factors[..., :2] * sizes), anchors[:, :2]
    )
    halves = call("Mul", call("Exp", call("Mul", part(offsets, 2, 4), factors[..., 2:])), sizes / 2)
    return call("Concat", call("Sub", centres, halves), call("Add", centres, halves), axis=-1)


def survivors(rule: Suppression, boxes: Value, scores: Value) -> tuple[Value, Value, Value, Value]:
    """Columns that say of each row whether it has a box, and its class, number and score."""
    rows = apply(rule, boxes, scores)
    found = call("Greater", part(rows, 0, 1), -0.5)
    classes, numbers = (call("Max", part(rows, n, n + 1), 0.0) for n in (0, 1))
    places = call("Add", call("Mul", classes, float(scores.shape[2])), numbers)
    return found, classes, numbers, gather(reshape(scores, (math.prod(scores.shape),)), places, 0)


def rows_of(table: Value, numbers: Value) -> Value:
    """`table` is 1 x N x columns."""
    return gather(reshape(table, table.shape[1:]), reshape(numbers, numbers.shape[:1]), 0)
