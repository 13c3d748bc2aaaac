"""Accuracy and a confusion matrix, for pictures that lie in folders named after their classes."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

from engine.vision.predictions import Selection
from engine.vision.results import Result
from engine.vision.sources import Source

NOTHING = "(nothing)"
"""What a detector predicts for a picture in which it finds no box."""


@dataclass(frozen=True)
class Confusion:
    """Which inputs of each true class were given each predicted class."""

    rows: tuple[str, ...]
    """The true classes."""
    columns: tuple[str, ...]
    """The true classes in the same order, then the others that were predicted."""
    cells: Mapping[tuple[str, str], list[Source]]
    skipped: int
    """The inputs that failed, or lie in no class's folder."""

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


def true_class(source: Source, labels: tuple[str, ...]) -> str | None:
    """The label after which the nearest folder is named, up to the folder that the user chose.

    Case, `_` and `-` do not matter, and a synonym will do. Failing that, a number is an index.
    """
    parents = source.path.absolute().parents
    origin = source.origin.absolute() if source.origin else None
    folders = [p.name for p in parents[: parents.index(origin) + 1 if origin in parents else 1]]
    names = _folder_names(labels)
    for folder in folders:
        if label := names.get(folder) or names.get(_plain(folder)):
            return label
    for index in map(int, filter(str.isdecimal, folders)):
        if index < len(labels) or not labels:
            return labels[index] if labels else str(index)
    return None


def predicted_class(result: Result, selection: Selection) -> str | None:
    """The best class, or a detector's best box's; None if there is no prediction."""
    if result.prediction is None:
        return None
    return next((finding.label for finding in result.findings(selection)), NOTHING)


def confusion(
    results: Iterable[Result], labels: tuple[str, ...], selection: Selection
) -> Confusion | None:
    """Compare predictions with folder names. None if no result lies in a class's folder."""
    cells: dict[tuple[str, str], list[Source]] = {}
    skipped = 0
    for result in results:
        truth = true_class(result.source, labels)
        if truth and (predicted := predicted_class(result, selection)):
            cells.setdefault((truth, predicted), []).append(result.source)
        else:
            skipped += 1
    if not cells:
        return None
    position = {label: index for index, label in enumerate(labels)}

    def ordered(names: set[str]) -> tuple[str, ...]:
        return tuple(sorted(names, key=lambda n: (position.get(n, len(labels)), len(n), n)))

    rows = ordered({truth for truth, _ in cells})
    others = ordered({predicted for _, predicted in cells} - set(rows))
    return Confusion(rows, rows + others, cells, skipped)


@lru_cache(maxsize=4)
def _folder_names(labels: tuple[str, ...]) -> dict[str, str]:
    synonyms = {_plain(word): label for label in reversed(labels) for word in label.split(",")}
    return synonyms | {name: label for label in labels for name in (_plain(label), label)}


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()
