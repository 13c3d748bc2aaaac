"""Choose the kind of truth and the scorer that suit a model."""

from collections.abc import Mapping, Sequence

from engine.model import Model
from engine.vision.datasets.dataset import Dataset, Truth
from engine.vision.heads import predicted_parts
from engine.vision.metrics.classes import ClassScorer
from engine.vision.metrics.landmarks import LandmarkScorer
from engine.vision.metrics.neighbours import NeighbourScorer
from engine.vision.metrics.score import Scorer
from engine.vision.metrics.text import TextScorer
from engine.vision.parts import (
    Boxes,
    Classes,
    Embedding,
    Keypoints,
    Landmarks,
    Masks,
    OrientedBoxes,
    Part,
    Regions,
    Text,
)
from engine.vision.stages.final import FinalAnswers, final_answers

NEEDS: dict[str, tuple[type[Part], ...]] = {
    "boxes": (Boxes, Landmarks),
    "classes": (Classes, Boxes, Embedding),
    "text": (Text,),
    "regions": (Regions,),
}
"""For each task of a data set, the parts of a prediction of which a model must give one."""


def truth_wanted(model: Model) -> Truth:
    """Return the annotations to prefer where a data set has several kinds."""
    parts = predicted_parts(model)
    last = model.stages[-1]
    if model.then and has_no_classes(last):
        return truth_wanted(last)
    if Landmarks in parts or _gives_poses(model):
        return "keypoints"
    if Text in parts:
        return "text"
    if Regions in parts:
        return "regions"
    return "classes" if Classes in parts or Embedding in parts else "boxes"


def answers_for(model: Model, dataset: Dataset) -> FinalAnswers:
    """Return which of a model's answers are scored. For a pipeline, they are the final ones."""
    return final_answers(model, dataset.task, bool(dataset.keypoints))


def has_no_classes(model: Model) -> bool:
    """Return whether a model's score needs no match between its classes and a data set's."""
    return not {Embedding, Landmarks, Text}.isdisjoint(predicted_parts(model))


def _gives_poses(model: Model) -> bool:
    """Return whether a model is scored by its keypoints. A face detector's score is its boxes'."""
    return Keypoints in predicted_parts(model) and model.head.kind not in ("anchors", "centroids")


def scorer_for(
    final: FinalAnswers, dataset: Dataset, names: Mapping[int, str], indices: Sequence[int]
) -> tuple[Scorer, list[str]]:
    """Return the scorer, and notes on what of the model's output it cannot score."""
    from engine.vision.metrics import measures
    from engine.vision.metrics.boxes import BoxScorer
    from engine.vision.metrics.regions import RegionScorer

    model = final.labelled
    parts = final.parts
    if Embedding in parts:
        return NeighbourScorer(names, indices), []
    if Text in parts:
        return TextScorer(model.head.labels), []
    if Landmarks in parts:
        return LandmarkScorer(), []
    if dataset.task == "classes":
        return ClassScorer(names, indices), []
    if dataset.task == "regions":
        return RegionScorer(names, indices, dataset.mask_classes), []
    for part, is_annotated, measure, noun in (
        (Masks, dataset.has_outlines, measures.MaskMeasure(), "outlines"),
        (Keypoints, dataset.keypoints, measures.KeypointMeasure(dataset.sigmas), "keypoints"),
        (OrientedBoxes, dataset.has_outlines, measures.OrientedMeasure(), "corners"),
    ):
        if part not in parts or (part is Keypoints and not _gives_poses(model)):
            continue
        if is_annotated:
            return BoxScorer(names, indices, measure), []
        note = f"The data set has no {noun}, so only upright boxes are scored."
        return BoxScorer(names, indices), [note]
    return BoxScorer(names, indices), []
