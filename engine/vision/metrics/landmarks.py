"""The normalised mean error (NME) of landmarks, on images that each show one object."""

from typing import NamedTuple

import numpy as np

from engine.colours import GREEN, VERMILION, rgb
from engine.errors import InputError
from engine.graph.ops import Array
from engine.vision.datasets.dataset import Item
from engine.vision.display.figures import Figure, Skeleton
from engine.vision.inputs.sources import Source
from engine.vision.metrics.confusion import confusion_of
from engine.vision.metrics.errors.mistakes import POORLY_PLACED, Diagnosis, Mistake
from engine.vision.metrics.score import Case, ClassScore, Scorer, Tally
from engine.vision.parts import Landmarks
from engine.vision.parts.skeletons import skeleton
from engine.vision.results import Result

FAILURE = 0.1
"""An image with a larger NME has failed. The cumulative error curve is integrated up to here."""
_EYES = {5: (0, 1), 68: (36, 45), 98: (60, 72), 468: (33, 263), 478: (33, 263)}
"""The two landmarks whose distance normalises a face's error, by the number of landmarks."""


class _Object(NamedTuple):
    source: Source
    truth: Array
    """Rows of x, y and a visibility."""
    predicted: Array
    error: float


class LandmarkScorer(Scorer):
    """Measures the mean distance of the labelled landmarks, as a fraction of the object's size.

    The main metric is the area under the cumulative error curve, so that more is better.
    """

    def __init__(self) -> None:
        super().__init__({0: "landmarks", -1: "(failed)"}, [0])
        self._objects: list[_Object] = []

    def add(self, item: Item, result: Result) -> None:
        part = result.prediction.part(Landmarks) if result.prediction else None
        labelled = [shape.keypoints for shape in item.shapes if shape.keypoints is not None]
        name = item.path.name
        if not (part and result.size) or len(labelled) != 1:
            raise InputError(f"{name} has {len(labelled)} objects with landmarks, and needs one.")
        truth = labelled[0].astype(float)
        if len(truth) != len(part.points):
            raise InputError(
                f"{name} has {len(truth)} landmarks, and the model {len(part.points)}."
            )
        if item.size:
            truth[:, :2] *= np.divide(result.size, item.size)
        is_labelled = truth[:, 2] > 0
        unit = _unit(truth, is_labelled)
        if not unit > 0:
            raise InputError(f"{name} has too few labelled landmarks to measure its object's size.")
        predicted = part.points[:, :2]
        distances = np.hypot(*(predicted - truth[:, :2])[is_labelled].T)
        self._objects.append(_Object(result.source, truth, predicted, distances.mean() / unit))

    def tally(self, folds: Array) -> Tally:
        errors = np.array([each.error for each in self._objects])
        areas = (1 - errors / FAILURE).clip(0)
        metrics = {
            "landmark_auc": float(areas.mean()),
            "nme": float(errors.mean()),
            "failure_rate": float(np.mean(errors > FAILURE)),
        }
        folds_left_out = np.unique(folds) if len(errors) > 1 else ()
        cases = [
            Case(each.source.path, float(each.error), f"NME {each.error:.3f}", index)
            for index, each in enumerate(self._objects)
        ]
        cells = ((0, -1 if each.error > FAILURE else 0, each.source) for each in self._objects)
        has_eyes = len(self._objects[0].truth) in _EYES
        unit = "the distance between the eyes" if has_eyes else "the size of the landmarks' box"
        return Tally(
            metrics=metrics,
            classes=(ClassScore("landmarks", len(errors), metrics),),
            left_out=tuple(float(areas[folds != fold].mean()) for fold in folds_left_out),
            confusion=confusion_of(cells, self.name),
            cases=sorted(cases, key=lambda case: -case.badness),
            notes=(f"Errors are fractions of {unit}. An image fails above {FAILURE:g}.",),
        )

    def diagnose(self, tally: Tally) -> Diagnosis:
        mistakes = [
            Mistake(case.path, case.index, POORLY_PLACED, case.summary, severity=case.badness)
            for case in tally.cases
            if case.badness > FAILURE
        ]
        counts = [(max(1 - each.error / FAILURE, 0), 1) for each in self._objects]
        return Diagnosis((POORLY_PLACED,), mistakes, "Landmark AUC", np.array(counts))

    def marked(self, index: int) -> list[Figure]:
        """Draw a line from each true landmark to where it was predicted."""
        _, truth, predicted, _ = self._objects[index]
        is_labelled = truth[:, 2] > 0
        starts = [(x, y) for x, y in truth[is_labelled, :2].tolist()]
        ends = [(x, y) for x, y in predicted[is_labelled].tolist()]
        lines = tuple((*pair, rgb(VERMILION)) for pair in zip(starts, ends, strict=True))
        return [Skeleton(tuple(starts), lines, rgb(GREEN), 0, is_fine=True)]

    def figures(self, index: int) -> tuple[list[Figure], list[Figure]]:
        _, truth, predicted, _ = self._objects[index]
        scored = np.column_stack([predicted, np.ones(len(predicted))])
        return [skeleton(truth, 0.5, rgb(GREEN), 0)], [skeleton(scored, 0.5, rgb(GREEN), 0)]


def _unit(truth: Array, is_labelled: Array) -> float:
    """Return the distance between a face's eyes, or else the root of the points' box area."""
    if len(truth) in _EYES:
        eyes = list(_EYES[len(truth)])
        left, right = truth[eyes, :2]
        return float(np.hypot(*(right - left))) if is_labelled[eyes].all() else 0.0
    if not is_labelled.any():
        return 0.0
    return float(np.sqrt(np.ptp(truth[is_labelled, :2], axis=0).prod()))
