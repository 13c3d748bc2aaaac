"""What a head makes of the outputs: a set of parts, which all of Layerscope treats alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from engine.graph.ops import Array, Size
from engine.graph.suppression import overlaps
from engine.vision.display.figures import Figure
from engine.vision.parts import Boxes, Finding, Part, Record, Selection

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

    def changes(self, right: "Prediction", rounded: bool = False) -> Iterator[str]:
        for ours, theirs in zip(self.parts, right.parts, strict=True):
            yield from ours.changes(theirs, rounded)
        twins = right.select(Selection(iou=1)) if self.part(Boxes) else []
        boxes = np.array([twin.box for twin in twins])
        for found in self.select(Selection()) if twins else ():
            near = overlaps(np.array(found.box), boxes)
            # Of an object's candidates, either run may like another best.
            alike = [
                t for t, n in zip(twins, near, strict=True) if t.index == found.index and n > 0.7
            ]
            ways = (self.difference(found, right, twin, rounded) for twin in alike)
            if (how := next(ways, "")) and all(ways):
                yield f"{found.caption} {how}"

    def difference(self, found: Finding, other: "Prediction", twin: Finding, rounded: bool) -> str:
        pairs = (
            (a, b) for a, b in zip(self.parts, other.parts, strict=False) if type(a) is type(b)
        )
        return next(filter(None, (a.difference(found, b, twin, rounded) for a, b in pairs)), "")
