"""The confusion matrix, which every scorer fills."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from engine.vision.inputs.sources import Source


@dataclass(frozen=True)
class Confusion:
    """Lists which inputs of each true class were given each predicted class."""

    rows: tuple[str, ...]
    """The true classes. Two classes with one name are told apart by their numbers."""
    columns: tuple[str, ...]
    """The true classes in the same order, and then the other classes that were predicted."""
    cells: Mapping[tuple[str, str], list[Source]]
    skipped: int = 0
    """The number of inputs that failed or have no true class."""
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


def confusion_of(cells: Iterable[tuple[int, int, Source]], name: Callable[[int], str]) -> Confusion:
    """Build the matrix from each input's true and predicted class. The class -1 comes last."""

    def order(index: int) -> tuple[bool, int]:
        return index < 0, index

    found: dict[tuple[int, int], list[Source]] = {}
    for truth, predicted, source in cells:
        found.setdefault((truth, predicted), []).append(source)
    rows = sorted({truth for truth, _ in found}, key=order)
    known = [row for row in rows if row >= 0]
    others = sorted({predicted for _, predicted in found} - set(known), key=order)
    named = {(name(truth), name(predicted)): each for (truth, predicted), each in found.items()}
    return Confusion(tuple(map(name, rows)), tuple(map(name, known + others)), named)
