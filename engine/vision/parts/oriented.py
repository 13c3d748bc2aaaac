"""The part of a prediction that holds oriented (rotated) bounding boxes."""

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

_NMS_BATCH = 256
"""NMS checks this many boxes at a time, which bounds its memory and lets it stop early."""


@dataclass(frozen=True, eq=False)
class OrientedBoxes(Boxes):
    """Rotated boxes. The inherited `boxes` are the axis-aligned ones that enclose them."""

    corners: Array = field(kw_only=True)
    """The coordinates as [candidate][corner][x, y]."""

    row_fields = (*Boxes.row_fields, "corners")

    def placed(self, placement: Placement) -> Self:
        return replace(super().placed(placement), corners=placement.points_to_image(self.corners))

    def _run_nms(
        self, candidates: Array, groups: Array, iou: float, max_boxes: int | None
    ) -> list[int]:
        """Run Ultralytics' rotated NMS, in which even a suppressed box suppresses worse ones."""
        count = len(candidates)
        if iou >= 1:
            return list(range(count))[:max_boxes]
        left, top, right, bottom = self.boxes[candidates].T
        corners = self.corners[candidates]
        is_kept = np.ones(count, bool)
        for start in range(0, count, _NMS_BATCH):
            batch = np.arange(start, min(start + _NMS_BATCH, count))
            earlier = np.arange(batch[-1])
            may_suppress = (groups[batch, None] == groups[earlier]) & (batch[:, None] > earlier)
            # ProbIoU is costly, so it is computed only where the enclosing boxes touch.
            for low, high in (left, right), (top, bottom):
                may_suppress &= low[batch, None] <= high[earlier]
                may_suppress &= low[earlier] <= high[batch, None]
            rows, better = np.nonzero(may_suppress)
            worse = batch[rows]
            is_kept[worse[probiou(corners[worse], corners[better]) > iou]] = False
            if max_boxes and is_kept[: batch[-1]].sum() >= max_boxes:
                break
        return np.flatnonzero(is_kept)[:max_boxes].tolist()

    def write(self, record: Record, findings: Sequence[Finding]) -> None:
        super().write(record, findings)
        for entry, finding in zip(record["detections"], findings, strict=True):
            entry["corners"] = [[round(x, 2), round(y, 2)] for x, y in self.corners_of(finding)]

    def corners_of(self, finding: Finding) -> tuple[Point, ...]:
        return tuple((x, y) for x, y in self.corners[finding.candidate].tolist())

    def label_numbers(self, finding: Finding, numbers: list[float], size: Size) -> list[float]:
        return (self.corners[finding.candidate] / size).clip(0, 1).ravel().tolist()

    def object_difference(
        self, finding: Finding, reference: Self, match: Finding, tolerance: AnswerTolerance
    ) -> str:
        iou = probiou(self.corners[finding.candidate], reference.corners[match.candidate])
        return "has turned" if iou < tolerance.rotated_iou else ""


def probiou(corners_a: Array, corners_b: Array) -> Array:
    """Return the ProbIoU (Llerena et al., 2021) of rotated boxes, whose arrays must broadcast.

    Each box is treated as a Gaussian, and the result is 1 minus the Hellinger distance of the two.
    """
    corners_a, corners_b = np.broadcast_arrays(corners_a, corners_b)
    mean_a, covariance_a = _gaussian(corners_a)
    mean_b, covariance_b = _gaussian(corners_b)
    covariance = (covariance_a + covariance_b) / 2
    xx, yy, xy = covariance
    determinant = _determinant(covariance)

    x, y = np.moveaxis(mean_a - mean_b, -1, 0)
    position_term = (yy * x * x + xx * y * y - 2 * xy * x * y) / determinant / 8
    own_determinants = _determinant(covariance_a) * _determinant(covariance_b)
    shape_term = np.log(determinant / np.sqrt(own_determinants)) / 2
    bhattacharyya_distance = (position_term + shape_term).clip(0)
    return 1 - np.sqrt(1 - np.exp(-bhattacharyya_distance))


def _gaussian(corners: Array) -> tuple[Array, Array]:
    """Return the mean of the points in a box, and their covariance as xx, yy and xy."""
    edges = np.diff(corners[..., :3, :].astype(np.float64), axis=-2)
    x, y = np.moveaxis(edges, -1, 0)
    # A uniform distribution over a length L has a variance of L * L / 12.
    return corners.mean(axis=-2), np.stack([x * x, y * y, x * y]).sum(axis=-1) / 12


def _determinant(covariance: Array) -> Array:
    xx, yy, xy = covariance
    return (xx * yy - xy**2).clip(1e-12)
