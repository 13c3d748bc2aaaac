"""Where a picture lies in a network's input."""

from dataclasses import dataclass

import numpy as np

from engine.graph.ops import Array, Size

Box = tuple[float, float, float, float]
"""Left, top, right and bottom."""


@dataclass(frozen=True)
class Placement:
    """input = picture x scale + offset. Pairs are x, y."""

    image_size: Size
    input_size: Size
    scale: tuple[float, float] = (1.0, 1.0)
    offset: tuple[float, float] = (0.0, 0.0)

    def to_image(self, boxes: Array) -> Array:
        return (boxes - self.offset * 2) / (self.scale * 2)

    def points(self, points: Array) -> Array:
        """The same for x and y along the last axis."""
        return ((points - self.offset) / self.scale).astype(np.float32)

    def cut(self, cells: Array) -> tuple[Array, Box]:
        """Of a map over the whole input, the part that shows the picture, and its box there."""
        spans = []
        for axis, count in enumerate(cells.shape[1::-1]):
            ends = np.array([0, self.image_size[axis]]) * self.scale[axis] + self.offset[axis]
            low, high = np.rint(ends * count / self.input_size[axis]).clip(0, count).astype(int)
            spans.append(slice(min(low, count - 1), max(high, low + 1)))
        left, top, right, bottom = np.rint(np.clip(self.input_box, 0, self.image_size * 2)).tolist()
        return cells[spans[1], spans[0]], (left, top, max(right, left + 1), max(bottom, top + 1))

    @property
    def input_box(self) -> Box:
        """The whole input in the picture's pixels: where a mask or a feature map belongs."""
        return tuple(self.to_image(np.array([0, 0, *self.input_size])).tolist())
