"""Boxes that are turned."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from engine.graph.ops import Array, Size
from engine.tolerances import AnswerTolerance
from engine.vision.display.figures import Point
from engine.vision.parts.base import Finding, Record
from engine.vision.parts.boxes import Boxes
from engine.vision.preprocessing.placement import Placement

_CHUNK = 256


@dataclass(frozen=True, eq=False)
class OrientedBoxes(Boxes):
    """`boxes` are the upright ones around them."""

    corners: Array = field(kw_only=True)
    """[candidate][corner][x, y]."""

    def placed(self, placement: Placement) -> Self:
        return replace(super().placed(placement), corners=placement.points(self.corners))

    def survivors(self, places: Array, rivals: Array, iou: float, most: int | None) -> list[int]:
        """As in Ultralytics, a box gives way to any better one, even one that has given way."""
        kept, (boxes, corners) = (
            np.ones(len(places), bool),
            (self.boxes[places], self.corners[places]),
        )
        for start in range(0, len(places) * (iou < 1), _CHUNK):
            some = np.arange(start, min(start + _CHUNK, len(places)))
            before = np.arange(some[-1])
            near = (rivals[some, None] == rivals[before]) & (some[:, None] > before)
            for low, high in boxes.T[::2], boxes.T[1::2]:
                near &= (low[some, None] <= high[before]) & (low[before] <= high[some, None])
            worse, better = np.nonzero(near)
            kept[some[worse[turned_overlaps(corners[some[worse]], corners[better]) > iou]]] = False
            if most and kept[: some[-1]].sum() >= most:
                break
        return np.flatnonzero(kept)[:most].tolist()

    def write(self, record: Record, findings: Sequence[Finding]) -> None:
        super().write(record, findings)
        for entry, found in zip(record["detections"], findings, strict=True):
            entry["corners"] = [[round(x, 2), round(y, 2)] for x, y in self.corners_of(found)]

    def corners_of(self, found: Finding) -> tuple[Point, ...]:
        return tuple((x, y) for x, y in self.corners[found.candidate].tolist())

    def label_numbers(self, found: Finding, numbers: list[float], size: Size) -> list[float]:
        return (self.corners[found.candidate] / size).clip(0, 1).ravel().tolist()

    def object_difference(
        self, finding: Finding, reference: Self, match: Finding, tolerance: AnswerTolerance
    ) -> str:
        iou = turned_overlaps(self.corners[finding.candidate], reference.corners[match.candidate])
        return "has turned" if iou < tolerance.rotated_iou else ""


def turned_overlaps(a: Array, b: Array) -> Array:
    """ProbIoU (Llerena et al., 2021) of corners that broadcast: each box stands for a Gaussian."""

    def gaussian(corners: Array) -> tuple[Array, Array]:
        x, y = np.moveaxis(np.diff(corners[..., :3, :].astype(np.float64), axis=-2), -1, 0)
        return corners.mean(axis=-2), np.stack([x * x, y * y, x * y]).sum(axis=-1) / 12

    def determinant(spread: Array) -> Array:
        return (spread[0] * spread[1] - spread[2] ** 2).clip(1e-12)

    (centre, first), (other, second) = (gaussian(each) for each in np.broadcast_arrays(a, b))
    (x, y), both = np.moveaxis(centre - other, -1, 0), (first + second) / 2
    apart = (both[1] * x * x + both[0] * y * y - 2 * both[2] * x * y) / determinant(both) / 8
    unlike = np.log(determinant(both) / np.sqrt(determinant(first) * determinant(second))) / 2
    return 1 - np.sqrt(1 - np.exp(-(apart + unlike).clip(0)))
