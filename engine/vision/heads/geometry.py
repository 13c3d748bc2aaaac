"""Infer how a detector codes its boxes and convert them to corners, and recognise output maps."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from engine.graph.ops import Array, Size
from engine.output_settings import BoxFormat, BoxTable
from engine.vision.heads.base import Shape, corners, require
from engine.vision.heads.levels import Level

_FINEST_STRIDES = (8, 4, 16)
"""The strides at which feature pyramids start, the commonest first."""
_MAX_PYRAMID_LEVELS = 5
YOLO_ANCHORS = 3
"""The number of anchors that YOLOv3 to YOLOv7 have in each cell."""

_MAX_FRACTION = 2.0
"""A coordinate that is a fraction of the input stays below this. Some in pixels will exceed it."""
_MAX_UNDECODED_VALUE = 16
"""An offset from a cell, or the logarithm of a size in cells, stays below this."""
_MAX_NEGATIVE_SIZES = 0.05
"""If a larger fraction of the sizes is negative, they are logarithms."""
_SAMPLED_BOXES = 2048
"""About this many boxes are enough to infer their coding from."""
_PADDING_PROBES = 16
"""This many evenly spaced rows are checked for padding before a table is sampled."""

_TREND_GROUPS = 64
_MIN_BOXES_FOR_TREND = 512
_MIN_TREND = 0.6
"""If the means of consecutive groups of boxes spread less than this fraction of the boxes' own
spread, the y values do not follow the rows of a grid."""

_MIN_BOXES_FOR_CORNERS = 100
_MIN_ORDERED_CORNERS = 0.95
"""Corners have right >= left and bottom >= top in at least this fraction of the boxes."""

_MAP_ASPECT_RANGE = (0.85, 1.18)
"""A map's aspect ratio divided by the input's lies in this range, despite rounding at strides."""


def strides(count: int | None, size: Size, anchors: int = 1) -> tuple[int, ...]:
    """Return the strides of the feature pyramid that has `count` candidates for an input size.

    The result is empty if no pyramid of two or more levels has that many.
    """
    width, height = size
    for finest in _FINEST_STRIDES:
        levels = [finest << level for level in range(_MAX_PYRAMID_LEVELS)]
        cells = [math.ceil(width / stride) * math.ceil(height / stride) for stride in levels]
        totals = (np.cumsum(cells) * anchors).tolist()
        if count in totals[1:]:
            return tuple(levels[: totals.index(count) + 1])
    return ()


def is_pyramid(count: int | None, size: Size) -> bool:
    """Return whether a feature pyramid with one or three anchors a cell has `count` candidates."""
    return bool(strides(count, size) or strides(count, size, YOLO_ANCHORS))


def infer_table(stated: BoxTable, boxes: Array, size: Size, usual: BoxTable) -> BoxTable:
    """Fill in the box settings that `stated` leaves open, from the four values of every box.

    Where the values do not decide, the setting comes from `usual`.
    """
    if not _has_padding(boxes):
        boxes = boxes[:: len(boxes) // _SAMPLED_BOXES + 1]
    # Networks that run their own NMS pad their output with rows of 0 or of -1.
    boxes = boxes[boxes.any(axis=1) & (boxes != -1).any(axis=1)]
    decoded = stated.decoded
    if decoded is None:
        decoded = _are_decoded(boxes, usually=usual.decoded is not False)
    box_format = stated.box_format or _infer_format(boxes, usual.box_format or "centres")
    coordinates = boxes[:, :2] if box_format == "centres" else boxes[:, 2:]
    are_fractions = decoded and coordinates.max(initial=0) < _MAX_FRACTION
    box_units = stated.box_units or ("shares" if are_fractions else "pixels")
    return replace(stated, decoded=decoded, box_format=box_format, box_units=box_units)


def to_corners(table: BoxTable, boxes: Array, size: Size) -> Array:
    """Return decoded boxes as left, top, right and bottom in the input's pixels.

    `table` must have all its box settings filled in, as `infer_table` does.
    """
    if table.box_format == "centres":
        boxes = corners(boxes[:, :2], boxes[:, 2:])
    elif table.box_format == "corners-yx":
        boxes = boxes[:, [1, 0, 3, 2]]
    return boxes * (*size, *size) if table.box_units == "shares" else boxes


def table_levels(table: BoxTable, whole: Level, size: Size) -> tuple[Level, ...]:
    """Return the levels of a table whose boxes are coded as `table` says.

    `whole` has a column for each candidate, and says where the values lie and how scores are coded.
    """
    if table.decoded:
        coding = replace(
            whole.coding,
            box="centres" if table.box_format == "centres" else "corners",
            y_first=table.box_format == "corners-yx",
            size="linear",
        )
        unit = size if table.box_units == "shares" else (1, 1)
        return (replace(whole, coding=coding, anchors=(unit,)),)

    problem = "Its boxes seem not to be decoded, which takes anchors that the model lacks."
    require(strides(whole.columns, size), f"{problem} If they are, pass --decoded.")
    levels = []
    start = 0
    for stride in strides(whole.columns, size):
        level = replace(
            whole,
            coding=replace(whole.coding, offset=0),
            columns=math.ceil(size[0] / stride),
            rows=math.ceil(size[1] / stride),
            cell_size=(stride, stride),
            anchors=((stride, stride),),
            boxes=whole.boxes.after(cells=start),
            scores=whole.scores.after(cells=start),
            objectness=whole.objectness and whole.objectness.after(cells=start),
        )
        levels.append(level)
        start += level.count
    return tuple(levels)


def describe(table: BoxTable) -> str:
    """Return a phrase that tells the user how the boxes are coded."""
    if not table.decoded:
        return "boxes not yet decoded"
    form = "centres and sizes" if table.box_format == "centres" else "corners"
    units = "fractions of the input" if table.box_units == "shares" else "pixels"
    return f"boxes as {form} in {units}"


def _has_padding(boxes: Array) -> bool:
    return not boxes[:: len(boxes) // _PADDING_PROBES + 1].any(axis=1).all()


def _are_decoded(boxes: Array, usually: bool) -> bool:
    """Return whether the boxes are coordinates, and not offsets from cells with log sizes."""
    if boxes.max(initial=0) > _MAX_UNDECODED_VALUE:
        return True
    if len(boxes) and np.mean(boxes[:, 2:] < 0) > _MAX_NEGATIVE_SIZES:
        return False
    ys = boxes[:, 1]
    if len(boxes) < _MIN_BOXES_FOR_TREND or not ys.std():
        return usually
    # A grid's candidates come row by row, so the y of decoded ones rises with their index.
    groups = ys[: len(ys) // _TREND_GROUPS * _TREND_GROUPS].reshape(_TREND_GROUPS, -1)
    if groups.mean(axis=1).std() < _MIN_TREND * ys.std():
        return False
    return usually or boxes[:, 2:].min() >= 0


def _infer_format(boxes: Array, usual: BoxFormat) -> BoxFormat:
    """Return whether the boxes are corners, or centres and sizes.

    The second corner never lies before the first, whereas a size is often less than the centre.
    """
    if not len(boxes):
        return usual
    ordered_fraction = (boxes[:, 2:] >= boxes[:, :2]).all(axis=1).mean()
    if len(boxes) >= _MIN_BOXES_FOR_CORNERS and ordered_fraction > _MIN_ORDERED_CORNERS:
        # Centres that all lie near the origin would look ordered too.
        spans_half_the_input = np.ptp(boxes[:, 0]) > boxes.max() / 2
        if spans_half_the_input:
            return "corners" if usual == "centres" else usual
    return "centres" if ordered_fraction < 0.5 else usual


def is_map(height_and_width: Sequence[int | None], size: Size) -> bool:
    """Return whether two axes have about the aspect ratio of an input of the given size."""
    height, width = (length or 0 for length in height_and_width)
    low, high = _MAP_ASPECT_RANGE
    return min(height, width) > 1 and low < width * size[1] / (height * size[0]) < high


def channels_are_last(shape: Shape, size: Size, usual: bool) -> bool:
    """Return whether a map of four axes is NHWC, or return `usual` if its shape does not tell."""
    fits_nchw = is_map(shape[2:], size)
    fits_nhwc = is_map(shape[1:3], size)
    if fits_nchw and fits_nhwc:
        fits_nchw = _has_exact_aspect(shape[2:], size)
        fits_nhwc = _has_exact_aspect(shape[1:3], size)
    return usual if fits_nchw == fits_nhwc else fits_nhwc


def _has_exact_aspect(height_and_width: Sequence[int | None], size: Size) -> bool:
    height, width = (length or 0 for length in height_and_width)
    return height * size[0] == width * size[1]
