"""Accuracy and a confusion matrix, for pictures that lie in folders named after their classes."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from engine.model import Head, Selection
from engine.vision.results import Result
from engine.vision.sources import Source

NOTHING = "(nothing)"
"""What a detector predicts for a picture in which it finds no box."""


@dataclass(frozen=True)
class Confusion:
    """Which inputs of each true class were given each predicted class."""

    rows: tuple[str, ...]
    """The true classes. Two of one name are told apart by their numbers."""
    columns: tuple[str, ...]
    """The true classes in the same order, then the others that were predicted."""
    cells: Mapping[tuple[str, str], list[Source]]
    skipped: int
    """The inputs that failed, or lie in no class's folder."""
    notes: tuple[str, ...] = ()

    @property
    def counts(self) -> list[list[int]]:
        return [[len(self.cells.get((r, c), ())) for c in self.columns] for r in self.rows]

    @property
    def total(self) -> int:
        return sum(map(len, self.cells.values()))

    @property
    def correct(self) -> int:
        return sum(len(self.cells.get((name, name), ())) for name in self.rows)

    @property
    def accuracy(self) -> float:
        return self.correct / self.total


class FolderClasses:
    """The class after which each input's nearest folder is named, up to the one that was chosen.

    Case, `_` and `-` do not matter, and a synonym or a WordNet id will do. Failing that, a number
    is an index.
    """

    def __init__(self, sources: Iterable[Source], head: Head, count: int | None) -> None:
        self.notes: list[str] = []
        count, names = count or len(head.labels), class_names(head)
        chains = {_key(source): _folders(source) for source in sources}
        self._classes: dict[object, int] = {}
        numbers: dict[object, int] = {}
        for key, folders in chains.items():
            named = next(filter(None, (names.get(f) or names.get(plain(f)) for f in folders)), [])
            if len(named) > 1:
                self.notes.append(
                    f"The classes {' and '.join(map(str, named))} are all called "
                    f"'{head.labels[named[0]]}', so that folder is left out. Name it by its number."
                )
            elif named:
                self._classes[key] = named[0]
            elif fitting := [
                int(f) for f in folders if f.isdecimal() and (int(f) <= count or not count)
            ]:
                numbers[key] = fitting[0]
        first = int(0 not in numbers.values() and count in numbers.values())
        if numbers and 0 not in numbers.values():
            self.notes.append(f"The folders' numbers are taken to count the classes from {first}.")
        self._classes |= {
            k: n - first for k, n in numbers.items() if n - first < count or not count
        }
        self.notes = list(dict.fromkeys(self.notes))

    def __bool__(self) -> bool:
        return bool(self._classes)

    def of(self, source: Source) -> int | None:
        return self._classes.get(_key(source))


def confusion(
    results: Sequence[Result], head: Head, count: int | None, selection: Selection
) -> Confusion | None:
    """Compare predictions with folder names. None if no result lies in a class's folder.

    A detector is judged by its best box.
    """
    truths = FolderClasses((result.source for result in results), head, count)
    cells = [
        (truth, next((finding.index for finding in result.findings(selection)), -1), result.source)
        for result in results
        if (truth := truths.of(result.source)) is not None and result.prediction
    ]
    names = distinct_names(head)
    counted = confusion_of(cells, lambda n: names.get(n, str(n)) if n >= 0 else NOTHING)
    skipped, notes = len(results) - len(cells), tuple(truths.notes)
    return replace(counted, skipped=skipped, notes=notes) if cells else None


def confusion_of(cells: Iterable[tuple[int, int, Source]], name: Callable[[int], str]) -> Confusion:
    """From true and predicted classes. The class -1 comes last."""
    found: dict[tuple[int, int], list[Source]] = {}
    for truth, predicted, source in cells:
        found.setdefault((truth, predicted), []).append(source)
    rows = sorted({truth for truth, _ in found}, key=lambda n: (n < 0, n))
    known = [row for row in rows if row >= 0]
    others = sorted({predicted for _, predicted in found} - {*known}, key=lambda n: (n < 0, n))
    named = {(name(truth), name(predicted)): each for (truth, predicted), each in found.items()}
    return Confusion(tuple(map(name, rows)), tuple(map(name, known + others)), named, 0)


def distinct_names(head: Head) -> dict[int, str]:
    repeats = Counter(head.labels)
    return {n: f"{x} ({n})" if repeats[x] > 1 else x for n, x in enumerate(head.labels)}


def class_names(head: Head) -> dict[str, list[int]]:
    """The classes that each name can mean: as written, and in `plain` words."""
    names: dict[str, list[int]] = {}
    for spell in (
        lambda label: map(plain, label.split(",")),
        lambda label: [plain(label)],
        lambda label: [label],
    ):
        level: dict[str, list[int]] = {}
        for index, label in enumerate(head.labels):
            for name in set(spell(label)):
                level.setdefault(name, []).append(index)
        names |= level
    return names | {name: [index] for index, name in enumerate(head.label_ids)}


def plain(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


def _key(source: Source) -> tuple[Path, Path | None]:
    return source.path.parent, source.origin


def _folders(source: Source) -> list[str]:
    parents = source.path.absolute().parents
    origin = source.origin.absolute() if source.origin else None
    return [p.name for p in parents[: parents.index(origin) + 1 if origin in parents else 1]]
