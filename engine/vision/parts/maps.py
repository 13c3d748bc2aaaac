"""The base class of the parts that hold a value for every pixel."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from engine.graph.ops import Array, Size
from engine.vision.parts.base import Part
from engine.vision.preprocessing.placement import Box, Placement

_THUMBNAIL_SIZE = 48
"""The width and height at which a slim result keeps a map, so that variants can be compared."""


@dataclass(frozen=True, eq=False)
class Map(Part):
    """A grid of values that covers the image, or the part of it that the network saw."""

    cells: Array
    """The values as [row][column], at the network's own resolution."""
    box: Box = field(kw_only=True)
    """The area of the image that the cells cover."""
    size: Size = field(kw_only=True)
    """The width and height of the image."""

    heavy = True
    dense = True

    def placed(self, placement: Placement) -> Self:
        cells, box = placement.crop_to_image(self.cells)
        return replace(self, cells=cells, box=box, size=placement.image_size)

    def in_image(self, cells: Array, interpolation: str, fill: int = 0, scale: int = 1) -> Array:
        """Resize an array like `self.cells` so that it lines up with the image, pixel for pixel.

        `interpolation` is the name of an OpenCV flag without `INTER_`. The result is `scale` times
        as large as the image, and has `fill` where preprocessing cropped the image.
        """
        import cv2

        left, top, right, bottom = (round(edge * scale) for edge in self.box)
        width, height = self.size
        result = np.full((height * scale, width * scale, *cells.shape[2:]), fill, cells.dtype)
        flag = getattr(cv2, f"INTER_{interpolation}")
        resized = cv2.resize(cells, (right - left, bottom - top), interpolation=flag)
        result[top:bottom, left:right] = resized
        return result

    def thumbnail(self) -> Array:
        """Return the cells at a small fixed size, sampled by nearest neighbour."""
        height, width = self.cells.shape[:2]
        centres = np.arange(_THUMBNAIL_SIZE) + 0.5
        rows = (centres * height / _THUMBNAIL_SIZE).astype(int)
        columns = (centres * width / _THUMBNAIL_SIZE).astype(int)
        return self.cells[rows][:, columns]
