"""The part of a prediction that holds the landmarks of one face, hand or body."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from engine.colours import class_colours
from engine.graph.ops import Array
from engine.tolerances import AnswerTolerance
from engine.vision.display.figures import Figure
from engine.vision.parts.base import Finding, Part, Record, Selection
from engine.vision.parts.skeletons import skeleton
from engine.vision.preprocessing.placement import Placement
from engine.wording import counted

_VISIBILITY = 3
"""The index of a landmark's visibility, if it has one."""
_MIN_VISIBILITY = 0.5


@dataclass(frozen=True, eq=False)
class Landmarks(Part):
    """Points on the one object that the image shows."""

    points: Array
    """The values as [landmark][x, y], which may go on with z, a visibility and a presence.

    z has the unit of x.
    """
    score: float | None = None
    """The probability that the image shows such an object at all, if the network gives one."""
    label: str = "landmarks"

    noun = "landmarks"
    controls = ("threshold",)

    def placed(self, placement: Placement) -> Self:
        points = self.points.copy()
        points[:, :2] = placement.points_to_image(points[:, :2])
        points[:, 2:3] /= placement.scale[0]
        return replace(self, points=points)

    def select(self, findings: list[Finding], selection: Selection) -> list[Finding]:
        if self.score is None or self.score <= selection.threshold:
            return []
        return [Finding(0, self.label, self.score)]

    def write(self, record: Record, findings: Sequence[Finding]) -> None:
        record["landmarks"] = self.points.astype(float).round(3).tolist()
        if self.score is not None:
            record["score"] = float(f"{self.score:.6g}")

    def figures(self, findings: Sequence[Finding]) -> list[Figure]:
        if self.score is not None and not findings:
            return []
        has_visibility = self.points.shape[1] > _VISIBILITY
        scores = self.points[:, _VISIBILITY] if has_visibility else np.ones(len(self.points))
        points = np.column_stack([self.points[:, :2], scores])
        return [skeleton(points, _MIN_VISIBILITY, class_colours([0])[0], finding=0)]

    def summary(self, findings: Sequence[Finding], selection: Selection) -> str:
        if self.score is None or findings:
            return counted(len(self.points), "landmark")
        return f"nothing scores above {selection.threshold:g}; the model expects a close crop"

    def best_scores(self, selection: Selection) -> dict[str, float]:
        return {} if self.score is None else {self.label: self.score}

    def difference(self, reference: Self, tolerance: AnswerTolerance) -> str:
        if self.points.shape != reference.points.shape:
            return "it has another number of landmarks"
        expected = reference.points[:, :2]
        diagonal = np.hypot(*np.ptp(expected, axis=0))
        shifts = np.hypot(*(self.points[:, :2] - expected).T)
        count = np.count_nonzero(shifts > tolerance.keypoint_shift * diagonal)
        return f"it has {count} of its landmarks elsewhere" if count else ""
