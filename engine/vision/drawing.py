"""Paint a prediction's figures into a picture."""

from collections.abc import Sequence
from functools import cache

from PIL import Image, ImageDraw, ImageFont

from engine.colours import ink_on
from engine.graph.ops import Array
from engine.model import Selection
from engine.vision.figures import Colour, Figure, Legend, Outline, caption_place
from engine.vision.placement import Box
from engine.vision.results import Result


def drawn(result: Result, selection: Selection) -> Image.Image | None:
    """As the window shows it: its picture, or a filter's output, with what was found."""
    if not result.sample or (picture := result.sample.picture) is None:
        return None
    if not (prediction := result.prediction):
        return Image.fromarray(picture)
    figures = prediction.figures(result.findings(selection))
    return annotate(prediction.pictures().get("filtered", picture), figures)


def annotate(picture: Array, figures: Sequence[Figure]) -> Image.Image:
    """A copy with the figures on it."""
    image = Image.fromarray(picture)
    draw = ImageDraw.Draw(image)
    text_size = max(11, sum(image.size) // 85)
    font, line_height = _font(text_size), round(text_size * 1.4)

    taken: list[Box] = []

    def write(text: str, colour: Colour, near: Box) -> None:
        width = draw.textlength(text, font) + text_size / 2
        if place := caption_place(near, width, line_height, (0, 0, *image.size), taken):
            draw.rectangle(place, fill=colour)
            middle = place[0] + width / 2, place[1] + line_height / 2
            draw.text(middle, text, ink_on(*colour), font, anchor="mm")

    outlines = [figure for figure in figures if isinstance(figure, Outline)]
    for outline in outlines:
        draw.polygon(outline.points, outline=outline.colour, width=max(2, text_size // 6))
    for outline in outlines:
        write(outline.caption, outline.colour, outline.bounds)
    for row, legend in enumerate(figure for figure in figures if isinstance(figure, Legend)):
        write(legend.text, legend.colour, (0, (row + 1) * line_height) * 2)
    return image


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    try:
        return ImageFont.truetype("DejaVuSans.ttf", size)  # It has more scripts than Pillow's own.
    except OSError:
        return ImageFont.load_default(size)
