"""Propose smaller input sizes for a model, in its own shape and in the shape of the images.

Also propose sizes of tiles, for images that are much larger than the model's input.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import median

from engine.errors import InputError
from engine.graph.ops import Size
from engine.model import MIN_TILE, Model
from engine.vision.heads import misfits
from engine.vision.inputs.samples import load_sample
from engine.vision.inputs.sources import Source
from engine.vision.tiling.grid import run_count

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
_MIN_SHRINKING = 2.0
"""Tiles are tried only if the model's input makes the images at least this many times smaller."""
_TILES_ACROSS = 2, 4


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


def tile_sizes(model: Model, images: Sequence[Source]) -> dict[Size, int]:
    """Map the tile sizes to try, the largest first, to the runs that a median image needs."""
    if (
        not model.image_shape
        or model.own_size
        or misfits(replace(model, tile=(MIN_TILE, MIN_TILE)))
    ):
        return {}
    sizes = _image_sizes(model, images)
    if not sizes:
        return {}
    usual = sorted(sizes, key=math.prod)[len(sizes) // 2]
    width, height, _ = model.image_shape
    shrinking = max(usual[0] / width, usual[1] / height)
    if shrinking < _MIN_SHRINKING:
        return {}
    tiles = {}
    for count in _TILES_ACROSS:
        # A tile is never smaller than the input, since enlarging it would add no detail.
        scale = max(shrinking / (count - (count - 1) * model.tile_overlap), 1)
        tile = max(math.ceil(scale * width), MIN_TILE), max(math.ceil(scale * height), MIN_TILE)
        tiles[tile] = run_count(replace(model, tile=tile), usual)
    return tiles


def _typical_aspect(model: Model, images: Sequence[Source]) -> float | None:
    """Return the median of width over height for some of the images."""
    aspects = [width / height for width, height in _image_sizes(model, images)]
    return median(aspects) if aspects else None


def _image_sizes(model: Model, images: Sequence[Source]) -> list[Size]:
    """Return the width and height of some of the images."""
    sizes = []
    for source in images[:: max(len(images) // _MEASURED_IMAGES, 1)]:
        with suppress(InputError):
            image = load_sample(model, source).image
            if image is not None:
                sizes.append((image.shape[1], image.shape[0]))
    return sizes
