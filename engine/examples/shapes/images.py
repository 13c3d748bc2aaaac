"""Generate images of coloured shapes, with the true box of each shape.

The ranges of the random colours and sizes were chosen by eye. The shipped weights and samples come
from them, so any change needs a new run of train.py.
"""

import colorsys

import cv2
import numpy as np

from engine.graph.ops import Array

LABELS = ("circle", "square", "triangle", "star")
_RADII = ((1.0,) * 96, (1.1,) * 4, (1.15,) * 3, (1.15, 0.55) * 5)
"""For each label, the distance of each corner from the centre, relative to the shape's radius."""
_MAX_SHAPES = 7
_SUBPIXEL_BITS = 4


def draw_image(rng: np.random.Generator, width: int, height: int) -> tuple[Array, Array]:
    """Return a random RGB image, and a row of label, x1, y1, x2 and y2 for each of its shapes."""
    dark = rng.random() < 0.5
    hue = rng.random()
    tones = rng.uniform(0.1, 0.3, 2) if dark else rng.uniform(0.85, 1.0, 2)
    ends = [_colour(hue + 0.12 * i, 0.55 if dark else 0.12, tone) for i, tone in enumerate(tones)]
    image = _gradient(ends, width, height)
    rows = []
    for centre, radius in _scatter(rng, width, height):
        label = rng.integers(len(LABELS))
        radii = radius * np.array(_RADII[label])
        angles = rng.uniform(0, 2 * np.pi) + np.linspace(0, 2 * np.pi, len(radii), endpoint=False)
        outline = centre + radii[:, None] * np.stack([np.cos(angles), np.sin(angles)], 1)
        box = (*outline.min(0), *outline.max(0))
        hue += rng.uniform(0.12, 0.3)
        saturation = rng.uniform(0.5, 0.8)
        value = rng.uniform(0.85, 1.0)
        ends = [
            _colour(hue, saturation, value),
            _colour(hue + 0.05, saturation + 0.15, value - 0.15),
        ]
        _paint(image, outline, ends, shadow=0.012 * min(width, height))
        rows.append((label, *box))
    return image.round().astype(np.uint8), np.array(rows, np.float32).reshape(-1, 5)


def _scatter(rng: np.random.Generator, width: int, height: int) -> list[tuple[Array, float]]:
    """Return the centres and radii of a few shapes that do not overlap."""
    placed: list[tuple[Array, float]] = []
    for _ in range(rng.integers(2, 20)):
        radius = rng.uniform(0.08, 0.2) * min(width, height)
        centre = rng.uniform(1.2 * radius, np.array([width, height]) - 1.2 * radius)
        if all(np.hypot(*(centre - other)) > 1.15 * (radius + size) for other, size in placed):
            placed.append((centre, radius))
    return placed[:_MAX_SHAPES]


def _paint(image: Array, outline: Array, ends: list[Array], shadow: float) -> None:
    """Fill a polygon with a gradient between two colours, over a shadow of that many pixels."""
    left, top = np.maximum(outline.min(0) - 4 * shadow, 0).astype(int)
    right, bottom = (outline.max(0) + 4 * shadow).astype(int)
    patch = image[top:bottom, left:right]

    def cover(drop: float) -> Array:
        """Return how much of each pixel the polygon covers, once it is moved down by `drop`."""
        mask = np.zeros(patch.shape, np.uint8)
        corners = (outline - (left + 0.5, top + 0.5 - drop)) * 2**_SUBPIXEL_BITS
        cv2.fillPoly(mask, [corners.astype(np.int32)], (255, 255, 255), cv2.LINE_AA, _SUBPIXEL_BITS)
        return mask / np.float32(255)

    patch *= 1 - 0.3 * cv2.GaussianBlur(cover(shadow), (0, 0), shadow)
    patch += cover(0) * (_gradient(ends, patch.shape[1], len(patch)) - patch)


def _gradient(ends: list[Array], width: int, height: int) -> Array:
    """Return an image that fades from one colour at the top left to the other."""
    fraction = np.add.outer(np.linspace(0, 0.6, height), np.linspace(0, 0.4, width))
    return ends[0] + fraction[..., None].astype(np.float32) * (ends[1] - ends[0])


def _colour(hue: float, saturation: float, value: float) -> Array:
    return 255 * np.array(colorsys.hsv_to_rgb(hue % 1, saturation, value), np.float32)
