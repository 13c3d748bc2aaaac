"""The few plain figures in which a prediction describes its drawing, in the picture's pixels.

The window paints them with Qt, and `drawing.py` into exported pictures.
"""

from dataclasses import dataclass

from engine.vision.placement import Box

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


Figure = Outline | Legend
