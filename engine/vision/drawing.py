"""Draw findings onto a picture."""

from collections.abc import Sequence
from functools import cache

from PIL import Image, ImageDraw, ImageFont

from engine.colours import class_colour, ink_on
from engine.graph.ops import Array
from engine.vision.predictions import Finding


def annotate(picture: Array, findings: Sequence[Finding]) -> Image.Image:
    """A copy with a labelled frame for each box, or with the classes listed in a corner."""
    image = Image.fromarray(picture)
    draw = ImageDraw.Draw(image)
    text_size = max(11, sum(image.size) // 85)
    font, line_height = _font(text_size), round(text_size * 1.4)
    for finding in findings:
        if finding.box:
            colour = class_colour(finding.index)
            draw.rectangle(finding.box, outline=colour, width=max(2, text_size // 6))
    for rank, finding in reversed(list(enumerate(findings))):
        text = " ".join([*finding.label.split(), f"{finding.score:.2f}"])
        width = draw.textlength(text, font) + text_size / 2
        x, y = (finding.box[0], finding.box[1] - line_height) if finding.box else (0, 0)
        x = max(min(x, image.width - width), 0)
        y = max(y, 0) if finding.box else rank * line_height
        colour = class_colour(finding.index) if finding.box else (32, 32, 32)
        draw.rectangle((x, y, x + width, y + line_height), fill=colour)
        draw.text((x + width / 2, y + line_height / 2), text, ink_on(*colour), font, anchor="mm")
    return image


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    try:
        return ImageFont.truetype("DejaVuSans.ttf", size)  # It has more scripts than Pillow's own.
    except OSError:
        return ImageFont.load_default(size)
