"""Paint a prediction's figures into a picture."""

from collections.abc import Sequence
from functools import cache

from PIL import Image, ImageDraw, ImageFont

from engine.colours import ink_on
from engine.graph.ops import Array
from engine.vision.figures import Colour, Figure, Legend, Outline


def annotate(picture: Array, figures: Sequence[Figure]) -> Image.Image:
    """A copy with the figures on it."""
    image = Image.fromarray(picture)
    draw = ImageDraw.Draw(image)
    text_size = max(11, sum(image.size) // 85)
    font, line_height = _font(text_size), round(text_size * 1.4)

    def write(text: str, colour: Colour, x: float, y: float) -> None:
        width = draw.textlength(text, font) + text_size / 2
        x, y = max(min(x, image.width - width), 0), max(y, 0)
        draw.rectangle((x, y, x + width, y + line_height), fill=colour)
        draw.text((x + width / 2, y + line_height / 2), text, ink_on(*colour), font, anchor="mm")

    outlines = [figure for figure in figures if isinstance(figure, Outline)]
    for outline in outlines:
        draw.polygon(outline.points, outline=outline.colour, width=max(2, text_size // 6))
    for outline in reversed(outlines):
        write(outline.caption, outline.colour, outline.bounds[0], outline.bounds[1] - line_height)
    for row, legend in enumerate(figure for figure in figures if isinstance(figure, Legend)):
        write(legend.text, legend.colour, 0, row * line_height)
    return image


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    try:
        return ImageFont.truetype("DejaVuSans.ttf", size)  # It has more scripts than Pillow's own.
    except OSError:
        return ImageFont.load_default(size)
