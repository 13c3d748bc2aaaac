"""Paint a prediction's figures into an image with Pillow, for saved images and videos."""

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

_MIN_TEXT_SIZE = 11
_PERIMETER_PER_TEXT_PIXEL = 170
"""Text grows with the image, by one pixel of height for this many pixels of its perimeter."""
_LINE_SPACING = 1.4
_SCALE_TEXT_MARGIN = 4
_SUBPIXEL_BITS = 4
"""OpenCV takes a polygon's points as fixed-point numbers, here with this many fractional bits."""


def annotated_image(result: Result, selection: Selection) -> Image.Image | None:
    """Return a result's image with its findings drawn on it, or None if it has no image."""
    if not result.sample or result.sample.image is None:
        return None
    if not result.prediction:
        return Image.fromarray(result.sample.image)
    return annotate(result.sample.image, result.prediction.figures(result.findings(selection)))


def annotate(pixels: Array, figures: Sequence[Figure]) -> Image.Image:
    """Return a copy of an RGB image with the figures on it: first fills, then lines, then text."""
    image = Image.fromarray(pixels)
    for figure in reversed(figures):  # The best finding comes first, and ends up on top.
        if isinstance(figure, Area):
            _fill(image, figure)
        elif isinstance(figure, Raster):
            _lay_over(image, figure)

    painter = _Painter(image)
    outlines = [figure for figure in figures if isinstance(figure, Outline)]
    for outline in outlines:
        painter.outline(outline)
    for figure in figures:
        if isinstance(figure, Skeleton):
            painter.skeleton(figure)
        elif isinstance(figure, Scale):
            painter.scale(figure)

    for outline in outlines:
        painter.caption(outline.caption, outline.colour, outline.bounds)
    legends = [figure for figure in figures if isinstance(figure, Legend)]
    for row, legend in enumerate(legends, 1):
        bottom = row * painter.line_height
        painter.caption(legend.text, legend.colour, near=(0, bottom, 0, bottom))
    return image


class _Painter:
    """Draws lines and text into an image, at sizes that suit the image's own."""

    def __init__(self, image: Image.Image) -> None:
        self._image = image
        self._draw = ImageDraw.Draw(image)
        perimeter = 2 * (image.width + image.height)
        self._text_size = max(_MIN_TEXT_SIZE, perimeter // _PERIMETER_PER_TEXT_PIXEL)
        self._font = _font(self._text_size)
        self._captions: list[Box] = []
        self.line_height = round(self._text_size * _LINE_SPACING)

    def outline(self, outline: Outline) -> None:
        line_width = max(2, self._text_size // 6)
        self._draw.polygon(outline.points, outline=outline.colour, width=line_width)

    def skeleton(self, skeleton: Skeleton) -> None:
        line_width = max(2, self._text_size // 5)
        radius = max(2.5, self._text_size / 4)
        if skeleton.is_fine:
            line_width //= 2
            radius /= 3
        for start, end, colour in skeleton.bones:
            self._draw.line((start, end), colour, line_width)
        for joint in skeleton.joints:
            self._draw.circle(joint, radius, "white", None if skeleton.is_fine else "black")

    def scale(self, scale: Scale) -> None:
        """Draw a colour bar in the bottom left corner, with its values at both ends."""
        top = self._image.height - self.line_height
        length = self._image.width // 3
        bar = Image.fromarray(scale.colours[None]).resize((length, self.line_height))
        self._image.paste(bar, (0, top))
        y = top + self.line_height / 2
        low_colour = text_colour_on(*scale.colours[0].tolist())
        high_colour = text_colour_on(*scale.colours[-1].tolist())
        right = length - _SCALE_TEXT_MARGIN
        self._draw.text((_SCALE_TEXT_MARGIN, y), scale.low, low_colour, self._font, anchor="lm")
        self._draw.text((right, y), scale.high, high_colour, self._font, anchor="rm")

    def caption(self, text: str, colour: Colour, near: Box) -> None:
        """Draw text on a coloured label at a corner of a box, unless it would cover another."""
        width = self._draw.textlength(text, self._font) + self._text_size / 2
        bounds = 0, 0, *self._image.size
        label = place_caption(near, width, self.line_height, bounds, self._captions)
        if label:
            self._draw.rectangle(label, fill=colour)
            middle = label[0] + width / 2, label[1] + self.line_height / 2
            self._draw.text(middle, text, text_colour_on(*colour), self._font, anchor="mm")


def _fill(image: Image.Image, area: Area) -> None:
    """Fill an area with a translucent colour, and draw its border opaque."""
    import cv2

    if not area.rings:
        return
    points = np.concatenate(area.rings)
    corner = np.floor(points.min(axis=0)).astype(int)
    width, height = np.ceil(points.max(axis=0)).astype(int) - corner + 1
    alpha = np.zeros((height, width), np.uint8)
    # OpenCV puts integer coordinates at the pixels' centres, and ours are at their corners.
    rings = [
        np.rint((ring - corner - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32) for ring in area.rings
    ]
    cv2.fillPoly(alpha, rings, round(255 * OPACITY), cv2.LINE_AA, _SUBPIXEL_BITS)
    cv2.polylines(alpha, rings, True, 255, 1, cv2.LINE_AA, _SUBPIXEL_BITS)
    image.paste(area.colour, tuple(corner.tolist()), Image.fromarray(alpha))


def _lay_over(image: Image.Image, raster: Raster) -> None:
    left, top, right, bottom = map(round, raster.box)
    size = max(right - left, 1), max(bottom - top, 1)
    overlay = Image.fromarray(raster.pixels).convert("RGBA").resize(size)
    opacity = OPACITY if raster.translucent else 1
    alpha = overlay.getchannel("A").point(lambda level: round(level * opacity))
    image.paste(overlay.convert("RGB"), (left, top), alpha)


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    try:
        return ImageFont.truetype("DejaVuSans.ttf", size)  # It has more scripts than Pillow's own.
    except OSError:
        return ImageFont.load_default(size)
