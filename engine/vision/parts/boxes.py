"""A detector's answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from engine.colours import class_colours
from engine.graph.ops import Array, Size
from engine.graph.suppression import suppress
from engine.model import Suppression
from engine.vision.display.figures import Figure, Outline, Point, rectangle
from engine.vision.parts.base import (
    Finding,
    Part,
    Record,
    Selection,
    chosen,
    label_of,
)
from engine.vision.preprocessing.placement import Placement
from engine.wording import counted


@dataclass(frozen=True, eq=False)
class Boxes(Part):
    """Candidates, best first. Selecting again costs no run of the network."""

    labels: tuple[str, ...]
    indices: Array
    scores: Array
    boxes: Array
    """Not yet clipped, since overlaps are measured on whole boxes."""
    size: Size
    """The width and height that boxes are clipped to."""
    nms: Suppression = "iou"
    nms_beta: float = 0.6

    noun = "boxes"
    controls = ("threshold", "iou", "classes", "agnostic")

    def placed(self, placement: Placement) -> Self:
        boxes = placement.to_image(self.boxes).astype(np.float32)
        return replace(self, boxes=boxes, size=placement.image_size)

    def iou(self, selection: Selection) -> float:
        """The overlap that is allowed within a class."""
        unasked = 1.0 if self.nms == "none" and not selection.agnostic else selection.usual_iou
        return unasked if selection.iou is None else selection.iou

    def kept(self, selection: Selection) -> tuple[Array, Array]:
        """The places of the candidates that count, and their boxes, clipped."""
        count = np.count_nonzero(self.scores > selection.threshold)
        places = chosen(self.labels, self.indices[:count], selection)
        rivals = np.zeros(len(places)) if selection.agnostic else self.indices[places]
        kept = places[self.survivors(places, rivals, self.iou(selection), selection.most)]
        boxes = self.boxes[kept].clip(0, self.size * 2)
        has_area = (boxes[:, :2] < boxes[:, 2:]).all(axis=1)
        return kept[has_area], boxes[has_area]

    def survivors(self, places: Array, rivals: Array, iou: float, most: int | None) -> list[int]:
        # Darknet measures the distance between centres in shares of the picture.
        beta, unit = (self.nms_beta, self.size * 2) if self.nms == "diou" else (None, 1)
        return suppress(self.boxes[places] / unit, rivals, iou, beta, most)

    def select(self, findings: list[Finding], selection: Selection) -> list[Finding]:
        kept, boxes = self.kept(selection)
        columns = (each.tolist() for each in (kept, self.indices[kept], self.scores[kept], boxes))
        return [
            Finding(index, label_of(self.labels, index), score, (left, top, right, bottom), n)
            for n, index, score, (left, top, right, bottom) in zip(*columns, strict=True)
        ]

    def write(self, record: Record, findings: Sequence[Finding]) -> None:
        record["detections"] = [
            found.record() | {"box": [round(edge, 2) for edge in found.box or ()]}
            for found in findings
        ]

    def figures(self, findings: Sequence[Finding]) -> list[Figure]:
        figures: list[Figure] = []
        colours = class_colours(found.index for found in findings)
        for position, found in enumerate(findings):
            corners = self.corners_of(found)
            figures.append(Outline(corners, colours[found.index], found.caption, position))
        return figures

    def corners_of(self, found: Finding) -> tuple[Point, ...]:
        assert found.box
        return rectangle(found.box)

    def label_numbers(self, found: Finding, numbers: list[float], size: Size) -> list[float]:
        assert found.box
        (left, top, right, bottom), (width, height) = found.box, size
        centre = (left + right) / 2 / width, (top + bottom) / 2 / height
        return [*centre, (right - left) / width, (bottom - top) / height]

    def summary(self, findings: Sequence[Finding], selection: Selection) -> str:
        if findings:
            return f"{counted(len(findings), 'object')} found"
        what = "none of the chosen classes" if selection.classes else "nothing"
        return f"{what} scores above {selection.threshold:g}"

    def best_scores(self, selection: Selection) -> dict[str, float]:
        indices, firsts = np.unique(self.indices, return_index=True)
        pairs = zip(indices.tolist(), self.scores[firsts].tolist(), strict=True)
        return {label_of(self.labels, index): score for index, score in pairs}
