"""Shapes as the rings that are drawn, and as COCO's run lengths."""

from typing import Any

import numpy as np

from engine.graph.ops import Array, Size
from engine.vision.preprocessing.placement import Box

Rle = dict[str, Any]
"""`size` is height and width, and `counts` the compressed runs down the columns."""


def rings_above(values: Array, xs: Array, ys: Array) -> list[Array]:
    """Around where the values, which lie at `xs` and `ys`, are above 0."""
    import contourpy

    tracer = contourpy.contour_generator(xs, ys, values, fill_type="ChunkCombinedOffset")
    (points,), (starts,) = tracer.filled(0, np.inf)  # type: ignore[misc]
    return [] if points is None else np.split(points.astype(np.float32), starts[1:-1])  # type: ignore[index]


def rings_of(cells: Array, box: Box) -> list[Array]:
    """Around the true cells of a map that covers `box`."""
    if not cells.any():
        return []
    places, kept = [], []
    for axis, (low, high) in (1, box[::2]), (0, box[1::2]):
        count, used = cells.shape[axis], np.flatnonzero(cells.any(axis=1 - axis))
        near = np.arange(used[0] - 1, used[-1] + 2)
        places.append(low + (near + 0.5).clip(0, count) * (high - low) / count)
        kept.append(near.clip(0, count - 1))
    return rings_above(cells[kept[1]][:, kept[0]] - 0.5, *places)


def rle_from_changes(changes: Array, size: Size) -> Rle:
    """`changes` are the pixels, counted down the columns, at which a run starts."""
    from pycocotools import mask

    places, times = np.unique(changes, return_counts=True)
    places = places[(times % 2 == 1) & (places < size[0] * size[1])]
    counts = np.diff(places, prepend=0, append=size[0] * size[1]).tolist()
    rle = mask.frPyObjects({"counts": counts, "size": list(size[::-1])}, size[1], size[0])
    return {"size": [size[1], size[0]], "counts": rle["counts"].decode()}


def rings_of_rle(rle: Rle) -> list[Array]:
    from pycocotools import mask

    height, width = rle["size"]
    return rings_of(mask.decode(rle).astype(bool), (0, 0, width, height))


def checked_rle(given: dict[str, Any]) -> Rle:
    """Compressed. Raises `ValueError` unless its runs fill its size, which pycocotools trusts."""
    (height, width), counts = map(int, given["size"]), given["counts"]
    runs = np.array(_unpacked(counts) if isinstance(counts, str) else counts, np.float64)
    if runs.ndim != 1 or (runs < 0).any() or not 0 < runs.sum() == height * width < 2**31:
        raise ValueError("its runs do not fill its size")
    return rle_from_changes(runs.cumsum().astype(int), (width, height))


def _unpacked(text: str) -> list[int]:
    """Five bits a letter, and a sixth for more. From the fourth on, they are differences."""
    runs: list[int] = []
    value = shift = 0
    for code in (ord(letter) - 48 for letter in text):
        value, shift = value | (code & 31) << shift, shift + 5
        if shift > 40:
            raise ValueError("a run is too long")
        if not code & 32:
            runs.append(value - ((code & 16) << shift - 4) + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs
