"""Paint a prediction's figures into a picture."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from engine.colours import text_colour_on
from engine.graph.ops import Array
from engine.model import Selection
from engine.vision.display.figures import (
    OPACITY,
    Area,
    Colour,
    Figure,
    Legend,
    Outline,
    Raster,
    Scale,
    Skeleton,
    place_caption,
)
from engine.vision.preprocessing.placement import Box
from engine.vision.results import Result


def drawn(result: Result, selection: Selection) -> Image.Image | None:
    """As the window shows it: its picture, with what was found."""
    if not result.sample or (image := result.sample.image) is None:
        return None
    if not (prediction := result.prediction):
        return Image.fromarray(image)
    return annotate(image, prediction.figures(result.findings(selection)))


def annotate(pixels: Array, figures: Sequence[Figure]) -> Image.Image:
    """A copy with the figures on it."""
    image = Image.fromarray(pixels)
    for figure in figures[::-1]:
        if isinstance(figure, Area):
            _fill(image, figure)
        elif isinstance(figure, Raster):
            _lay_over(image, figure)
    draw = ImageDraw.Draw(image)
    text_size = max(11, sum(image.size) // 85)
    font, line_height = _font(text_size), round(text_size * 1.4)

    taken: list[Box] = []

    def write(text: str, colour: Colour, near: Box) -> None:
        width = draw.textlength(text, font) + text_size / 2
        if place := place_caption(near, width, line_height, (0, 0, *image.size), taken):
            draw.rectangle(place, fill=colour)
            middle = place[0] + width / 2, place[1] + line_height / 2
            draw.text(middle, text, text_colour_on(*colour), font, anchor="mm")

    outlines = [figure for figure in figures if isinstance(figure, Outline)]
    for outline in outlines:
        draw.polygon(outline.points, outline=outline.colour, width=max(2, text_size // 6))
    for figure in figures:
        if isinstance(figure, Skeleton):
            for start, end, colour in figure.bones:
                draw.line((start, end), colour, max(2, text_size // 5))
            for joint in figure.joints:
                draw.circle(joint, max(2.5, text_size / 4), "white", "black")
        elif isinstance(figure, Scale):
            top, length = image.height - line_height, image.width // 3
            image.paste(
                Image.fromarray(figure.colours[None]).resize((length, line_height)), (0, top)
            )
            for text, x, side in (figure.low, 4, 0), (figure.high, length - 4, -1):
                ink, anchor = text_colour_on(*figure.colours[side].tolist()), "rm" if side else "lm"
                draw.text((x, top + line_height / 2), text, ink, font, anchor=anchor)
    for outline in outlines:
        write(outline.caption, outline.colour, outline.bounds)
    for row, legend in enumerate(figure for figure in figures if isinstance(figure, Legend)):
        write(legend.text, legend.colour, (0, (row + 1) * line_height) * 2)
    return image


def _fill(image: Image.Image, area: Area) -> None:
    import cv2

    if not area.rings:
        return
    points = np.concatenate(area.rings)
    corner = np.floor(points.min(axis=0)).astype(int)
    cover = np.zeros((np.ceil(points.max(axis=0)).astype(int) - corner + 1)[::-1], np.uint8)
    rings = [np.rint((ring - corner - 0.5) * 16).astype(np.int32) for ring in area.rings]
    cv2.fillPoly(cover, rings, round(255 * OPACITY), cv2.LINE_AA, 4)
    cv2.polylines(cover, rings, True, 255, 1, cv2.LINE_AA, 4)
    image.paste(area.colour, tuple(corner.tolist()), Image.fromarray(cover))


def _lay_over(image: Image.Image, raster: Raster) -> None:
    left, top, right, bottom = map(round, raster.box)
    size = max(right - left, 1), max(bottom - top, 1)
    cover = Image.new("L", size, round(255 * OPACITY) if raster.translucent else 255)
    image.paste(Image.fromarray(raster.pixels).resize(size), (left, top), cover)


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    try:
        return ImageFont.truetype("DejaVuSans.ttf", size)  # It has more scripts than Pillow's own.
    except OSError:
        return ImageFont.load_default(size)
