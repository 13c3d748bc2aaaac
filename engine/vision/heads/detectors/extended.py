"""Read YOLO tables in which each candidate ends in extra values.

The `segment` head reads them as mask coefficients, and the `obb` head (oriented bounding boxes) as
an angle. The `pose` head uses the same tables for keypoints.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from engine.graph.ops import Array
from engine.output_settings import HeadKind
from engine.vision.heads.base import LETTERBOX, YOLO, Context, Decoder, Misfit, require
from engine.vision.heads.detectors.tables import PARSERS, Prototypes, prototypes, table_size
from engine.vision.heads.geometry import is_pyramid, strides
from engine.vision.parts import Boxes, Masks, OrientedBoxes, Part

SETTINGS = "candidates", "box_units", "box_format", "nms"
_VALUES_BEFORE_CLASSES: dict[HeadKind, int] = {"yolov5": 5, "yolov8": 4}
_MIN_DETECTION_VALUES: dict[HeadKind, int] = {"boxes": 6, "yolov5": 6, "yolov8": 5}
"""How many values a candidate needs before its extra ones, if there is only one class."""
_CORNER_SIGNS = np.array([[1, 1], [1, -1], [-1, -1], [-1, 1]])


@dataclass(frozen=True)
class ExtendedTable:
    """The layout of an output whose candidates end in extra values."""

    output: int
    in_columns: bool
    """Whether a candidate is a column, and not a row."""
    kind: HeadKind
    """The head that reads the table once the extra values are removed."""
    value_count: int
    """The number of values in a candidate, including the extra ones."""
    extra_count: int

    @property
    def class_count(self) -> int | None:
        if self.kind == "boxes":
            return None
        return self.value_count - self.extra_count - _VALUES_BEFORE_CLASSES[self.kind]

    def rows(self, outputs: Sequence[Array]) -> Array:
        """Return the table with a row for each candidate."""
        table = outputs[self.output][0]
        return table.T if self.in_columns else table

    def read(self, context: Context, outputs: Sequence[Array], floor: float) -> tuple[Boxes, Array]:
        """Return the boxes that score above `floor`, best first, and the extra values of each."""
        output = outputs[self.output]
        table = replace(context.head.table, candidates="columns" if self.in_columns else "rows")
        head = replace(context.head, kind=self.kind, table=table)
        plain = replace(context, head=head, shapes=[output.shape], extra_values=self.extra_count)
        boxes, kept_rows = PARSERS[self.kind](plain, [output], floor).ranked(plain, floor)
        return boxes, self.rows(outputs)[kept_rows, -self.extra_count :]


def find_table(context: Context, count_extra: Callable[[int], int]) -> ExtendedTable:
    """Return the likeliest layout of the first output that has three axes, or raise `Misfit`.

    `count_extra` is given the largest number of extra values that a layout has room for, and
    returns how many there would be.
    """
    output = next((index for index, shape in enumerate(context.shapes) if len(shape) == 3), 0)
    shape = context.shapes[output]
    require(len(shape) == 3)
    stated = context.head.table.candidates
    arrangements = [stated == "columns"] if stated else [False, True]
    layouts = []
    for in_columns in arrangements:
        count, value_count = table_size(shape, in_columns)
        is_confirmed = stated or is_pyramid(count, context.size) or count > value_count
        for kind in _possible_kinds(context, count, in_columns):
            room = value_count - _MIN_DETECTION_VALUES[kind]
            extra_count = count_extra(room)
            # A `boxes` table has no class scores, so the extra values must take all the room.
            fits = extra_count == room if kind == "boxes" else extra_count <= room and is_confirmed
            if extra_count > 0 and fits:
                layouts.append(ExtendedTable(output, in_columns, kind, value_count, extra_count))
    require(layouts)

    def preference(layout: ExtendedTable) -> tuple[int, bool, bool]:
        """Prefer the largest feature pyramid, then the `boxes` head, and then rows."""
        count, _ = table_size(shape, layout.in_columns)
        pyramid_count = count if is_pyramid(count, context.size) else 0
        return -pyramid_count, layout.kind != "boxes", layout.in_columns

    return min(layouts, key=preference)


def _possible_kinds(context: Context, count: int, in_columns: bool) -> list[HeadKind]:
    """Return the heads that could read a table of `count` candidates."""
    if not is_pyramid(count, context.size):
        return ["boxes", "yolov8"]
    is_anchor_free = bool(strides(count, context.size))
    kind: HeadKind = "yolov8" if is_anchor_free else "yolov5"
    return ["boxes", kind] if context.head.nms == "none" and not in_columns else [kind]


def _segment_layout(context: Context) -> tuple[ExtendedTable, int, Prototypes]:
    """Return the table of boxes, and the index and layout of the output of prototype masks."""
    for output in reversed(range(len(context.shapes))):
        masks = prototypes(context, output)
        if masks:
            with suppress(Misfit):
                return _table_with_extra(context, masks.channels), output, masks
    raise Misfit


def _table_with_extra(context: Context, extra_count: int) -> ExtendedTable:
    return find_table(context, lambda room: extra_count)


def _decode_segment(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    table, masks_output, masks = _segment_layout(context)
    boxes, coefficients = table.read(context, outputs, floor)
    planes = outputs[masks_output][0]
    if masks.channels_last:
        planes = planes.transpose(2, 0, 1)
    return [boxes, Masks(coefficients, planes, (0, 0, *context.size), context.size)]


def oriented_table(context: Context) -> ExtendedTable:
    """Return the layout of a table whose candidates end in an angle."""
    return _table_with_extra(context, 1)


def _decode_oriented(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    """Decode rotated boxes. Their angles are in radians, clockwise on the screen."""
    head = context.head
    table = oriented_table(context)
    stated = replace(head.table, box_format=head.table.box_format or "centres")
    nms = head.nms or ("none" if table.kind == "boxes" else None)
    context = replace(context, head=replace(head, table=stated, nms=nms))
    unrotated, angles = table.read(context, outputs, floor)

    top_left = unrotated.boxes[:, :2]
    bottom_right = unrotated.boxes[:, 2:]
    centres = (top_left + bottom_right) / 2
    offsets = ((bottom_right - top_left) / 2)[:, None] * _CORNER_SIGNS
    x, y = np.moveaxis(offsets, -1, 0)
    cos = np.cos(angles)
    sin = np.sin(angles)
    corners = centres[:, None] + np.stack([x * cos - y * sin, x * sin + y * cos], axis=-1)
    enclosing = replace(unrotated, boxes=np.hstack([corners.min(axis=1), corners.max(axis=1)]))
    return [OrientedBoxes(**vars(enclosing), corners=corners)]


SEGMENT = Decoder(
    needs="a table of boxes, each with a weight for every prototype, and an output of prototypes",
    parts=(Boxes, Masks),
    count_classes=lambda context: _segment_layout(context)[0].class_count,
    decode=_decode_segment,
    settings=SETTINGS,
    family=YOLO,
)
OBB = Decoder(
    needs="an output of 1 x (4 + classes + an angle) x candidates, or 1 x boxes x 7",
    parts=(OrientedBoxes,),
    count_classes=lambda context: oriented_table(context).class_count,
    decode=_decode_oriented,
    preprocessing=LETTERBOX,
    settings=("candidates", "box_units", "nms"),
)
