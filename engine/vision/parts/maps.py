"""What the parts that answer for every pixel share."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from engine.graph.ops import Array, Size
from engine.vision.parts.base import Part
from engine.vision.preprocessing.placement import Box, Placement

GLIMPSE = 48
"""The side of what is kept of a map, to compare variants by."""


@dataclass(frozen=True, eq=False)
class Map(Part):
    cells: Array
    """Rows and columns at the network's own resolution."""
    box: Box = field(kw_only=True)
    """Where they lie."""
    size: Size = field(kw_only=True)
    """The picture's."""

    heavy = dense = True

    def placed(self, placement: Placement) -> Self:
        cells, box = placement.cut(self.cells)
        return replace(self, cells=cells, box=box, size=placement.image_size)

    def in_image(self, cells: Array, method: str, fill: int = 0, times: int = 1) -> Array:
        """Cells like its own, in line with the picture at so many times its size.

        `method` is one of OpenCV's. `fill` is for what a crop has cut off.
        """
        import cv2

        left, top, right, bottom = (round(edge * times) for edge in self.box)
        shape = self.size[1] * times, self.size[0] * times, *cells.shape[2:]
        whole = np.full(shape, fill, cells.dtype)
        whole[top:bottom, left:right] = cv2.resize(
            cells, (right - left, bottom - top), interpolation=getattr(cv2, f"INTER_{method}")
        )
        return whole

    def glimpse(self, side: int = GLIMPSE) -> Array:
        rows, columns = (
            ((np.arange(side) + 0.5) * n / side).astype(int) for n in self.cells.shape[:2]
        )
        return self.cells[rows][:, columns]
