"""Okabe and Ito's colours, which colour-blind people can tell apart, with grey for their black."""

from collections import Counter
from collections.abc import Iterable

BLUE, SKY, GREEN, ORANGE = "#0072b2", "#56b4e9", "#009e73", "#e69f00"
VERMILION, PURPLE, YELLOW, GREY = "#d55e00", "#cc79a7", "#f0e442", "#999999"
DARK_YELLOW = "#d6c81e"
"""For a white background."""
_CLASSES = (ORANGE, SKY, GREEN, YELLOW, BLUE, VERMILION, PURPLE, GREY)


def class_colour(index: int) -> tuple[int, ...]:
    """As RGB. Shifted on each round of the palette, or COCO's person and dog would look alike."""
    colour = _CLASSES[(index + 3 * (index // len(_CLASSES))) % len(_CLASSES)]
    return rgb(colour)


def rgb(colour: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(colour[1:]))


def class_colours(indices: Iterable[int]) -> dict[int, tuple[int, ...]]:
    """For the objects of one picture. The commonest classes differ, and keep their own if free."""
    ranked = [index for index, _ in Counter(indices).most_common()]
    colours = {index: class_colour(index) for index in ranked}
    commonest = ranked[: len(_CLASSES)]
    owners = {colours[index]: index for index in reversed(commonest)}
    free = (colour for colour in map(class_colour, range(len(_CLASSES))) if colour not in owners)
    return colours | {index: next(free) for index in commonest if owners[colours[index]] != index}


def text_colour_on(red: int, green: int, blue: int) -> str:
    """Black or white, whichever can be read on that colour."""
    return "black" if 0.299 * red + 0.587 * green + 0.114 * blue > 105 else "white"
