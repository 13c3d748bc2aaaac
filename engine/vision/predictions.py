"""What a head makes of the outputs: a set of parts, which all of Layerscope treats alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from engine.graph.ops import Array, Size
from engine.tolerances import AnswerTolerance
from engine.vision.display.figures import Figure
from engine.vision.parts import Finding, Part, Record, Selection

P = TypeVar("P", bound=Part)


@dataclass(frozen=True, eq=False, slots=True)
class Prediction:
    """Each method joins those of `Part`."""

    parts: tuple[Part, ...]

    def part(self, kind: type[P]) -> P | None:
        return next((part for part in self.parts if isinstance(part, kind)), None)

    def select(self, selection: Selection) -> list[Finding]:
        findings: list[Finding] = []
        for part in self.parts:
            findings = part.select(findings, selection)
        return findings

    def record(self, findings: Sequence[Finding]) -> Record:
        record: Record = {}
        for part in self.parts:
            part.write(record, findings)
        return record

    def figures(self, findings: Sequence[Finding]) -> list[Figure]:
        return [figure for part in self.parts for figure in part.figures(findings)]

    def images(self) -> dict[str, Array]:
        return {key: pixels for part in self.parts for key, pixels in part.images().items()}

    def summary(self, findings: Sequence[Finding], selection: Selection) -> str:
        return next(filter(None, (part.summary(findings, selection) for part in self.parts)), "")

    def best_scores(self, selection: Selection) -> dict[str, float]:
        return dict(pair for part in self.parts for pair in part.best_scores(selection).items())

    def label_numbers(self, found: Finding, size: Size) -> list[float]:
        numbers: list[float] = []
        for part in self.parts:
            numbers = part.label_numbers(found, numbers, size)
        return numbers

    def slim(self, selection: Selection, *others: Selection) -> "Prediction":
        """`others` are those of further exports."""
        heavy = any(part.heavy for part in self.parts)
        findings = [found for each in (selection, *others) * heavy for found in self.select(each)]
        return Prediction(tuple(part.slim(selection, findings) for part in self.parts))

    def map_differences(self, reference: "Prediction", tolerance: AnswerTolerance) -> list[str]:
        """Return a phrase for each dense part that differs from the reference's."""
        pairs = self._parts_beside(reference)
        phrases = (part.map_difference(expected, tolerance) for part, expected in pairs)
        return [phrase for phrase in phrases if phrase]

    def object_difference(
        self, finding: Finding, reference: "Prediction", match: Finding, tolerance: AnswerTolerance
    ) -> str:
        """Say how an object's mask, pose or rotation differs from its match's, or return ""."""
        for part, expected in self._parts_beside(reference):
            phrase = part.object_difference(finding, expected, match, tolerance)
            if phrase:
                return phrase
        return ""

    def _parts_beside(self, other: "Prediction") -> list[tuple[Part, Part]]:
        """Pair each part with the other prediction's part of the same type."""
        pairs = zip(self.parts, other.parts, strict=False)
        return [(part, other_part) for part, other_part in pairs if type(part) is type(other_part)]
