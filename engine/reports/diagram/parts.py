"""The boxes, wires and labels of a diagram, which the window and SVG files both draw."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from engine.profiling.blocks import Group, Tree
from engine.reports.diagram.ranks import GAP_Y, Point

# All sizes are in pixels at a zoom of 1.
LINE_HEIGHT = 18
PADDING = 8
FONT_PX = 12
SMALL_FONT_PX = 10
BADGE_COLOUR = "#4b3f9e"
# The average width of a letter in a wide sans-serif font, as a fraction of the font's size.
_LETTER_WIDTH = 0.58
_BOLD_LETTER_WIDTH = 0.66
_DIGIT_WIDTH = 0.64


@dataclass(frozen=True)
class Line:
    """A line of a box, with text at both ends. It describes a `layer`, or else the whole box."""

    left: str
    right: str = ""
    layer: int | None = None
    note: str = ""
    """Text that follows `left` if there is room."""
    badge: str = ""
    """The data type, in a quantised model."""


@dataclass(frozen=True)
class Box:
    group: Group
    form: Literal["unit", "folded", "frame"]
    """A unit lists its layers. A block is either folded, or a frame around its children."""
    lines: tuple[Line, ...]
    x: float
    y: float
    width: float
    height: float

    def line_top(self, number: int) -> float:
        return self.y + PADDING / 2 + number * LINE_HEIGHT


@dataclass(frozen=True)
class Wire:
    """The line along which a tensor flows from one box to another."""

    points: tuple[Point, ...]
    arrow: bool

    def curves(self) -> Iterator[tuple[Point, Point, Point]]:
        """Yield two control points and an end for each cubic curve. Curves meet vertically."""
        for (x0, y0), (x1, y1) in zip(self.points, self.points[1:], strict=False):
            middle = max((y0 + y1) / 2, y1 - GAP_Y)
            yield (x0, middle), (x1, middle), (x1, y1)


@dataclass(frozen=True)
class Label:
    """The shape of a tensor, beside its wire. `x` and `y` are its top left corner."""

    text: str
    x: float
    y: float

    @property
    def width(self) -> float:
        return len(self.text) * _DIGIT_WIDTH * SMALL_FONT_PX

    @property
    def height(self) -> float:
        return SMALL_FONT_PX + 2


@dataclass(frozen=True, eq=False)
class Diagram:
    tree: Tree
    boxes: list[Box]
    """The boxes in drawing order, so that a frame comes before its contents."""
    wires: list[Wire]
    labels: list[Label]
    width: float
    height: float


def text_width(text: str, bold: bool = False) -> float:
    """Estimate the width of a box's text, since the font is not known when it is laid out."""
    return len(text) * FONT_PX * (_BOLD_LETTER_WIDTH if bold else _LETTER_WIDTH)


def badge_width(text: str) -> float:
    return len(text) * _LETTER_WIDTH * SMALL_FONT_PX + 1.5 * PADDING
