"""The inputs that are open, their results on each variant, and which of them are shown."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from PySide6.QtCore import QObject, QTimer, Signal

from engine.model import Selection
from engine.variants import Answer, LoadedVariant, MeasurementStore
from engine.vision import Embedding, Result, Source, controls

Order = Literal["added", "name", "label", "highest score", "lowest score"]
Outcome = Literal["nothing found", "failed"]

REFRESH_MS = 300
NOT_RUN = Answer()


@dataclass(eq=False, slots=True)
class Entry:
    """One open file."""

    source: Source
    name: str = field(init=False)
    """The file's name, with its subfolder if it was found in one."""

    def __post_init__(self) -> None:
        path = self.source.path
        origin = self.source.origin
        nested = origin is not None and path.parent not in (origin, origin.parent)
        self.name = f"{path.parent.name}/{path.name}" if nested else path.name


Answers = dict[Entry, Answer]


def entries_of(sources: Iterable[Source]) -> dict[Source, Entry]:
    return {source: Entry(source) for source in sources}


@dataclass(frozen=True)
class Filter:
    """Which files are listed. `least_score` applies to the `label`, or else to the best result."""

    label: str | None = None
    outcome: Outcome | None = None
    least_score: float = 0.0
    differs: bool = False
    """Whether only files are listed for which the compared variant gives another answer."""


class Gallery(QObject):
    """Holds the open files. `answers` are the open variant's, and live in the store."""

    changed = Signal()
    """Emitted when files are added or removed."""
    shown_changed = Signal()
    results_changed = Signal()
    """Emitted at most a few times a second."""
    current_changed = Signal()

    def __init__(self, parent: QObject, store: MeasurementStore) -> None:
        super().__init__(parent)
        self.entries: dict[Source, Entry] = {}
        self.shown: list[Entry] = []
        self.current: Entry | None = None
        self.only_samples = True
        """Whether the user has opened nothing yet."""
        self.filter = Filter()
        self.order: Order = "added"
        self.query: Entry | None = None
        """The image by whose embedding the others are ranked. It takes the place of `order`."""
        self.threshold = 0.0
        """A label counts as found if it scores more than this."""
        self.thresholds: Mapping[str, float] = {}
        """The labels that have a threshold of their own."""
        self.wanted: frozenset[str] = frozenset()
        """The labels that count. If it is empty, all do."""
        self.answers: Answers = {}
        self.differences: Mapping[Entry, str] = {}
        self._store = store
        self._soon = QTimer(self, singleShot=True, interval=REFRESH_MS)
        self._soon.timeout.connect(self.refresh)

    @property
    def labels(self) -> list[str]:
        """The labels that were found in any input."""
        found = {
            label
            for answer in self.answers.values()
            for label, score in answer.scores.items()
            if self.is_found(label, score)
        }
        return sorted(found & self.wanted if self.wanted else found)

    @property
    def waiting(self) -> int:
        """The number of files that have not run."""
        return len(self.entries) - len(self.answers)

    def is_found(self, label: str, score: float) -> bool:
        return score > self.thresholds.get(label, self.threshold)

    def from_current(self) -> list[Source]:
        """Return the input on screen, and then the others that have not failed."""
        entries = dict.fromkeys([*filter(None, [self.current]), *self.entries.values()])
        return [entry.source for entry in entries if not self.answer(entry).error]

    def answer(self, entry: Entry) -> Answer:
        return self.answers.get(entry, NOT_RUN)

    def best(self, entry: Entry) -> tuple[str, float]:
        """Return the filter's label or else the best one, and its score."""
        scores = self.answer(entry).scores
        names: Iterable[str] = self.wanted & scores.keys() if self.wanted else scores
        if self.thresholds:
            names = {name for name in names if self.is_found(name, scores[name])} or names
        label = self.filter.label or max(names, key=scores.__getitem__, default="")
        return label, scores.get(label, -1.0)

    def embedding(self, entry: Entry) -> Embedding | None:
        predictions = (result.prediction for result in self.answer(entry).results[:1])
        return next((each.part(Embedding) for each in predictions if each), None)

    def similarity(self, entry: Entry) -> float | None:
        """Return the cosine between an image's embedding and the query's, if both have run."""
        own = self.embedding(entry)
        wanted = self.embedding(self.query) if self.query else None
        return own.similarity(wanted) if own and wanted else None

    def rank_by(self, entry: Entry) -> None:
        """List the images by their similarity to this one."""
        self.query = entry
        self._arrange()
        self.shown_changed.emit()

    def answers_of(self, loaded: LoadedVariant, selection: Selection) -> Answers:
        """Return a variant's answers, to which the caller may add."""
        # Of a classifier's classes only the best selected ones are kept.
        classes = selection.classes if "top" in controls(loaded.model) else ()
        return self._store.answers(loaded.variant, classes)

    def switch(self, loaded: LoadedVariant | None, selection: Selection) -> None:
        """Show another variant's answers, or none."""
        self.answers = self.answers_of(loaded, selection) if loaded else {}
        self.filter = Filter()
        self.refresh()

    def add(self, entries: dict[Source, Entry], *, samples: bool = False) -> None:
        """Add files and show the first. They replace any samples, and open files are read again."""
        if self.only_samples:
            self._drop(list(self.entries))
        self._drop(self.entries.keys() & entries.keys())
        self.only_samples = samples
        self.entries |= entries
        self.filter = Filter()
        self._on_files_changed(next(iter(entries.values())))

    def remove(self, entry: Entry) -> None:
        position = self.shown.index(entry) if entry in self.shown else 0
        neighbours = self.shown[position + 1 : position + 2] or self.shown[:position][-1:]
        self._drop([entry.source])
        self._on_files_changed(next(iter(neighbours), None))

    def clear(self) -> None:
        self._drop(list(self.entries))
        self.filter = Filter()
        self.only_samples = True
        self._on_files_changed(None)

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
        """Keep an image's result, unless it has one already."""
        entry = self.entries.get(result.source)
        if entry and entry not in self.answers:
            self.answers[entry] = Answer.of(result, selection)
            self.refresh_soon()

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
        self.query = None
        self._arrange()
        self.shown_changed.emit()

    def refresh_soon(self) -> None:
        """Refresh the list shortly, because results or the threshold have changed."""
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
        dropped = [self.entries.pop(source) for source in sources]
        if self.query in dropped:
            self.query = None
        self._store.forget_answers(dropped)
        for entry in dropped:  # The store may have evicted the open variant's answers.
            self.answers.pop(entry, None)

    def _on_files_changed(self, current: Entry | None) -> None:
        self.refresh()
        self.changed.emit()
        self.choose(current)

    def _arrange(self) -> None:
        entries = self.entries.values()
        self.shown = list(entries if self.filter == Filter() else filter(self._passes, entries))
        if self.query and self.embedding(self.query):
            self.shown.sort(key=self._rank_by_similarity)
            return
        match self.order:
            case "name":
                self.shown.sort(key=lambda entry: entry.name.casefold())
            case "label":
                self.shown.sort(key=self._rank_by_label)
            case "highest score":
                self.shown.sort(key=lambda entry: -self.best(entry)[1])
            case "lowest score":
                self.shown.sort(key=lambda entry: (entry not in self.answers, self.best(entry)[1]))

    def _rank_by_similarity(self, entry: Entry) -> tuple[bool, bool, float]:
        """Sort the query first, and the files that have not run last."""
        similarity = self.similarity(entry)
        return entry is not self.query, similarity is None, -(similarity or 0)

    def _rank_by_label(self, entry: Entry) -> tuple[bool, str, float]:
        """Sort by label and then by score, with the files in which nothing was found last."""
        label, score = self.best(entry)
        return not self.is_found(label, score), label, -score

    def _passes(self, entry: Entry) -> bool:
        wanted = self.filter
        label, score = self.best(entry)
        error = self.answer(entry).error
        if wanted.differs and entry not in self.differences:
            return False
        if wanted.outcome == "failed":
            return error is not None
        if wanted.outcome == "nothing found":
            return entry in self.answers and not error and not self.is_found(label, score)
        if wanted.label and not self.is_found(label, score):
            return False
        return not wanted.least_score or score >= wanted.least_score
