"""Show a raw output tensor as an image, or as a translucent mask over the input image."""

from dataclasses import dataclass

import numpy as np

from engine.colours import class_colour
from engine.graph.ops import Array
from engine.model import Model

_CLASS_ALPHA = 150
"""The opacity of a class's colour in a mask, out of 255."""
_PEAK_OPACITY = 0.75
"""The opacity of the highest value in a mask of one channel."""
_ASPECT_RANGE = (0.8, 1.25)
"""An output is shaped like the input if the ratio of their aspect ratios lies in this range."""


def planes_of(output: Array, model: Model) -> Array | None:
    """Return an output as [channel][row][column], or None if it does not look like an image.

    An output of four axes may be NCHW or NHWC. The layout with the input's aspect ratio is
    preferred, and then the input's own layout.
    """
    if output.ndim == 3 and len(output) == 1:
        layouts = [output]
    elif output.ndim == 4:
        layouts = [output[0], output[0].transpose(2, 0, 1)]
        if model.preprocessing.channels_last:
            layouts.reverse()
    else:
        return None
    layouts = [planes for planes in layouts if planes.size and min(planes.shape[1:]) > 1]
    input_width, input_height, _ = model.image_shape or (1, 1, 0)
    low, high = _ASPECT_RANGE
    for planes in layouts:
        _, height, width = planes.shape
        if low < width * input_height / (height * input_width) < high:
            return planes
    # An output of three axes and another aspect ratio is more likely a table.
    return layouts[0] if layouts and output.ndim == 4 else None


@dataclass(frozen=True)
class Drawing:
    """A tensor as pixels, with a caption that says what the colours mean."""

    pixels: Array
    """They are RGB for an image, and RGBA for a mask."""
    caption: str


def draw_planes(planes: Array, channel: int | None, mask: bool, bgr: bool) -> Drawing:
    """Draw one channel of [channel][row][column] values, or all of them if `channel` is None.

    Three channels make a colour image, unless a `mask` is wanted. Other numbers of channels are
    drawn as classes, with a colour for the highest channel at each pixel.
    """
    if channel is not None:
        planes = planes[channel, None]
    planes = np.nan_to_num(planes, posinf=0, neginf=0)
    if len(planes) == 3 and not mask:
        levels, value_range = _to_levels(planes[::-1] if bgr else planes)
        return Drawing(levels.transpose(1, 2, 0).copy(), f"Black to full colour: {value_range}")
    if len(planes) > 1:
        rgba = [(*class_colour(index), _CLASS_ALPHA) for index in range(len(planes))]
        colours = np.array(rgba, np.uint8)
        colours[0] = 0
        if not mask:
            colours = colours[:, :3]
        pixels = colours[planes.argmax(axis=0)]
        return Drawing(pixels, "A colour for each pixel's strongest channel; none for channel 0")
    levels, value_range = _to_levels(planes[0])
    if mask:
        ramp = [(*class_colour(0), int(level * _PEAK_OPACITY)) for level in range(256)]
        return Drawing(np.array(ramp, np.uint8)[levels], f"Clear to orange: {value_range}")
    return Drawing(np.repeat(levels[..., None], 3, axis=2), f"Black to white: {value_range}")


def _to_levels(values: Array) -> tuple[Array, str]:
    """Stretch values to the range 0 to 255. Return them, and their original range as text."""
    low = float(values.min())
    high = float(values.max())
    levels = (values.astype(np.float64) - low) * (255 / (high - low or 1))
    return levels.round().astype(np.uint8), f"{low:.4g} to {high:.4g}"
