"""A pose for each box."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from engine.colours import GREEN, ORANGE, SKY, class_colours, rgb
from engine.graph.ops import Array, Size
from engine.tolerances import AnswerTolerance
from engine.vision.display.figures import Colour, Figure, Skeleton
from engine.vision.parts.base import Finding, Part, Record
from engine.vision.preprocessing.placement import Placement

_CHAINS: dict[int, dict[str, list[tuple[int, ...]]]] = {
    17: {  # COCO's body.
        SKY: [(5, 7, 9), (5, 11, 13, 15)], ORANGE: [(6, 8, 10), (6, 12, 14, 16)],
        GREEN: [(3, 1, 0, 2, 4), (5, 6), (11, 12)],
    },
    16: {  # MPII's.
        SKY: [(6, 3, 4, 5), (7, 13, 14, 15)], ORANGE: [(6, 2, 1, 0), (7, 12, 11, 10)],
        GREEN: [(6, 7, 8, 9)],
    },
    21: {SKY: [(0, *range(first, first + 4)) for first in range(1, 21, 4)]},  # A hand.
}  # fmt: skip
"""The joints that bones join, by their number and then by colour: left, right and middle."""


@dataclass(frozen=True, eq=False)
class Keypoints(Part):
    points: Array
    """[candidate][keypoint][x, y, score]."""
    seen_from: float = 0.5
    """The score from which one is drawn."""
    scored: bool = True
    """If not, every score is 1."""

    noun = "keypoints"

    def placed(self, placement: Placement) -> Self:
        places = placement.points(self.points[..., :2]).clip(0, placement.image_size)
        return replace(self, points=np.concatenate([places, self.points[..., 2:]], axis=-1))

    def write(self, record: Record, findings: Sequence[Finding]) -> None:
        for entry, found in zip(record["detections"], findings, strict=True):
            points = self.points[found.candidate].tolist()
            entry["keypoints"] = [[round(x, 2), round(y, 2), round(s, 4)] for x, y, s in points]

    def figures(self, findings: Sequence[Finding]) -> list[Figure]:
        colours = class_colours(found.index for found in findings)
        return [
            skeleton(self.points[found.candidate], self.seen_from, colours[found.index], position)
            for position, found in enumerate(findings)
        ]

    def label_numbers(self, found: Finding, numbers: list[float], size: Size) -> list[float]:
        """One that is unseen or outside the picture counts as not labelled."""
        points = self.points[found.candidate]
        shares = points[:, :2] / size
        seen = (points[:, 2:] >= self.seen_from) & (shares == shares.clip(0, 1)).all(
            1, keepdims=True
        )
        rows = np.hstack([abs(shares * seen), 2 * seen]) if self.scored else shares.clip(0, 1)
        return numbers + rows.ravel().tolist()

    def object_difference(
        self, finding: Finding, reference: Self, match: Finding, tolerance: AnswerTolerance
    ) -> str:
        actual = self.points[finding.candidate]
        expected = reference.points[match.candidate]
        if actual.shape != expected.shape or not finding.box:
            return ""
        seen = (actual[:, 2] >= self.seen_from) & (expected[:, 2] >= reference.seen_from)
        diagonal = np.hypot(*np.subtract(finding.box[2:], finding.box[:2]))
        shifts = np.hypot(*(actual - expected)[seen, :2].T) / diagonal
        count = np.count_nonzero(shifts > tolerance.keypoint_shift)
        return f"has {count} of its keypoints elsewhere" if count else ""


def skeleton(points: Array, seen_from: float, colour: Colour, finding: int) -> Skeleton:
    seen = {n: (x, y) for n, (x, y, score) in enumerate(points.tolist()) if score >= seen_from}
    bones = (
        (seen[a], seen[b], rgb(ink))
        for ink, chains in _CHAINS.get(len(points), {}).items()
        for chain in chains
        for a, b in pairwise(chain)
        if a in seen and b in seen
    )
    return Skeleton(tuple(seen.values()), tuple(bones), colour, finding)
