"""Which truth and which scorer suit a model."""

from collections.abc import Mapping, Sequence

from engine.model import Model
from engine.vision.datasets.dataset import Dataset
from engine.vision.heads import gives
from engine.vision.metrics.classes import ClassScorer
from engine.vision.metrics.score import Scorer
from engine.vision.parts import Boxes, Classes, Keypoints, Masks, OrientedBoxes, Part, Regions

NEEDS: dict[str, tuple[type[Part], ...]] = {
    "boxes": (Boxes,),
    "classes": (Classes, Boxes),
    "regions": (Regions,),
}
"""By a data set's task."""


def truth_for(model: Model, dataset: Dataset) -> Dataset:
    if Keypoints in gives(model) and not dataset.keypoints:
        return dataset.switched(dataset.for_poses)
    return dataset.switched(dataset.for_regions) if Regions in gives(model) else dataset


def scorer_for(
    model: Model, dataset: Dataset, names: Mapping[int, str], indices: Sequence[int]
) -> tuple[Scorer, list[str]]:
    """With what the user should know of it."""
    from engine.vision.metrics import measures
    from engine.vision.metrics.boxes import BoxScorer
    from engine.vision.metrics.regions import RegionScorer

    if dataset.task == "classes":
        return ClassScorer(names, indices), []
    if dataset.task == "regions":
        return RegionScorer(names, indices, dataset.ids), []
    for part, known, measure, what in (
        (Masks, dataset.has_outlines, measures.MaskMeasure, "outlines"),
        (Keypoints, dataset.keypoints, measures.KeypointMeasure, "keypoints"),
        (OrientedBoxes, dataset.has_outlines, measures.TurnedMeasure, "corners"),
    ):
        if part in gives(model):
            note = f"The data set has no {what}, so only upright boxes are scored."
            return BoxScorer(names, indices, measure() if known else None), [note] * (not known)
    return BoxScorer(names, indices), []
