"""The results of scoring, and the interface of a scorer.

`Score` is stored in JSON reports, so a new field needs a default.
"""

import hashlib
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from engine.graph.ops import Array
from engine.quantities import Positive
from engine.vision.datasets.dataset import Item, Scope
from engine.vision.display.figures import Figure, Legend
from engine.vision.metrics.confusion import Confusion
from engine.vision.metrics.errors.analysis import Analysis
from engine.vision.metrics.errors.mistakes import Diagnosis
from engine.vision.results import Result

METRICS = {
    "top1": "Top-1", "top5": "Top-5", "map50_95": "mAP50-95", "map50": "mAP50", "miou": "mIoU",
    "map_small": "Small mAP", "map_medium": "Medium mAP", "map_large": "Large mAP",
    "mask_map50_95": "Mask mAP50-95", "mask_map50": "Mask mAP50",
    "keypoint_map50_95": "Keypoint mAP50-95", "keypoint_map50": "Keypoint mAP50",
    "character_accuracy": "Character accuracy", "cer": "CER", "line_accuracy": "Line accuracy",
    "landmark_auc": "Landmark AUC", "nme": "NME", "failure_rate": "Failure rate",
}  # fmt: skip
SIZE_METRICS = "map_small", "map_medium", "map_large"
"""A score has each of these only if some true object has that size. No class has them."""
FOLDS = 40
"""The jackknife divides the images into at most this many folds."""
FEWEST_FOLDS = 5
"""With fewer folds than this, a score has no margin."""
BOX_SUM_TOLERANCE = 3e-4
"""Five standard deviations of what rounding YOLO labels to four decimals does to a box sum."""
_Z = 1.96
"""The normal distribution's quantile for a two-sided 95% interval."""


@dataclass(frozen=True)
class ClassScore:
    name: str
    count: int
    """The number of images or objects of this class."""
    metrics: dict[str, float]


@dataclass(frozen=True)
class Untiled:
    """The score that a model with tiles has on the same images without them."""

    metrics: dict[str, float]
    change: float
    """The main metric with tiles, less that without."""
    margin: float | None
    """Half the 95% interval of the change, or None if there are too few images for one."""


@dataclass(frozen=True)
class Score:
    dataset: str
    fingerprint: str
    """A hash of the scored images' names and true classes, whatever layout they were read from."""
    images: int
    metrics: dict[str, float]
    """The main metric comes first."""
    classes: tuple[ClassScore, ...]
    left_out: tuple[float, ...]
    """The main metric with each fold of images left out in turn."""
    best_threshold: float | None = None
    best_f1: float | None = None
    unmatched: tuple[str, ...] = ()
    problem_count: int = 0
    problems: tuple[str, ...] = ()
    """The first of the `problem_count` problems."""
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    """Reasons to think that the set-up is wrong, rather than the model."""
    scope: Scope | None = None
    """What was scored. It is None in a report of a release that did not record it."""
    box_sums: tuple[float, ...] = ()
    """A checksum of the true boxes in each fold. Unlike a hash, it tolerates rounding."""
    analysis: Analysis | None = None
    """Why the score is not higher. A search, and a release up to 30988ea, do not record it."""
    runs_per_image: Positive = 1.0
    """How often the network ran for an image, on average. It is above 1 with tiles."""
    untiled: Untiled | None = None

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
        """Return half the 95% interval of the value, or of its difference from `other`.

        A difference uses the paired jackknife, so that hard images count against neither score.
        """
        folds = len(self.left_out)
        if folds < FEWEST_FOLDS or (other and not self.pairs_with(other)):
            return None
        if self.metric == "top1" and not other:
            return _wilson_margin(self.value, self.images)
        values = np.array(self.left_out)
        if other:
            values -= other.left_out
        # These terms approximate Student's quantile to within 0.5% from four degrees of freedom.
        student = _Z + 2.37 / (folds - 1) + 3.6 / (folds - 1) ** 2
        margin = student * math.sqrt((folds - 1) * values.var())
        if self.metric == "top1":
            margin += 1 / self.images  # An accuracy changes in steps of one image.
        return margin

    def pairs_with(self, other: "Score") -> bool:
        """Return whether both scores measure the same metric on the same images and truths."""
        return (
            self.fingerprint == other.fingerprint
            and self.metric == other.metric
            and len(self.left_out) == len(other.left_out)
            and len(self.box_sums) == len(other.box_sums)
            and np.allclose(self.box_sums, other.box_sums, rtol=0, atol=BOX_SUM_TOLERANCE)
        )


def _wilson_margin(accuracy: float, images: int) -> float:
    """Return the distance from an accuracy to the farther end of its Wilson interval."""
    weight = _Z**2 / images
    centre = (accuracy + weight / 2) / (1 + weight)
    variance = max(accuracy * (1 - accuracy), 0) / images + weight / (4 * images)
    return abs(centre - accuracy) + _Z * math.sqrt(variance) / (1 + weight)


@dataclass(frozen=True)
class Curve:
    """Precision and recall at each score threshold."""

    thresholds: Array
    precision: Array
    recall: Array

    @property
    def f1(self) -> Array:
        return 2 * self.precision * self.recall / (self.precision + self.recall).clip(1e-12)


@dataclass(frozen=True)
class Case:
    """Says how well the model did on one image."""

    path: Path
    badness: float
    summary: str
    index: int
    """The image's position among those that the scorer was given."""


@dataclass(frozen=True, eq=False)
class Tally:
    """Holds all that a scorer concludes from the images that it has seen so far."""

    metrics: dict[str, float]
    classes: tuple[ClassScore, ...]
    left_out: tuple[float, ...]
    confusion: Confusion
    cases: Sequence[Case]
    """The worst image comes first."""
    curves: Mapping[str, Curve] = field(default_factory=dict)
    """Each class's curve by its name. The curve of all classes together has the empty name."""
    best_threshold: float | None = None
    """The score threshold that gives the best F1."""
    best_f1: float | None = None
    box_sums: tuple[float, ...] = ()
    notes: tuple[str, ...] = ()


class Scorer(ABC):
    """Takes one image's result at a time, and can be tallied after any of them.

    `names` names the model's classes. `indices` gives the model's class for each class of the
    data set, or -1 where it has none.
    """

    def __init__(self, names: Mapping[int, str], indices: Sequence[int]) -> None:
        self.names = names
        self.indices = np.array(indices, int)

    @abstractmethod
    def add(self, item: Item, result: Result) -> None:
        """Score one image, or raise `InputError` if it cannot be scored."""

    @abstractmethod
    def tally(self, folds: Array) -> Tally:
        """Sum up the images so far. `folds` gives each image's fold, as `assign_folds` does."""

    @abstractmethod
    def figures(self, index: int) -> tuple[list[Figure], list[Figure]]:
        """Draw an image's truth and prediction, with the mistakes marked. Call `tally` first."""

    @abstractmethod
    def diagnose(self, tally: Tally) -> Diagnosis:
        """List the mistakes behind the latest tally."""

    def mistake_counts(self, diagnosis: Diagnosis, threshold: float) -> Mapping[int, int]:
        """Count the mistakes by their image's position. Only boxes depend on the threshold."""
        return Counter(each.image for each in diagnosis.mistakes)

    def marked(self, index: int) -> list[Figure]:
        """Draw what an image's mistakes are, for one view that has both truth and prediction."""
        truth, predicted = self.figures(index)
        labels = [
            replace(each, text=f"label: {each.text}") if isinstance(each, Legend) else each
            for each in truth
        ]
        return [*labels, *predicted]

    def name(self, index: int) -> str:
        return self.names.get(index, str(index))


def assign_folds(identities: Sequence[bytes]) -> Array:
    """Deal images into folds of equal size, at random but always the same way for the same images.

    Dealing them in their own order would put a pattern in the file names, such as every fourth
    image being of one class, into the folds, and the jackknife would take it for variance.
    """
    count = len(identities)
    if count <= FOLDS:
        return np.arange(count, dtype=np.uint8)
    seed = hashlib.sha256(b"".join(identities)).digest()
    keys = [hashlib.sha256(seed + str(index).encode()).digest() for index in range(count)]
    ranks = np.array(sorted(range(count), key=keys.__getitem__))
    return (ranks % FOLDS).astype(np.uint8)


def curve_of(scores: Array, right: Array, truths: int, thresholds: Array) -> Curve:
    """Build the curve of predictions with these scores. `right` marks the correct ones."""

    def count_above(values: Array) -> Array:
        return len(values) - np.searchsorted(np.sort(values), thresholds, "right")

    predicted = count_above(scores)
    hits = count_above(scores[right])
    precision = np.where(predicted, hits / predicted.clip(1), 1)
    return Curve(thresholds, precision, hits / max(truths, 1))
