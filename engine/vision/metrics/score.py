"""What scoring finds. `Score` is part of a JSON report: a new field needs a default."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from engine.graph.ops import Array
from engine.vision.accuracy import Confusion
from engine.vision.datasets.dataset import Item
from engine.vision.figures import Figure
from engine.vision.results import Result

METRICS = {
    "top1": "Top-1", "top5": "Top-5", "map50_95": "mAP50-95", "map50": "mAP50", "miou": "mIoU",
    "mask_map50_95": "Mask mAP50-95", "mask_map50": "Mask mAP50",
    "keypoint_map50_95": "Keypoint mAP50-95", "keypoint_map50": "Keypoint mAP50",
}  # fmt: skip
FOLDS = 40
"""Picture n is in fold n % FOLDS."""


@dataclass(frozen=True)
class ClassScore:
    name: str
    count: int
    """Its pictures or objects."""
    metrics: dict[str, float]


@dataclass(frozen=True)
class Score:
    dataset: str
    fingerprint: str
    """Of the pictures and truths that were scored."""
    images: int
    metrics: dict[str, float]
    """The first is the one that counts."""
    classes: tuple[ClassScore, ...]
    left_out: tuple[float, ...]
    """The first metric without each fold in turn."""
    best_threshold: float | None = None
    best_f1: float | None = None
    unmatched: tuple[str, ...] = ()
    problem_count: int = 0
    problems: tuple[str, ...] = ()
    """The first of them."""
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    """Reasons to think that the set-up is wrong, and not the model."""

    def __post_init__(self) -> None:
        if not self.metrics or self.images < 1:
            raise ValueError("its score has no metrics or no images")

    @property
    def metric(self) -> str:
        return next(iter(self.metrics))

    @property
    def value(self) -> float:
        return self.metrics[self.metric]

    def margin(self, other: "Score | None" = None) -> float | None:
        """Half the 95% interval of its value, or of the difference from another's on its pictures.

        It is the jackknife's, which pairs the two, so hard pictures count against neither.
        """
        folds, values = len(self.left_out), np.array(self.left_out)
        if folds < 5 or (other and not self.pairs_with(other)):
            return None
        values = values - other.left_out if other else values
        student = 1.96 + 2.37 / (folds - 1) + 3.6 / (folds - 1) ** 2
        margin = student * math.sqrt((folds - 1) * values.var())
        return margin + (self.metric == "top1") / self.images  # A share moves in whole pictures.

    def pairs_with(self, other: "Score") -> bool:
        ours, theirs = ((s.fingerprint, s.metric, len(s.left_out)) for s in (self, other))
        return ours == theirs


@dataclass(frozen=True)
class Curve:
    """At each threshold."""

    thresholds: Array
    precision: Array
    recall: Array

    @property
    def f1(self) -> Array:
        return 2 * self.precision * self.recall / (self.precision + self.recall).clip(1e-12)


@dataclass(frozen=True)
class Case:
    """One picture."""

    path: Path
    badness: float
    summary: str
    place: int
    """Among those that were scored."""


@dataclass(frozen=True, eq=False)
class Tally:
    metrics: dict[str, float]
    classes: tuple[ClassScore, ...]
    left_out: tuple[float, ...]
    confusion: Confusion
    cases: Sequence[Case]
    """The worst first."""
    curves: Mapping[str, Curve] = field(default_factory=dict)
    """By class, and under "" for all together."""
    best: tuple[float, float] | tuple[None, None] = None, None
    """The threshold with the best F1, and that F1."""


class Scorer(ABC):
    """`names` are the model's classes, and `indices` those that the data set's are, or -1."""

    def __init__(self, names: Mapping[int, str], indices: Sequence[int]) -> None:
        self.names, self.indices = names, np.array(indices, int)

    @abstractmethod
    def add(self, item: Item, result: Result) -> None:
        """Raises `InputError` for a picture that cannot be scored."""

    @abstractmethod
    def tally(self) -> Tally: ...

    @abstractmethod
    def figures(self, place: int) -> tuple[list[Figure], list[Figure]]:
        """A picture's truth and its prediction, with the mistakes marked. After `tally`."""

    def name(self, index: int) -> str:
        return self.names.get(index, str(index))


def curve_of(scores: Array, right: Array, truths: int, thresholds: Array) -> Curve:
    """Of answers with these scores, of which some are `right`, for so many `truths`."""
    said, hits = (
        len(each) - np.searchsorted(np.sort(each), thresholds, "right")
        for each in (scores, scores[right])
    )
    return Curve(thresholds, np.where(said, hits / said.clip(1), 1), hits / max(truths, 1))
