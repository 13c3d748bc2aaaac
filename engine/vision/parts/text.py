"""The part of a prediction that holds one line of text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from engine.tolerances import AnswerTolerance
from engine.vision.display.figures import Figure, Legend
from engine.vision.parts.base import Finding, Part, Record, Selection


@dataclass(frozen=True, eq=False)
class Text(Part):
    """The text that a recogniser has read."""

    text: str
    score: float
    """The mean probability of its characters, or 0 if it has none."""

    noun = "text"

    def select(self, findings: list[Finding], selection: Selection) -> list[Finding]:
        return [Finding(0, self.text, self.score)] if self.text else []

    def write(self, record: Record, findings: Sequence[Finding]) -> None:
        record["text"] = self.text
        record["score"] = float(f"{self.score:.6g}")

    def figures(self, findings: Sequence[Finding]) -> list[Figure]:
        return [Legend(finding.caption) for finding in findings]

    def summary(self, findings: Sequence[Finding], selection: Selection) -> str:
        return "Text" if findings else "no text found"

    def best_scores(self, selection: Selection) -> dict[str, float]:
        return {self.text: self.score} if self.text else {}

    def difference(self, reference: Self, tolerance: AnswerTolerance) -> str:
        return "" if self.text == reference.text else f"'{reference.text}' becomes '{self.text}'"
