"""Top-1 and top-5 accuracy."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from engine.colours import GREEN, VERMILION, rgb
from engine.graph.ops import Array
from engine.model import Selection
from engine.vision.datasets.dataset import Item
from engine.vision.display.figures import Figure, Legend
from engine.vision.inputs.sources import Source
from engine.vision.metrics.confusion import Confusion, confusion_of
from engine.vision.metrics.errors.mistakes import (
    MISSED,
    WRONG_CLASS,
    Diagnosis,
    Mistake,
    with_suspects,
)
from engine.vision.metrics.score import Case, ClassScore, Scorer, Tally, curve_of
from engine.vision.results import Result

NOTHING = "(nothing)"
"""The predicted class of an image in which a detector finds no box."""
THRESHOLDS = np.linspace(0, 1, 101)[:-1]
_TOP = 5
_MOST_DRAWN = 3


class ClassifiedImage(NamedTuple):
    source: Source
    truth: int
    best: list[tuple[int, float]]
    """The best classes with their scores. It is the class -1 alone if nothing was found."""


class ClassScorer(Scorer):
    """Scores images that each have one true class. A detector is judged by its best boxes."""

    def __init__(
        self, names: Mapping[int, str], indices: Sequence[int], selection: Selection = Selection()
    ) -> None:
        super().__init__(names, indices)
        self.images: list[ClassifiedImage] = []
        self._selection = selection

    def add(self, item: Item, result: Result) -> None:
        best = [(found.index, found.score) for found in result.findings(self._selection)[:_TOP]]
        truth = int(self.indices[item.classes[0]])
        self.images.append(ClassifiedImage(result.source, truth, best or [(-1, 0.0)]))

    def confusion(self) -> Confusion:
        cells = ((image.truth, image.best[0][0], image.source) for image in self.images)
        return confusion_of(cells, lambda index: self.name(index) if index >= 0 else NOTHING)

    def tally(self, folds: Array) -> Tally:
        truths = np.array([image.truth for image in self.images])
        predicted = np.array([image.best[0][0] for image in self.images])
        scores = np.array([image.best[0][1] for image in self.images])
        right = predicted == truths
        hits = {
            "top1": right,
            "top5": np.array([image.truth in dict(image.best) for image in self.images]),
        }
        classes = []
        curves = {"": curve_of(scores, right, len(right), THRESHOLDS)}
        for index in np.unique(truths).tolist():
            own = truths == index
            metrics = {key: float(hit[own].mean()) for key, hit in hits.items()}
            classes.append(ClassScore(self.name(index), int(own.sum()), metrics))
            named = predicted == index
            curves[self.name(index)] = curve_of(scores[named], right[named], own.sum(), THRESHOLDS)
        left_out = []
        if len(right) > 1:
            left_out = [float(right[folds != fold].mean()) for fold in np.unique(folds)]
        return Tally(
            metrics={key: float(hit.mean()) for key, hit in hits.items()},
            classes=tuple(classes),
            left_out=tuple(left_out),
            confusion=self.confusion(),
            cases=sorted(map(self._case, range(len(right))), key=lambda case: -case.badness),
            curves=curves,
        )

    def diagnose(self, tally: Tally) -> Diagnosis:
        mistakes = []
        right = []
        counts = []
        for index, (source, truth, best) in enumerate(self.images):
            predicted, score = best[0]
            counts.append((predicted == truth, 1))
            if predicted == truth:
                right.append((self.name(truth), score))
                continue
            has_answer = predicted >= 0
            name = self.name(predicted) if has_answer else ""
            mistake = Mistake(
                path=source.path,
                image=index,
                kind=WRONG_CLASS if has_answer else MISSED,
                summary=self._case(index).summary,
                truth=self.name(truth),
                predicted=name,
                severity=score,
                class_index=predicted if has_answer else None,
            )
            mistakes.append(mistake)
        kinds = Counter(mistake.kind for mistake in mistakes)
        return Diagnosis(
            kinds=(WRONG_CLASS, MISSED) if kinds[MISSED] else (WRONG_CLASS,),
            mistakes=self._with_suspects(mistakes, right),
            slice_metric="Top-1",
            counts=np.array(counts),
            costs={kind: kinds[kind] / len(counts) for kind in (WRONG_CLASS, MISSED)},
            cost_metric="top1",
        )

    def _with_suspects(
        self, mistakes: list[Mistake], right: list[tuple[str, float]]
    ) -> list[Mistake]:
        return with_suspects(mistakes, right, (WRONG_CLASS,))

    def figures(self, index: int) -> tuple[list[Figure], list[Figure]]:
        _, truth, best = self.images[index]
        predicted: list[Figure] = [
            Legend(f"{self.name(found)} {score:.2f}", rgb(GREEN if found == truth else VERMILION))
            for found, score in best[:_MOST_DRAWN]
            if found >= 0
        ]
        return [Legend(self.name(truth), rgb(GREEN))], predicted

    def _case(self, index: int) -> Case:
        """Rank an image: confident mistakes are worst, and the least sure right answers follow."""
        source, truth, best = self.images[index]
        predicted, score = best[0]
        if predicted == truth:
            return Case(source.path, -score, f"{self.name(truth)} {score:.2f}, right", index)
        answer = f"{self.name(predicted)} {score:.2f}" if predicted >= 0 else "nothing"
        return Case(source.path, score, f"{self.name(truth)} taken for {answer}", index)
