"""The inputs that are open, their results on each variant, and which of them are shown."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from PySide6.QtCore import QObject, QTimer, Signal

from engine.model import Selection
from engine.vision import Result, Source

Order = Literal["added", "name", "label", "highest score", "lowest score"]
Outcome = Literal["nothing found", "failed"]

REFRESH_MS = 300
KEPT_CLASSES = 20
"""The most that the window lists or exports for one input."""


MOST_VARIANTS = 8
"""Whose results are kept. Older ones run again when they are needed."""


@dataclass(eq=False, slots=True)
class Answer:
    """What one variant made of a file. A video has a result a frame, a tensor file one an item."""

    results: list[Result] = field(default_factory=list)
    scores: dict[str, float] = field(default_factory=dict)
    """A classifier's top class, or the best box of each class, over all results."""
    error: str | None = None

    @classmethod
    def of(cls, result: Result, selection: Selection) -> "Answer":
        best_scores = result.prediction.best_scores(selection) if result.prediction else {}
        return cls([result.slim(replace(selection, top=KEPT_CLASSES))], best_scores, result.error)

    def extend(self, other: "Answer") -> None:
        self.results += other.results
        self.error = self.error or other.error
        for label, score in other.scores.items():
            self.scores[label] = max(score, self.scores.get(label, score))


NOT_RUN = Answer()


@dataclass(eq=False, slots=True)
class Entry:
    """One file."""

    source: Source
    name: str = field(init=False)
    """With its subfolder, if it was found in one."""

    def __post_init__(self) -> None:
        path, origin = self.source.path, self.source.origin
        nested = origin is not None and path.parent not in (origin, origin.parent)
        self.name = f"{path.parent.name}/{path.name}" if nested else path.name


Answers = dict[Entry, Answer]


def entries_of(sources: Iterable[Source]) -> dict[Source, Entry]:
    return {source: Entry(source) for source in sources}


@dataclass(frozen=True)
class Filter:
    """With a `label`, `least_score` is that label's; otherwise it is the best result's."""

    label: str | None = None
    outcome: Outcome | None = None
    least_score: float = 0.0
    differs: bool = False
    """From the variant that is compared."""


class Gallery(QObject):
    """`answers` are the current variant's. A label counts as found above `threshold`."""

    changed = Signal()
    """Files came or went."""
    shown_changed = Signal()
    results_changed = Signal()
    """A few times a second at most."""
    current_changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.entries: dict[Source, Entry] = {}
        self.shown: list[Entry] = []
        self.current: Entry | None = None
        self.only_samples = True
        """Whether the user has opened nothing yet."""
        self.filter = Filter()
        self.order: Order = "added"
        self.threshold = 0.0
        self.wanted: frozenset[str] = frozenset()
        """If any, no other label counts."""
        self.answers: Answers = {}
        self.differences: Mapping[Entry, str] = {}
        self._kept: dict[object, Answers] = {}
        self._soon = QTimer(self, singleShot=True, interval=REFRESH_MS)
        self._soon.timeout.connect(self.refresh)

    @property
    def labels(self) -> list[str]:
        """Those found in any input."""
        limit, answers = self.threshold, self.answers.values()
        found = {name for each in answers for name, score in each.scores.items() if score > limit}
        return sorted(found & self.wanted if self.wanted else found)

    @property
    def waiting(self) -> int:
        """How many files have not run."""
        return len(self.entries) - len(self.answers)

    def from_current(self) -> list[Source]:
        """The input on screen, and then the others that have not failed."""
        entries = dict.fromkeys([*filter(None, [self.current]), *self.entries.values()])
        return [entry.source for entry in entries if not self.answer(entry).error]

    def answer(self, entry: Entry) -> Answer:
        return self.answers.get(entry, NOT_RUN)

    def results(self, entries: Iterable[Entry]) -> list[Result]:
        return [result for entry in entries for result in self.answer(entry).results]

    def best(self, entry: Entry) -> tuple[str, float]:
        """The filter's label or else the best one, and its score."""
        scores = self.answer(entry).scores
        names = self.wanted & scores.keys() if self.wanted else scores
        label = self.filter.label or max(names, key=scores.__getitem__, default="")
        return label, scores.get(label, -1.0)

    def answers_of(self, variant: object) -> Answers:
        """Those that are kept under a variant's key. The caller may add to them."""
        self._kept[variant] = self._kept.pop(variant, {})
        for key in [k for k, kept in self._kept.items() if kept is not self.answers][
            :-MOST_VARIANTS
        ]:
            del self._kept[key]
        return self._kept[variant]

    def switch(self, variant: object) -> None:
        """Show another variant's answers, by its key; none for None."""
        self.answers, self.filter = self.answers_of(variant) if variant else {}, Filter()
        self.refresh()

    def add(self, entries: dict[Source, Entry], *, samples: bool = False) -> None:
        """Show the first of these. They replace samples; a file already open is read again."""
        if self.only_samples:
            self._drop(list(self.entries))
        self._drop(self.entries.keys() & entries.keys())
        self.only_samples = samples
        self.entries |= entries
        self.filter = Filter()
        self._restock(next(iter(entries.values())))

    def remove(self, entry: Entry) -> None:
        position = self.shown.index(entry) if entry in self.shown else 0
        neighbours = self.shown[position + 1 : position + 2] or self.shown[:position][-1:]
        self._drop([entry.source])
        self._restock(next(iter(neighbours), None))

    def clear(self) -> None:
        self.entries, self.filter, self.only_samples = {}, Filter(), True
        for answers in self.answers, *self._kept.values():
            answers.clear()
        self._restock(None)

    def choose(self, entry: Entry | None) -> None:
        if entry is not self.current:
            self.current = entry
            self.current_changed.emit()

    def step(self, by: int) -> None:
        if self.shown:
            position = self.shown.index(self.current) + by if self.current in self.shown else 0
            self.choose(self.shown[min(max(position, 0), len(self.shown) - 1)])

    def entry_of(self, source: Source) -> Entry | None:
        return self.entries.get(source if source.number is None else replace(source, number=None))

    def record(self, result: Result, selection: Selection) -> None:
        """Keep a picture's result, unless it has one."""
        entry = self.entries.get(result.source)
        if entry and entry not in self.answers:
            self.answers[entry] = Answer.of(result, selection)
            self.touch()

    def forget_results(self) -> None:
        self.answers.clear()
        self.filter = Filter()
        self.refresh()

    def narrow(self, filter: Filter) -> None:
        self.filter = filter
        self._arrange()
        self.shown_changed.emit()
        if self.shown and self.current not in self.shown:
            self.choose(self.shown[0])

    def sort(self, order: Order) -> None:
        self.order = order
        self._arrange()
        self.shown_changed.emit()

    def touch(self) -> None:
        """Results or the threshold have changed."""
        if not self._soon.isActive():
            self._soon.start()

    def refresh(self) -> None:
        self._soon.stop()
        before = self.shown
        self._arrange()
        if self.shown != before:
            self.shown_changed.emit()
        self.results_changed.emit()

    def _drop(self, sources: Iterable[Source]) -> None:
        for entry in map(self.entries.pop, sources):
            for answers in self.answers, *self._kept.values():
                answers.pop(entry, None)

    def _restock(self, current: Entry | None) -> None:
        self.refresh()
        self.changed.emit()
        self.choose(current)

    def _arrange(self) -> None:
        entries = self.entries.values()
        self.shown = list(entries if self.filter == Filter() else filter(self._passes, entries))
        match self.order:
            case "name":
                self.shown.sort(key=lambda entry: entry.name.casefold())
            case "label":
                bests = {entry: self.best(entry) for entry in self.shown}
                ranks = {e: (s <= self.threshold, label, -s) for e, (label, s) in bests.items()}
                self.shown.sort(key=ranks.__getitem__)
            case "highest score":
                self.shown.sort(key=lambda entry: -self.best(entry)[1])
            case "lowest score":
                self.shown.sort(key=lambda entry: (entry not in self.answers, self.best(entry)[1]))

    def _passes(self, entry: Entry) -> bool:
        wanted, score, error = self.filter, self.best(entry)[1], self.answer(entry).error
        if wanted.differs and entry not in self.differences:
            return False
        if wanted.outcome == "failed":
            return error is not None
        if wanted.outcome == "nothing found":
            return entry in self.answers and not error and score <= self.threshold
        if wanted.label and score <= self.threshold:
            return False
        return not wanted.least_score or score >= wanted.least_score
