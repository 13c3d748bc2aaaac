"""The colours of classes and charts.

They are Okabe and Ito's palette, which colour-blind people can tell apart, with grey for its black.
"""

from collections import Counter
from collections.abc import Iterable

BLUE = "#0072b2"
SKY = "#56b4e9"
GREEN = "#009e73"
ORANGE = "#e69f00"
VERMILION = "#d55e00"
PURPLE = "#cc79a7"
YELLOW = "#f0e442"
GREY = "#999999"
DARK_YELLOW = "#d6c81e"
"""A yellow that can be seen on a white background."""

_PALETTE = (ORANGE, SKY, GREEN, YELLOW, BLUE, VERMILION, PURPLE, GREY)
_TRACK_PALETTE = _PALETTE[:-1]
_SHIFT_PER_CYCLE = 3
"""Without this shift, COCO's common classes person (0) and dog (16) would have one colour."""
_MAX_LUMA_FOR_WHITE_TEXT = 105


def class_colour(index: int) -> tuple[int, ...]:
    """Return the usual RGB colour of a class. The palette repeats, with a shift each time."""
    cycle = index // len(_PALETTE)
    return rgb(_PALETTE[(index + _SHIFT_PER_CYCLE * cycle) % len(_PALETTE)])


def track_colour(track: int | None) -> tuple[int, ...]:
    """Return the colour that a track always has. Grey is kept for a box without a track."""
    if track is None:
        return rgb(GREY)
    return rgb(_TRACK_PALETTE[(track - 1) % len(_TRACK_PALETTE)])


def rgb(colour: str) -> tuple[int, ...]:
    """Convert "#rrggbb" to three integers."""
    return tuple(bytes.fromhex(colour[1:]))


def class_colours(indices: Iterable[int]) -> dict[int, tuple[int, ...]]:
    """Return a colour for each class in one image, given the class of each of its objects.

    The commonest classes get distinct colours. Each keeps its usual colour, unless a more common
    class has that one.
    """
    ranked = [index for index, _ in Counter(indices).most_common()]
    colours = {index: class_colour(index) for index in ranked}
    commonest = ranked[: len(_PALETTE)]
    usual_colours = {colours[index] for index in commonest}
    spare = [colour for colour in map(rgb, _PALETTE) if colour not in usual_colours]
    taken = set()
    for index in commonest:
        if colours[index] in taken:
            colours[index] = spare.pop(0)
        taken.add(colours[index])
    return colours


def text_colour_on(red: int, green: int, blue: int) -> str:
    """Return "black" or "white", whichever is easier to read on a background of this colour."""
    luma = 0.299 * red + 0.587 * green + 0.114 * blue  # These are the weights of ITU-R BT.601.
    return "black" if luma > _MAX_LUMA_FOR_WHITE_TEXT else "white"
