"""One image's detections, after they have been matched to its true objects."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from engine.graph.ops import Array, Size
from engine.vision.datasets.dataset import PLAIN, Item
from engine.vision.metrics.coco import SIZE_RANGES

LEAST_SHOWN = 0.05
"""Detections below this score count, but are not drawn, and the best threshold is never lower."""
DETECTION = np.dtype(
    [
        ("class", "i4"),
        ("score", "f4"),
        ("hits", "u2"),
        ("ignored", "u2"),
        ("hits_by_size", "u2", len(SIZE_RANGES)),
        ("ignored_by_size", "u2", len(SIZE_RANGES)),
    ]
)
"""The last four fields are the masks of `coco.Matches`, for all objects and for each size."""


@dataclass(frozen=True, slots=True)
class MatchedImage:
    """Holds one image's true objects and the outcome of each of its detections."""

    item: Item
    size: Size
    truths: Array
    """Rows as in `Item.rows`, but in pixels and with the model's class numbers."""
    truth_forms: tuple[Any, ...]
    """Each true object in the form that the measure compares, such as a mask."""
    areas: Array
    """The area of each true object, as its annotation states it or else that of its box."""
    finders: Array
    """For each true object, the detection that hits it at an IoU of 0.5, or -1."""
    detections: Array
    """A `DETECTION` record for each detection, best score first."""
    boxes: Array
    """The boxes of the detections that score above `LEAST_SHOWN`."""
    forms: tuple[Any, ...]
    """Those detections in the form that the measure compares, such as masks."""
    partners: Array
    """For the same detections, the row of `truths` that each hits at an IoU of 0.5, or -1."""
    nearest: Array
    """For the same detections, the row of `truths` that each was probably meant for, or -1."""
    nearest_ious: Array

    def at_threshold(self, threshold: float) -> tuple[list[int], list[int]]:
        """Return the detections that count at a threshold, and the objects that they miss."""
        shown = self.detections[: len(self.boxes)]
        detected = np.flatnonzero((shown["score"] > threshold) & (shown["ignored"] & 1 == 0))
        found = set(self.partners[detected].tolist())
        plain = np.flatnonzero(self.truths[:, 5] == PLAIN).tolist()
        return detected.tolist(), [row for row in plain if row not in found]


def box_areas(boxes: Array) -> Array:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
