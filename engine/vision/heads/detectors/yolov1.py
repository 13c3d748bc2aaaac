"""The `yolov1` head, which reads a square grid of cells from one vector.

A cell has a score for each class, and a confidence and x, y, width and height for each of its
boxes. There are three layouts:

- `classes-first`: each cell has its classes, and then the confidence, x, y, w and h of each box.
- `boxes-first`: each cell has the x, y, w, h and confidence of each box, and then its classes.
- `darknet`: the classes of all cells come first, then all confidences, and then all boxes.
"""

import math
from collections.abc import Sequence

from engine.anchors import Coding
from engine.graph.ops import Array
from engine.output_settings import Cells
from engine.vision.heads.base import Context, Decoder, require
from engine.vision.heads.detectors.decoding import decoded_parts
from engine.vision.heads.levels import Decoding, Level, View
from engine.vision.parts import Boxes, Part


def _values_per_cell(cells: Cells) -> int:
    return cells.classes + 5 * cells.boxes


def _grid_width(cells: Cells, length: int) -> int:
    """Return the width of the square grid that has `length` values, or raise `Misfit`."""
    per_cell = _values_per_cell(cells)
    width = math.isqrt(length // per_cell)
    problem = f"A cell of {cells.classes} classes and {cells.boxes} boxes holds {per_cell} numbers."
    require(width and width * width * per_cell == length, problem)
    return width


def _count_classes(context: Context) -> int:
    cells = context.head.cells
    require(len(context.shapes) == 1 and cells.classes > 0 and cells.boxes > 0)
    lengths = [length or 0 for length in context.shapes[0][1:]]
    total = math.prod(lengths)
    is_vector = total in lengths
    has_cells_last = lengths[-1:] == [_values_per_cell(cells)]
    require(is_vector or has_cells_last)
    _grid_width(cells, total)
    return cells.classes


def _views(cells: Cells, cell_count: int) -> tuple[View, View, View]:
    """Return where the class scores, the confidences and the boxes lie.

    The boxes of a cell share its class scores, so those have no stride from anchor to anchor.
    """
    if cells.layout == "darknet":
        confidences_start = cells.classes * cell_count
        boxes_start = confidences_start + cells.boxes * cell_count
        return (
            View(0, 0, cells.classes, 0, 1),
            View(0, confidences_start, cells.boxes, 1, 1),
            View(0, boxes_start, 4 * cells.boxes, 4, 1),
        )
    classes = View(0, 0, _values_per_cell(cells), 0, 1)
    boxes = View(0, 0, _values_per_cell(cells), 5, 1)
    if cells.layout == "classes-first":
        return classes, boxes.after(cells.classes), boxes.after(cells.classes + 1)
    return classes.after(5 * cells.boxes), boxes.after(4), boxes


def _decoding(context: Context, outputs: Sequence[Array]) -> Decoding:
    cells = context.head.cells
    grid_width = _grid_width(cells, outputs[0].size)
    cell_size = context.size[0] / grid_width, context.size[1] / grid_width
    classes, confidences, boxes = _views(cells, grid_width * grid_width)
    # In this layout, sizes are measured in cells, and only a cell's most confident box counts.
    is_classes_first = cells.layout == "classes-first"
    coding = Coding(
        offset=0,
        shift="cell",
        size="square" if cells.squared else "abs",
        activation="none",
        objectness="alone" if is_classes_first else "product",
        class_rule="every" if cells.layout == "darknet" else "best",
    )
    level = Level(
        coding=coding,
        columns=grid_width,
        rows=grid_width,
        cell_size=cell_size,
        anchors=(cell_size if is_classes_first else context.size,) * cells.boxes,
        score_count=cells.classes,
        boxes=boxes,
        scores=classes,
        objectness=confidences,
        is_yolov1=True,
        one_box_a_cell=is_classes_first,
    )
    return Decoding((level,))


def _decode(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    return decoded_parts(_decoding(context, outputs), context, outputs, floor)


YOLOV1 = Decoder(
    needs="one output that holds a square grid of cells, such as 1x1470",
    parts=(Boxes,),
    count_classes=_count_classes,
    decode=_decode,
    decoding=_decoding,
)
