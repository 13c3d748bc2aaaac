"""Non-maximum suppression, for heads and for the operators that end a model on the host.

Boxes are left, top, right and bottom, sorted best first.
"""

import numpy as np

from engine.graph.ops.base import Array

_CHUNK = 128
"""Boxes that are compared with each other at once."""


def suppress(
    boxes: Array, classes: Array, iou: float, beta: float | None = None, most: int | None = None
) -> list[int]:
    """The first `most` boxes that overlap no better survivor of their class by more than `iou`.

    With `beta` it is Darknet's DIoU: the further apart two centres lie, the less overlap counts.
    """
    if iou >= 1:
        return list(range(len(boxes)))[:most]
    boxes, kept = boxes.astype(np.float64), list[int]()
    edges = np.ascontiguousarray(boxes.T, np.float32)

    def beaten(better: Array, others: Array) -> tuple[Array, Array]:
        """Each pair of places in the two in which the first would suppress the second."""
        rivals = (classes[better, None] == classes[others]) & (better[:, None] < others)
        for low, high in edges[::2], edges[1::2]:  # Most pairs do not even touch.
            rivals &= (low[better, None] <= high[others]) & (low[others] <= high[better, None])
        rows, columns = np.divmod(np.flatnonzero(rivals), len(others))
        a, b = boxes.take(better[rows], 0), boxes.take(others[columns], 0)
        overlap = overlaps(a, b) - (0 if beta is None else _remoteness(a, b) ** beta)
        return rows[overlap > iou], columns[overlap > iou]

    for start in range(0, len(boxes), _CHUNK):
        chunk = np.arange(start, min(start + _CHUNK, len(boxes)))
        chunk = np.delete(chunk, beaten(np.array(kept, int), chunk)[1])
        beats, out = np.zeros((len(chunk),) * 2, bool), np.zeros(len(chunk), bool)
        beats[beaten(chunk, chunk)] = True
        for place, box in enumerate(chunk.tolist()):
            if not out[place]:
                kept.append(box)
                out |= beats[place]
        if most is not None and len(kept) >= most:
            break
    return kept[:most]


def overlaps(a: Array, b: Array) -> Array:
    """Intersection over union of boxes that broadcast; NaN for two boxes without area."""
    width, height = (
        (np.minimum(a[..., n + 2], b[..., n + 2]) - np.maximum(a[..., n], b[..., n])).clip(0)
        for n in (0, 1)
    )
    areas = sum((x[..., 2] - x[..., 0]) * (x[..., 3] - x[..., 1]) for x in (a, b))
    with np.errstate(all="ignore"):
        return width * height / (areas - width * height)


def _remoteness(a: Array, b: Array) -> Array:
    """The squared distance between the centres, over the squared diagonal around both boxes."""
    apart = (b[:, :2] + b[:, 2:] - a[:, :2] - a[:, 2:]) / 2
    around = np.maximum(a[:, 2:], b[:, 2:]) - np.minimum(a[:, :2], b[:, :2])
    return np.square(apart).sum(axis=1) / np.square(around).sum(axis=1).clip(1e-30)
