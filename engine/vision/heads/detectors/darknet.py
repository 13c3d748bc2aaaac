"""The `darknet` head, which decodes the outputs of Darknet's `[yolo]` and `[region]` sections.

Each output is a grid in NCHW layout. For each anchor, its channels are x, y, width, height,
objectness and the class scores.
"""

from collections.abc import Sequence
from dataclasses import replace

from engine.anchors import Coding
from engine.graph.ops import Array, Size
from engine.output_settings import Anchors
from engine.vision.heads.base import Context, Decoder, require
from engine.vision.heads.detectors.decoding import decoded_parts
from engine.vision.heads.levels import Decoding, Level, View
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


def _decoding(context: Context, outputs: Sequence[Array]) -> Decoding:
    sections = enumerate(zip(context.head.anchors, outputs, strict=True))
    levels = (level_of(anchors, index, y.shape, context.size) for index, (anchors, y) in sections)
    return Decoding(tuple(levels))


def level_of(anchors: Anchors, output: int, shape: Sequence[int], size: Size) -> Level:
    """Return the level that one section's output is, for an input of the given size."""
    _, channels, rows, columns = shape
    values_per_anchor = channels // len(anchors.sizes)
    coding = Coding(
        offset=-(anchors.scale_xy - 1) / 2,
        shift="cell",
        box_sigmoid="centre",
        variances=(anchors.scale_xy, 1.0),
        activation="softmax" if anchors.softmax else "sigmoid",
        class_rule="every",
    )
    if anchors.new_coords:  # The network has applied the sigmoids itself, and a size is (2t)^2.
        variances = anchors.scale_xy, 2.0
        coding = replace(
            coding, box_sigmoid="none", size="square", variances=variances, activation="none"
        )
    cells = rows * columns
    boxes = View(output, 0, 1, anchor_stride=values_per_anchor * cells, value_stride=cells)
    return Level(
        coding=coding,
        columns=columns,
        rows=rows,
        cell_size=(size[0] / columns, size[1] / rows),
        anchors=anchors.sizes,
        score_count=values_per_anchor - _VALUES_BEFORE_CLASSES,
        boxes=boxes,
        objectness=boxes.after(4),
        scores=boxes.after(_VALUES_BEFORE_CLASSES),
    )


def _decode(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    return decoded_parts(_decoding(context, outputs), context, outputs, floor)


DARKNET = Decoder(
    needs="a grid of anchors x (5 + classes) channels for each section",
    parts=(Boxes,),
    count_classes=_count_classes,
    decode=_decode,
    decoding=_decoding,
)
