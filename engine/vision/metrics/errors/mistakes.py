"""A single mistake, and all that a scorer can tell about the mistakes that it has seen."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median

from engine.graph.ops import Array, Size
from engine.vision.metrics.errors.analysis import ClassThreshold
from engine.vision.parts import Box, Finding

MISSED = "missed"
FALSE_ALARM = "false alarm"
WRONG_CLASS = "wrong class"
POORLY_PLACED = "poorly placed"
DUPLICATE = "duplicate"
MISREAD = "misread"

_SURE_SCORE = 0.9
"""An answer with this score is confident, even if the model's right answers score higher still."""
_LEAST_SURE_SCORE = 0.5
_FEWEST_RIGHT_ANSWERS = 5
"""A class with fewer right answers uses the median score of all classes."""


@dataclass(frozen=True, eq=False, slots=True)
class Mistake:
    """One wrong answer, or one true object without an answer."""

    path: Path
    image: int
    """The image's position among those that the scorer was given."""
    kind: str
    summary: str
    truth: str = ""
    """The true class. A false alarm has none."""
    predicted: str = ""
    """The predicted class. A missed object has none."""
    severity: float = 0.0
    """The model's score for a wrong answer, or else the fraction of the image that is concerned."""
    class_index: int | None = None
    """The index of the predicted class, or else of the missed one, if a heat map can explain it."""
    true_box: Box | None = None
    predicted_box: Box | None = None
    image_size: Size | None = None
    """The width and height of the image that the boxes lie in."""
    figure: int | None = None
    """The `finding` of the figures that show it, among those that `Scorer.marked` returns."""
    size_range: int | None = None
    """The index of COCO's size range that the object belongs to."""
    is_suspect: bool = False
    """Whether the label is more likely to be wrong than the model."""

    @property
    def finding(self) -> Finding | None:
        """The wrong answer, or the one that was missed."""
        if self.class_index is None:
            return None
        if self.predicted:
            return Finding(self.class_index, self.predicted, self.severity, self.predicted_box)
        return Finding(self.class_index, self.truth, 0.0, self.true_box)


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """Holds a scorer's mistakes, and the numbers from which slices are compared."""

    kinds: tuple[str, ...]
    """The kinds of mistake that this task has."""
    mistakes: Sequence[Mistake]
    slice_metric: str
    """The title of the metric that `counts` give."""
    counts: Array
    """For each image, the numerator and the denominator that it adds to that metric."""
    costs: Mapping[str, float] = field(default_factory=dict)
    cost_metric: str = ""
    counts_by_size: Array | None = None
    """The same as `counts`, for each of COCO's size ranges in turn."""
    objects: Array | None = None
    """The number of true objects in each image."""
    thresholds: tuple[ClassThreshold, ...] = ()
    thresholds_f1: float | None = None


def with_suspects(
    mistakes: Sequence[Mistake], right: Iterable[tuple[str, float]], kinds: Collection[str]
) -> list[Mistake]:
    """Mark the confident mistakes of these kinds as likely label errors.

    `right` gives the class and the score of every right answer. An answer is confident if it scores
    as high as half of its class's right answers do. Nothing is marked unless most confident answers
    are right, because otherwise confidence is no evidence.
    """
    scores: dict[str, list[float]] = defaultdict(list)
    for name, score in right:
        scores[name].append(score)
    if not scores:
        return list(mistakes)
    usual_limit = _confident_from([score for own in scores.values() for score in own])
    limits = {
        name: _confident_from(own) if len(own) >= _FEWEST_RIGHT_ANSWERS else usual_limit
        for name, own in scores.items()
    }
    suspects = {
        each
        for each in mistakes
        if each.kind in kinds and each.severity >= limits.get(each.predicted, usual_limit)
    }
    confident_and_right = sum(
        score >= limits[name] for name, own in scores.items() for score in own
    )
    if confident_and_right <= len(suspects):
        return list(mistakes)
    return [replace(each, is_suspect=True) if each in suspects else each for each in mistakes]


def _confident_from(right_scores: Sequence[float]) -> float:
    return min(max(median(right_scores), _LEAST_SURE_SCORE), _SURE_SCORE)
