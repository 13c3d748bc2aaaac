"""What a head makes of the outputs: a set of parts, which all of Layerscope treats alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from engine.graph.ops import Array
from engine.vision.figures import Figure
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

    def pictures(self) -> dict[str, Array]:
        return {key: pixels for part in self.parts for key, pixels in part.pictures().items()}

    def summary(self, findings: Sequence[Finding], selection: Selection) -> str:
        return next(filter(None, (part.summary(findings, selection) for part in self.parts)), "")

    def leaders(self, selection: Selection) -> dict[str, float]:
        return dict(pair for part in self.parts for pair in part.leaders(selection).items())

    def slim(self, selection: Selection) -> "Prediction":
        return Prediction(tuple(filter(None, (part.slim(selection) for part in self.parts))))

    def changes(self, right: "Prediction", rounded: bool = False) -> Iterator[str]:
        for ours, theirs in zip(self.parts, right.parts, strict=True):
            yield from ours.changes(theirs, rounded)
