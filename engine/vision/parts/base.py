"""What every part of a prediction can do, and the values that all of them share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np

from engine.graph.ops import Array, Size
from engine.model import Selection
from engine.tolerances import AnswerTolerance
from engine.vision.display.figures import Figure
from engine.vision.preprocessing.placement import Box, Placement

__all__ = ["Box", "Finding", "Part", "Record", "Selection"]

Record = dict[str, Any]
"""An object of the JSON that `run` prints."""
EVALUATION = Selection(threshold=0.001, usual_iou=0.7, most=300)
"""The settings with which the field measures mAP."""


@dataclass(frozen=True, slots=True)
class Finding:
    """One line of a prediction's list. Places are in the upright picture's pixels."""

    index: int
    label: str
    score: float
    box: Box | None = None
    candidate: int = field(default=0, compare=False)
    """Its place among the head's candidates."""

    @property
    def caption(self) -> str:
        return " ".join([*self.label.split(), f"{self.score:.2f}"])

    def record(self) -> Record:
        return {"index": self.index, "label": self.label, "score": float(f"{self.score:.6g}")}


class Part:
    """One kind of answer. A part does nothing in the respects that it does not override."""

    noun: ClassVar[str]
    """What it is to a user: "boxes"."""
    controls: ClassVar[tuple[str, ...]] = ()
    """The fields of `Selection` that it heeds."""
    heavy: ClassVar[bool] = False
    """Whether `slim` loses some of it, so that an export must run the network again."""
    dense: ClassVar[bool] = False
    """Whether it answers for every pixel."""

    def placed(self, placement: Placement) -> Self:
        """With its places moved from the network's input to the picture."""
        return self

    def select(self, findings: list[Finding], selection: Selection) -> list[Finding]:
        """The findings of the parts before it, with its own added to them."""
        return findings

    def write(self, record: Record, findings: Sequence[Finding]) -> None:
        """Add itself to the JSON object of its result."""

    def figures(self, findings: Sequence[Finding]) -> list[Figure]:
        """What is drawn over the picture."""
        return []

    def images(self) -> dict[str, Array]:
        """What is saved as NAME.KEY.png, by its key."""
        return {}

    def summary(self, findings: Sequence[Finding], selection: Selection) -> str:
        """A few words on what was found, or on why nothing was."""
        return ""

    def best_scores(self, selection: Selection) -> dict[str, float]:
        """The labels by which its picture is filtered and sorted, each with its best score."""
        return {}

    def slim(self, selection: Selection, findings: Sequence[Finding]) -> Self:
        """Small enough to keep thousands. A heavy one keeps what these findings need."""
        return self

    def label_numbers(self, found: Finding, numbers: list[float], size: Size) -> list[float]:
        """Those of a line of YOLO labels, given what the parts before it would write."""
        return numbers

    def object_difference(
        self, finding: Finding, reference: Self, match: Finding, tolerance: AnswerTolerance
    ) -> str:
        """Say how this part of an object differs from that of its match in the reference.

        The phrase follows the object's caption. It is empty if they are within the tolerance.
        """
        return ""

    def map_difference(self, reference: Self, tolerance: AnswerTolerance) -> str:
        """Say how a dense part differs from the reference's, or return "" if it does not."""
        return ""


def label_of(labels: Sequence[str], index: int) -> str:
    """A class's name, or without labels its index as text."""
    return labels[index] if index < len(labels) else str(index)


def named_classes(labels: Sequence[str], name: str) -> list[int]:
    """The classes of that label, whatever its case, or of which it is a synonym or the number."""
    word = name.strip().casefold()
    labelled = [n for n, label in enumerate(labels) if label.casefold() == word] or [
        n for n, label in enumerate(labels) if word in map(str.strip, label.casefold().split(","))
    ]
    return labelled or ([int(word)] if word.isdecimal() and len(word) < 10 else [])


def chosen(labels: tuple[str, ...], indices: Array, selection: Selection) -> Array:
    """The places of those `indices` that are among the selection's classes."""
    if not selection.classes:
        return np.arange(len(indices))
    return np.flatnonzero(np.isin(indices, _numbers(labels, selection.classes)))


@lru_cache(maxsize=8)
def _numbers(labels: tuple[str, ...], names: tuple[str, ...]) -> list[int]:
    return [index for name in names for index in named_classes(labels, name)]
