"""YOLO tables in which each box is followed by more: a mask's weights, keypoints or an angle."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from engine.graph.ops import Array
from engine.model import HeadKind
from engine.vision.heads.base import LETTERBOX, Context, Decoder, Misfit, require
from engine.vision.heads.geometry import is_pyramid, strides
from engine.vision.heads.tables import READERS, prototypes
from engine.vision.parts import Boxes, Masks, OrientedBoxes, Part

SETTINGS = "candidates", "box_units", "box_format", "nms"
_BEFORE: dict[HeadKind, int] = {"boxes": 6, "yolov5": 5, "yolov8": 4}
"""The numbers ahead of the classes' scores. `boxes` has a score and a class in their place."""


@dataclass(frozen=True)
class Table:
    """One way to read an output. Without its extra numbers it is a table of the head `kind`."""

    place: int
    columns: bool
    kind: HeadKind
    depth: int
    extra: int

    @property
    def classes(self) -> int | None:
        return None if self.kind == "boxes" else self.depth - self.extra - _BEFORE[self.kind]

    def rows(self, outputs: Sequence[Array]) -> Array:
        return outputs[self.place][0].T if self.columns else outputs[self.place][0]

    def read(self, context: Context, outputs: Sequence[Array], floor: float) -> tuple[Boxes, Array]:
        """The boxes, and the extra numbers of each."""
        rows, head = self.rows(outputs), context.head
        plain = rows[None, :, : -self.extra]
        head = replace(head, kind=self.kind, table=replace(head.table, candidates="rows"))
        inner = replace(context, head=head, shapes=[plain.shape], whole=[False])
        boxes, places = READERS[self.kind](inner, [plain], floor).ranked(inner, floor)
        return boxes, rows[places, -self.extra :]


def table_of(context: Context, extra: Callable[[int], int], place: int | None = None) -> Table:
    """`extra` tells how many of the numbers after a box, its score and any class are extra."""
    if place is None:
        place = next((n for n, shape in enumerate(context.shapes) if len(shape) == 3), 0)
    require(len(shape := context.shapes[place]) == 3)
    stated, found = context.head.table.candidates, []
    for columns in (False, True) if not stated else (stated == "columns",):
        count, depth = (n or 0 for n in shape[1:][:: -1 if columns else 1])
        pyramid = is_pyramid(count, context.size)
        anchored = pyramid and not strides(count, context.size)
        kinds: list[HeadKind] = (
            ["yolov5"] if anchored else ["yolov8"] if pyramid else ["boxes", "yolov8"]
        )
        for kind in ["boxes", *kinds] if context.head.nms == "none" and not columns else kinds:
            with suppress(Misfit):
                least = _BEFORE[kind] + (kind != "boxes")
                table = Table(place, columns, kind, depth, extra(depth - least))
                left = depth - least - table.extra
                require(table.extra > 0 and (left == 0 if kind == "boxes" else left >= 0))
                require(pyramid or stated or kind == "boxes" or count > depth)
                found.append((-count * pyramid, kind != "boxes", columns, table))
    require(found)
    return min(found, key=lambda each: each[:3])[3]


def _segment_layout(context: Context) -> tuple[Table, int, bool]:
    """With the output of prototypes, and whether they are its last axis."""
    for place in reversed(range(len(context.shapes))):
        if found := prototypes(context, place):
            with suppress(Misfit):
                return table_of(context, lambda _, count=found[0]: count), place, found[1]  # type: ignore[misc]
    raise Misfit


def _segment(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    table, place, last = _segment_layout(context)
    boxes, weights = table.read(context, outputs, floor)
    planes = outputs[place][0].transpose(2, 0, 1) if last else outputs[place][0]
    return [boxes, Masks(weights, planes, (0, 0, *context.size), context.size)]


def turned_table(context: Context) -> Table:
    return table_of(context, lambda _: 1)


def _oriented(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    """Angles are in radians, clockwise on the screen."""
    head, table = context.head, turned_table(context)
    stated = replace(head.table, box_format=head.table.box_format or "centres")
    nms = head.nms or ("none" if table.kind == "boxes" else None)
    context = replace(context, head=replace(head, table=stated, nms=nms))
    upright, angles = table.read(context, outputs, floor)
    low, high = upright.boxes[:, :2], upright.boxes[:, 2:]
    halves = ((high - low) / 2)[:, None] * np.array([[1, 1], [1, -1], [-1, -1], [-1, 1]])
    (x, y), cos, sin = np.moveaxis(halves, -1, 0), np.cos(angles), np.sin(angles)
    corners = ((low + high) / 2)[:, None] + np.stack([x * cos - y * sin, x * sin + y * cos], -1)
    around = replace(upright, boxes=np.hstack([corners.min(axis=1), corners.max(axis=1)]))
    return [OrientedBoxes(**vars(around), corners=corners)]


SEGMENT = Decoder(
    "a table of boxes, each with a weight for every prototype, and an output of prototypes",
    (Boxes, Masks),
    lambda context: _segment_layout(context)[0].classes,
    _segment,
    LETTERBOX,
    SETTINGS,
    family="YOLO",
)
OBB = Decoder(
    "an output of 1 x (4 + classes + an angle) x candidates, or 1 x boxes x 7",
    (OrientedBoxes,),
    lambda context: turned_table(context).classes,
    _oriented,
    LETTERBOX,
    ("candidates", "box_units", "nms"),
)
