"""Darknet's `[yolo]` and `[region]` sections: a grid of anchor boxes for each output."""

from collections.abc import Sequence

import numpy as np

from engine.graph.ops import Array, Size
from engine.model import Anchors
from engine.vision.heads.base import (
    Candidates,
    Context,
    Decoder,
    corners,
    every_class,
    require,
    sigmoid,
    softmax,
)
from engine.vision.parts import Boxes, Part


def _classes(context: Context) -> int:
    head, shapes = context.head, context.shapes
    require(head.anchors, "Its anchors come from a .cfg file, and this model has none.")
    require(len(shapes) == len(head.anchors) and all(len(shape) == 4 for shape in shapes))
    depths = {
        divmod(shape[1] or 0, len(anchors.sizes) or 1)
        for shape, anchors in zip(shapes, head.anchors, strict=True)
    }
    depth, rest = depths.pop()
    require(not depths and not rest and depth > 5)
    return depth - 5


def _decode(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    pairs = zip(context.head.anchors, outputs, strict=True)
    grids = [_grid(*pair, context.size, floor) for pair in pairs]
    return [Candidates(*map(np.concatenate, zip(*grids, strict=True))).ranked(context)]


def _grid(anchors: Anchors, output: Array, size: Size, floor: float) -> Candidates:
    height, width = output.shape[-2:]
    planes = output.reshape(len(anchors.sizes), -1, height, width)
    squash = np.asarray if anchors.new_coords else sigmoid
    anchor, row, column = np.nonzero(squash(planes[:, 4]) > floor)
    values = planes[anchor, :, row, column]
    offsets = anchors.scale_xy * squash(values[:, :2]) - (anchors.scale_xy - 1) / 2
    centres = (np.stack([column, row], axis=1) + offsets) / (width, height) * size
    growth = 4 * np.square(values[:, 2:4]) if anchors.new_coords else np.exp(values[:, 2:4])
    classes = softmax(values[:, 5:]) if anchors.softmax else squash(values[:, 5:])
    boxes = corners(centres, growth * np.array(anchors.sizes)[anchor])
    return every_class(classes * squash(values[:, 4:5]), boxes, floor)


DARKNET = Decoder(
    "a grid of anchors x (5 + classes) channels a section", (Boxes,), _classes, _decode
)
