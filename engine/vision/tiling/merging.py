"""Choose how the tiles' predictions are merged, by what the model predicts."""

from collections.abc import Callable
from typing import Protocol

from engine.model import Model
from engine.vision.parts import Boxes, Depth, OutputImage, Part, Regions
from engine.vision.predictions import Prediction
from engine.vision.results import Result
from engine.vision.tiling.grid import Grid
from engine.vision.tiling.maps import DepthBlender, ImageBlender, RegionBlender
from engine.vision.tiling.objects import ObjectMerger


class Merger(Protocol):
    def add(self, index: int, result: Result) -> None:
        """Take the result of the next tile, whose coordinates are those of the tile itself."""

    def prediction(self) -> Prediction:
        """Return the prediction for the whole image, once every tile has been added."""


_MERGERS: dict[type[Part], Callable[[Model, Grid, Prediction | None], Merger]] = {
    Boxes: ObjectMerger,
    Regions: RegionBlender,
    Depth: DepthBlender,
    OutputImage: ImageBlender,
}


def merger_for(model: Model, grid: Grid, first: Prediction, whole: Prediction | None) -> Merger:
    """Return a merger for tiles whose predictions are like `first`."""
    merger = next(merger for part, merger in _MERGERS.items() if first.part(part))
    return merger(model, grid, whole)
