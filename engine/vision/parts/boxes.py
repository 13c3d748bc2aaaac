"""The part of a prediction that holds a detector's boxes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from engine.graph.ops import Array, Size
from engine.graph.suppression import overlaps, suppress
from engine.output_settings import Suppression
from engine.vision.display.figures import Figure, Outline, Point, rectangle
from engine.vision.parts.base import (
    Finding,
    Part,
    Record,
    Selection,
    colours_of,
    label_of,
    own_thresholds,
    selected_positions,
)
from engine.vision.preprocessing.placement import Placement
from engine.wording import counted


@dataclass(frozen=True, eq=False)
class Boxes(Part):
    """A detector's candidates before non-maximum suppression (NMS), best first.

    Thresholds and NMS are applied in `select`, so changing them needs no new run of the network.
    """

    labels: tuple[str, ...]
    indices: Array
    """The class of each candidate."""
    scores: Array
    boxes: Array
    """Left, top, right and bottom. They are not clipped, because NMS compares whole boxes."""
    size: Size
    """The width and height that the selected boxes are clipped to."""
    nms: Suppression = "iou"
    nms_beta: float = 0.6
    """The exponent of the distance term, if `nms` is `diou`."""

    noun = "boxes"
    controls = ("threshold", "iou", "classes", "agnostic")
    row_fields: ClassVar[tuple[str, ...]] = ("indices", "scores", "boxes")

    def placed(self, placement: Placement) -> Self:
        boxes = placement.to_image(self.boxes).astype(np.float32)
        return replace(self, boxes=boxes, size=placement.image_size)

    def iou(self, selection: Selection) -> float:
        """Return the intersection over union above which NMS removes the worse of two boxes."""
        if selection.iou is not None:
            return selection.iou
        if self.nms == "none" and not selection.agnostic:
            return 1.0
        return selection.usual_iou

    def thresholds(self, classes: Array, selection: Selection) -> Array:
        """Return the score that a box must exceed, for each of these class indices."""
        own = own_thresholds(self.labels, selection)
        limits = [own.get(index, selection.threshold) for index in classes.tolist()]
        return np.array(limits, self.scores.dtype)

    def kept(self, selection: Selection) -> tuple[Array, Array]:
        """Return the indices of the candidates that pass the selection, and their clipped boxes."""
        count = np.count_nonzero(self.scores > selection.floor)
        candidates = selected_positions(self.labels, self.indices[:count], selection)
        if selection.thresholds:
            limits = self.thresholds(self.indices[candidates], selection)
            candidates = candidates[self.scores[candidates] > limits]
        groups = np.zeros(len(candidates)) if selection.agnostic else self.indices[candidates]
        kept = candidates[self._run_nms(candidates, groups, self.iou(selection), selection.most)]
        boxes = self.boxes[kept].clip(0, (*self.size, *self.size))
        has_area = (boxes[:, :2] < boxes[:, 2:]).all(axis=1)
        return kept[has_area], boxes[has_area]

    def _run_nms(
        self, candidates: Array, groups: Array, iou: float, max_boxes: int | None
    ) -> list[int]:
        """Return the positions in `candidates` that survive. Only boxes of one group compete."""
        boxes = self.boxes[candidates]
        if self.nms != "diou":
            return suppress(boxes, groups, iou, None, max_boxes)
        # Darknet measures the distance between centres in fractions of the image.
        return suppress(boxes / (*self.size, *self.size), groups, iou, self.nms_beta, max_boxes)

    def select(self, findings: list[Finding], selection: Selection) -> list[Finding]:
        kept, boxes = self.kept(selection)
        indices = self.indices[kept].tolist()
        scores = self.scores[kept].tolist()
        rows = zip(kept.tolist(), indices, scores, boxes.tolist(), strict=True)
        return [
            Finding(index, label_of(self.labels, index), score, tuple(box), candidate)
            for candidate, index, score, box in rows
        ]

    def write(self, record: Record, findings: Sequence[Finding]) -> None:
        record["detections"] = [
            finding.record() | {"box": [round(edge, 2) for edge in finding.box or ()]}
            for finding in findings
        ]

    def figures(self, findings: Sequence[Finding]) -> list[Figure]:
        figures: list[Figure] = []
        colours = colours_of(findings)
        for position, finding in enumerate(findings):
            corners = self.corners_of(finding)
            figures.append(Outline(corners, colours[position], finding.caption, position))
        return figures

    def corners_of(self, finding: Finding) -> tuple[Point, ...]:
        """Return the four corners of a finding's outline."""
        assert finding.box
        return rectangle(finding.box)

    def label_numbers(self, finding: Finding, numbers: list[float], size: Size) -> list[float]:
        assert finding.box
        left, top, right, bottom = finding.box
        width, height = size
        centre = (left + right) / 2 / width, (top + bottom) / 2 / height
        return [*centre, (right - left) / width, (bottom - top) / height]

    def summary(self, findings: Sequence[Finding], selection: Selection) -> str:
        if findings:
            return f"{counted(len(findings), 'object')} found"
        what = "none of the chosen classes" if selection.classes else "nothing"
        limit = "its class's threshold" if selection.thresholds else f"{selection.threshold:g}"
        return f"{what} scores above {limit}"

    def evidence(self, finding: Finding, reference: Self) -> float:
        """Return the best product of score and IoU among the class's candidates, as D-RISE does."""
        is_own = self.indices == finding.index
        if not is_own.any():
            return 0.0
        boxes = self.boxes[is_own].clip(0, (*self.size, *self.size))
        ious = np.nan_to_num(overlaps(np.array(finding.box), boxes)) if finding.box else 1
        return float((self.scores[is_own] * ious).max())

    def best_scores(self, selection: Selection) -> dict[str, float]:
        # The candidates are sorted, so the first of each class is its best.
        indices, first_positions = np.unique(self.indices, return_index=True)
        pairs = zip(indices.tolist(), self.scores[first_positions].tolist(), strict=True)
        return {label_of(self.labels, index): score for index, score in pairs}
