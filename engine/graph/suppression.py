"""Non-maximum suppression, for detection heads and for the NMS operator.

Boxes are given as left, top, right and bottom.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_CHUNK = 128
"""The number of boxes that are compared with each other at once."""


def select_per_class(
    boxes: Array,
    scores: Array,
    iou: float,
    threshold: float,
    most: int,
    candidates: int | None = None,
) -> tuple[Array, Array]:
    """Suppress within each class, and return the classes and indices of the boxes that survive.

    `boxes` is N x 4, with any two opposite corners, and `scores` is classes x N. Of a class, the
    best `candidates` boxes above `threshold` compete, and at most `most` survive. The result is
    sorted by class, and then by score.
    """
    classes: list[int] = []
    indices: list[int] = []
    for category in np.flatnonzero((scores > threshold).any(axis=1)).tolist():
        order = np.flatnonzero(scores[category] > threshold)
        if candidates and len(order) > candidates:  # Sorting thousands would take the longest.
            lowest = np.partition(scores[category, order], -candidates)[-candidates]
            order = order[scores[category, order] >= lowest]
        order = order[np.argsort(-scores[category, order], kind="stable")][:candidates]
        first, second = np.split(boxes.take(order, 0), 2, axis=-1)
        corners = np.hstack([np.minimum(first, second), np.maximum(first, second)])
        kept = suppress(corners, np.zeros_like(order), iou, most=max(most, 0))
        classes += [category] * len(kept)
        indices += order[kept].tolist()
    return np.array(classes, np.int64), np.array(indices, np.int64)


def suppress(
    boxes: Array, classes: Array, iou: float, beta: float | None = None, most: int | None = None
) -> list[int]:
    """Return the indices of the first `most` boxes that survive. `boxes` are sorted best first.

    A box is suppressed if it overlaps a better survivor of its class by more than `iou`. With
    `beta`, this is Darknet's DIoU, in which an overlap counts less the further apart the two
    centres are.
    """
    if iou >= 1 or len(boxes) < 2:
        return list(range(len(boxes)))[:most]
    boxes = boxes.astype(np.float64)
    kept = list[int]()
    edges = np.ascontiguousarray(boxes.T, np.float32)

    def beaten(better: Array, others: Array) -> tuple[Array, Array]:
        """Return the pairs of indices into the two arrays where the first suppresses the second."""
        rivals = (classes[better, None] == classes[others]) & (better[:, None] < others)
        for low, high in edges[::2], edges[1::2]:  # Most pairs do not even touch.
            rivals &= (low[better, None] <= high[others]) & (low[others] <= high[better, None])
        rows, columns = np.divmod(np.flatnonzero(rivals), len(others))
        a = boxes.take(better[rows], 0)
        b = boxes.take(others[columns], 0)
        overlap = overlaps(a, b) - (0 if beta is None else _remoteness(a, b) ** beta)
        return rows[overlap > iou], columns[overlap > iou]

    for start in range(0, len(boxes), _CHUNK):
        chunk = np.arange(start, min(start + _CHUNK, len(boxes)))
        if kept:
            chunk = np.delete(chunk, beaten(np.array(kept), chunk)[1])
        beats = np.zeros((len(chunk),) * 2, bool)
        out = np.zeros(len(chunk), bool)
        beats[beaten(chunk, chunk)] = True
        for index, box in enumerate(chunk.tolist()):
            if not out[index]:
                kept.append(box)
                out |= beats[index]
        if most is not None and len(kept) >= most:
            break
    return kept[:most]


def overlaps(a: Array, b: Array) -> Array:
    """Return the intersection over union of boxes that broadcast. It is NaN if neither has area."""
    width, height = (
        np.maximum(np.minimum(a[..., n + 2], b[..., n + 2]) - np.maximum(a[..., n], b[..., n]), 0)
        for n in (0, 1)
    )
    areas = sum((x[..., 2] - x[..., 0]) * (x[..., 3] - x[..., 1]) for x in (a, b))
    with np.errstate(all="ignore"):
        return width * height / (areas - width * height)


def _remoteness(a: Array, b: Array) -> Array:
    """Return the squared distance of the centres over the squared diagonal around both boxes."""
    apart = (b[:, :2] + b[:, 2:] - a[:, :2] - a[:, 2:]) / 2
    around = np.maximum(a[:, 2:], b[:, 2:]) - np.minimum(a[:, :2], b[:, :2])
    return np.square(apart).sum(axis=1) / np.square(around).sum(axis=1).clip(1e-30)
