"""Choose the kind of truth and the scorer that suit a model."""

from collections.abc import Mapping, Sequence

from engine.model import Model
from engine.vision.datasets.dataset import Dataset, Truth
from engine.vision.heads import predicted_parts
from engine.vision.metrics.classes import ClassScorer
from engine.vision.metrics.score import Scorer
from engine.vision.parts import Boxes, Classes, Keypoints, Masks, OrientedBoxes, Part, Regions

NEEDS: dict[str, tuple[type[Part], ...]] = {
    "boxes": (Boxes,),
    "classes": (Classes, Boxes),
    "regions": (Regions,),
}
"""For each task of a data set, the parts of a prediction of which a model must give one."""


def truth_wanted(model: Model) -> Truth:
    """Return the annotations to prefer where a data set has several kinds."""
    parts = predicted_parts(model)
    if Keypoints in parts:
        return "keypoints"
    if Regions in parts:
        return "regions"
    return "classes" if Classes in parts else "boxes"


def scorer_for(
    model: Model, dataset: Dataset, names: Mapping[int, str], indices: Sequence[int]
) -> tuple[Scorer, list[str]]:
    """Return the scorer, and notes on what of the model's output it cannot score."""
    from engine.vision.metrics import measures
    from engine.vision.metrics.boxes import BoxScorer
    from engine.vision.metrics.regions import RegionScorer

    if dataset.task == "classes":
        return ClassScorer(names, indices), []
    if dataset.task == "regions":
        return RegionScorer(names, indices, dataset.mask_classes), []
    for part, is_annotated, measure, noun in (
        (Masks, dataset.has_outlines, measures.MaskMeasure(), "outlines"),
        (Keypoints, dataset.keypoints, measures.KeypointMeasure(dataset.sigmas), "keypoints"),
        (OrientedBoxes, dataset.has_outlines, measures.OrientedMeasure(), "corners"),
    ):
        if part not in predicted_parts(model):
            continue
        if is_annotated:
            return BoxScorer(names, indices, measure), []
        note = f"The data set has no {noun}, so only upright boxes are scored."
        return BoxScorer(names, indices), [note]
    return BoxScorer(names, indices), []
