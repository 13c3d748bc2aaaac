"""The interface that every part of a prediction implements, and helpers for class labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np

from engine.colours import class_colours
from engine.graph.ops import Array, Size
from engine.model import Selection
from engine.tolerances import AnswerTolerance
from engine.vision.display.figures import Colour, Figure
from engine.vision.preprocessing.placement import Box, Placement

__all__ = ["Box", "Finding", "Part", "Record", "Selection"]

Record = dict[str, Any]
"""A JSON object, such as the one that `layerscope run --json` prints for an input."""
EVALUATION = Selection(threshold=0.001, usual_iou=0.7, most=300)
"""The thresholds with which mAP is usually measured. They are those of Ultralytics' validation."""
_MAX_INDEX_DIGITS = 9


@dataclass(frozen=True, slots=True)
class Finding:
    """One entry in the list of results: a class, a detected object or a segmented region."""

    index: int
    """The index of the class."""
    label: str
    score: float
    box: Box | None = None
    """Left, top, right and bottom, in the pixels of the upright image."""
    candidate: int = field(default=0, compare=False)
    """For a box, its index among the candidates. Masks and keypoints are looked up by it."""
    then: str = field(default="", compare=False, kw_only=True)
    """For a box, what the next stage says about its crop, in a few words."""
    track: int | None = field(default=None, compare=False, kw_only=True)
    """The id that the object keeps from frame to frame, once its track is confirmed."""
    colour: Colour | None = field(default=None, compare=False, kw_only=True)
    """The colour to draw it in, if that is not its class's."""

    @property
    def name(self) -> str:
        """The label, after the track's id if there is one."""
        return self.label if self.track is None else f"#{self.track} {self.label}"

    @property
    def caption(self) -> str:
        """The name and the score, and what a next stage adds, on one line."""
        caption = " ".join([*self.name.split(), f"{self.score:.2f}"])
        return f"{caption}: {self.then}" if self.then else caption

    def record(self) -> Record:
        """Return the class and the score as a JSON object."""
        return {"index": self.index, "label": self.label, "score": float(f"{self.score:.6g}")}


class Part:
    """One component of a prediction, such as its boxes or the masks that go with them.

    A prediction calls each method on its parts in order, so a part can build on what earlier ones
    did. Every method has a default that adds nothing.
    """

    noun: ClassVar[str]
    """The part's name in messages, in the plural: "boxes"."""
    controls: ClassVar[tuple[str, ...]] = ()
    """The fields of `Selection` that affect this part."""
    heavy: ClassVar[bool] = False
    """Whether `slim` drops data that an export needs, so that the network must run again."""
    dense: ClassVar[bool] = False
    """Whether the part has a value for every pixel."""
    row_fields: ClassVar[tuple[str, ...]] = ()
    """The arrays, with a row for each candidate or class, from which a slim part makes findings.

    They are all that is kept for each frame of a video.
    """

    def placed(self, placement: Placement) -> Self:
        """Return the part with its coordinates mapped from the network's input to the image."""
        return self

    def select(self, findings: list[Finding], selection: Selection) -> list[Finding]:
        """Return the findings that pass the selection, given those of the earlier parts."""
        return findings

    def write(self, record: Record, findings: Sequence[Finding]) -> None:
        """Add the part's data for these findings to the result's JSON object."""

    def figures(self, findings: Sequence[Finding]) -> list[Figure]:
        """Return the figures to draw over the image for these findings."""
        return []

    def images(self) -> dict[str, Array]:
        """Return any images that the part holds. Each is saved as NAME.KEY.png, by its key."""
        return {}

    def summary(self, findings: Sequence[Finding], selection: Selection) -> str:
        """Return a few words on what was found, or on why nothing was.

        Lines of details may follow a colon.
        """
        return ""

    def columns(self) -> dict[str, float]:
        """Return the numbers that get columns of their own in a table of results, by heading."""
        return {}

    def best_scores(self, selection: Selection) -> dict[str, float]:
        """Return the best score of each label. The window filters and sorts its images by these."""
        return {}

    def evidence(self, finding: Finding, reference: Self) -> float | None:
        """Return how strongly this part supports a finding, or None if it cannot tell.

        The finding was made in `reference`, of which this part is a variation with some of the
        image hidden. A heat map shows where hiding lowers the value.
        """
        return None

    def slim(self, selection: Selection, findings: Sequence[Finding]) -> Self:
        """Return a copy that is small enough to keep for thousands of images.

        A heavy part keeps only what it needs for these findings.
        """
        return self

    def label_numbers(self, finding: Finding, numbers: list[float], size: Size) -> list[float]:
        """Return the numbers that follow the class on a finding's line of a YOLO label file.

        `numbers` are those of the earlier parts, and `size` is the image's width and height.
        """
        return numbers

    def object_difference(
        self, finding: Finding, reference: Self, match: Finding, tolerance: AnswerTolerance
    ) -> str:
        """Say how this part of an object differs from that of its match in the reference.

        The phrase follows the object's caption. It is empty if they are within the tolerance.
        """
        return ""

    def difference(self, reference: Self, tolerance: AnswerTolerance) -> str:
        """Say how a part for the whole image differs from the reference's, or return ""."""
        return ""


def colours_of(findings: Sequence[Finding]) -> list[Colour]:
    """Return the colour of each of one image's objects."""
    by_class = class_colours(finding.index for finding in findings)
    return [finding.colour or by_class[finding.index] for finding in findings]


def label_of(labels: Sequence[str], index: int) -> str:
    """Return a class's label, or its index as text if it has none."""
    return labels[index] if index < len(labels) else str(index)


def named_classes(labels: Sequence[str], name: str) -> list[int]:
    """Return the indices of the classes that a user means by a name, ignoring case.

    The name may be a whole label, one of a label's comma-separated synonyms, or a class index.
    """
    wanted = name.strip().casefold()
    folded = [label.casefold() for label in labels]
    if wanted in folded:
        return [index for index, label in enumerate(folded) if label == wanted]
    synonyms = [
        index for index, label in enumerate(folded) if wanted in map(str.strip, label.split(","))
    ]
    if synonyms:
        return synonyms
    return [int(wanted)] if wanted.isdecimal() and len(wanted) <= _MAX_INDEX_DIGITS else []


def selected_positions(labels: tuple[str, ...], indices: Array, selection: Selection) -> Array:
    """Return the positions in `indices` of the classes that the selection allows."""
    if not selection.classes:
        return np.arange(len(indices))
    return np.flatnonzero(np.isin(indices, _class_indices(labels, selection.classes)))


@lru_cache(maxsize=8)
def own_thresholds(labels: tuple[str, ...], selection: Selection) -> Mapping[int, float]:
    """Return the threshold of each class that has one of its own, by the class's index."""
    return {
        index: value
        for name, value in selection.thresholds
        for index in named_classes(labels, name)
    }


@lru_cache(maxsize=8)
def _class_indices(labels: tuple[str, ...], names: tuple[str, ...]) -> list[int]:
    return [index for name in names for index in named_classes(labels, name)]
