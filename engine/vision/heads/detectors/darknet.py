"""The `darknet` head, which decodes the outputs of Darknet's `[yolo]` and `[region]` sections.

Each output is a grid in NCHW layout. For each anchor, its channels are x, y, width, height,
objectness and the class scores.
"""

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

_VALUES_BEFORE_CLASSES = 5


def _count_classes(context: Context) -> int:
    sections = context.head.anchors
    shapes = context.shapes
    require(sections, "Its anchors come from a .cfg file, and this model has none.")
    require(len(shapes) == len(sections) and all(len(shape) == 4 for shape in shapes))
    divisions = {
        divmod(shape[1] or 0, len(anchors.sizes) or 1)
        for shape, anchors in zip(shapes, sections, strict=True)
    }
    require(len(divisions) == 1)
    values_per_anchor, remainder = divisions.pop()
    require(not remainder and values_per_anchor > _VALUES_BEFORE_CLASSES)
    return values_per_anchor - _VALUES_BEFORE_CLASSES


def _decode(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    grids = [
        _grid(anchors, output, context.size, floor)
        for anchors, output in zip(context.head.anchors, outputs, strict=True)
    ]
    candidates = Candidates(
        np.concatenate([grid.indices for grid in grids]),
        np.concatenate([grid.scores for grid in grids]),
        np.concatenate([grid.boxes for grid in grids]),
    )
    return [candidates.ranked(context)]


def _grid(anchors: Anchors, output: Array, size: Size, floor: float) -> Candidates:
    """Return the candidates of one output that score above `floor`."""
    height, width = output.shape[-2:]
    planes = output.reshape(len(anchors.sizes), -1, height, width)
    # With `new_coords`, the network has applied the sigmoid itself.
    activate = np.asarray if anchors.new_coords else sigmoid
    anchor, row, column = np.nonzero(activate(planes[:, 4]) > floor)
    values = planes[anchor, :, row, column]

    offsets = anchors.scale_xy * activate(values[:, :2]) - (anchors.scale_xy - 1) / 2
    centres = (np.stack([column, row], axis=1) + offsets) / (width, height) * size
    size_factors = 4 * np.square(values[:, 2:4]) if anchors.new_coords else np.exp(values[:, 2:4])
    boxes = corners(centres, size_factors * np.array(anchors.sizes)[anchor])

    objectness = activate(values[:, 4:5])
    class_scores = softmax(values[:, 5:]) if anchors.softmax else activate(values[:, 5:])
    return every_class(class_scores * objectness, boxes, floor)


DARKNET = Decoder(
    needs="a grid of anchors x (5 + classes) channels for each section",
    parts=(Boxes,),
    count_classes=_count_classes,
    decode=_decode,
)
