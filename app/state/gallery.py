"""The inputs that are open, their results on the current variant, and which of them are shown."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from PySide6.QtCore import QObject, QTimer, Signal

from engine.vision import Result, Source

Order = Literal["added", "name", "label", "highest score", "lowest score"]
Outcome = Literal["nothing found", "failed"]

REFRESH_MS = 300
KEPT_CLASSES = 20
"""The most that the window lists or exports for one input."""


def digest(result: Result) -> tuple[Result, dict[str, float]]:
    """What an entry keeps of a result: a slim copy, and the score of each label that it found."""
    leaders = result.prediction.leaders() if result.prediction else {}
    return result.slim(KEPT_CLASSES), leaders


@dataclass(eq=False, slots=True)
class Entry:
    """One file. A video has a result for each frame, and a tensor file for each item."""

    source: Source
    results: list[Result] = field(default_factory=list)
    done: bool = False
    scores: dict[str, float] = field(default_factory=dict)
    """A classifier's top class, or the best box of each class, over all results."""
    label: str = ""
    score: float = -1.0
    """The best of `scores`."""
    error: str | None = None
    name: str = field(init=False)
    """With its subfolder, if it was found in one."""

    def __post_init__(self) -> None:
        path, origin = self.source.path, self.source.origin
        nested = origin is not None and path.parent not in (origin, origin.parent)
        self.name = f"{path.parent.name}/{path.name}" if nested else path.name

    def add(self, result: Result, leaders: dict[str, float]) -> None:
        self.results.append(result)
        self.error = self.error or result.error
        for label, score in leaders.items():
            self.scores[label] = max(score, self.scores.get(label, score))
            if score > self.score:
                self.label, self.score = label, score

    def forget(self) -> None:
        self.results, self.scores, self.done, self.error = [], {}, False, None
        self.label, self.score = "", -1.0


def entries_of(sources: Iterable[Source]) -> dict[Source, Entry]:
    return {source: Entry(source) for source in sources}


@dataclass(frozen=True)
class Filter:
    """With a `label`, `least_score` is that label's; otherwise it is the best result's."""

    label: str | None = None
    outcome: Outcome | None = None
    least_score: float = 0.0
    cell: tuple[str, str] | None = None
    """A true and a predicted class."""


class Gallery(QObject):
    """`threshold` is the score above which a label counts as found."""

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
        self._in_cell: frozenset[Path] = frozenset()
        self._soon = QTimer(self, singleShot=True, interval=REFRESH_MS)
        self._soon.timeout.connect(self.refresh)

    @property
    def labels(self) -> list[str]:
        """Those found in any input."""
        limit, entries = self.threshold, self.entries.values()
        return sorted({name for e in entries for name, score in e.scores.items() if score > limit})

    def add(self, entries: dict[Source, Entry], *, samples: bool = False) -> None:
        """Show the first of these. They replace samples; a file already open is read again."""
        if self.only_samples:
            self.entries = {}
        self.only_samples = samples
        self.entries |= entries
        self.filter = Filter()
        self._restock(next(iter(entries.values())))

    def remove(self, entry: Entry) -> None:
        position = self.shown.index(entry) if entry in self.shown else 0
        neighbours = self.shown[position + 1 : position + 2] or self.shown[:position][-1:]
        del self.entries[entry.source]
        self._restock(next(iter(neighbours), None))

    def clear(self) -> None:
        self.entries, self.filter, self.only_samples = {}, Filter(), True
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

    def record(self, result: Result) -> None:
        """Keep a picture's result, unless it has one."""
        entry = self.entries.get(result.source)
        if entry and not entry.done:
            entry.add(*digest(result))
            entry.done = True
            self.touch()

    def forget_results(self) -> None:
        for entry in self.entries.values():
            if entry.results:
                entry.forget()
        self.filter = Filter()
        self.refresh()

    def narrow(self, filter: Filter, in_cell: Iterable[Source] | None = None) -> None:
        """Show what passes `filter`. `in_cell` are its cell's members, if they have changed."""
        self.filter = filter
        if in_cell is not None:
            self._in_cell = frozenset(source.path for source in in_cell)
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
                self.shown.sort(key=lambda e: (e.score <= self.threshold, e.label, -e.score))
            case "highest score":
                self.shown.sort(key=lambda entry: -self._score(entry))
            case "lowest score":
                self.shown.sort(key=lambda entry: (not entry.done, self._score(entry)))

    def _score(self, entry: Entry) -> float:
        return entry.scores.get(self.filter.label, -1.0) if self.filter.label else entry.score

    def _passes(self, entry: Entry) -> bool:
        wanted, score = self.filter, self._score(entry)
        if wanted.cell and entry.source.path not in self._in_cell:
            return False
        if wanted.outcome == "failed":
            return entry.error is not None
        if wanted.outcome == "nothing found":
            return entry.done and not entry.error and score <= self.threshold
        if wanted.label and score <= self.threshold:
            return False
        return not wanted.least_score or score >= wanted.least_score
