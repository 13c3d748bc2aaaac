"""An answer that is itself a picture."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from engine.graph.ops import Array
from engine.model import Preprocessing
from engine.vision.parts.base import Finding, Part, Selection


@dataclass(frozen=True, eq=False)
class Picture(Part):
    pixels: Array
    """uint8 [row][column][RGB]."""

    noun = "a picture"

    @classmethod
    def of(cls, planes: Array, settings: Preprocessing) -> "Picture":
        """Preprocessing is undone, so a network that copies gives the picture back."""
        scale, mean, std = (
            np.array(v if len(v) == len(planes) else np.mean(v), np.float32, ndmin=3).T
            for v in (settings.scale, settings.mean, settings.std)
        )
        with np.errstate(all="ignore"):
            levels = np.nan_to_num((planes * std + mean) / scale, copy=False)
        planes = levels.clip(0, 255, out=levels).round(out=levels).astype(np.uint8)
        order = (2, 1, 0) if settings.channels == "bgr" else (0, 1, 2)
        return cls(np.dstack([planes[channel % len(planes)] for channel in order]))

    def pictures(self) -> dict[str, Array]:
        return {"filtered": self.pixels}

    def summary(self, findings: Sequence[Finding], selection: Selection) -> str:
        return "The image shows what the model made of it"

    def slim(self, selection: Selection) -> None:
        return None
