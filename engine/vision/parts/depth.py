"""A distance, or its inverse, for every pixel."""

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
    """In the model's own units."""

    ends: tuple[float, float] | None = None
    """Its `span`, once it is slim."""

    noun = "depths"

    @cached_property
    def span(self) -> tuple[float, float]:
        return self.ends or (float(self.cells.min()), float(self.cells.max()))

    def write(self, record: Record, findings: Sequence[Finding]) -> None:
        record["depth"] = {"min": float(f"{self.span[0]:.6g}"), "max": float(f"{self.span[1]:.6g}")}

    def figures(self, findings: Sequence[Finding]) -> list[Figure]:
        import cv2

        ramp = cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_VIRIDIS)
        colours = ramp.reshape(256, 3)[:, ::-1].copy()
        pixels = colours[np.rint(self._shares(self.cells) * 255).astype(np.uint8)]
        return [Raster(pixels, self.box, True), Scale(colours, *(f"{x:.3g}" for x in self.span))]

    def images(self) -> dict[str, Array]:
        shares = self.in_image(self._shares(self.cells), "LINEAR")
        return {"depth": np.rint(shares * 65535).astype(np.uint16)}

    def summary(self, findings: Sequence[Finding], selection: Selection) -> str:
        return "Its values run from {:.4g} to {:.4g}".format(*self.span)

    def slim(self, selection: Selection, findings: Sequence[Finding]) -> Self:
        return replace(self, cells=self.glimpse(), ends=self.span)

    def map_difference(self, reference: Self, tolerance: AnswerTolerance) -> str:
        actual = reference._shares(self.glimpse())
        expected = reference._shares(reference.glimpse())
        shift = abs(actual - expected).mean()
        if shift > tolerance.depth_shift:
            return f"the depth differs by {shift:.1%} of its range"
        return ""

    def _shares(self, cells: Array) -> Array:
        low, high = self.span
        return (cells - low) / (high - low or 1)
