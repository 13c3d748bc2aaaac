"""Where a picture lies in a network's input."""

from dataclasses import dataclass

import numpy as np

from engine.graph.ops import Array, Size

Box = tuple[float, float, float, float]
"""Left, top, right and bottom."""


@dataclass(frozen=True)
class Placement:
    """input = picture x scale + offset. Pairs are x, y."""

    picture_size: Size
    input_size: Size
    scale: tuple[float, float] = (1.0, 1.0)
    offset: tuple[float, float] = (0.0, 0.0)

    def to_picture(self, boxes: Array) -> Array:
        return (boxes - self.offset * 2) / (self.scale * 2)

    @property
    def input_box(self) -> Box:
        """The whole input in the picture's pixels: where a mask or a feature map belongs."""
        return tuple(self.to_picture(np.array([0, 0, *self.input_size])).tolist())
