"""An image-shaped output as a picture, or as a mask to lay over the photo."""

from dataclasses import dataclass

import numpy as np

from engine.colours import class_colour
from engine.graph.ops import Array
from engine.model import Model

MASK_ALPHA = 150


def planes_of(output: Array, model: Model) -> Array | None:
    """The output as [channel][row][column], if it looks like a picture."""
    channels_last = model.preprocessing.channels_last
    width, height, _ = model.image_shape or (1, 1, 0)
    if output.ndim == 3 and len(output) == 1:
        readings = [output]
    elif output.ndim == 4:
        readings = [output[0], output[0].transpose(2, 0, 1)][:: -1 if channels_last else 1]
    else:
        return None
    readings = [planes for planes in readings if planes.size and min(planes.shape[1:]) > 1]
    like_input = [p for p in readings if 0.8 < p.shape[2] * height / (p.shape[1] * width) < 1.25]
    return next(iter(like_input or readings * (output.ndim == 4)), None)


@dataclass(frozen=True)
class Drawing:
    pixels: Array
    """RGB for a picture, RGBA for a mask."""
    caption: str


def draw_planes(planes: Array, channel: int | None, mask: bool, bgr: bool) -> Drawing:
    """With no `channel`, three planes are a colour picture, and any others compete as classes."""
    planes = planes if channel is None else planes[channel, None]
    planes = np.nan_to_num(planes, posinf=0, neginf=0)
    if len(planes) == 3 and not mask:
        levels, span = _levels(planes[::-1] if bgr else planes)
        return Drawing(levels.transpose(1, 2, 0).copy(), f"Black to full colour: {span}")
    if len(planes) > 1:
        colours = np.array([(*class_colour(n), MASK_ALPHA) for n in range(len(planes))], np.uint8)
        colours[0] = 0
        pixels = colours[:, : 4 if mask else 3][planes.argmax(axis=0)]
        return Drawing(pixels, "A colour for each pixel's strongest channel; none for channel 0")
    levels, span = _levels(planes[0])
    if mask:
        ramp = [(*class_colour(0), n * MASK_ALPHA // 200) for n in range(256)]
        return Drawing(np.array(ramp, np.uint8)[levels], f"Clear to orange: {span}")
    return Drawing(np.repeat(levels[..., None], 3, axis=2), f"Black to white: {span}")


def _levels(values: Array) -> tuple[Array, str]:
    low, high = float(values.min()), float(values.max())
    levels = (values.astype(np.float64) - low) * (255 / (high - low or 1))
    return levels.round().astype(np.uint8), f"{low:.4g} to {high:.4g}"
