"""What a head makes of the outputs: candidates, from which a selection picks the findings."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from engine.errors import InputError
from engine.graph.ops import Array

Box = tuple[float, float, float, float]
"""Left, top, right and bottom."""


@dataclass(frozen=True)
class Selection:
    """Which candidates count: the `top` classes, or the boxes that score above `threshold`.

    A box gives way to a better one of its class if their intersection over union exceeds `iou`.
    """

    top: int = 5
    threshold: float = 0.25
    iou: float = 0.45

    def __post_init__(self) -> None:
        if self.top < 1:
            raise InputError(f"top must be at least 1, not {self.top}.")
        for name, value in ("threshold", self.threshold), ("iou", self.iou):
            if not 0 <= value <= 1:
                raise InputError(f"{name} must be between 0 and 1, not {value:g}.")


@dataclass(frozen=True, slots=True)
class Finding:
    """A class, or with a box a detection in the upright picture's pixels."""

    index: int
    label: str
    score: float
    box: Box | None = None


@dataclass(frozen=True, eq=False, slots=True)
class Prediction:
    """Candidates, best first. Selecting again costs no run of the network."""

    labels: tuple[str, ...]
    indices: Array
    scores: Array
    boxes: Array | None = None
    """Not yet clipped, since overlaps are measured on whole boxes."""
    size: tuple[int, int] | None = None
    """The width and height that boxes are clipped to."""

    @property
    def has_boxes(self) -> bool:
        return self.boxes is not None

    def label(self, index: int) -> str:
        """A class's name, or without labels its index as text."""
        return self.labels[index] if index < len(self.labels) else str(index)

    def select(self, selection: Selection) -> list[Finding]:
        if self.boxes is None:
            return [self._finding(n) for n in range(min(selection.top, len(self.scores)))]
        count = np.count_nonzero(self.scores > selection.threshold)
        kept = suppress(self.boxes[:count], self.indices[:count], selection.iou)
        boxes = self.boxes[kept]
        if self.size:
            boxes = boxes.clip(0, self.size * 2)
        return [
            self._finding(n, (left, top, right, bottom))
            for n, (left, top, right, bottom) in zip(kept, boxes.tolist(), strict=True)
            if left < right and top < bottom
        ]

    def _finding(self, n: int, box: Box | None = None) -> Finding:
        index = int(self.indices[n])
        return Finding(index, self.label(index), float(self.scores[n]), box)


def suppress(boxes: Array, classes: Array, iou: float) -> list[int]:
    """Non-maximum suppression within each class, of boxes that are sorted best first."""
    kept = []
    for index in set(classes.tolist()):
        members = np.flatnonzero(classes == index)
        kept += members[list(survivors(boxes[members].astype(np.float64), iou))].tolist()
    return sorted(kept)


def survivors(boxes: Array, iou: float) -> Iterator[int]:
    """Of boxes sorted best first, those that overlap no better survivor by more than `iou`."""
    rest = np.arange(len(boxes))
    while rest.size:
        best, rest = rest[0], rest[1:]
        yield int(best)
        rest = rest[~(overlaps(boxes[best], boxes[rest]) > iou)]


def overlaps(box: Array, others: Array) -> Array:
    """Intersection over union; NaN for two boxes without area."""
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared = sides.clip(0).prod(axis=1)
    areas = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(axis=1)
    with np.errstate(all="ignore"):
        return shared / (areas - shared)
