"""Map coordinates from a network's input back to the image that was resized into it."""

from dataclasses import dataclass

import numpy as np

from engine.graph.ops import Array, Size

Box = tuple[float, float, float, float]
"""A rectangle as its left, top, right and bottom edges."""


@dataclass(frozen=True)
class Placement:
    """The position of an image in a network's input, after resizing, cropping and padding.

    A point of the image lands at `point * scale + offset` in the input. Every pair is x and y.
    """

    image_size: Size
    input_size: Size
    scale: tuple[float, float] = (1.0, 1.0)
    offset: tuple[float, float] = (0.0, 0.0)

    def to_image(self, boxes: Array) -> Array:
        """Map boxes from the input's pixels to the image's."""
        return (boxes - (*self.offset, *self.offset)) / (*self.scale, *self.scale)

    def points_to_image(self, points: Array) -> Array:
        """Map points, with x and y on the last axis, from the input's pixels to the image's."""
        return ((points - self.offset) / self.scale).astype(np.float32)

    def crop_to_image(self, cells: Array) -> tuple[Array, Box]:
        """Remove a letterbox's bars from a map that covers the whole input.

        Return the remaining cells, and the box that they cover in the image's pixels.
        """
        rows = self._cells_in_image(axis=1, count=cells.shape[0])
        columns = self._cells_in_image(axis=0, count=cells.shape[1])
        visible = np.clip(self.input_box, 0, (*self.image_size, *self.image_size))
        left, top, right, bottom = np.rint(visible).tolist()
        return cells[rows, columns], (left, top, max(right, left + 1), max(bottom, top + 1))

    @property
    def input_box(self) -> Box:
        """The whole input as a box in the image's pixels. A mask or a feature map covers it."""
        return tuple(self.to_image(np.array([0, 0, *self.input_size])).tolist())

    def _cells_in_image(self, axis: int, count: int) -> slice:
        """Return which of a map's `count` cells along x (0) or y (1) show the image."""
        edges = np.array([0, self.image_size[axis]]) * self.scale[axis] + self.offset[axis]
        low, high = np.rint(edges * count / self.input_size[axis]).clip(0, count).astype(int)
        return slice(min(low, count - 1), max(high, low + 1))
