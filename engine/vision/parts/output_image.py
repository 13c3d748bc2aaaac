"""An answer that is itself a picture."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from engine.graph.ops import Array
from engine.tolerances import AnswerTolerance
from engine.vision.display.figures import Figure, Raster
from engine.vision.parts.base import Finding, Selection
from engine.vision.parts.maps import Map
from engine.vision.preprocessing.placement import Placement


@dataclass(frozen=True, eq=False)
class OutputImage(Map):
    """`cells` are uint8 RGB."""

    growth: int | None = None
    """How many times larger than its input it is. None for a filter's, which is saved as it is."""
    chroma: Array | None = None
    """The picture whose colours a model of brightness alone keeps."""

    noun = "pictures"

    def placed(self, placement: Placement) -> Self:
        if self.growth is None:
            return replace(self, box=placement.input_box, size=placement.image_size)
        placed = super().placed(placement)
        if self.chroma is None:
            return placed
        import cv2

        left, top, right, bottom = map(int, placed.box)
        colours = cv2.resize(
            self.chroma[top:bottom, left:right],
            placed.cells.shape[1::-1],
            interpolation=cv2.INTER_CUBIC,
        )
        colours = cv2.cvtColor(colours, cv2.COLOR_RGB2YCrCb)
        colours[..., 0] = placed.cells[..., 0]
        return replace(placed, cells=cv2.cvtColor(colours, cv2.COLOR_YCrCb2RGB), chroma=None)

    def figures(self, findings: Sequence[Finding]) -> list[Figure]:
        return [Raster(self.cells, self.box, False)]

    def images(self) -> dict[str, Array]:
        """A whole multiple of the picture's size: the least that keeps all of its detail."""
        if self.growth is None:
            return {"filtered": self.cells}
        detail = max(np.divide(self.cells.shape[1::-1], np.subtract(self.box[2:], self.box[:2])))
        times = min(math.ceil(detail - 0.01), self.growth)
        return {"filtered": self.in_image(self.cells, "CUBIC", times=max(times, 1))}

    def summary(self, findings: Sequence[Finding], selection: Selection) -> str:
        return "The image shows what the model made of it"

    def slim(self, selection: Selection, findings: Sequence[Finding]) -> Self:
        return replace(self, cells=self.glimpse(), chroma=None)

    def map_difference(self, reference: Self, tolerance: AnswerTolerance) -> str:
        levels = abs(self.glimpse().astype(int) - reference.glimpse()).mean()
        if levels > tolerance.image_levels:
            return f"the image differs by {levels:.0f} levels of 255"
        return ""
