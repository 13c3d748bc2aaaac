"""The shapes with which a prediction describes its drawing, in the image's pixels.

The window paints them with Qt, and `engine.vision.exports.drawing` paints them into saved images.
A figure's `finding` is the index of the finding that it shows, in the list of selected findings.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from engine.graph.ops import Array
from engine.vision.preprocessing.placement import Box

Colour = tuple[int, ...]
Point = tuple[float, float]


@dataclass(frozen=True)
class Outline:
    """A closed line around a finding, with a caption at its top."""

    points: tuple[Point, ...]
    colour: Colour
    caption: str
    finding: int

    @property
    def bounds(self) -> Box:
        """The axis-aligned box around the outline."""
        xs, ys = zip(*self.points, strict=True)
        return min(xs), min(ys), max(xs), max(ys)


@dataclass(frozen=True)
class Legend:
    """A line of text in the corner of a saved image. The window shows a list instead."""

    text: str
    colour: Colour = (32, 32, 32)


@dataclass(frozen=True, eq=False)
class Area:
    """A translucent fill within closed contours. A contour inside another one is a hole."""

    rings: Sequence[Array]
    colour: Colour
    finding: int


@dataclass(frozen=True)
class Skeleton:
    """A pose, drawn as dots for its joints and coloured lines for its bones."""

    joints: tuple[Point, ...]
    bones: tuple[tuple[Point, Point, Colour], ...]
    colour: Colour
    finding: int
    is_fine: bool = False
    """Whether its joints are so many that they need small dots and thin lines."""


@dataclass(frozen=True, eq=False)
class Raster:
    """RGB or RGBA pixels that are stretched over a box. Unless translucent, they hide the image."""

    pixels: Array
    box: Box
    translucent: bool


@dataclass(frozen=True, eq=False)
class Scale:
    """A colour bar for a raster, with captions for its lowest and highest values."""

    colours: Array
    low: str
    high: str


Figure = Outline | Legend | Area | Skeleton | Raster | Scale
OPACITY = 0.5
"""The default opacity of translucent figures."""
_LEGEND_LINES_IN_TITLE = 3


def title_with_legend(title: str, figures: Sequence[Figure]) -> str:
    """Return a title that is followed by the first few lines of the figures' legend."""
    legend = [figure.text for figure in figures if isinstance(figure, Legend)]
    return "\n".join([title, *legend[:_LEGEND_LINES_IN_TITLE]])


def rectangle(box: Sequence[float]) -> tuple[Point, ...]:
    """Return the corners of a box, clockwise from the top left."""
    left, top, right, bottom = box
    return (left, top), (right, top), (right, bottom), (left, bottom)


def place_caption(
    box: Box, width: float, height: float, bounds: Box, taken: list[Box]
) -> Box | None:
    """Find a spot for a caption at a corner of `box`, inside `bounds` and clear of `taken`.

    The spot is appended to `taken` and returned. The result is None if no corner is free.
    """
    left, top, right, bottom = box
    min_x, min_y, max_x, max_y = bounds
    for wanted_y in top - height, top, bottom - height, bottom:
        for wanted_x in left, right - width:
            x = max(min(wanted_x, max_x - width), min_x)
            y = max(min(wanted_y, max_y - height), min_y)
            caption = x, y, x + width, y + height
            if not _overlaps_any(caption, taken):
                taken.append(caption)
                return caption
    return None


def _overlaps_any(box: Box, others: list[Box]) -> bool:
    left, top, right, bottom = box
    return not all(
        left >= other_right or right <= other_left or top >= other_bottom or bottom <= other_top
        for other_left, other_top, other_right, other_bottom in others
    )
