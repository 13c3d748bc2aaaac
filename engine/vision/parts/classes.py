"""A classifier's answer."""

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
    chosen,
    label_of,
)


@dataclass(frozen=True, eq=False)
class Classes(Part):
    """Best first."""

    labels: tuple[str, ...]
    indices: Array
    scores: Array

    noun = "classes"
    controls = ("top", "classes")

    @classmethod
    def ranked(cls, labels: tuple[str, ...], indices: Array, scores: Array) -> Self:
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
        return {found.label: found.score for found in self.select([], replace(selection, top=1))}

    def slim(self, selection: Selection, findings: Sequence[Finding]) -> Self:
        best = chosen(self.labels, self.indices, selection)[: selection.top]
        return replace(self, indices=self.indices[best], scores=self.scores[best])
