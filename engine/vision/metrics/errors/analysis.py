"""The conclusions of an error analysis. JSON reports store them, so a new field needs a default."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class KindCost:
    """How often one kind of mistake was made, and what it costs."""

    kind: str
    count: int
    cost: float | None = None
    """The gain in `Analysis.cost_metric` if only the mistakes of this kind were corrected."""


@dataclass(frozen=True)
class Slice:
    """The images or objects that lie in one range of a trait, such as the darkest images."""

    trait: str
    name: str
    span: str
    """The range of the trait, in words."""
    images: int
    value: float
    """The slice's `Analysis.slice_metric`."""
    others: float
    """The same metric for everything outside the slice."""
    p_value: float
    """The probability of a value this low by chance, corrected for the number of slices."""
    is_worse: bool
    """Whether it is worse than the rest beyond chance."""
    map50_95: float | None = None
    """COCO's mAP, for a slice by object size."""
    main_class: str = ""
    """The true class of most of a worse slice's mistakes, which may be the real cause."""


@dataclass(frozen=True)
class ClassThreshold:
    """The score threshold at which one class has its best F1."""

    index: int
    name: str
    threshold: float
    f1: float
    common_f1: float
    """The class's F1 at the best threshold for all classes together."""


@dataclass(frozen=True)
class Suspect:
    """A label that the model contradicts with confidence."""

    image: str
    kind: str
    label: str
    """The labelled class. It is empty if the model finds an object that has no label."""
    predicted: str
    score: float
    box: tuple[float, float, float, float] | None = None


@dataclass(frozen=True)
class Analysis:
    """Says why a score is not higher. Images are named by their paths below the scope's folder."""

    kinds: tuple[KindCost, ...] = ()
    cost_metric: str = ""
    """The key of the metric in which the kinds' costs are given."""
    slices: tuple[Slice, ...] = ()
    slice_metric: str = ""
    """The title of the metric by which slices are compared."""
    thresholds: tuple[ClassThreshold, ...] = ()
    """A threshold for each class that has enough objects to choose one."""
    thresholds_f1: float | None = None
    """The F1 of all classes together with those thresholds."""
    suspect_count: int = 0
    suspects: tuple[Suspect, ...] = ()
    """The most confident of the `suspect_count` likely label errors."""
    commonest_confusion: tuple[str, str, int] | None = None
    """The true and the predicted class that are confused most often, and how often."""
    mistakes_by_image: dict[str, int] = field(default_factory=dict)
    """The number of mistakes in each image that has any.

    Boxes count above the model's usual threshold here. The best one may differ between two nearly
    equal variants, and many images would then seem to have changed.
    """

    @property
    def mistake_count(self) -> int:
        return sum(each.count for each in self.kinds)

    @property
    def weak_slices(self) -> list[Slice]:
        """The slices that are worse beyond chance, with the largest loss first."""
        weak = [each for each in self.slices if each.is_worse]
        return sorted(weak, key=lambda each: each.value - each.others)
