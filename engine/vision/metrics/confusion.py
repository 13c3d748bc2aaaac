"""The confusion matrix, which every scorer fills."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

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

    def pairs(self) -> list[tuple[str, str, int]]:
        """List the wrong cells with their counts, the commonest first.

        Those of two classes come before those with a stand-in such as "(background)".
        """
        wrong = [(*cell, len(found)) for cell, found in self.cells.items() if cell[0] != cell[1]]
        return sorted(wrong, key=lambda pair: (any(map(is_stand_in, pair[:2])), -pair[2]))

    def most_confused(self, classes: int) -> "Confusion":
        """Return the matrix of at most so many classes, chosen from the commonest `pairs`."""
        if len(self.columns) <= classes:
            return self
        kept: dict[str, None] = {}
        for truth, predicted, _ in self.pairs():
            names = dict.fromkeys(name for name in (truth, predicted) if not is_stand_in(name))
            if len(kept | names) <= classes:
                kept |= names
        order = [*kept, *filter(is_stand_in, dict.fromkeys((*self.columns, *self.rows)))]
        rows = tuple(name for name in order if name in self.rows)
        return replace(self, rows=rows, columns=tuple(n for n in order if n in self.columns))


def is_stand_in(name: str) -> bool:
    """Return whether a row's or column's name stands for no class, as "(background)" does."""
    return name.startswith("(") and name.endswith(")")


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
