"""The part of a prediction that holds a semantic segmentation, with a class for every pixel."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from engine.colours import class_colours
from engine.graph.ops import Array
from engine.tolerances import AnswerTolerance
from engine.vision.display.figures import Area, Figure, Legend
from engine.vision.outlines import rings_of
from engine.vision.parts.base import Finding, Record, Selection, label_of, selected_positions
from engine.vision.parts.maps import Map
from engine.wording import counted

MAX_DRAWN_CLASSES = 40
"""Only this many of the largest classes are drawn, because tracing each one takes time."""
_MAX_LEGEND_LINES = 12
_BACKGROUND_LABELS = ("0", "background", "unlabeled", "unlabelled", "void")


@dataclass(frozen=True, eq=False)
class Regions(Map):
    """A map whose `cells` are class indices.

    There is a finding for each class that occurs. Its score is the fraction of the map it covers.
    """

    labels: tuple[str, ...]
    areas: Array | None = None
    """The area of each class in the whole map, in any unit. A slim copy must remember it."""
    _rings: dict[int, list[Array]] = field(default_factory=dict, init=False)

    noun = "regions"
    controls = ("classes",)
    row_fields = ("areas",)

    @cached_property
    def fractions(self) -> Array:
        """The fraction of the map that each class covers, by class index."""
        areas = np.bincount(self.cells.ravel()) if self.areas is None else self.areas
        return areas / areas.sum()

    def select(self, findings: list[Finding], selection: Selection) -> list[Finding]:
        fractions = self.fractions
        present = np.argsort(-fractions, kind="stable")[: np.count_nonzero(fractions)]
        selected = present[selected_positions(self.labels, present, selection)]
        return [
            Finding(index, label_of(self.labels, index), float(fractions[index]))
            for index in selected.tolist()
        ]

    def write(self, record: Record, findings: Sequence[Finding]) -> None:
        record["regions"] = [
            {"index": finding.index, "label": finding.label, "share": finding.record()["score"]}
            for finding in findings
        ]

    def figures(self, findings: Sequence[Finding]) -> list[Figure]:
        foreground = [
            (position, finding)
            for position, finding in enumerate(findings)
            if not is_background(finding.label)
        ]
        drawn = foreground[:MAX_DRAWN_CLASSES]
        colours = class_colours(finding.index for _, finding in drawn)
        figures: list[Figure] = []
        for position, finding in drawn:
            if finding.index not in self._rings:
                self._rings[finding.index] = rings_of(self.cells == finding.index, self.box)
            figures.append(Area(self._rings[finding.index], colours[finding.index], position))
        for _, finding in drawn[:_MAX_LEGEND_LINES]:
            figures.append(Legend(f"{finding.label} {finding.score:.1%}", colours[finding.index]))
        return figures

    def images(self) -> dict[str, Array]:
        """Return the class indices. Pixels that the network did not see get the largest value."""
        unseen = np.iinfo(self.cells.dtype).max
        return {"mask": self.in_image(self.cells, "NEAREST_EXACT", fill=unseen)}

    def summary(self, findings: Sequence[Finding], selection: Selection) -> str:
        if not findings:
            return "none of the chosen classes is in the image"
        return f"{counted(len(findings), 'class', 'classes')}, each with its fraction of the image"

    def best_scores(self, selection: Selection) -> dict[str, float]:
        findings = self.select([], Selection())
        return {each.label: each.score for each in findings if not is_background(each.label)}

    def evidence(self, finding: Finding, reference: Self) -> float:
        """Return the fraction of the class's pixels in the reference that still have the class."""
        had_class = reference.cells == finding.index
        return float((self.cells[had_class] == finding.index).sum() / max(had_class.sum(), 1))

    def slim(self, selection: Selection, findings: Sequence[Finding]) -> Self:
        return replace(self, cells=self.thumbnail(), areas=self.fractions)

    def difference(self, reference: Self, tolerance: AnswerTolerance) -> str:
        if self.cells.shape == reference.cells.shape:
            fraction = np.mean(self.cells != reference.cells)
        else:
            fraction = np.mean(self.thumbnail() != reference.thumbnail())
        if fraction > tolerance.region_fraction:
            return f"{fraction:.1%} of the pixels have another class"
        return ""


def is_background(label: str) -> bool:
    """Return whether a label is one of the usual names for pixels that belong to no object."""
    return label.strip("_").casefold() in _BACKGROUND_LABELS
