"""The four numbers of a detector's candidates: what their values say of them, and their corners."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from engine.graph.ops import Array, Size
from engine.model import BoxFormat, BoxTable
from engine.vision.heads.base import Shape, corners, require

_SHARES_END = 2.0
"""No place in shares lies beyond this, and in pixels some place does."""
_OFFSETS_END = 16
"""Nor does a centre's offset from its cell, or the logarithm of a size."""
_MOST_LOOKED_AT = 2048


def strides(rows: int | None, size: Size, anchors: int = 1) -> tuple[int, ...]:
    """The strides of the feature pyramid that has `rows` candidates; empty if none has."""
    for finest in (8, 4, 16):
        levels = [finest << level for level in range(5)]
        cells = np.cumsum([math.ceil(size[0] / s) * math.ceil(size[1] / s) for s in levels])
        if rows in (totals := (cells * anchors).tolist())[1:]:
            return tuple(levels[: totals.index(rows) + 1])
    return ()


def is_pyramid(rows: int | None, size: Size) -> bool:
    return bool(strides(rows, size) or strides(rows, size, anchors=3))


def settle(table: BoxTable, boxes: Array, size: Size, usual: BoxTable) -> BoxTable:
    """Fill in what `table` leaves open from all candidates' numbers, or else as is `usual`."""
    boxes = boxes[:: len(boxes) // _MOST_LOOKED_AT + 1] if _is_dense(boxes) else boxes
    boxes = boxes[boxes.any(axis=1) & (boxes != -1).any(axis=1)]  # Without rows that only pad.
    decoded = table.decoded
    if decoded is None:
        decoded = _are_decoded(boxes, usual.decoded is not False)
    box_format = table.box_format or _format(boxes, usual.box_format or "centres")
    places = boxes[:, :2] if box_format == "centres" else boxes[:, 2:]
    in_shares = decoded and places.max(initial=0) < _SHARES_END
    box_units = table.box_units or ("shares" if in_shares else "pixels")
    return replace(table, decoded=decoded, box_format=box_format, box_units=box_units)


def to_corners(table: BoxTable, boxes: Array, rows: Array, size: Size) -> Array:
    """In the input's pixels, for the `rows` of a table that is settled."""
    chosen = boxes[rows]
    if not table.decoded:
        problem = "Its boxes seem not to be decoded, which takes anchors that the model lacks."
        require(strides(len(boxes), size), f"{problem} If they are, pass --decoded.")
        cells = _cells(len(boxes), size)[rows]
        return corners(chosen[:, :2] + cells[:, :2], np.exp(chosen[:, 2:])) * cells[:, 2:]
    if table.box_format == "centres":
        chosen = corners(chosen[:, :2], chosen[:, 2:])
    elif table.box_format == "corners-yx":
        chosen = chosen[:, [1, 0, 3, 2]]
    return chosen * (size * 2) if table.box_units == "shares" else chosen


def describe(table: BoxTable) -> str:
    if not table.decoded:
        return "boxes not yet decoded"
    written = "centres and sizes" if table.box_format == "centres" else "corners"
    return f"boxes as {written} in {table.box_units}"


def _is_dense(boxes: Array) -> bool:
    return bool(boxes[:: len(boxes) // 16 + 1].any(axis=1).all())


def _are_decoded(boxes: Array, usual: bool) -> bool:
    if boxes.max(initial=0) > _OFFSETS_END:
        return True
    if len(boxes) and np.mean(boxes[:, 2:] < 0) > 0.05:
        return False
    if len(boxes) < 512 or not boxes[:, 1].std():
        return usual
    # A grid's candidates come row by row, so the heights of decoded ones climb with them.
    runs = boxes[: len(boxes) // 64 * 64, 1].reshape(64, -1).mean(axis=1)
    if runs.std() < 0.6 * boxes[:, 1].std():
        return False
    return usual or boxes[:, 2:].min() >= 0


def _format(boxes: Array, usual: BoxFormat) -> BoxFormat:
    """A corner is never beyond its opposite. Of many centres, some are beyond their sizes."""
    ordered = (boxes[:, 2:] >= boxes[:, :2]).all(axis=1)
    if len(boxes) >= 100 and ordered.mean() > 0.95 and np.ptp(boxes[:, 0]) > 0.5 * boxes.max():
        return "corners" if usual == "centres" else usual
    return "centres" if len(boxes) and ordered.mean() < 0.5 else usual


@lru_cache(maxsize=4)
def _cells(rows: int, size: Size) -> Array:
    """The column, row and stride of every cell."""
    levels = []
    for stride in strides(rows, size):
        row, column = np.indices((math.ceil(size[1] / stride), math.ceil(size[0] / stride)))
        levels.append(np.stack([column, row, np.full_like(row, stride)], axis=-1).reshape(-1, 3))
    return np.concatenate(levels)


def is_map(sides: Sequence[int | None], size: Size) -> bool:
    """Whether a height and a width have about the input's proportions."""
    height, width = (side or 0 for side in sides)
    return min(height, width) > 1 and 0.85 < width * size[1] / (height * size[0]) < 1.18


def channels_are_last(shape: Shape, size: Size, usual: bool) -> bool:
    """Of an output of four axes that covers the input."""
    first, last = is_map(shape[2:], size), is_map(shape[1:3], size)
    if first and last:  # The one that has the input's very proportions.
        first, last = ((h or 0) * size[0] == (w or 0) * size[1] for h, w in (shape[2:], shape[1:3]))
    return usual if first == last else last
