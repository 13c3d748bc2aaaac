"""Propose smaller input sizes for a model, in its own shape and in the shape of the images."""

import math
from collections.abc import Sequence
from contextlib import suppress
from statistics import median

from engine.errors import InputError
from engine.graph.ops import Size
from engine.model import Model
from engine.vision.inputs.samples import load_sample
from engine.vision.inputs.sources import Source

_SCALES = 1.0, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3
_FINE_SCALES = tuple(twentieths / 20 for twentieths in range(20, 5, -1))
_MULTIPLES = 32, 16, 8, 4
"""Most networks halve their feature maps five times, and so need sizes that divide by 32."""
_MIN_STEPS = 6
"""A smaller multiple is used if the longer edge is not at least this many of the larger one."""
_MIN_MULTIPLES = 2
_MIN_ASPECT_DIFFERENCE = 1.15
"""Images whose aspect ratio is closer to the model's than this factor get no sizes of their own."""
_MEASURED_IMAGES = 15


def smaller_sizes(model: Model, images: Sequence[Source], fine: bool = False) -> list[Size]:
    """Return widths and heights to try, the largest first. The model may still refuse some.

    `fine` sizes lie closer together, for a search that aims at one speed and skips most of them.
    """
    if not model.image_shape or model.own_size or model.graph.custom:
        return []
    width, height, _ = model.image_shape
    fitting = (each for each in _MULTIPLES if max(width, height) >= _MIN_STEPS * each)
    multiple = next(fitting, _MULTIPLES[-1])
    shapes = [(float(width), float(height))]
    aspect = _typical_aspect(model, images)
    # A crop sees only the middle of an image, so the image's shape wastes none of its input.
    if aspect and "crop" not in model.preprocessing.resize:
        if aspect > _MIN_ASPECT_DIFFERENCE * width / height:
            shapes.append((width, width / aspect))
        elif aspect < width / height / _MIN_ASPECT_DIFFERENCE:
            shapes.append((height * aspect, height))

    sizes = set()
    for scale in _FINE_SCALES if fine else _SCALES:
        for shape in shapes:
            counts = [scale * length / multiple for length in shape]
            # A fine size is also rounded upwards, so that the whole image still fits into it.
            for offset in (0.5, 0.9) if fine and shape != shapes[0] else (0.5,):
                columns, rows = (math.floor(count + offset) for count in counts)
                size = min(columns * multiple, width), min(rows * multiple, height)
                if min(columns, rows) >= _MIN_MULTIPLES and size != (width, height):
                    sizes.add(size)
    return sorted(sizes, key=lambda size: (-math.prod(size), size))


def _typical_aspect(model: Model, images: Sequence[Source]) -> float | None:
    """Return the median of width over height for some of the images."""
    aspects = []
    for source in images[:: max(len(images) // _MEASURED_IMAGES, 1)]:
        with suppress(InputError):
            image = load_sample(model, source).image
            if image is not None:
                aspects.append(image.shape[1] / image.shape[0])
    return median(aspects) if aspects else None
