"""The part of a prediction that is itself an image, as from super-resolution or a filter."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from engine.graph.ops import Array
from engine.tolerances import AnswerTolerance
from engine.vision.display.figures import Figure, Raster
from engine.vision.parts.base import Finding, Selection
from engine.vision.parts.maps import Map
from engine.vision.preprocessing.placement import Placement

_SCALE_TOLERANCE = 0.01
"""Rounding may lift a scale this far above an integer without calling for the next integer."""


@dataclass(frozen=True, eq=False)
class OutputImage(Map):
    """An image that a model has made. Its `cells` are uint8 RGB."""

    upscaling: int | None = None
    """How many times larger than the network's input it is.

    It is None for the output of custom kernels, which is saved without cropping or resizing.
    """
    chroma: Array | None = None
    """The original image, if the model predicts only brightness and the colours come from there."""

    noun = "images"

    def placed(self, placement: Placement) -> Self:
        if self.upscaling is None:
            return replace(self, box=placement.input_box, size=placement.image_size)
        placed = super().placed(placement)
        if self.chroma is None:
            return placed
        import cv2

        left, top, right, bottom = map(int, placed.box)
        height, width = placed.cells.shape[:2]
        original = self.chroma[top:bottom, left:right]
        enlarged = cv2.resize(original, (width, height), interpolation=cv2.INTER_CUBIC)
        ycrcb = cv2.cvtColor(enlarged, cv2.COLOR_RGB2YCrCb)
        ycrcb[..., 0] = placed.cells[..., 0]
        return replace(placed, cells=cv2.cvtColor(ycrcb, cv2.COLOR_YCrCb2RGB), chroma=None)

    def figures(self, findings: Sequence[Finding]) -> list[Figure]:
        return [Raster(self.cells, self.box, translucent=False)]

    def images(self) -> dict[str, Array]:
        """Return the output at the least multiple of the original's size that keeps its detail."""
        if self.upscaling is None:
            return {"filtered": self.cells}
        left, top, right, bottom = self.box
        height, width = self.cells.shape[:2]
        cells_per_pixel = max(width / (right - left), height / (bottom - top))
        scale = min(math.ceil(cells_per_pixel - _SCALE_TOLERANCE), self.upscaling)
        return {"filtered": self.in_image(self.cells, "CUBIC", scale=max(scale, 1))}

    def summary(self, findings: Sequence[Finding], selection: Selection) -> str:
        return "The image shows what the model made of it"

    def slim(self, selection: Selection, findings: Sequence[Finding]) -> Self:
        return replace(self, cells=self.thumbnail(), chroma=None)

    def difference(self, reference: Self, tolerance: AnswerTolerance) -> str:
        levels = abs(self.thumbnail().astype(int) - reference.thumbnail()).mean()
        if levels > tolerance.image_levels:
            return f"the image differs by {levels:.0f} levels of 255"
        return ""
