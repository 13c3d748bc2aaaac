"""The part of a prediction that holds the next stage's result for each detection."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from engine.model import Model
from engine.tolerances import AnswerTolerance
from engine.vision.display.figures import Figure
from engine.vision.parts import Boxes, Classes, Finding, Part, Record, Selection, Text
from engine.vision.results import Result
from engine.vision.stages.crops import CropTransform
from engine.vision.stages.mapping import figures_in_image, record_in_image

_INPUT_KEYS = "input", "frame", "item", "with"
"""The keys of a JSON result that name its input, which a crop shares with the whole image."""


def stage_selection(first: Model, second: Model) -> Selection:
    """Return the stage's own selection. A detector lists no classes, so its `top` is passed on."""
    if first.selection.top == Selection.top:
        return second.selection
    return replace(second.selection, top=first.selection.top)


@dataclass(frozen=True, eq=False)
class CropResult:
    """The next stage's result for one crop."""

    result: Result
    """The result in the crop's coordinates, with the selection of the stage's own model."""
    transform: CropTransform | None = None
    """The mapping to the whole image, or None if the crop could not be made."""

    @cached_property
    def findings(self) -> list[Finding]:
        """What the stage found, with any boxes in the whole image's pixels."""
        if not self.transform:
            return list(self._own_findings)
        return [
            replace(finding, box=self.transform.box(finding.box)) if finding.box else finding
            for finding in self._own_findings
        ]

    @property
    def answer(self) -> Finding | None:
        """The best class or the text. It is None if the stage gives neither."""
        prediction = self.result.prediction
        names_it = prediction and (prediction.part(Classes) or prediction.part(Text))
        return next(iter(self._own_findings), None) if names_it else None

    @property
    def main_findings(self) -> list[Finding]:
        """The findings that are printed or tabulated. For a classifier, that is its best class."""
        return self.findings[:1] if self.answer else self.findings

    @cached_property
    def caption(self) -> str:
        """The result in a few words on one line."""
        prediction = self.result.prediction
        if not prediction:
            return "failed" if self.result.error else ""
        if self.answer:
            return self.answer.caption
        if self._own_findings and prediction.part(Boxes) and len(self._own_findings) == 1:
            return self._own_findings[0].caption
        summary = prediction.summary(self._own_findings, self.result.selection)
        heading, _, details = summary.partition(":\n")
        return ", ".join(details.splitlines()) or heading.partition(";")[0]

    def record(self) -> Record:
        """Return the result as a JSON object, with coordinates in the whole image."""
        record = self.result.as_dict()
        record = {key: value for key, value in record.items() if key not in _INPUT_KEYS}
        return record_in_image(record, self.transform) if self.transform else record

    def figures(self, finding: int) -> list[Figure]:
        prediction = self.result.prediction
        if not (prediction and self.transform):
            return []
        return figures_in_image(prediction.figures(self._own_findings), self.transform, finding)

    @cached_property
    def _own_findings(self) -> list[Finding]:
        return self.result.findings(self.result.selection)


@dataclass(frozen=True, eq=False)
class NextStage(Part):
    """The results for some candidates of the `Boxes` part that comes before this one.

    The next stage has run only on the detections that the model's selection kept at the time.
    """

    crops: Mapping[int, CropResult]
    """The results by the candidate's index."""
    classes: frozenset[int] | None = None
    """The classes whose detections go to the next stage. None stands for all."""

    noun = "results of a next stage"
    heavy = True

    def of(self, finding: Finding) -> CropResult | None:
        return self.crops.get(finding.candidate)

    def lacks(self, findings: Sequence[Finding]) -> bool:
        """Return whether the stage must run again, because another selection keeps new boxes."""
        wanted = (each for each in findings if self.classes is None or each.index in self.classes)
        return not all(map(self.of, wanted))

    def select(self, findings: list[Finding], selection: Selection) -> list[Finding]:
        crops = map(self.of, findings)
        return [
            replace(finding, then=crop.caption) if crop else finding
            for finding, crop in zip(findings, crops, strict=True)
        ]

    def write(self, record: Record, findings: Sequence[Finding]) -> None:
        for entry, finding in zip(record["detections"], findings, strict=True):
            if crop := self.of(finding):
                entry["then"] = crop.record()

    def figures(self, findings: Sequence[Finding]) -> list[Figure]:
        figures: list[Figure] = []
        for position, finding in enumerate(findings):
            if crop := self.of(finding):
                figures += crop.figures(position)
        return figures

    def best_scores(self, selection: Selection) -> dict[str, float]:
        answers = filter(None, (crop.answer for crop in self.crops.values()))
        return {each.label: each.score for each in sorted(answers, key=lambda each: each.score)}

    def slim(self, selection: Selection, findings: Sequence[Finding]) -> Self:
        crops = {
            candidate: CropResult(crop.result.slim(crop.result.selection), crop.transform)
            for candidate, crop in self.crops.items()
        }
        return replace(self, crops=crops)

    def object_difference(
        self, finding: Finding, reference: Self, match: Finding, tolerance: AnswerTolerance
    ) -> str:
        own, other = self.of(finding), reference.of(match)
        if not (own and other and own.answer and other.answer):
            return ""
        # A near tie may fall either way, as it may for a classifier by itself.
        least = other.answer.score - tolerance.top_class_margin
        acceptable = [each.label for each in other.findings if each.score >= least]
        return "" if own.answer.label in acceptable else f"was '{other.answer.label}'"
