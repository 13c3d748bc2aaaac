"""The parts of a prediction that hold plain numbers: an embedding, or named values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from engine.graph.ops import Array
from engine.graph.reference import relative_error
from engine.tolerances import AnswerTolerance
from engine.vision.display.figures import Figure, Legend
from engine.vision.parts.base import Finding, Part, Record, Selection

_MAX_VALUES_SHOWN = 8


def _rounded(values: Array) -> list[float]:
    """Return float32 values with the few digits that give them back exactly."""
    return [float(f"{value:.9g}") for value in values.tolist()]


def _columns(name: str, values: Array) -> dict[str, float]:
    numbers = _rounded(values)
    if len(numbers) == 1:
        return {name: numbers[0]}
    return {f"{name}[{index}]": number for index, number in enumerate(numbers)}


@dataclass(frozen=True, eq=False)
class Embedding(Part):
    """A vector that describes the whole image. Similar images have similar directions."""

    vector: Array

    noun = "embeddings"

    @cached_property
    def direction(self) -> Array:
        """The vector scaled to length 1. A vector of zeros stays as it is."""
        return self.vector / (np.linalg.norm(self.vector) or 1)

    def similarity(self, other: "Embedding") -> float:
        """Return the cosine of the angle between two embeddings, from -1 to 1."""
        return float(self.direction @ other.direction)

    def write(self, record: Record, findings: Sequence[Finding]) -> None:
        record["embedding"] = _rounded(self.vector)

    def columns(self) -> dict[str, float]:
        return _columns("embedding", self.vector)

    def summary(self, findings: Sequence[Finding], selection: Selection) -> str:
        return f"an embedding of {len(self.vector):,} values"

    def difference(self, reference: Self, tolerance: AnswerTolerance) -> str:
        if self.vector.shape != reference.vector.shape:
            return "its embedding has another length"
        cosine = self.similarity(reference)
        if cosine >= tolerance.embedding_cosine or np.array_equal(self.vector, reference.vector):
            return ""
        return f"its embedding has a cosine of {cosine:.3f} with the other"


@dataclass(frozen=True, eq=False)
class Values(Part):
    """The numbers that a regression gives, such as angles or an age."""

    by_name: Mapping[str, Array]
    """One or more numbers for each name."""

    noun = "values"

    def write(self, record: Record, findings: Sequence[Finding]) -> None:
        lists = {name: _rounded(values) for name, values in self.by_name.items()}
        record["values"] = {name: v[0] if len(v) == 1 else v for name, v in lists.items()}

    def columns(self) -> dict[str, float]:
        columns: dict[str, float] = {}
        for name, values in self.by_name.items():
            columns |= _columns(name, values)
        return columns

    def figures(self, findings: Sequence[Finding]) -> list[Figure]:
        return [Legend(line) for line in self._lines()]

    def summary(self, findings: Sequence[Finding], selection: Selection) -> str:
        return "\n".join(["values:", *self._lines()])

    def difference(self, reference: Self, tolerance: AnswerTolerance) -> str:
        # They are compared together, since one angle near 0 has a large relative error by itself.
        actual = np.concatenate(list(self.by_name.values()))
        expected = np.concatenate(list(reference.by_name.values()))
        if actual.shape != expected.shape:
            return "it has another number of values"
        error = relative_error(actual, expected)
        return f"its values differ by {error:.1%}" if error > tolerance.value_error else ""

    def _lines(self) -> list[str]:
        lines = []
        for name, values in self.by_name.items():
            shown = [f"{value:.4g}" for value in values[:_MAX_VALUES_SHOWN]]
            if len(values) > _MAX_VALUES_SHOWN:
                shown.append("...")
            lines.append(f"{name} = {' '.join(shown)}")
        return lines
