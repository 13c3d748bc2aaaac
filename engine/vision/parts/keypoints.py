"""The part of a prediction that holds the keypoints of each box."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from engine.graph.ops import Array, Size
from engine.tolerances import AnswerTolerance
from engine.vision.display.figures import Figure
from engine.vision.parts.base import Finding, Part, Record, colours_of
from engine.vision.parts.skeletons import skeleton
from engine.vision.preprocessing.placement import Placement

_VISIBLE = 2
"""The flag with which COCO and YOLO labels mark a visible keypoint. A missing one has 0."""


@dataclass(frozen=True, eq=False)
class Keypoints(Part):
    """A pose for each candidate of the `Boxes` part that comes before this one."""

    points: Array
    """The values as [candidate][keypoint][x, y, score]."""
    min_score: float = 0.5
    """A keypoint counts as visible from this score on."""
    scored: bool = True
    """Whether the network scores its keypoints. If it does not, every score is 1."""

    noun = "keypoints"
    row_fields = ("points",)

    def placed(self, placement: Placement) -> Self:
        coordinates = placement.points_to_image(self.points[..., :2]).clip(0, placement.image_size)
        return replace(self, points=np.concatenate([coordinates, self.points[..., 2:]], axis=-1))

    def write(self, record: Record, findings: Sequence[Finding]) -> None:
        for entry, finding in zip(record["detections"], findings, strict=True):
            points = self.points[finding.candidate].tolist()
            entry["keypoints"] = [[round(x, 2), round(y, 2), round(s, 4)] for x, y, s in points]

    def figures(self, findings: Sequence[Finding]) -> list[Figure]:
        colours = colours_of(findings)
        return [
            skeleton(self.points[finding.candidate], self.min_score, colours[position], position)
            for position, finding in enumerate(findings)
        ]

    def label_numbers(self, finding: Finding, numbers: list[float], size: Size) -> list[float]:
        """Append the keypoints. One that is hidden or outside the image is written as zeros."""
        points = self.points[finding.candidate]
        fractions = points[:, :2] / size
        if not self.scored:
            return numbers + fractions.clip(0, 1).ravel().tolist()
        is_inside = ((fractions >= 0) & (fractions <= 1)).all(axis=1)
        is_visible = is_inside & (points[:, 2] >= self.min_score)
        rows = np.zeros((len(points), 3))
        rows[is_visible, :2] = np.abs(fractions[is_visible])  # This drops the sign of -0.0.
        rows[is_visible, 2] = _VISIBLE
        return numbers + rows.ravel().tolist()

    def object_difference(
        self, finding: Finding, reference: Self, match: Finding, tolerance: AnswerTolerance
    ) -> str:
        actual = self.points[finding.candidate]
        expected = reference.points[match.candidate]
        if actual.shape != expected.shape or not finding.box:
            return ""
        seen = (actual[:, 2] >= self.min_score) & (expected[:, 2] >= reference.min_score)
        diagonal = np.hypot(*np.subtract(finding.box[2:], finding.box[:2]))
        shifts = np.hypot(*(actual - expected)[seen, :2].T) / diagonal
        count = np.count_nonzero(shifts > tolerance.keypoint_shift)
        return f"has {count} of its keypoints elsewhere" if count else ""
