"""The part of a prediction that holds a classifier's scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from engine.graph.ops import Array
from engine.vision.display.figures import Figure, Legend
from engine.vision.parts.base import (
    Finding,
    Part,
    Record,
    Selection,
    label_of,
    selected_positions,
)

_SUM_TOLERANCE = 1e-3
"""If scores sum to 1 within this, the other classes' sum is a more exact 1 - p."""
_LEAST_ODDS = 1e-12


@dataclass(frozen=True, eq=False)
class Classes(Part):
    """Class indices and their scores, from the highest score to the lowest."""

    labels: tuple[str, ...]
    indices: Array
    scores: Array

    noun = "classes"
    controls = ("top", "classes")
    row_fields = ("indices", "scores")

    @classmethod
    def ranked(cls, labels: tuple[str, ...], indices: Array, scores: Array) -> Self:
        """Return the part for classes that come in any order."""
        order = np.argsort(-scores, kind="stable")
        return cls(labels, indices[order].astype(np.int32), scores[order])

    def select(self, findings: list[Finding], selection: Selection) -> list[Finding]:
        kept = self.slim(selection, ())
        best = zip(kept.indices.tolist(), kept.scores.tolist(), strict=True)
        return [Finding(index, label_of(self.labels, index), score) for index, score in best]

    def write(self, record: Record, findings: Sequence[Finding]) -> None:
        record["classes"] = [finding.record() for finding in findings]

    def figures(self, findings: Sequence[Finding]) -> list[Figure]:
        return [Legend(finding.caption) for finding in findings]

    def summary(self, findings: Sequence[Finding], selection: Selection) -> str:
        return "Likeliest classes"

    def best_scores(self, selection: Selection) -> dict[str, float]:
        best = self.select([], replace(selection, top=1))
        return {finding.label: finding.score for finding in best}

    def evidence(self, finding: Finding, reference: Self) -> float:
        """Return the class's log-odds, which still change where its probability is nearly 1."""
        is_own = self.indices == finding.index
        score = self.scores[is_own].sum(dtype=float)
        others = self.scores[~is_own].sum(dtype=float)
        if is_own.all() or abs(score + others - 1) > _SUM_TOLERANCE:
            others = 1 - score
        return math.log((max(score, 0) + _LEAST_ODDS) / (max(others, 0) + _LEAST_ODDS))

    def slim(self, selection: Selection, findings: Sequence[Finding]) -> Self:
        best = selected_positions(self.labels, self.indices, selection)[: selection.top]
        return replace(self, indices=self.indices[best], scores=self.scores[best])
