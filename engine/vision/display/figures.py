"""The few plain figures in which a prediction describes its drawing, in the picture's pixels.

The window paints them with Qt, and `drawing.py` into exported pictures.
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
    """A position in the findings."""

    @property
    def bounds(self) -> Box:
        xs, ys = zip(*self.points, strict=True)
        return min(xs), min(ys), max(xs), max(ys)


@dataclass(frozen=True)
class Legend:
    """A line of text in the corner of an exported picture. The window has its list instead."""

    text: str
    colour: Colour = (32, 32, 32)


@dataclass(frozen=True, eq=False)
class Area:
    """A translucent fill. A ring is an array of points, and one within another is a hole."""

    rings: Sequence[Array]
    colour: Colour
    finding: int


@dataclass(frozen=True)
class Skeleton:
    joints: tuple[Point, ...]
    bones: tuple[tuple[Point, Point, Colour], ...]
    colour: Colour
    finding: int


@dataclass(frozen=True, eq=False)
class Raster:
    """RGB pixels, stretched over a box. They are translucent, or else the picture's successor."""

    pixels: Array
    box: Box
    translucent: bool


@dataclass(frozen=True, eq=False)
class Scale:
    """What a raster's colours mean."""

    colours: Array
    low: str
    high: str


Figure = Outline | Legend | Area | Skeleton | Raster | Scale
OPACITY = 0.5
"""Of what is translucent, unless the user says otherwise."""


def title_with_legend(title: str, figures: Sequence[Figure]) -> str:
    """The first lines of the legend go under the title."""
    return "\n".join([title, *[each.text for each in figures if isinstance(each, Legend)][:3]])


def rectangle(box: Sequence[float]) -> tuple[Point, ...]:
    left, top, right, bottom = box
    return (left, top), (right, top), (right, bottom), (left, bottom)


def place_caption(box: Box, width: float, height: float, room: Box, taken: list[Box]) -> Box | None:
    """Along the edge of `box`, inside `room`, and clear of `taken`, to which it is added.

    In a crowd there may be no such place.
    """
    for top in box[1] - height, box[1], box[3] - height, box[3]:
        for left in box[0], box[2] - width:
            x, y = (
                max(min(left, room[2] - width), room[0]),
                max(min(top, room[3] - height), room[1]),
            )
            if all(x >= r or x + width <= w or y >= b or y + height <= t for w, t, r, b in taken):
                taken.append((x, y, x + width, y + height))
                return taken[-1]
    return None
