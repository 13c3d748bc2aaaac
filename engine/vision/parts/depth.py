"""The part of a prediction that holds a depth map."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from engine.graph.ops import Array
from engine.tolerances import AnswerTolerance
from engine.vision.display.figures import Figure, Raster, Scale
from engine.vision.parts.base import Finding, Record, Selection
from engine.vision.parts.maps import Map


@dataclass(frozen=True, eq=False)
class Depth(Map):
    """A distance, or its inverse, for every pixel. The values are in the model's own units."""

    full_range: tuple[float, float] | None = None
    """The range of the whole map, which a slim copy must remember."""

    noun = "depths"

    @cached_property
    def value_range(self) -> tuple[float, float]:
        """The lowest and the highest value."""
        return self.full_range or (float(self.cells.min()), float(self.cells.max()))

    def write(self, record: Record, findings: Sequence[Finding]) -> None:
        low, high = self.value_range
        record["depth"] = {"min": float(f"{low:.6g}"), "max": float(f"{high:.6g}")}

    def figures(self, findings: Sequence[Finding]) -> list[Figure]:
        import cv2

        ramp = cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_VIRIDIS)
        colours = ramp.reshape(256, 3)[:, ::-1].copy()  # OpenCV gives BGR.
        pixels = colours[np.rint(self._fractions_of_range(self.cells) * 255).astype(np.uint8)]
        low, high = self.value_range
        scale = Scale(colours, f"{low:.3g}", f"{high:.3g}")
        return [Raster(pixels, self.box, translucent=True), scale]

    def images(self) -> dict[str, Array]:
        fractions = self.in_image(self._fractions_of_range(self.cells), "LINEAR")
        return {"depth": np.rint(fractions * 65535).astype(np.uint16)}

    def summary(self, findings: Sequence[Finding], selection: Selection) -> str:
        low, high = self.value_range
        return f"Its values run from {low:.4g} to {high:.4g}"

    def slim(self, selection: Selection, findings: Sequence[Finding]) -> Self:
        return replace(self, cells=self.thumbnail(), full_range=self.value_range)

    def difference(self, reference: Self, tolerance: AnswerTolerance) -> str:
        actual = reference._fractions_of_range(self.thumbnail())
        expected = reference._fractions_of_range(reference.thumbnail())
        shift = abs(actual - expected).mean()
        if shift > tolerance.depth_shift:
            return f"the depth differs by {shift:.1%} of its range"
        return ""

    def _fractions_of_range(self, cells: Array) -> Array:
        """Scale values so that this map's lowest becomes 0 and its highest 1."""
        low, high = self.value_range
        return (cells - low) / (high - low or 1)
