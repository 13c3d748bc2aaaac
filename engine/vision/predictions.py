"""The decoded outputs of a network for one image, in a form that is the same for every task."""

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
    """A set of parts, such as boxes and their masks, that together describe one image.

    Views, commands and exports call the methods here, so none of them needs to know the task. Each
    method combines what the `Part` method of the same name returns for every part.
    """

    parts: tuple[Part, ...]

    def part(self, kind: type[P]) -> P | None:
        """Return the first part of the given type, if there is one."""
        return next((part for part in self.parts if isinstance(part, kind)), None)

    def with_part(self, new: Part) -> "Prediction":
        """Return the prediction with a part in place of the one of its type, or else at the end."""
        if not self.part(type(new)):
            return Prediction((*self.parts, new))
        return Prediction(tuple(new if type(part) is type(new) else part for part in self.parts))

    def select(self, selection: Selection) -> list[Finding]:
        """Return the classes, objects or regions that pass the selection's thresholds."""
        findings: list[Finding] = []
        for part in self.parts:
            findings = part.select(findings, selection)
        return findings

    def record(self, findings: Sequence[Finding]) -> Record:
        """Return the JSON object for these findings."""
        record: Record = {}
        for part in self.parts:
            part.write(record, findings)
        return record

    def figures(self, findings: Sequence[Finding]) -> list[Figure]:
        """Return the figures to draw over the image for these findings."""
        return [figure for part in self.parts for figure in part.figures(findings)]

    def images(self) -> dict[str, Array]:
        """Return the images that the prediction holds, such as a mask or a depth map, by name."""
        return {key: pixels for part in self.parts for key, pixels in part.images().items()}

    def summary(self, findings: Sequence[Finding], selection: Selection) -> str:
        """Return a few words on what was found, from the first part that has any."""
        for part in self.parts:
            summary = part.summary(findings, selection)
            if summary:
                return summary
        return ""

    def columns(self) -> dict[str, float]:
        return {name: value for part in self.parts for name, value in part.columns().items()}

    def best_scores(self, selection: Selection) -> dict[str, float]:
        """Return the best score of each label."""
        scores: dict[str, float] = {}
        for part in self.parts:
            scores |= part.best_scores(selection)
        return scores

    def evidence(self, finding: Finding, reference: "Prediction") -> float | None:
        """Return the support for one of the reference's findings, from the first part with any."""
        values = (part.evidence(finding, plain) for part, plain in self._parts_beside(reference))
        return next((value for value in values if value is not None), None)

    def label_numbers(self, finding: Finding, size: Size) -> list[float]:
        """Return the numbers that follow the class on a finding's line of a YOLO label file."""
        numbers: list[float] = []
        for part in self.parts:
            numbers = part.label_numbers(finding, numbers, size)
        return numbers

    def slim(self, selection: Selection, *others: Selection) -> "Prediction":
        """Return a small copy. It keeps the masks that `selection` or any of `others` selects."""
        findings: list[Finding] = []
        if any(part.heavy for part in self.parts):
            for each in selection, *others:
                findings += self.select(each)
        return Prediction(tuple(part.slim(selection, findings) for part in self.parts))

    def differences(self, reference: "Prediction", tolerance: AnswerTolerance) -> list[str]:
        """Return a phrase for each part of the whole image that differs from the reference's."""
        pairs = self._parts_beside(reference)
        phrases = (part.difference(expected, tolerance) for part, expected in pairs)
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
